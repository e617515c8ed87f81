"""Symmetric systems that are too large to unroll."""

import functools

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxllq.solver.schedule import in_any_lane

product = functools.partial(jnp.matmul, precision="highest")


def solve(matrix: Array, columns: Array) -> Array:
    """By Cholesky's factor, which is found once for the solution and for all its derivatives."""
    fixed = lax.stop_gradient(matrix)
    root = jnp.linalg.cholesky(fixed, symmetrize_input=False)
    failed = ~(jnp.diag(root).min() > 0)

    def solution(_: object, columns: Array) -> Array:
        plain = cho_solve((root, True), columns)
        return lax.cond(
            in_any_lane(failed),
            lambda: jnp.where(failed, _made_positive(fixed, columns), plain),
            lambda: plain,
        )

    return lax.custom_linear_solve(functools.partial(product, matrix), columns, solution, symmetric=True)


def _made_positive(matrix: Array, columns: Array) -> Array:
    """With each eigenvalue made positive and larger than its rounding error, so that a step points uphill."""
    diagonal = jnp.abs(jnp.diag(matrix))
    scale = jnp.where(diagonal > 1e-30, lax.rsqrt(diagonal), 1)
    values, vectors = jnp.linalg.eigh(jnp.nan_to_num(scale[:, None] * matrix * scale[None]))
    half = (
        scale[:, None] * vectors * lax.rsqrt(jnp.maximum(jnp.abs(values), jnp.finfo(values.dtype).eps))[None]
    )
    return product(half, product(half.T, columns))
