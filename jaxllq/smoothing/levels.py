"""Groups that stretch along x, each with a random level of its own.

The levels are predicted from a linear mixed model, in which a series of cosines stands in for the curve, and
are taken off the working responses. What remains unknown of them is a covariance of those cosines.
"""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxllq.families import Family
from jaxllq.inputs.arrays import namespace
from jaxllq.local.results import STATIC
from jaxllq.smoothing.axis import Slices
from jaxllq.smoothing.cells import Assignment
from jaxllq.smoothing.dispersion import student_factor
from jaxllq.solver.dense import product

WIDE = 0.01  # the standard deviation of a group's places, from which it shows part of the curve's shape
FEW_GROUPS = 10  # below which their totals alone cannot show how they scatter
WAVES = 40  # cosines for one covariate, and twice as many for several
KNOTS = 9  # through which place is made a smooth function of t
RATIOS = np.geomspace(
    0.03, 3e10, 25
)  # tried for the variance of a level, over that of a typical group's mean
STIFFNESS = np.geomspace(1e-10, 10, 15)  # tried for the penalty on curvature, over the information
LEAST_LEFT = 0.5  # of a known variance, so that rows with no events cannot pass for precise ones
ONE_DF = 1.22  # at which `student_factor` is that of one degree of freedom
JITTER = 1e-5  # of each diagonal entry, which keeps a factorisation sound in float32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Levels:
    """How the unknown levels move the curve."""

    knots: Array  # (d, 2, KNOTS): t, and the place there
    covariance: Array  # (2, terms, terms): from the levels, and the excess of whatever else groups share
    cyclic: tuple[bool, ...] = dataclasses.field(metadata=STATIC)

    def variance(self, t: Array, weights: Array) -> Array:
        """Of Σ weights × eta over the points t, which are (d, m)."""
        combined = product(weights, _terms(self.knots, self.cyclic, t))
        return jnp.sum(jnp.maximum(product(product(self.covariance, combined), combined), 0))


class Adjusted(NamedTuple):
    levels: Levels | None
    sharing: Array  # the variance of a level, over the dispersion
    spent: Array  # the share of the rows' degrees of freedom that the levels took
    pilot: Any = None  # the cosines' eta at each row
    dispersion: Any = None  # about them, within groups


def stretch_along_x(rows: Assignment, places: list[Any]) -> Any:
    """Whether the groups need this model. If they do not, each is nearly at one x, and is a unit of noise."""
    xp, weight = namespace(rows.sample.weight, rows.sample.group, *places), rows.sample.frequency
    totals = rows.by_group(weight)
    size, variance = xp.where(totals > 0, totals, 1), 0
    for place in places:
        centre = (rows.by_group(weight * place) / size)[rows.sample.group]
        variance += rows.by_group(weight * (place - centre) ** 2) / size
    return (xp.sum(totals * xp.sqrt(variance)) > WIDE * totals.sum()) | (
        xp.count_nonzero(totals) < FEW_GROUPS
    )


def without_levels(slices: tuple[Slices, ...], cyclic: tuple[bool, ...]) -> Levels:
    knots = knots_of(slices)
    return Levels(knots, jnp.zeros((2, *[len(_roughness(cyclic))] * 2), knots.dtype), cyclic)


