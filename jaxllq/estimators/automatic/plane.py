"""The automatic fit for two covariates, kept as a table of values on a grid of knots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.estimators.automatic import line, spline, surface, weighting
from jaxllq.estimators.automatic.rows import Ties, one_in_order
from jaxllq.estimators.automatic.table import extrapolated
from jaxllq.estimators.automatic.weighting import Average, Description
from jaxllq.solver.problem import Model, Position, Sample


class Plane(NamedTuple):
    origin: Position
    unit: Array  # of each covariate
    knots: Array  # (2, k), from the origin and in those units
    values: Average  # (k², )
    eta_unit: Array

    def evaluate(self, at: Position) -> Average:
        """Beyond the box that holds the data, it levels off as a curve does."""
        t, values = at.minus(self.origin) / self.unit[None], self.values
        low, high = self.knots[None, :, 0], self.knots[None, :, -1]
        edge = jnp.where(t < low, low, jnp.where(t > high, high, t))
        beyond = jnp.clip(t - edge, -1e6, 1e6)
        distance = jnp.abs(beyond).max(1)
        inner = jnp.clip(edge - 0.1 * beyond / jnp.where(distance > 0, distance, 1)[:, None], low, high)

        eta, log_se, lean = _cubic(self.knots, jnp.stack([values.eta, jnp.log(values.se), values.lean]), edge)
        trend = (eta - _cubic(self.knots, values.eta[None], inner)[0]) * distance / 0.1
        inside = Average(eta, jnp.exp(log_se), lean, values.status[_nearest(self.knots, edge)])
        return extrapolated(inside, trend, distance, self.eta_unit)


def tabulate_plane(model: Model, sample: Sample, ties: Ties, size: int) -> tuple[Plane, Description]:
    """Fit the candidates to sorted rows at `size` knots along each covariate, and average them."""
    origin, unit = sample.x.map(lambda part: part[0]), surface.unit_of(sample)
    t = sample.x.minus(origin) / unit[None]
    sample = sample._replace(x=Position(t))

    def along(covariate: Array) -> Array:
        column, ties = one_in_order(sample, covariate)
        return line.place_knots(column.high[:, 0], ties, size)[0]

    knots = jax.vmap(along)(jnp.arange(2))
    grid = jnp.stack(jnp.meshgrid(*knots, indexing="ij"), -1).reshape(-1, 2)
    fits, bandwidth = surface.fit_candidates(model, sample, jnp.ones_like(unit), Position(grid))
    eta, log_influence = jnp.split(_cubic(knots, jnp.vstack([fits.eta, jnp.log(fits.influence)]), t), 2)
    evidence = weighting.weigh_rows(model.family, sample, ties.rank, eta, jnp.exp(log_influence))
    values, weights = surface.weigh(model, evidence).average(model.family, fits)
    leverage = jax.ops.segment_sum(evidence.leverage.T, _nearest(knots, t), len(grid)).T
    description = weighting.describe(weights, bandwidth, leverage, evidence.dispersion, unit)
    return Plane(origin, unit, knots, values, evidence.unit), description


def _cubic(knots: Array, values: Array, at: Array) -> Array:
    """Interpolate each row of `values`. That is linear in them, so each axis gives a matrix of weights."""
    size = knots.shape[1]

    def weights(knots: Array, at: Array) -> Array:
        interval = spline.locate(knots, at)
        return jax.vmap(lambda one: spline.interpolate(knots, one, at, interval))(
            jnp.eye(size, dtype=at.dtype)
        )

    first, second = jax.vmap(weights)(knots, at.T)
    # The level is taken out, since the weights sum to 1 only to rounding.
    table = (values - values[:, :1]).reshape(-1, size, size)
    return values[:, :1] + jnp.einsum("vij,ip,jp->vp", table, first, second, precision="highest")


def _nearest(knots: Array, at: Array) -> Array:
    first, second = jax.vmap(spline.search)((knots[:, 1:] + knots[:, :-1]) / 2, at.T)
    return first * knots.shape[1] + second
