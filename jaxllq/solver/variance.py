"""The variance of one point's solution, and how much of it the prior carries.

The covariance is J⁻¹ M J⁻¹ times the dispersion, with J = Σ w K v z zᵀ and M = Σ w K² v z zᵀ, where v is a
row's Fisher information. The prior's curvature is added to both.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxllq.solver import linear, objective
from jaxllq.solver.linear import Vector
from jaxllq.solver.window import Row, Window

Z95 = 1.959963  # rounded down, so that a 95% interval reaches its target
PRIOR_SHARE = 0.25  # of the variance, or of it as a squared shift, beyond which the estimate is SPARSE
VAGUE = 4.0  # a variance of log odds or of a log rate that makes it so too
TAIL = 1e-3  # the kernel weight below which a residual fades, lest a far miss should swamp Pearson's sum
FEW_RESIDUALS = 3.0  # the degrees of freedom at which a sandwich rests half on the working weights
NEAR_THE_PEAK = 0.125  # the least curvature, over the working weight: half of that of Cauchy noise


class Uncertainty(NamedTuple):
    covariance: Array  # of the standardised coefficients
    variance: Array  # of the intercept, which may exceed the covariance's
    influence: Array  # [J⁻¹]₀₀
    noise: Array  # the window's dispersion over the overall one
    empty: Array
    sparse: Array


class _Sums(NamedTuple):
    bread: Any  # J and M, as moments of the basis
    meat: Any
    rows: Array  # Σ K over the rows
    residuals: tuple[Array, Array] | None  # Pearson's sum, and the count of rows that can show noise
    observed: tuple[Any, Any] | None  # J and M from the observed curvatures and squared scores
    events: list[tuple[Array, Array]]  # the events and the size, from each end of the response's range


def uncertainty(window: Window, beta: Vector) -> Uncertainty:
    """Of the solution `beta`."""
    sums: _Sums = window.sum(functools.partial(_row_terms, window, beta))
    prior_slope, prior_curvature = objective.prior_derivatives(window, beta)

    def sandwich(*moments: Any) -> tuple[Any, Any, Any]:
        bread, meat = (linear.matrix(window.model.basis, each, prior_curvature) for each in moments)
        inverse = linear.inverse(bread)
        return bread, inverse, linear.product(inverse, meat)

    bread, inverse, half = sandwich(sums.bread, sums.meat)
    fitted = sum(linear.diagonal(half)) - linear.dot(linear.diagonal(inverse), prior_curvature)
    noise, sparse = jnp.ones_like(fitted), jnp.zeros_like(fitted, bool)
    if sums.residuals is not None:
        pearson, informative = sums.residuals
        noise, sparse = noise_ratio(pearson, informative - fitted), informative < 1
    covariance = jnp.asarray(linear.product(half, inverse))
    if sums.observed is not None:
        observed_bread, observed_inverse, observed_half = sandwich(*sums.observed)
        observed = jnp.asarray(linear.product(observed_half, observed_inverse)) / noise
        covariance = _from_residuals(covariance, observed, sums.rows, fitted)
        # A likelihood that is much narrower than the noise rests on the few rows that happen to be nearest.
        sparse |= observed_bread[0][0] < NEAR_THE_PEAK * bread[0][0]

    from_prior = linear.dot(tuple(a * a for a in inverse[0]), prior_curvature)
    # Where J is nearly singular, rounding could leave less than the prior's part, or even a negative sum.
    variance = jnp.maximum(covariance[0][0], from_prior)
    if window.precision is not None:  # a caller's own ridge is part of its model, and no sign of few data
        prior_slope, prior_curvature = objective.prior_derivatives(window._replace(precision=None), beta)
        from_prior = linear.dot(tuple(a * a for a in inverse[0]), prior_curvature)
    sparse |= linear.is_singular(bread, inverse) | (from_prior > PRIOR_SHARE * inverse[0][0])
    if sums.events:
        floor = _rule_of_three(window, beta[0], sums.events)
        sparse |= (window.strength > 0) & ((floor > 0) | (variance > VAGUE))
        variance = jnp.where(window.strength > 0, jnp.maximum(variance, floor**2), variance)
    sparse |= linear.dot(tuple(inverse[0]), prior_slope) ** 2 > PRIOR_SHARE * noise * variance
    sparse |= _out_of_reach(window, beta[0])
    return Uncertainty(covariance, variance, inverse[0][0], noise, sums.rows == 0, sparse)


def _row_terms(window: Window, beta: Vector, row: Row) -> _Sums:
    family, data, eta = window.model.family, row.data, window.eta(beta, row)
    moments = functools.partial(linear.second_moments, window.model.basis, row.u)
    information, count = row.weight * (row.gain**2 * family.information(eta)), row.kernel * data.frequency

    fading, observed = row.weight * jnp.minimum(row.kernel / TAIL, 1), None
    residuals = family.dispersion_rule.terms(family, count, eta, data.y, fading, data.scatter)
    if not family.knows_information:
        score, curvature = family.derivatives(family.link.cap(eta), data.y)
        squared = (row.weight * row.gain * score) ** 2 / jnp.where(data.frequency > 0, data.frequency, 1)
        observed = moments(row.weight * (row.gain**2 * curvature)), moments(squared)

    def relative_size(end: float) -> Array | float:  # an offset acts as an exposure
        if data.offset is None:
            return 1.0
        return (family.mean(row.baseline) - end) / (family.mean(window.overall.eta) - end)

    events = [
        (row.weight * inward * (data.y - end), row.weight * relative_size(end))
        for end, inward in window.event_ends
    ]
    return _Sums(moments(information), moments(row.kernel * information), count, residuals, observed, events)


def noise_ratio(pearson: Array, freedom: Array) -> Array:
    """Pearson's estimate, shrunk towards the overall one while the window has few degrees of freedom."""
    freedom = jnp.maximum(freedom, 0)
    # The overall dispersion includes the signal, and may be thousands of times the noise: it must fade fast.
    borrowed = jnp.exp(-(jnp.minimum(freedom, 30) ** 2) / 4)
    return (pearson + borrowed) / (freedom + borrowed) + jnp.finfo(pearson.dtype).eps ** 2


