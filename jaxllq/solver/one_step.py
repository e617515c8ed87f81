"""Fan and Chen's estimator: local least squares, and then one Newton step."""

import collections
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.families import FAMILIES
from jaxllq.solver import linear, newton
from jaxllq.solver.linear import Vector
from jaxllq.solver.window import Window, tally

REWEIGHTINGS = 12  # each shrinks an outlier's pull several times
EXACT = 1e-6  # a residual, in standard deviations of y, below which a row gains no further weight


def estimate(window: Window, local: Vector) -> tuple[Vector, Array]:
    """The estimate, and whether the design determined its start. `local` is a constant near the mean."""
    start, usable = least_squares_start(window, local)
    return newton.step(window._replace(strength=jnp.where(usable, window.strength, 1)), start)[0], usable


def least_squares_start(window: Window, local: Vector) -> tuple[Vector, Array]:
    """The least-squares polynomial on the link scale, and whether the design determined it.

    A robust family gets least absolute deviations instead.
    """
    problem = _least_squares(window)
    fitted, hessian = newton.step(problem, linear.scale(local, 0))
    if window.model.family.is_robust:
        fitted = _least_deviations(problem, fitted)
    # A design that least squares cannot fit gets a harmless start, as its result will be masked.
    usable = ~jnp.asarray(newton.diverging(window, hessian))
    fitted = tuple(jnp.where(usable, b, 0) for b in fitted)
    return fitted if window.sample.multiplier is not None else _on_link_scale(
        window, fitted, local[0]
    ), usable


def _least_squares(window: Window) -> Window:
    """The problem with the link linearised at β = 0, which one step solves."""
    family, sample, overall = window.model.family, window.sample, window.overall
    baseline = jnp.broadcast_to(overall.eta + (0 if sample.offset is None else sample.offset), sample.y.shape)
    mean, slope = jax.vmap(jax.value_and_grad(family.mean))(baseline)
    weight = sample.weight * jax.vmap(family.information)(baseline)
    return window._replace(
        model=window.model._replace(family=FAMILIES["gaussian"]),
        sample=sample._replace(y=(sample.y - mean) / slope, weight=weight, offset=None),
        overall=overall._replace(eta=jnp.zeros_like(overall.eta)),
    )


def _least_deviations(problem: Window, beta: Vector) -> Vector:
    """By reweighting. Unlike least squares it is not dragged by an outlier, and it has no false maximum."""
    sample, unit = problem.sample, problem.overall.unit

    def reweighted(_: int, beta: Vector) -> Vector:
        residual = jax.vmap(lambda row: row.y - problem.eta(beta, problem.see(row)))(sample) / unit
        weight = sample.weight * lax.rsqrt(residual**2 + EXACT**2)
        return newton.step(problem._replace(sample=sample._replace(weight=weight)), beta)[0]

    return lax.fori_loop(0, REWEIGHTINGS, reweighted, beta)


def _on_link_scale(window: Window, fitted: Vector, local: Array) -> Vector:
    """The Taylor coefficients of g(least-squares polynomial): (g(c₀), g′(c₀) c₁, …)."""
    family, basis, overall = window.model.family, window.model.basis, window.overall
    centre, slope = jax.value_and_grad(family.mean)(overall.eta)
    c = linear.scale(fitted, slope * overall.unit)
    intercept = _half_an_observation_inside(window, centre + c[0], local)

    def curve(u: Array) -> Array:
        return (family.eta(linear.dot((intercept, *c[1:]), tuple(basis(u)))) - overall.eta) / overall.unit

    derivatives = []
    for _ in range(basis.degree + 1):
        derivatives.append(curve(jnp.zeros(basis.covariates, centre.dtype)))
        curve = jax.jacfwd(curve)
    return tuple(
        derivatives[len(term)][term] / math.prod(map(math.factorial, collections.Counter(term).values()))
        for term in basis.terms
    )


def _half_an_observation_inside(window: Window, mean: Array, local: Array) -> Array:
    family, overall, size = window.model.family, window.overall, tally(window).effective_size
    for limit, end, clip in zip(
        family.response_range, family.mean_range, (jnp.maximum, jnp.minimum), strict=True
    ):
        if not math.isfinite(limit):
            continue
        if family.event_ends:
            typical = family.inner_mean(overall.eta)
            seen = size * jnp.abs(typical - end)
        else:  # a measurement has no unit of its own, so an observation is worth the window's mean
            typical, seen = family.inner_mean(overall.eta + overall.unit * local), size * overall.dispersion
        mean = clip(mean, end + (typical - end) / jnp.maximum(2 * seen, 1))
    return family.inside(mean)
