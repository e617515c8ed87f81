"""The automatic fit for two covariates, kept as a table of values on a grid of knots."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.binning import pool
from jaxllq.inputs.ordering import Ties, search
from jaxllq.smoothing import candidates, spline, surface, weighting
from jaxllq.smoothing.profile import extrapolated
from jaxllq.smoothing.surface import Frame, to_edge
from jaxllq.smoothing.weighting import Average, Description
from jaxllq.solver.problem import Model, Position, Sample

BY_RANK = 0.75  # knots are few, so most go where the rows are


class Plane(NamedTuple):
    frame: Frame
    knots: Array  # (2, k), in t
    values: Average  # (k²,)
    unit: Array  # of eta

    def evaluate(self, at: Position) -> Average:
        """Beyond the box that holds the data, it levels off as a curve does."""
        t, values, box = self.frame.forward(at), self.values, (self.knots[:, 0], self.knots[:, -1])
        edge, distance = to_edge(t, *box)
        outward = jnp.clip((t - edge) / jnp.where(distance > 0, distance, 1)[:, None], -1, 1)
        inner = to_edge(edge - 0.1 * outward, *box)[0]

        eta, log_se, lean = _cubic(self.knots, jnp.stack([values.eta, jnp.log(values.se), values.lean]), edge)
        trend = (eta - _cubic(self.knots, values.eta[None], inner)[0]) * distance / 0.1
        inside = Average(eta, jnp.exp(log_se), lean, values.status[_nearest(self.knots, edge)])
        return extrapolated(inside, trend, distance, self.unit)


def tabulate_plane(model: Model, sample: Sample, ties: Ties, size: int) -> tuple[Plane, Description]:
    """Fit the candidates to sorted rows at `size` knots along each covariate, and average them."""
    frame, ordered, each = surface.choose_frame(model, sample, ties)
    t = frame.forward(sample.x)
    rows = sample = sample._replace(x=Position(t))
    knots = jax.vmap(lambda t, ties: candidates.place_knots(t, ties, size, BY_RANK)[0])(ordered, each)
    grid, nearest = jnp.stack(jnp.meshgrid(*knots, indexing="ij"), -1).reshape(-1, 2), _nearest(knots, t)
    held = None
    if len(t) > len(grid) and model.family.poolable and sample.offset is None:
        rows = pool(sample, nearest, len(grid))
        held = jnp.bincount(nearest, (sample.weight > 0).astype(int), length=len(grid))
    fits, bandwidth = surface.fit_candidates(model, rows, frame, grid, held)
    eta, log_influence = jnp.split(_cubic(knots, jnp.vstack([fits.eta, jnp.log(fits.influence)]), t), 2)
    evidence = weighting.weigh_rows(model, sample, ties.rank, eta, jnp.exp(log_influence))
    values, weights = surface.weigh(model, evidence).average(model.family, fits)
    if held is not None:
        # The mean over a cell differs from the value at its centre, by an amount that the fit itself shows.
        fitted, central = jnp.split(
            _cubic(knots, values.eta[None], jnp.vstack([t, rows.x.high]))[0], [len(t)]
        )
        blur = pool(sample._replace(y=fitted), nearest, len(grid)).y - central
        values = values._replace(eta=values.eta - jnp.where(held > 0, blur, 0))
    leverage = jax.ops.segment_sum(evidence.leverage.T, nearest, len(grid)).T
    description = weighting.describe(weights, bandwidth, leverage, evidence.dispersion, frame.unit)
    return Plane(frame, knots, values, evidence.unit), description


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
    first, second = jax.vmap(search)((knots[:, 1:] + knots[:, :-1]) / 2, at.T)
    return first * knots.shape[1] + second
