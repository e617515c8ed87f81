"""The automatic fit in more than three covariates, where no grid fits in memory.

Its candidates are local lines, which are refitted at each point. Their weights are the same everywhere.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.smoothing import averaging, dispersion, levels, scoring, sharing, uneven, weights
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.axis import Axis, Slices
from jaxllq.smoothing.candidates import HELD
from jaxllq.smoothing.cells import Assignment
from jaxllq.smoothing.constants import TUNED
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import beyond_the_data, to_edge
from jaxllq.smoothing.ladder import GLOBAL, RATIO, WIDEST
from jaxllq.smoothing.levels import Adjusted
from jaxllq.smoothing.texture import LINE_SPEED, Texture
from jaxllq.smoothing.uneven import SummedVariance
from jaxllq.solver import prior, schedule
from jaxllq.solver.batching import fit_points
from jaxllq.solver.distance import Cycle, Line
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.status import Status

SCORED = 500  # the most rows on which the candidates are judged
ONE_ALONE = 8  # the most covariates for which windows that are narrow along just one are tried
REACH = 1.3  # a window reaches this far past the rows that determine its line, two for each coefficient


class Scattered(NamedTuple):
    model: Model
    sample: Sample  # in t
    axes: tuple[Axis, ...]
    narrowest: Array  # (d,), in t
    shares: Array  # (2, candidates): the weights of the estimate, and of an undersmoothed one
    unit: Array  # of eta
    texture: Texture  # with the mean variance, and the arc length of a unit of each t
    noise: SummedVariance

    @property
    def box(self) -> tuple[Array, Array]:
        present, ends = (
            self.sample.weight[:, None] > 0,
            np.array([a.period is None for a in self.axes])[:, None],
        )
        low, high = (
            extreme(self.sample.x.high, 0, initial=start, where=present)[:, None]
            for extreme, start in ((jnp.min, np.inf), (jnp.max, -np.inf))
        )
        return jnp.where(ends, low, -1), jnp.where(ends, high, 2)

    def texture_at(self, t: Array) -> tuple[Array, Array]:
        return self.texture.variance * self.noise.at(t, self.axes), t * self.texture.arc[:, None]

    def values_at(self, t: Array) -> Average:
        edge, distance = to_edge(t, *self.box)
        fits, _ = _fit_lines(self.model, self.sample, self.narrowest, edge.T)
        chosen, undersmoothed = (jnp.broadcast_to(share[:, None], fits.eta.shape) for share in self.shares)
        values = averaging.average(
            self.model.family,
            fits.eta,
            fits.se * jnp.sqrt(self.texture.variance),
            chosen,
            undersmoothed,
            TUNED,
        )
        sparse, failed = (
            flag.astype(t.dtype)
            for flag in (fits.status != int(Status.OK), fits.status == int(Status.NOT_CONVERGED))
        )
        inside = Average(*values, averaging.status_of(chosen, sparse, failed))
        return beyond_the_data(inside, 0 * distance, 0 * distance, distance, self.unit)


def fit_scattered(
    model: Model, rows: Assignment, axes: tuple[Axis, ...], slices: tuple[Slices, ...], narrowest: Array
) -> tuple[Family, Scattered, Description]:
    """For rows in t. The levels of any groups are taken off their working responses."""
    given, zero, grouped = model.family, jnp.zeros((), rows.sample.y.dtype), rows.sample.group is not None
    model = model._replace(distances=tuple(Line() if a.period is None else Cycle(zero + 1) for a in axes))

    def one_pass(state: tuple[Family, SummedVariance, Array]) -> tuple[tuple, tuple, Array]:
        family, noise, eta = state
        current, sample, adjusted = model._replace(family=family), rows.sample, Adjusted(None, zero, zero)
        if grouped:
            current = model._replace(family=scoring.working_family(given, family))
            sample = scoring.linearised(family, sample, eta)
        seen = rows._replace(sample=sample._replace(weight=sample.weight / noise.at(sample.x.high.T, axes)))
        as_units = None
        if grouped:
            seen, adjusted, as_units = _without_levels(current.family, seen, axes, slices)
        blank = Scattered(
            current, seen.sample, axes, narrowest, zero, zero, Texture(zero, zero, zero, None), noise
        )
        shape, description, following, at_scored = _judged(blank, rows.weight_variance, adjusted, as_units)
        result = (
            family,
            shape._replace(unit=prior.overall(model._replace(family=family), rows.sample).unit),
            description,
        )

        if grouped:
            eta = scoring.stepped(family, eta, adjusted.pilot)
        if given.unknown:
            residuals = (rows.sample, eta, description.effective_df) if grouped else at_scored
            family = scoring.with_estimate(family, *residuals)
        settled = not given.unknown and (given.quadratic or not grouped)
        return (family, following, eta), result, following.logs.any() | noise.logs.any() | (not settled)

    even = SummedVariance(levels.knots_of(slices), jnp.zeros((len(axes), uneven.BINS[1]), zero.dtype))
    family, eta = scoring.start(model, rows.sample if grouped else rows.sample.thinned(SCORED))
    most = scoring.FOR_SCORING if grouped and not given.quadratic else scoring.PASSES
    return scoring.repeated(one_pass, (family, even, eta), most)


def _without_levels(
    family: Family, rows: Assignment, axes: tuple[Axis, ...], slices: tuple[Slices, ...]
) -> tuple[Assignment, Adjusted, tuple[Array, Array]]:
    """Groups that lie nearly at one x keep their levels, and weigh less. It says whether so, and their df."""
    blank = levels.without_levels(slices, tuple(axis.period is not None for axis in axes))
    (levelled, adjusted), sample = levels.adjusted(rows, blank, family), rows.sample
    weight = levelled.sample.weight
    sizes, nested = rows.by_group(weight), ~levels.stretch_along_x(rows, list(sample.x.high.T))
    units = levelled.sample._replace(y=sample.y, weight=weight / (1 + adjusted.sharing * sizes[sample.group]))
    kept = units, adjusted._replace(levels=blank, spent=0 * adjusted.spent)
    sample, adjusted = jax.tree.map(functools.partial(jnp.where, nested), kept, (levelled.sample, adjusted))
    return rows._replace(sample=sample), adjusted, (nested, jnp.sign(sizes).sum() - len(axes) - 1)


def _judged(
    shape: Scattered, weight_variance: Any, adjusted: Adjusted, as_units: Any
) -> tuple[Scattered, Description, SummedVariance, tuple]:
    """The `shape` with its weights, from evenly spaced rows. Then their noise, and them with their fit."""
    family, scored = shape.model.family, shape.sample.thinned(SCORED)
    size, dtype = len(scored.y), scored.y.dtype
    alone = Assignment(
        scored._replace(scatter=jnp.zeros_like(scored.y)), jnp.arange(size), None, weight_variance
    )
    fits, bandwidth = _fit_lines(shape.model, shape.sample, shape.narrowest, scored.x.high)
    overall = prior.overall(shape.model, shape.sample).dispersion
    noise = dispersion.estimate(
        family, alone.sample, overall, (fits.eta, fits.influence, jnp.ones(len(fits.eta), bool))
    )
    if as_units is not None:  # single rows cannot show how whole groups scatter
        value = jnp.maximum(adjusted.dispersion, family.dispersion_rule.chosen(0 * overall))
        known = dispersion.Dispersion(value, as_units[1], 0 * noise.pearson, 0 * noise.expected, noise.pilot)
        noise = jax.tree.map(functools.partial(jnp.where, as_units[0]), known, noise)
    following = shape.noise.refitted(scored, shape.axes, noise, overall)
    if weight_variance is not None:
        noise = sharing.with_sandwich(family, alone, alone.sample, noise)
    value = noise.value / jnp.where(jnp.isfinite(noise.freedom), 1 - adjusted.spent, 1)
    half_deviance, leverage = (
        each.sum(1) for each in weights.losses(family, scored, fits.eta, fits.influence, value)
    )
    penalties = np.array([[TUNED.whole_penalty], [TUNED.whole_penalty / 2]], dtype)
    shares = jax.nn.softmax(-TUNED.fixed_temper * (half_deviance[None] + penalties * leverage[None]), 1)

    logs, freedom = jnp.log(jnp.minimum(bandwidth, 3)).mean(1), jnp.sum(shares[0] * leverage)
    typical, finer = jnp.exp(jnp.sum(shares[:, :, None] * logs[None], 1))
    stride = jnp.maximum(jnp.count_nonzero(shape.sample.weight).astype(dtype) / size, 1)
    variance, speed = value * dispersion.student_factor(noise.freedom), LINE_SPEED * jnp.maximum(1 / finer, 1)
    shape = shape._replace(
        shares=shares, texture=Texture(variance, adjusted.sharing * value, speed, adjusted.levels)
    )
    as_given = scored._replace(weight=scored.weight * shape.noise.at(scored.x.high.T, shape.axes))
    at_scored = as_given, jnp.sum(shares[0][:, None] * fits.eta, 0), freedom
    return shape, Description(typical, stride * freedom, value), following, at_scored


def _fit_lines(model: Model, sample: Sample, narrowest: Array, t: Array) -> tuple[Polynomial, Array]:
    """Each candidate at each point, and its bandwidths there."""
    (count, covariates), dtype = t.shape, t.dtype
    widths = WIDEST / RATIO ** np.arange(3)
    alone = [np.where(along, h, GLOBAL) for along in np.eye(covariates) > 0 for h in (0.4, 0.16)]
    nominal = [
        *np.outer([GLOBAL] * 3 + [*(2 * widths)], np.ones(covariates)),
        *alone * (covariates <= ONE_ALONE),
    ]
    ridges = [HELD, TUNED.shrunken_ridge] + [0] * (len(nominal) - 2)
    cyclic = np.array([isinstance(distance, Cycle) for distance in model.distances or ()])
    bandwidths = np.where(
        cyclic[None] & (np.arange(len(nominal)) > 0)[:, None], np.minimum(nominal, 0.5), nominal
    )

    def fit(candidate: tuple[Array, Array]) -> tuple[Polynomial, Array]:
        bandwidth, ridge = jnp.maximum(candidate[0], narrowest), candidate[1]

        each = schedule.map_in_tiles(_widened, (model, sample, bandwidth), t, sample.x.high.size)
        precision = jnp.broadcast_to(
            ridge * (np.arange(covariates + 1) > 0).astype(dtype), (count, covariates + 1)
        )
        return fit_points(model, sample, Point(Position(t), each, precision)), each

    return lax.map(fit, (bandwidths.astype(dtype), np.array(ridges, dtype)))


def _widened(shared: tuple[Model, Sample, Array], at: Array) -> Array:
    """The bandwidth, or the multiple of it that reaches enough rows for a plane."""
    model, sample, bandwidth = shared
    apart = jnp.abs(jnp.stack(model.distance(sample.x, Position(at)))) / bandwidth[:, None]
    enough = min(2 * len(at) + 2, len(sample.y))
    nearest = -lax.top_k(jnp.where(sample.weight > 0, -apart.max(0), -jnp.inf), enough)[0]
    return bandwidth * jnp.maximum(REACH * jnp.max(jnp.where(jnp.isfinite(nearest), nearest, 0)), 1)
