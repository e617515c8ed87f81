"""One point's objective, and its derivatives in the coefficients."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.solver import linear, prior
from jaxllq.solver.linear import Matrix, Vector
from jaxllq.solver.window import Row, Window


def objective(window: Window, beta: Vector) -> Array:
    """What the estimate maximises: Σ w K ℓ(eta; y) over the rows, plus a term for each coefficient."""
    family = window.model.family
    likelihood = window.sum(lambda row: row.weight * family.log_likelihood(window.eta(beta, row), row.data.y))
    return likelihood + sum(_coefficient_term(b, *_penalty(window, j)).sum() for j, b in enumerate(beta))


def _coefficient_term(
    beta: Array, is_intercept: bool, strength: Array, precision: Array | None, score: Array | None
) -> Array:
    """The prior, less any further ridge, plus any added score."""
    term = strength * prior.log_density(beta, is_intercept)
    if precision is not None:
        term -= precision * beta**2 / 2
    return term if score is None else term + score * beta


def _penalty(window: Window, j: int) -> tuple[bool, Array, Array | None, Array | None]:
    """The arguments of `_coefficient_term` for coefficient j."""
    precision, score = None if window.precision is None else window.precision[j], None
    if j == 0 and window.added_score is not None:
        score = window.added_score * window.overall.unit / window.overall.dispersion
    return j == 0, window.strength, precision, score


def derivatives(window: Window, beta: Vector, *, differentiable: bool = True) -> tuple[Vector, Matrix]:
    """The gradient and negative Hessian of `objective`: Σ w K ℓ′ z and -Σ w K ℓ″ z zᵀ, with the prior's.

    Differentiating one row's ℓ and applying the chain rule is several times faster than differentiating the
    sum. Rows beyond the window are masked before ℓ if the result must be `differentiable`, and otherwise
    after it, which is faster again.
    """
    basis = window.model.basis

    def moments(row: Row) -> tuple[Any, Any]:
        eta = window.eta(beta, row, masked=differentiable)
        slope, curvature = window.model.family.derivatives(eta, row.data.y)
        slope, curvature = row.weight * (row.gain * slope), row.weight * (row.gain**2 * curvature)
        if not differentiable:
            slope, curvature = row.if_seen(slope), row.if_seen(curvature)
        return linear.first_moments(basis, row.u, slope), linear.second_moments(basis, row.u, curvature)

    first, second = window.sum(moments)
    prior_slope, prior_curvature = prior_derivatives(window, beta)
    return linear.add(first, prior_slope), linear.matrix(basis, second, prior_curvature)


def prior_derivatives(window: Window, beta: Vector) -> tuple[Vector, Vector]:
    """The slope of each coefficient's own term, and its curvature with the sign reversed."""
    slopes, curvatures = zip(
        *(_term_derivatives(b, *_penalty(window, j)) for j, b in enumerate(beta)), strict=True
    )
    return slopes, curvatures


@functools.partial(jax.jit, static_argnums=1)  # traced once, for the many places that need it
def _term_derivatives(beta: Array, is_intercept: bool, *weights: Any) -> tuple[Array, Array]:
    """Each entry of `beta` has a term of its own, so the Hessian is diagonal."""
    slope = jax.grad(lambda beta: _coefficient_term(beta, is_intercept, *weights).sum())
    first, second = jax.jvp(slope, (beta,), (jnp.ones_like(beta),))
    return first, -second
