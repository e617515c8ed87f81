"""Moments of the basis, and the small linear systems that they form.

Vectors are tuples of scalars, and so are the rows of small matrices. Under `vmap` each entry is then a
contiguous array over the points, which is several times faster on a CPU than a batch of tiny matrices.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxllq.basis import Basis, monomial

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


def matrix(basis: Basis, moments: Any, ridge: Vector) -> Matrix:
    """Arrange summed `second_moments` as a matrix, and add `ridge` to its diagonal."""
    if len(basis.terms) > UNROLLED:
        return moments + jnp.diag(jnp.stack(ridge))
    rows = [[moments[tuple(sorted(a + b))] for b in basis.terms] for a in basis.terms]
    for j, extra in enumerate(ridge):
        rows[j][j] += extra
    return rows


def _safe_pivot(pivot: Array, diagonal: Array) -> Array:
    """A pivot made positive and larger than its rounding error, so that every step points uphill."""
    limits = jnp.finfo(pivot.dtype)
    return jnp.maximum(jnp.abs(pivot), 4 * limits.eps * jnp.abs(diagonal) + limits.tiny**0.75)


def inverse(matrix: Matrix) -> Matrix:
    """Invert a symmetric matrix."""
    p = len(matrix)
    if p <= UNROLLED:
        one, zero = jnp.ones_like(matrix[0][0]), jnp.zeros_like(matrix[0][0])
        return [solve(matrix, tuple(one if i == j else zero for i in range(p))) for j in range(p)]
    original = jnp.asarray(matrix)

    def sweep(j: Array, a: Array) -> Array:
        here = jnp.arange(p) == j
        column = jnp.where(here, -1, a[j])
        kept = jnp.where(here[:, None] | here[None, :], 0, a)
        return kept - column[:, None] * (column / _safe_pivot(a[j, j], original[j, j]))[None, :]

    return -lax.fori_loop(0, p, sweep, original)


def times(matrix: Matrix, vector: Vector) -> Vector:
    if len(vector) <= UNROLLED:
        return tuple(dot(tuple(row), vector) for row in matrix)
    return tuple(jnp.matmul(jnp.asarray(matrix), jnp.stack(vector), precision="highest"))


def product(a: Matrix, b: Matrix) -> Matrix:
    """a bᵀ."""
    if len(a) <= UNROLLED:
        return [times(b, tuple(row)) for row in a]
    return jnp.matmul(jnp.asarray(a), jnp.asarray(b).T, precision="highest")


def diagonal(matrix: Matrix) -> Vector:
    return tuple(matrix[j][j] for j in range(len(matrix)))


def solve(matrix: Matrix, vector: Vector) -> Vector:
    """Solve a symmetric system."""
    p = len(vector)
    if p > UNROLLED:
        return times(inverse(matrix), vector)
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


def is_singular(matrix: Matrix, inverted: Matrix) -> Array:
    """Whether rounding has erased some direction, judged by the variance inflation factors."""
    limit = 1 / (32 * jnp.finfo(matrix[0][0].dtype).eps)
    sound = ((a * b < limit) & (a > 1e-25) for a, b in zip(diagonal(matrix), diagonal(inverted), strict=True))
    return ~functools.reduce(lax.bitwise_and, sound)
