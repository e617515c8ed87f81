"""The automatic fit in more than three covariates, where no grid fits in memory.

Its candidates are local lines, which are refitted at each point. Their weights are the same everywhere.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.smoothing import averaging, dispersion, levels, scoring, sharing, weights
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.axis import Axis
from jaxllq.smoothing.candidates import HELD
from jaxllq.smoothing.cells import Assignment
from jaxllq.smoothing.constants import TUNED
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import beyond_the_data, to_edge
from jaxllq.smoothing.ladder import GLOBAL, RATIO, WIDEST
from jaxllq.smoothing.levels import Adjusted, Levels
from jaxllq.smoothing.texture import LINE_SPEED, Texture
from jaxllq.solver import prior, schedule
from jaxllq.solver.batching import fit_points
from jaxllq.solver.distance import Cycle, Line
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.status import Status

SCORED = 500  # the most rows on which the candidates are judged
PASSES = 4  # for a family whose shape or scale is estimated
ONE_ALONE = 8  # the most covariates for which windows that are narrow along just one are tried
REACH = 1.3  # a window reaches this far past the rows that determine its line, two for each coefficient


class Scattered(NamedTuple):
    model: Model
    sample: Sample  # in t
    axes: tuple[Axis, ...]
    narrowest: Array  # (d,), in t
    shares: Array  # (2, candidates): the weights of the estimate, and of an undersmoothed one
    unit: Array  # of eta
    texture: Texture  # with one variance, and the arc length of a unit of each t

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
        return jnp.broadcast_to(self.texture.variance, t[0].shape), t * self.texture.arc[:, None]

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
    model: Model,
    rows: Assignment,
    axes: tuple[Axis, ...],
    narrowest: Array,
    blank: Levels | None,
    with_levels: bool,
) -> tuple[Family, Scattered, Description]:
    """For rows in t. The candidates are judged on evenly spaced members of those that are present."""
    sample, dtype = rows.sample, rows.sample.y.dtype
    model = model._replace(
        distances=tuple(Line() if a.period is None else Cycle(jnp.ones((), dtype)) for a in axes)
    )
    zero = jnp.zeros((), dtype)
    adjusted = Adjusted(blank, zero, zero)
    if with_levels and blank is not None:
        (sample, *_), adjusted = levels.adjusted(rows, blank)
    scored = sample.thinned(SCORED)
    size = len(scored.y)
    if scored.group is not None:
        scored = scored._replace(group=jnp.unique(scored.group, return_inverse=True, size=size)[1])
    alone = Assignment(
        scored._replace(scatter=jnp.zeros_like(scored.y)), jnp.arange(size), None, rows.weight_variance
    )

    def judge(family: Family, _: None) -> tuple[Family, tuple]:
        current = model._replace(family=family)
        fits, bandwidth = _fit_lines(current, sample, narrowest, scored.x.high)
        overall, at_rows = (
            prior.overall(current, sample),
            (fits.eta, fits.influence, jnp.ones(len(fits.eta), bool)),
        )
        noise = dispersion.estimate(family, alone.sample, overall.dispersion, at_rows, grouped=alone)
        if rows.weight_variance is not None:
            noise = sharing.with_sandwich(family, alone, alone.sample, noise)
        value = noise.value / (1 - adjusted.spent)
        half_deviance, leverage = (
            each.sum(1) for each in weights.losses(family, scored, *at_rows[:2], value)
        )
        penalties = np.array([[TUNED.whole_penalty], [TUNED.whole_penalty / 2]], dtype)
        shares = jax.nn.softmax(-TUNED.fixed_temper * (half_deviance[None] + penalties * leverage[None]), 1)

        logs, freedom = jnp.log(jnp.minimum(bandwidth, 3)).mean(1), jnp.sum(shares[0] * leverage)
        typical, finer = jnp.exp(jnp.sum(shares[:, :, None] * logs[None], 1))
        stride = jnp.maximum(jnp.count_nonzero(sample.weight).astype(dtype) / size, 1)
        variance, speed = (
            value * dispersion.student_factor(noise.freedom),
            LINE_SPEED * jnp.maximum(1 / finer, 1),
        )
        texture = Texture(variance, adjusted.sharing * value, speed, adjusted.levels)
        shape = Scattered(current, sample, axes, narrowest, shares, overall.unit, texture)
        result = family, shape, Description(typical, stride * freedom, value)
        if model.family.unknown:
            family = scoring.with_estimate(family, scored, jnp.sum(shares[0][:, None] * fits.eta, 0), freedom)
        return family, result

    passes = lax.scan(judge, scoring.start(model, scored)[0], length=PASSES if model.family.unknown else 1)[1]
    return jax.tree.map(lambda each: each[-1], passes)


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

        def widened(at: Array) -> Array:
            apart = jnp.abs(jnp.stack(model.distance(sample.x, Position(at)))) / bandwidth[:, None]
            nearest = -lax.top_k(
                jnp.where(sample.weight > 0, -apart.max(0), -jnp.inf), min(2 * covariates + 2, len(sample.y))
            )[0]
            return bandwidth * jnp.maximum(REACH * jnp.max(jnp.where(jnp.isfinite(nearest), nearest, 0)), 1)

        each = schedule.map_in_tiles(widened, t, schedule.tile_size(sample.x.high.size))
        precision = jnp.broadcast_to(
            ridge * (np.arange(covariates + 1) > 0).astype(dtype), (count, covariates + 1)
        )
        return fit_points(model, sample, Point(Position(t), each, precision)), each

    return lax.map(fit, (bandwidths.astype(dtype), np.array(ridges, dtype)))
