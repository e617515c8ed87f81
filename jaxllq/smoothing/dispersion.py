"""How much the rows scatter, and which of that is noise.

The dispersion is the scatter within each cell, or the family's 1. It is raised to the scatter between cells
where that is clearly larger throughout. An excess that some candidate removes, or that is confined to a few
cells, is signal.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.inputs.arrays import namespace
from jaxllq.smoothing.cells import Assignment
from jaxllq.solver.problem import Sample
from jaxllq.solver.variance import noise_ratio

FEW_LEVELS = 10  # along one covariate: between so few, overdispersion cannot be told from a rough curve
FEW_SETTINGS = 30  # the same for several covariates, or where groups have said what rows share
CLEAR = 2.0  # the normal deviate from which an excess is believed, fully so 1 further on
OUTLYING = 25.0  # a squared standardised residual beyond which a cell is a feature, and not noise
FEW_PLACES = 5, 0.05  # the most cells that can be such features: this many, plus this share
ROUGH = 0.8  # a ratio of dispersions that may come only from the rough df of the narrowest candidates
CAUTION = 2.5  # standard errors that are added to each candidate's scatter before the least is taken


class Dispersion(NamedTuple):
    value: Array
    freedom: Array  # infinite where the family's own value of 1 stands
    pearson: Array  # each cell's share of the statistic, which shows where the scatter is larger
    expected: Array  # and of its degrees of freedom
    pilot: Any = None  # eta and the influence at each cell, of the fit whose residuals these are


class _Statistic(NamedTuple):
    """Pearson's, and its degrees of freedom, for each unit on the last axis."""

    pearson: Array
    expected: Array

    @property
    def freedom(self) -> Array:
        return jnp.maximum(self.expected.sum(-1), 1e-3)

    @property
    def value(self) -> Array:
        return self.pearson.sum(-1) / self.freedom


def estimate(
    family: Family,
    sample: Sample,
    overall: Array,
    candidates: tuple[Array, Array, Array],
    *,
    merged: Array | bool = False,
    distinct: Array | None = None,
    narrowest: Array | None = None,
    grouped: Assignment | None = None,
) -> Dispersion:
    """The dispersion of the cells in `sample`.

    Args:
        family: Of the response.
        sample: The cells.
        overall: Their dispersion about a constant.
        candidates: Their eta and influence at the cells, and whether each can be used.
        merged: Whether some cells hold several distinct x.
        distinct: How many each holds, if that is known.
        narrowest: Any least bandwidth along each covariate. Variation finer than it is noise.
        grouped: The rows, if they have groups.
    """
    (eta, influence, usable), rule = candidates, family.dispersion_rule
    parts = scores(family, sample, eta, influence)
    within, single = _within(family, sample), sample.x.high.shape[1] == 1
    known = jnp.maximum(jnp.where(within.freedom > 4, within.value, 0), rule.chosen(0 * overall))
    trimmed = _trimmed(_unskewed(family, about(family, *parts), eta, sample.y, parts[2]), known, single)
    between, pilot = _least(trimmed, usable, overall, (trimmed, (eta, influence)))
    if distinct is not None:
        between = _capped(between, family, sample, distinct)
    fewest = FEW_LEVELS if single and not (grouped and grouped.levelled) else FEW_SETTINGS
    many = jnp.clip((jnp.sign(sample.weight).sum() / fewest - 1) / 0.4, 0, 1)

    share = jnp.maximum(many, jnp.clip(1 - within.freedom / 4, 0, 1))
    local = _Statistic(within.pearson + share * between.pearson, within.expected + share * between.expected)
    value = overall * noise_ratio(local.pearson.sum() / overall, local.freedom)
    # Where cells merge distinct x, a steep curve also scatters within them.
    ratio = jnp.maximum(between.value, 1e-12 * overall) / value
    lower = jnp.clip(-normal_deviate(ratio, between.freedom) - CLEAR, 0, 1) * jnp.clip(
        (ROUGH - ratio) / 0.2, 0, 1
    )
    value *= ratio ** jnp.where(merged, lower, 0)
    if single:
        few = jnp.sign(sample.weight).sum() <= 2 * FEW_LEVELS
        value *= jnp.minimum(_ceiling(family, sample) / value, 1) ** jnp.where(few, share - many, 0)

    value, freedom = rule.chosen(value), rule.freedom(local.freedom)
    for statistic, weight in [(within, jnp.where(merged, 1 - many, 1)), (between, many)]:
        excess = normal_deviate(jnp.maximum(statistic.value / value, 1), jnp.maximum(statistic.freedom, 1))
        value, freedom = _raised(value, freedom, statistic, weight * jnp.clip(excess - CLEAR, 0, 1))

    # The user has said that these clusters share noise, so their scatter needs no test.
    for clusters in _clusters(family, sample.x.high, parts, eta, influence, narrowest, grouped):
        # A candidate that follows single clusters cannot show how they scatter.
        wide = usable & (clusters.freedom >= clusters.freedom.max() / 2)
        statistic, pilot = _least(clusters, wide, overall, (clusters, (eta, influence)))
        trust = jnp.clip((statistic.freedom - 2) / 3, 0, 1) * jnp.clip(
            5 * (statistic.value / value - 1), 0, 1
        )
        value, freedom = _raised(value, freedom, statistic, trust)
    return Dispersion(value, freedom, *local, pilot)


