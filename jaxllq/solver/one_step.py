"""Fan and Chen's estimator: local least squares, and then one Newton step."""

import collections
import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.families import FAMILIES
from jaxllq.solver import linear, newton, objective
from jaxllq.solver.linear import Vector
from jaxllq.solver.objective import Window
from jaxllq.solver.schedule import RowSum


def estimate(window: Window, local: Vector, total: RowSum) -> tuple[Vector, Array]:
    """The estimate, and whether the design determined its start. `local` is a constant near the mean."""
    zero = linear.scale(local, 0)
    fitted, singular = newton.step(_least_squares(window), zero, total)
    # A design that least squares cannot fit gets a harmless start, as its result will be masked.
    usable = jnp.ones_like(singular) if window.model.textbook is None else ~(window.model.textbook & singular)
    window = window._replace(strength=jnp.where(usable, window.strength, 1))
    start = _on_link_scale(window, tuple(jnp.where(usable, b, 0) for b in fitted), local[0], total)
    return newton.step(window, start, total)[0], usable


def _least_squares(window: Window) -> Window:
    """The problem linearised at β = 0, which is least squares on y and so is solved by one step."""
    family, sample, overall = window.model.family, window.sample, window.overall
    baseline = jnp.broadcast_to(overall.eta + (0 if sample.offset is None else sample.offset), sample.y.shape)
    information = jax.vmap(family.information)(baseline)
    residual = jax.vmap(family.derivatives)(baseline, sample.y)[0] / information
    return window._replace(
        model=window.model._replace(family=FAMILIES["gaussian"]),
        sample=sample._replace(y=residual, weight=sample.weight * information, offset=None),
        overall=overall._replace(eta=jnp.zeros_like(overall.eta)),
    )


def _on_link_scale(window: Window, fitted: Vector, local: Array, total: RowSum) -> Vector:
    """The Taylor coefficients of g(least-squares polynomial): (g(c₀), g′(c₀) c₁, …)."""
    family, basis, overall = window.model.family, window.model.basis, window.overall
    centre, slope = jax.value_and_grad(family.mean)(overall.eta)
    c = linear.scale(fitted, slope * overall.unit)
    intercept = _half_an_observation_inside(window, centre + c[0], local, total)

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


def _half_an_observation_inside(window: Window, mean: Array, local: Array, total: RowSum) -> Array:
    family, overall = window.model.family, window.overall
    size = total(lambda data: objective.effective_weight(window, data), window.sample)
    # Counts have a unit of their own. For a measurement, an observation is worth the window's mean.
    typical = family.inner_mean(overall.eta + overall.unit * local if family.free_dispersion else overall.eta)
    for limit, end, clip in zip(
        family.response_range, family.mean_range, (jnp.maximum, jnp.minimum), strict=True
    ):
        if math.isfinite(limit):
            seen = size * (overall.dispersion if family.free_dispersion else jnp.abs(typical - end))
            mean = clip(mean, end + (typical - end) / jnp.maximum(2 * seen, 1))
    return family.inside(mean)
