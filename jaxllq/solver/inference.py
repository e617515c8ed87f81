"""The variance of one point's solution, and how much of it the prior carries."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.solver import linear, objective
from jaxllq.solver.linear import Vector
from jaxllq.solver.objective import Row, Window
from jaxllq.solver.prior import inside

Z95 = 1.959963  # rounded down, so that a 95% interval reaches its target


class Inference(NamedTuple):
    covariance: Array  # of the standardised coefficients
    noise: Array  # the window's dispersion over the overall one
    empty: Array
    sparse: Array


def infer(window: Window, beta: Vector) -> Inference:
    """The sandwich J⁻¹ M J⁻¹, with the prior's curvature added to both J and M."""
    model, sample, overall = window.model, window.sample, window.overall
    rows = jax.vmap(functools.partial(objective.see, window))(sample)
    eta = rows.baseline + overall.unit * objective.polynomial(window, beta, rows)
    unit_information = jax.vmap(model.family.information)(eta)
    information = rows.weight * overall.unit**2 * unit_information
    prior_slope, prior_curvature = map(jnp.stack, objective.prior_derivatives(window, beta))

    z = jnp.stack(model.basis([jnp.where(rows.weight > 0, u, 0) for u in rows.u]))
    bread = _gram(z, information) + jnp.diag(prior_curvature)
    inverse = linear.inverse(bread)
    # Written as sums of squares, the variances stay positive however badly J is conditioned.
    influence = functools.reduce(jnp.add, (inverse[:, j, None] * z[j][None, :] for j in range(len(z))))
    from_prior = _gram(inverse, prior_curvature)
    covariance = _gram(influence, rows.kernel * information) + from_prior

    sparse = linear.is_singular(bread, inverse) | (from_prior[0, 0] > 0.25 * inverse[0, 0])
    noise = jnp.ones_like(beta[0])
    if model.family.free_dispersion:
        fitted = jnp.sum(rows.kernel * information * jnp.sum(z * influence, 0))
        noise = _noise(window, rows, eta, unit_information, fitted)
    else:
        floor = jnp.where(window.strength > 0, _rule_of_three(window, rows, beta[0]), 0)
        sparse |= (floor > 0) | ((window.strength > 0) & (covariance[0, 0] > 4))
        corner = jnp.arange(covariance.size).reshape(covariance.shape) == 0
        covariance = jnp.where(corner, jnp.maximum(covariance, floor**2), covariance)

    sparse |= jnp.sum(inverse[0] * prior_slope) ** 2 > 0.25 * noise * covariance[0, 0]
    sparse |= jnp.any(overall.distance(window.at) > (overall.highest - overall.lowest) / 2)
    return Inference(covariance, noise, ~jnp.any(rows.weight > 0), sparse)


def _gram(z: Array, weight: Array) -> Array:
    """Σ weight z zᵀ. A matrix product would be rounded to fewer bits on GPUs and TPUs."""
    return jnp.sum((z * weight[None, :])[:, None] * z[None, :], -1)


def _noise(window: Window, rows: Row, eta: Array, information: Array, fitted: Array) -> Array:
    """Pearson's estimate, shrunk towards the overall one while the window has few degrees of freedom."""
    score = jax.vmap(jax.grad(window.model.family.log_likelihood))(eta, window.sample.y)
    pearson = jnp.sum(rows.weight * score * (score / information))
    freedom = jnp.maximum(jnp.sum(rows.kernel * window.sample.frequency) - fitted, 0)
    # The overall dispersion includes the signal, and may be thousands of times the noise: it must fade fast.
    borrowed = jnp.exp(-(jnp.minimum(freedom, 30) ** 2) / 4)
    return (pearson + borrowed) / (freedom + borrowed) + jnp.finfo(eta.dtype).eps ** 2


def _rule_of_three(window: Window, rows: Row, intercept: Array) -> Array:
    """The standard error at which a window without events (or failures) allows for three of them.

    It fades to 0 as the window's weighted count of events reaches 1.
    """
    family, overall = window.model.family, window.overall
    low, high = family.response_range
    bounded = math.isfinite(low) and math.isfinite(high)
    rising = jnp.sign(jax.grad(family.mean)(overall.eta))
    floor = jnp.zeros_like(intercept)
    for end, inward in ((low, 1), (high, -1)):
        if math.isinf(end):
            continue
        events = jnp.sum(rows.weight * inward * (window.sample.y - end))
        relative = 1.0
        if window.sample.offset is not None:
            relative = (family.mean(rows.baseline) - end) / (family.mean(overall.eta) - end)
        size = jnp.sum(rows.weight * relative)
        if bounded:
            three = (low - high) * jnp.expm1(-3 / jnp.maximum(size, 0.3))
        else:
            three = 3 * overall.information / jnp.maximum(size * overall.information, 1e-8)
        target = family.eta(inside(family, end + inward * three, 0.0))
        needed = inward * rising * (target - overall.eta - intercept) / Z95
        floor = jnp.maximum(floor, needed * jnp.maximum(1 - events, 0) ** 2)
    return floor