def _raised(value: Array, freedom: Array, statistic: _Statistic, trust: Array) -> tuple[Array, Array]:
    return value + trust * (statistic.value - value), jnp.where(trust > 0.5, statistic.freedom, freedom)


def scores(family: Family, sample: Sample, eta: Array, influence: Array) -> Array:
    """Each candidate's score, information, leverage and size at each row, which can all be summed."""
    eta = jax.vmap(sample.with_offset)(eta)
    residual, information = jax.vmap(jax.vmap(family.working), (0, None))(eta, sample.y)
    information, size = sample.weight[None] * information, jnp.broadcast_to(sample.weight, eta.shape)
    return jnp.stack([information * residual, information, information * influence, size])


def _within(family: Family, sample: Sample) -> _Statistic:
    """About each cell's own mean. Rows that are all exact copies say nothing."""
    pearson, share = _scatter(family, sample)
    assert sample.scatter is not None
    share = jnp.where(jnp.any(sample.scatter > (1e-6 * sample.y) ** 2), share, 0)
    return _Statistic(share * pearson, share * jnp.maximum(sample.frequency - 1, 0))


def _scatter(family: Family, sample: Sample) -> tuple[Array, Array]:
    """Pearson's statistic within each cell, and how far its rows can show a dispersion at all."""
    eta, rows = family.link.cap(family.eta(family.inside(sample.y))), jnp.maximum(sample.frequency, 1)
    pearson = jax.vmap(family.pearson)(eta, family.mean(eta), sample.weight, sample.scatter)
    information = sample.weight * jax.vmap(family.information)(eta)
    return pearson, family.dispersion_rule.telling(family, information / rows, sample.weight / rows)


def _capped(between: _Statistic, family: Family, sample: Sample, distinct: Array) -> _Statistic:
    """Noise that is independent from one x to the next also shows among the `distinct` x within a cell."""
    pearson = _scatter(family, sample)[0]
    freedom = jnp.sum(jnp.maximum(distinct - 1, 0), where=pearson > 1e-6 * pearson.mean()) + 1e-3
    most = pearson.sum() / freedom * jnp.exp(CAUTION * jnp.sqrt(2 / jnp.maximum(freedom, 1)))
    ratio = jnp.where((freedom > FEW_SETTINGS) & (between.value > most), most / (between.value + 1e-30), 1)
    return between._replace(pearson=ratio * between.pearson)


def about(family: Family, score: Array, information: Array, leverage: Array, size: Array) -> _Statistic:
    """Pearson's statistic from `scores`."""
    share = family.dispersion_rule.telling(family, information, size)
    pearson = share * score * (score / jnp.where(information > 0, information, 1))
    return _Statistic(pearson, share * left_over(leverage))


def _unskewed(family: Family, statistic: _Statistic, eta: Array, y: Array, leverage: Array) -> _Statistic:
    """With each variance taken half way to that of the fit without the cell.

    A high measurement raises the variance that it is divided by, so a narrow fit would understate the noise.
    """
    if family.event_ends or family.quadratic or not family.is_linear:
        return statistic

    mean, share = jax.vmap(jax.vmap(family.mean))(eta), jnp.minimum(leverage, 0.7)
    without = jnp.clip(mean - (y[None] - mean) * share / (1 - share), *family.mean_range)
    without = family.eta(family.inside(0.9 * without + 0.1 * mean))
    fall = jnp.subtract(*jax.vmap(jax.vmap(jax.vmap(family.log_variance)))(jnp.stack([eta, without])))
    return statistic._replace(pearson=statistic.pearson * jnp.exp(jnp.clip(jnp.nan_to_num(fall), -4, 4) / 2))


def left_over(leverage: Array) -> Array:
    """A row's degrees of freedom. A smoother uses up about a quarter more than its leverage."""
    leverage = jnp.minimum(leverage, 1)
    return 1 - leverage * (1.25 - 0.25 * leverage)


