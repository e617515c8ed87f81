"""Moments of the basis, and the small linear systems that they form.

Vectors are tuples of scalars, and so are the rows of small matrices. Under `vmap` each entry is then a
contiguous array over the points, which is several times faster on a CPU than a batch of tiny matrices.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxllq.definitions.basis import Basis, monomial

Vector = tuple[Array, ...]
Matrix = Sequence[Sequence[Array]] | Array

UNROLLED = 6  # the most coefficients for which entries are kept apart


def add(a: Vector, b: Vector) -> Vector:
    return tuple(i + j for i, j in zip(a, b, strict=True))


def scale(a: Vector, factor: Array | float) -> Vector:
    return tuple(i * factor for i in a)


def dot(a: Vector, b: Vector) -> Array:
    return functools.reduce(lax.add, (i * j for i, j in zip(a, b, strict=True)))


def largest(a: Vector) -> Array:
    return functools.reduce(lax.max, map(lax.abs, a))


def first_moments(basis: Basis, u: Vector, weight: Array) -> Vector:
    """One row's weight * z."""
    return tuple(monomial(u, term, weight) for term in basis.terms)


def second_moments(basis: Basis, u: Vector, weight: Array) -> Any:
    """One row's weight * z zᵀ, in a form that can be summed over rows and given to `matrix`."""
    if len(basis.terms) > UNROLLED:
        z = jnp.stack(basis([jnp.where(weight == 0, 0, each) for each in u]))
        return (weight * z)[:, None] * z[None, :]
    return {term: monomial(u, term, weight) for term in Basis(basis.covariates, 2 * basis.degree).terms}


def matrix(basis: Basis, moments: Any, diagonal: Vector) -> Matrix:
    """Arrange summed `second_moments` as a matrix, and add a diagonal."""
    if len(basis.terms) > UNROLLED:
        return moments + jnp.diag(jnp.stack(diagonal))
    rows = [[moments[tuple(sorted(a + b))] for b in basis.terms] for a in basis.terms]
    for j, extra in enumerate(diagonal):
        rows[j][j] += extra
    return rows


def _safe_pivot(pivot: Array, diagonal: Array) -> Array:
    """A pivot made positive and larger than its rounding error, so that every step points uphill."""
    limits = jnp.finfo(pivot.dtype)
    return jnp.maximum(jnp.abs(pivot), 4 * limits.eps * jnp.abs(diagonal) + limits.tiny**0.75)


def inverse(matrix: Matrix) -> Array:
    """Invert a symmetric matrix by sweeping out each of its columns."""
    original = jnp.asarray(matrix)

    def sweep(j: Array, a: Array) -> Array:
        here = jnp.arange(len(a)) == j
        column = jnp.where(here, -1, a[j])
        kept = jnp.where(here[:, None] | here[None, :], 0, a)
        return kept - column[:, None] * (column / _safe_pivot(a[j, j], original[j, j]))[None, :]

    return -lax.fori_loop(0, len(original), sweep, original)


def solve(matrix: Matrix, vector: Vector) -> Vector:
    """Solve a symmetric system."""
    p = len(vector)
    if p > UNROLLED:
        return tuple(jnp.sum(inverse(matrix) * jnp.stack(vector)[None, :], axis=1))
    a, b = [list(row) for row in matrix], list(vector)
    for j in range(p):
        a[j][j] = 1 / _safe_pivot(a[j][j], matrix[j][j])
        for i in range(j + 1, p):
            factor = a[j][i] * a[j][j]
            b[i] -= factor * b[j]
            a[i][i:] = [a[i][k] - factor * a[j][k] for k in range(i, p)]
    for j in reversed(range(p)):
        b[j] = (b[j] - sum(a[j][k] * b[k] for k in range(j + 1, p))) * a[j][j]
    return tuple(b)


def is_singular(matrix: Matrix, inverted: Array) -> Array:
    """Whether rounding has erased some direction, judged by the variance inflation factors."""
    diagonal = jnp.diagonal(jnp.asarray(matrix))
    inflation = diagonal * jnp.diagonal(inverted)
    return ~jnp.all((inflation < 1 / (32 * jnp.finfo(diagonal.dtype).eps)) & (diagonal > 1e-25))
