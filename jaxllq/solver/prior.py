"""The weak prior, and the summary of the whole sample that centres and scales it."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.definitions.families import Family
from jaxllq.definitions.links import log_logistic
from jaxllq.solver.problem import Position, Sample

PULL = 0.125  # the most events by which the prior moves a window
RIDGE = 0.05  # the precision of each slope, in units of the window


def log_prior(beta: Array, is_intercept: bool) -> Array:
    """The prior's term for one standardised coefficient: -2κ log cosh(β/2), or a ridge."""
    if is_intercept:
        log_p, log_q = log_logistic(beta)
        return PULL * (log_p + log_q)
    return -0.5 * RIDGE * beta**2


class Overall(NamedTuple):
    """The constant fit to the whole sample, and the extent of its covariates."""

    eta: Array
    information: Array  # about eta, per unit of size
    dispersion: Array  # Pearson's, or 1 where the family fixes it
    unit: Array  # the standard deviation of y on the link scale, or 1 likewise
    sd: Array  # of each covariate
    origin: Position  # of one of the rows
    lowest: Array  # relative to the origin
    highest: Array

    def distance(self, at: Position) -> Array:
        """How far `at` lies beyond the rows, along each covariate."""
        x = at.minus(self.origin)
        return jnp.maximum(jnp.maximum(self.lowest - x, x - self.highest), 0)


def overall(family: Family, sample: Sample) -> Overall:
    """Summarise the sample, in a way that depends on no unit and on no grouping of rows."""
    size = sample.weight.sum()
    share = sample.weight / size
    eta = family.eta(_overall_mean(family, jnp.sum(share * sample.y), size))
    row_eta = jnp.broadcast_to(eta, share.shape)
    if sample.offset is not None:
        # Offsets are averaged on the scale of the mean, which makes log(E) the same as an exposure.
        typical = jnp.sum(share * sample.offset)
        shifted = family.eta(jnp.sum(share * family.mean(eta + sample.offset - typical)))
        eta = 2 * eta - shifted - typical
        row_eta = eta + sample.offset
    row_information = jax.vmap(family.information)(row_eta)
    information = jnp.sum(share * row_information)

    dispersion = unit = jnp.ones_like(eta)
    if family.free_dispersion:
        score = jax.vmap(jax.grad(family.log_likelihood))(row_eta, sample.y)
        pearson = jnp.sum(sample.weight * score**2 / row_information) / sample.frequency.sum()
        # A constant response has no spread, so its level is the only unit at hand.
        level = information * jnp.where(eta == 0, 1, eta**2)
        dispersion = jnp.where(pearson > level * (4 * jnp.finfo(eta.dtype).eps) ** 2, pearson, level)
        unit = jnp.sqrt(dispersion / information)

    origin, x = centred(sample.x, share)
    sd = standard_deviation(x, share * row_information / information)
    return Overall(eta, information, dispersion, unit, sd, origin, x.min(0), x.max(0))


def centred(x: Position, weight: Array) -> tuple[Position, Array]:
    """The heaviest row, and each row's distance from it, or 0 if it is absent."""
    origin = lax.stop_gradient(jax.tree.map(lambda part: part[jnp.argmax(weight)], x))
    return origin, jnp.where(weight[:, None] > 0, x.minus(origin), 0)


def standard_deviation(x: Array, share: Array) -> Array:
    """Of each column of `x`, which must be `centred` so that ties give exactly 0."""
    extent = lax.stop_gradient(jnp.abs(x).max(0, keepdims=True))
    x = x / jnp.where(extent > 0, extent, 1)
    variance = jnp.sum(share[:, None] * (x - jnp.sum(share[:, None] * x, 0, keepdims=True)) ** 2, 0)
    return extent[0] * jnp.sqrt(jnp.where(variance > 0, variance, 1))


def inside(family: Family, mean: Array, margin: Array | float) -> Array:
    """Move `mean` at least `margin` inside the family's range, or that share of it if it is bounded."""
    low, high = family.mean_range
    if all(map(math.isfinite, family.response_range)):
        margin = jnp.maximum(margin * (high - low), 0)
        return jnp.clip(mean, low + margin, high - jnp.maximum(margin, jnp.finfo(mean.dtype).eps * high))
    return jnp.clip(mean, low + margin, high - margin)


def _overall_mean(family: Family, mean: Array, size: Array) -> Array:
    """The mean response, with half an observation added against each end of its range."""
    low, high = family.response_range
    if math.isfinite(low) and math.isfinite(high):
        moved = inside(family, mean + ((low + high) / 2 - mean) / (size + 1), 0.25 / (size + 1))
    else:
        moved = mean + (math.isfinite(low) - math.isfinite(high)) * 0.5 / size
    if family.free_dispersion:  # a half has no meaning in the unit of a measurement
        return jnp.where((low < mean) & (mean < high), mean, moved)
    return moved