def _trimmed(statistic: _Statistic, known: Array, in_order: bool) -> _Statistic:
    """Without the cells that lie far out, if those are few. `known` is the dispersion so far, or 0."""
    pearson, expected = lax.stop_gradient(statistic)
    roots = jnp.sqrt(jnp.sqrt(pearson)).sum(1) / jnp.maximum(jnp.sqrt(jnp.sqrt(expected)).sum(1), 1e-3)
    scale = jnp.where(known > 0, known, (roots / 0.8222) ** 4)  # 0.8222 is the mean root of a normal deviate
    freedom = jnp.where(known > 0, jnp.inf, jnp.maximum(expected.sum(1), 1))
    for _ in range(3):
        limit = OUTLYING * jnp.exp(7 / freedom) * jnp.maximum(scale, known + 1e-30)  # as Student's t widens
        kept = jnp.clip(2 - statistic.pearson / limit[:, None], 0, 1)
        dropped = jnp.sum(1 - kept, 1)
        if in_order:  # a feature also pulls the fit away from its neighbours
            kept = functools.reduce(jnp.minimum, (jnp.roll(kept, shift, 1) for shift in range(-2, 3)))
        rest = _Statistic(kept * statistic.pearson, kept * statistic.expected)
        scale = rest.value
    cells = jnp.sign(expected).sum(1)
    allowed = jnp.minimum(FEW_PLACES[0] + FEW_PLACES[1] * cells, cells / 2) + 1e-3
    restored = jnp.clip(4 * (dropped / allowed - 1), 0, 1)[:, None]
    return jax.tree.map(lambda part, whole: part + restored * (whole - part), rest, statistic)


def _ceiling(family: Family, sample: Sample) -> Array:
    """A 90% upper bound on the dispersion of a few cells in order, from their smaller differences.

    Signal can only make a small difference less likely, so the bound holds whatever the curve is.
    Exact ties are left out, as they may come from rounding.
    """
    y, weight = sample.y[: 2 * FEW_LEVELS], sample.weight[: 2 * FEW_LEVELS]
    eta = family.eta(family.inside(y))
    variance = 1 / jnp.where(weight > 0, weight * jax.vmap(family.information)(eta), 1)
    usable = (weight[1:] > 0) & (jnp.diff(y) != 0)
    squares = jnp.sort(jnp.where(usable, jnp.diff(eta) ** 2 / (variance[1:] + variance[:-1]), 1e25))
    count = jnp.maximum(jnp.count_nonzero(usable).astype(y.dtype), 1)
    k = jnp.ceil(count / 3)
    chance = (
        k - 1.28 * jnp.sqrt(k) + 0.38
    ) / count  # at which k or more that small have a probability of 0.1
    return squares[k.astype(int) - 1] / (math.pi / 2 * chance**2)


def _least(statistic: _Statistic, usable: Array, overall: Array, rows: Any) -> Any:
    """The `rows` of the candidates which bound the statistic lowest, since lack of fit only adds to it."""
    bound = jnp.log(statistic.value / overall + 1e-14) + CAUTION * jnp.sqrt(2 / statistic.freedom)
    sharpness = 2 * jnp.sqrt(jnp.max(statistic.freedom))  # a soft minimum keeps the fit continuous in y
    weights = jax.nn.softmax(jnp.where(usable & jnp.isfinite(bound), -sharpness * bound, -1e30))[:, None]
    return jax.tree.map(lambda part: jnp.sum(weights * jnp.where(weights > 0, part, 0), 0), rows)


def _clusters(
    family: Family,
    t: Array,
    parts: Array,
    eta: Array,
    influence: Array,
    narrowest: Array | None,
    grouped: Assignment | None,
) -> list[_Statistic]:
    """Of blocks as wide as the least bandwidth, and of the user's groups."""
    sums = []
    if narrowest is not None:
        blocks = jnp.floor((t - t[:1]) / jnp.maximum(narrowest, 1e-6)[None] + 1e-3)
        label = jnp.unique(blocks, axis=0, return_inverse=True, size=len(t))[1].ravel()
        sums.append(jax.ops.segment_sum(parts.T, label, len(label)).T)
    if grouped is not None and grouped.sample.group is not None:
        rows, cell = grouped[:2]

        def by_group(values: tuple[Array, Array]) -> Array:
            each = scores(family, rows, *(v[cell][None] for v in values))[:, 0]
            return jax.vmap(grouped.by_group)(each)

        sums.append(lax.map(by_group, (eta, influence)).swapaxes(0, 1))
    return [about(family, *each) for each in sums]


def student_factor(freedom: Array, least: float = 1.5) -> Array:
    """About the squared ratio of Student's 97.5% point to the normal one, on at `least` so many df."""
    return (1 + 1.2 / (jnp.maximum(freedom, least) - 1)) ** 2


def normal_deviate(ratio: Any, freedom: Any) -> Any:
    """Wilson and Hilferty's, for the `ratio` of a χ² statistic to its degrees of freedom."""
    xp, spread = namespace(ratio, freedom), 2 / (9 * freedom)
    return (xp.cbrt(ratio) - 1 + spread) / xp.sqrt(spread)