def _from_residuals(working: Array, observed: Array, rows: Array, fitted: Array) -> Array:
    """The covariance for a family whose Fisher information is unknown, from Huber's (1967) sandwich.

    Fitting shrinks the scores, which the factor (rows / freedom)² undoes, as in MacKinnon and White's HC3.
    A window with few degrees of freedom has too few scores, and falls back on the working weights.
    """
    freedom = jnp.maximum(rows - fitted, 0)
    return (FEW_RESIDUALS**2 * working + rows**2 * observed) / (FEW_RESIDUALS**2 + freedom**2)


def _out_of_reach(window: Window, intercept: Array) -> Array:
    """Whether the mean would overflow, or the point lies over half the rows' extent beyond them."""
    overall = window.overall
    eta = overall.eta + overall.unit * intercept
    remote = functools.reduce(jnp.logical_or, overall.spread.beyond(window.at) > overall.spread.extent / 2)
    if window.sample.multiplier is not None:  # the estimate is a coefficient, which has no mean
        return remote
    return remote | (window.model.family.link.cap(eta) != eta)


def _rule_of_three(window: Window, intercept: Array, events: list[tuple[Array, Array]]) -> Array:
    """The standard error at which a window without events (or failures) allows for three of them.

    It fades to 0 as the window's weighted count of events reaches 1.
    """
    family, overall = window.model.family, window.overall
    low, high = family.response_range
    floor = jnp.zeros_like(intercept)
    for (end, inward), (seen, size) in zip(window.event_ends, events, strict=True):
        if len(events) == 2:
            three = (low - high) * jnp.expm1(-3 / jnp.maximum(size, 0.3))
        else:
            rate = jnp.abs(family.mean(overall.eta) - end)
            three = 3 * rate / jnp.maximum(size * rate, 1e-8)
        target = family.eta(family.inside(end + inward * three))
        needed = inward * (target - overall.eta - intercept) / Z95
        floor = jnp.maximum(floor, needed * jnp.maximum(1 - seen, 0) ** 2)
    return floor
