"""The variance of one point's solution, and how much of it the prior carries."""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.families import Family
from jaxllq.solver import linear, objective
from jaxllq.solver.linear import Vector
from jaxllq.solver.objective import Window
from jaxllq.solver.problem import Sample
from jaxllq.solver.schedule import RowSum

Z95 = 1.959963  # rounded down, so that a 95% interval reaches its target


class Inference(NamedTuple):
    covariance: Array  # of the standardised coefficients
    variance: Array  # of the intercept, which may exceed the sandwich's
    influence: Array  # [J⁻¹]₀₀
    noise: Array  # the window's dispersion over the overall one
    empty: Array
    sparse: Array


def infer(window: Window, beta: Vector, total: RowSum) -> Inference:
    """The sandwich J⁻¹ M J⁻¹, with the prior's curvature added to both J and M."""
    family, basis, overall = window.model.family, window.model.basis, window.overall
    sums = total(functools.partial(_row_terms, window, beta), window.sample)
    prior_slope, prior_curvature = objective.prior_derivatives(window, beta)
    bread = linear.matrix(basis, sums["bread"], prior_curvature)
    inverse = linear.inverse(bread)
    half = linear.product(inverse, linear.matrix(basis, sums["meat"], prior_curvature))
    covariance = linear.product(half, inverse)

    from_prior = linear.dot(tuple(a * a for a in inverse[0]), prior_curvature)
    # Where J is nearly singular, rounding could leave less than the prior's part, or even a negative sum.
    variance = jnp.maximum(covariance[0][0], from_prior)
    sparse = linear.is_singular(bread, inverse) | (from_prior > 0.25 * inverse[0][0])

    noise = jnp.ones_like(variance)
    if family.free_dispersion:
        fitted = sum(linear.diagonal(half)) - linear.dot(linear.diagonal(inverse), prior_curvature)
        noise = noise_ratio(sums["pearson"], sums["informative"] - fitted)
        sparse |= sums["informative"] < 1
    else:
        floor = _rule_of_three(window, beta[0], sums["events"], sums["size"])
        sparse |= (window.strength > 0) & ((floor > 0) | (variance > 4))
        variance = jnp.where(window.strength > 0, jnp.maximum(variance, floor**2), variance)

    sparse |= linear.dot(tuple(inverse[0]), prior_slope) ** 2 > 0.25 * noise * variance
    eta = overall.eta + overall.unit * beta[0]
    sparse |= family.link.cap(eta) != eta
    sparse |= functools.reduce(jnp.logical_or, overall.spread.distance(window.at) > overall.spread.extent / 2)
    return Inference(jnp.asarray(covariance), variance, inverse[0][0], noise, sums["count"] == 0, sparse)


def _row_terms(window: Window, beta: Vector, data: Sample) -> dict[str, Any]:
    family, basis, overall = window.model.family, window.model.basis, window.overall
    row = objective.see(window, data)
    eta = objective.linear_predictor(window, beta, row)
    unit_information = family.information(eta)
    information = row.weight * (overall.unit**2 * unit_information)
    terms = {
        "bread": linear.second_moments(basis, row.u, information),
        "meat": linear.second_moments(basis, row.u, row.kernel * information),
        "count": row.kernel * data.frequency,
    }
    if family.free_dispersion:
        # Far out in a kernel's tail the polynomial may miss a row by enough to swamp the sum.
        score = family.derivatives(family.link.cap(eta), data.y)[0]
        fade = jnp.minimum(1e3 * row.kernel, 1)
        pearson = (row.weight * score) * (fade * score / jnp.where(unit_information > 0, unit_information, 1))
        # A row at an end of the range that is fitted exactly, such as a 0 among 0s, says nothing of noise.
        low, high = family.response_range
        interior = (low < data.y) & (data.y < high)
        informative = jnp.where(interior, terms["count"], jnp.minimum(terms["count"], 4 * pearson))
        return terms | {"pearson": pearson, "informative": informative}

    def relative_size(end: float) -> Array | float:  # an offset acts as an exposure
        return (
            1.0
            if data.offset is None
            else (family.mean(row.baseline) - end) / (family.mean(overall.eta) - end)
        )

    return terms | {
        "events": [row.weight * inward * (data.y - end) for end, inward in _ends(family)],
        "size": [row.weight * relative_size(end) for end, _ in _ends(family)],
    }


def noise_ratio(pearson: Array, freedom: Array) -> Array:
    """Pearson's estimate, shrunk towards the overall one while the window has few degrees of freedom."""
    freedom = jnp.maximum(freedom, 0)
    # The overall dispersion includes the signal, and may be thousands of times the noise: it must fade fast.
    borrowed = jnp.exp(-(jnp.minimum(freedom, 30) ** 2) / 4)
    return (pearson + borrowed) / (freedom + borrowed) + jnp.finfo(pearson.dtype).eps ** 2


def _ends(family: Family) -> list[tuple[float, int]]:
    """Each finite end of the response's range, with the direction that leads inward."""
    return [
        (end, inward)
        for end, inward in zip(family.response_range, (1, -1), strict=True)
        if math.isfinite(end)
    ]


def _rule_of_three(window: Window, intercept: Array, events: list[Array], sizes: list[Array]) -> Array:
    """The standard error at which a window without events (or failures) allows for three of them.

    It fades to 0 as the window's weighted count of events reaches 1.
    """
    family, overall = window.model.family, window.overall
    low, high = family.response_range
    floor = jnp.zeros_like(intercept)
    for (end, inward), seen, size in zip(_ends(family), events, sizes, strict=True):
        if len(events) == 2:
            three = (low - high) * jnp.expm1(-3 / jnp.maximum(size, 0.3))
        else:
            rate = jnp.abs(family.mean(overall.eta) - end)
            three = 3 * rate / jnp.maximum(size * rate, 1e-8)
        target = family.eta(family.inside(end + inward * three))
        needed = inward * (target - overall.eta - intercept) / Z95
        floor = jnp.maximum(floor, needed * jnp.maximum(1 - seen, 0) ** 2)
    return floor
