"""The weak prior, and the summary of the whole sample that centres and scales it."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.families import Family
from jaxllq.definitions.links import log_logistic
from jaxllq.solver import schedule
from jaxllq.solver.problem import Sample
from jaxllq.solver.spread import Spread, spread

PULL = 0.125  # the most events by which the prior moves a window
RIDGE = 0.05  # the precision of each slope, in units of the window


def log_prior(beta: Array, is_intercept: bool) -> Array:
    """The prior's term for one standardised coefficient: -2κ log cosh(β/2), or a ridge."""
    if is_intercept:
        log_p, log_q = log_logistic(beta)
        return PULL * (log_p + log_q)
    return -0.5 * RIDGE * beta**2


@functools.partial(jax.jit, static_argnums=1)
def derivatives(beta: Array, is_intercept: bool) -> tuple[Array, Array]:
    """The slope of `log_prior`, and its curvature with the sign reversed."""
    return jax.grad(log_prior)(beta, is_intercept), -jax.hessian(log_prior)(beta, is_intercept)


class Overall(NamedTuple):
    """The constant fit to the whole sample, and the extent of its covariates."""

    eta: Array
    information: Array  # about eta, per unit of size
    dispersion: Array  # Pearson's, or 1 where the family fixes it
    unit: Array  # the standard deviation of y on the link scale, or 1 likewise
    spread: Spread


def overall(family: Family, sample: Sample) -> Overall:
    """Summarise the sample, in a way that depends on no unit and on no grouping of rows."""
    total = schedule.row_sum(1, len(sample.y), True)
    size, events = total(lambda row: (row.weight, row.weight * row.y), sample)
    share = sample.weight / size
    eta = family.eta(_overall_mean(family, events / size, size))
    if sample.offset is None:
        row_eta = eta
        information = row_information = family.information(eta)
    else:
        # Offsets are averaged on the scale of the mean, which makes log(E) the same as an exposure.
        typical = jnp.sum(share * sample.offset)
        shifted = family.eta(jnp.sum(share * family.mean(eta + sample.offset - typical)))
        eta = 2 * eta - shifted - typical
        row_eta = eta + sample.offset
        row_information = jax.vmap(family.information)(row_eta)
        information = jnp.sum(share * row_information)

    dispersion = unit = jnp.ones_like(eta)
    if family.free_dispersion:
        score = jax.vmap(family.derivatives, (0 if row_eta.ndim else None, 0))(row_eta, sample.y)[0]
        pearson = jnp.sum(sample.weight * score**2 / row_information) / sample.frequency.sum()
        # A constant response has no spread, so its level is the only unit at hand.
        mean, slope = jax.value_and_grad(family.mean)(eta)
        level = eta**2 + (mean / slope) ** 2
        level = information * jnp.where(level > 0, level, 1)
        dispersion = jnp.where(pearson > level * (4 * jnp.finfo(eta.dtype).eps) ** 2, pearson, level)
        unit = jnp.sqrt(dispersion / information)

    share = share if sample.offset is None else share * row_information / information
    return Overall(eta, family.information(eta), dispersion, unit, spread(sample.x, share))


def _overall_mean(family: Family, mean: Array, size: Array) -> Array:
    """The mean response, with half an observation added against each end of its range."""
    low, high = family.response_range
    if math.isfinite(low) and math.isfinite(high):
        moved = family.inside(mean + ((low + high) / 2 - mean) / (size + 1), 0.25 / (size + 1))
    else:
        moved = mean + (math.isfinite(low) - math.isfinite(high)) * 0.5 / size
    if family.free_dispersion:  # a half has no meaning in the unit of a measurement
        return jnp.where((low < mean) & (mean < high), mean, moved)
    return moved