def knots_of(slices: tuple[Slices, ...]) -> Array:
    picks = [(each.used - 1) * np.arange(KNOTS, dtype=np.int32) // (KNOTS - 1) for each in slices]
    return jnp.array([(each.t[at], each.place[at]) for each, at in zip(slices, picks, strict=True)])


def adjusted(rows: Assignment, blank: Levels, family: Family) -> tuple[Assignment, Adjusted]:
    """Gaussian rows in t, less their levels. Variances and stiffness are posterior means, by REML."""
    sample, group, dtype = rows.sample, rows.sample.group, rows.sample.y.dtype
    cyclic, count = blank.cyclic, sample.frequency.sum()
    per_weight = count / sample.weight.sum()
    mean = jnp.sum(sample.weight * sample.y) / sample.weight.sum()
    weight, y = sample.weight * per_weight, sample.y - mean
    size = rows.by_group(weight)
    groups, share = jnp.sign(size).sum(), weight / jnp.where(size > 0, size, 1)[group]
    roughness = _roughness(cyclic).astype(dtype)

    def split(columns: Array) -> tuple[Array, Array]:
        """Within groups and between them."""
        means = jax.vmap(lambda column: rows.by_group(share * column), 1, 1)(columns)
        return columns - means[group], means

    def crossed(parts: tuple[Array, Array]) -> Any:
        """A function from λ to the columns' products, weighted by the inverse covariance."""
        within = product(parts[0].T * weight[None], parts[0])
        return lambda ratio: within + product(parts[1].T * (size / (1 + ratio * size))[None], parts[1])

    def factor(products: Array, stiffness: Array) -> Array:
        added = stiffness * count * roughness + JITTER * jnp.diag(products) + 1e-12 * count
        return jnp.linalg.cholesky(products + jnp.diag(added))

    # Squares are summed about a first fit, as float32 would lose small residuals beside a large signal.
    terms = _terms(blank.knots, cyclic, sample.x.high.T)
    design, ratios = split(terms), RATIOS.astype(dtype) * groups / count
    first = crossed(jax.tree.map(lambda *pair: jnp.hstack(pair), design, split(y[:, None])))(
        ratios[len(RATIOS) // 3]
    )
    rough = lax.stop_gradient(
        cho_solve((factor(first[:-1, :-1], STIFFNESS.astype(dtype)[3]), True), first[:-1, -1])
    )
    residual = split((y - product(terms, rough))[:, None])
    products = crossed(jax.tree.map(lambda *pair: jnp.hstack(pair), design, residual))

    def solved(both: Array, stiffness: Array) -> tuple[Array, Array, Array]:
        """The factor, the change from the first fit, and the penalised sum of squares."""
        root, penalty = factor(both[:-1, :-1], stiffness), stiffness * count * roughness
        change = cho_solve((root, True), both[:-1, -1] - penalty * rough)
        step = jnp.append(change, -jnp.ones(1, dtype))
        squares = product(step, product(both, step)) + jnp.sum(penalty * (rough + change) ** 2)
        return root, change, jnp.maximum(squares, 1e-7 * both[-1, -1] + 1e-30)

    freedom = jnp.maximum(count - int(np.sum(roughness == 0)), 1)

    def merits(ratio: Array) -> Array:
        root, _, squares = jax.vmap(solved, (None, 0))(products(ratio), jnp.asarray(STIFFNESS, dtype))
        volume = 2 * jnp.log(jax.vmap(jnp.diag)(root)).sum(1) + jnp.log1p(ratio * size).sum()
        volume -= (np.count_nonzero(roughness) * np.log(STIFFNESS)).astype(dtype)
        merit = jnp.log(ratio) / 4 - (freedom * jnp.log(squares) + volume) / 2  # a prior that is shy of 0
        return jnp.where(jnp.isfinite(merit), merit, -jnp.inf)

    posterior = jax.nn.softmax(lax.map(merits, ratios), (0, 1))
    ratio = jnp.exp(jnp.sum(posterior.sum(1) * jnp.log(ratios)))
    stiffness = jnp.exp(jnp.sum(posterior.sum(0) * np.log(STIFFNESS).astype(dtype)))
    root, change, squares = solved(products(ratio), stiffness)
    within, between = (
        left[:, 0] - product(columns, change) for left, columns in zip(residual, design, strict=True)
    )
    shrinkage, noise = ratio * size / (1 + ratio * size), squares / freedom

    # The first part is what knowing the levels would save. The second is Liang and Zeger's (1986) sandwich
    # within groups, less what independent rows would give.
    identity = jnp.eye(len(roughness), dtype=dtype)
    unknown, known = (
        cho_solve((each, True), identity) for each in (root, factor(products(0 * ratio)[:-1, :-1], stiffness))
    )
    scores = jax.vmap(lambda column: rows.by_group(weight * within * column), 1, 1)(design[0])
    excess = product(scores.T, scores) * groups / jnp.maximum(groups - 1, 1) - noise * product(
        design[0].T * weight[None], design[0]
    )
    covariance = jnp.stack([noise * (unknown - known), product(product(unknown, excess), unknown)])
    levels = dataclasses.replace(blank, covariance=covariance * student_factor(groups - 1, ONE_DF))
    # The levels take part of a binary row's known variance with them.
    dispersion, share_left = noise / per_weight, jnp.ones_like(noise)
    if family.knows_variance:
        share_left = jnp.clip(dispersion * (1 + jnp.sqrt(2 / freedom)), LEAST_LEFT, 1)
    level = sample._replace(
        y=sample.y - (shrinkage * between)[group], weight=sample.weight / share_left, group=None
    )
    spent, pilot = shrinkage.sum() / count, mean + product(terms, rough + change)
    found = Adjusted(levels, ratio * per_weight * share_left, spent, pilot, dispersion / share_left)
    return rows._replace(sample=level, levelled=True), found


@functools.cache
def _orders(cyclic: tuple[bool, ...]) -> np.ndarray:
    """(waves, d): the lowest products of cosines. On a cycle, odd and even orders are a sine and a cosine."""
    count, orders = WAVES * min(len(cyclic), 2), {(0,) * len(cyclic)}
    while len(orders) < 4 * count:
        orders |= {tuple(np.add(*pair)) for pair in itertools.product(orders, np.eye(len(cyclic), dtype=int))}
    return np.array(sorted(orders, key=lambda order: (np.sum(np.square(order)), order))[:count])


def _roughness(cyclic: tuple[bool, ...]) -> np.ndarray:
    """Of each term: the waves, and then a line along each covariate that is not cyclic."""
    frequencies = _orders(cyclic) + _orders(cyclic) % 2 * np.array(cyclic)
    return np.r_[np.sum(frequencies**2, 1) ** 2.0, np.zeros(cyclic.count(False))]


def _terms(knots: Array, cyclic: tuple[bool, ...], t: Array) -> Array:
    """(points, terms)."""
    waves, lines = [], []
    for along, (at, place), order, turns in zip(t, knots, _orders(cyclic).T, cyclic, strict=True):
        odd = order % 2 * turns
        angle = (along if turns else jnp.interp(along, at, place))[:, None] * (np.pi * (order + odd)).astype(
            t.dtype
        )[None]
        waves.append(jnp.cos(angle - (np.pi / 2 * odd).astype(t.dtype)[None]))
        lines += [] if turns else [jnp.clip(along - at[KNOTS // 2], -3, 3)[:, None]]
    return jnp.hstack([functools.reduce(jnp.multiply, waves), *lines])
