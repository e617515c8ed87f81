"""The automatic fit in more than three covariates, where no grid fits in memory.

Its candidates are local lines, which are refitted at each point. Their weights are the same everywhere.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.smoothing import averaging, dispersion, weights
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.axis import Axis, in_t
from jaxllq.smoothing.candidates import HELD
from jaxllq.smoothing.cells import Assignment
from jaxllq.smoothing.constants import TUNED
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import beyond_the_data, to_edge
from jaxllq.smoothing.ladder import GLOBAL, RATIO, WIDEST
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
    variance: Array  # the dispersion, widened for having been estimated
    unit: Array  # of eta

    def evaluate(self, at: Position) -> Average:
        t = in_t(self.axes, at)
        present, ends = (
            self.sample.weight[:, None] > 0,
            np.array([a.period is None for a in self.axes])[:, None],
        )
        low, high = (
            extreme(self.sample.x.high, 0, initial=start, where=present)[:, None]
            for extreme, start in ((jnp.min, np.inf), (jnp.max, -np.inf))
        )
        edge, distance = to_edge(t, jnp.where(ends, low, 0), jnp.where(ends, high, 1))
        fits, _ = _fit_lines(self.model, self.sample, self.narrowest, edge.T)
        chosen, undersmoothed = (jnp.broadcast_to(share[:, None], fits.eta.shape) for share in self.shares)
        values = averaging.average(
            self.model.family, fits.eta, fits.se * jnp.sqrt(self.variance), chosen, undersmoothed, TUNED
        )
        sparse, failed = (
            flag.astype(t.dtype)
            for flag in (fits.status != int(Status.OK), fits.status == int(Status.NOT_CONVERGED))
        )
        inside = Average(*values, averaging.status_of(chosen, sparse, failed))
        return beyond_the_data(inside, 0 * distance, 0 * distance, distance, self.unit)


def fit_scattered(
    model: Model, sample: Sample, axes: tuple[Axis, ...], narrowest: Array
) -> tuple[Scattered, Description]:
    """For rows in t. The candidates are judged on evenly spaced members of those that are present."""
    family, dtype = model.family, sample.y.dtype
    model = model._replace(
        distances=tuple(Line() if a.period is None else Cycle(jnp.ones((), dtype)) for a in axes)
    )
    present, size = jnp.count_nonzero(sample.weight).astype(dtype), min(SCORED, len(sample.y))
    stride, order = jnp.maximum(present / size, 1), jnp.lexsort([sample.x.high[:, 0], sample.weight == 0])
    scored = jax.tree.map(
        lambda column: column[order[(jnp.arange(size, dtype=dtype) * stride).astype(int)]], sample
    )
    grouped = None
    if scored.group is not None:
        labels = jnp.unique(scored.group, return_inverse=True, size=size)[1]
        grouped = Assignment(scored._replace(group=labels), jnp.arange(size))

    fits, bandwidth = _fit_lines(model, sample, narrowest, scored.x.high)
    overall, usable = prior.overall(model, sample), jnp.ones(len(fits.eta), bool)
    rows = scored._replace(scatter=jnp.zeros_like(scored.y))
    noise = dispersion.estimate(
        family, rows, overall.dispersion, (fits.eta, fits.influence, usable), grouped=grouped
    )
    half_deviance, leverage = weights.losses(family, scored, fits.eta, fits.influence, noise.value)
    penalties = np.array([[TUNED.whole_penalty], [TUNED.whole_penalty / 2]], dtype)
    shares = jax.nn.softmax(
        -TUNED.fixed_temper * (half_deviance.sum(1)[None] + penalties * leverage.sum(1)[None]), 1
    )

    typical = jnp.exp(jnp.sum(shares[0][:, None] * jnp.log(jnp.minimum(bandwidth, 3)).mean(1), 0))
    description = Description(typical, stride * jnp.sum(shares[0] * leverage.sum(1)), noise.value)
    variance = noise.value * dispersion.student_factor(noise.freedom)
    return Scattered(model, sample, axes, narrowest, shares, variance, overall.unit), description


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
