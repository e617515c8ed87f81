"""Moments of the basis, and the small linear systems that they form.

Vectors are tuples of scalars, and so are the rows of small matrices. Under `vmap` each entry is then a
contiguous array over the points, which is several times faster on a CPU than a batch of tiny matrices.
Larger matrices are arrays, and with a `Plane` so are the entries of a vector.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxllq.basis import Basis, Plane, monomial
from jaxllq.solver import dense
from jaxllq.solver.schedule import Outer

Vector = tuple[Array, ...]
Matrix = Sequence[Sequence[Array]] | Array

UNROLLED = 6  # the most coefficients for which entries are kept apart


def add(a: Vector, b: Vector) -> Vector:
    return tuple(i + j for i, j in zip(a, b, strict=True))


def scale(a: Vector, factor: Array | float) -> Vector:
    return tuple(i * factor for i in a)


def dot(a: Vector, b: Vector) -> Array:
    return functools.reduce(lax.add, (jnp.sum(i * j) if i.ndim else i * j for i, j in zip(a, b, strict=True)))


def largest(a: Vector) -> Array:
    return functools.reduce(lax.max, (jnp.abs(i).max() if i.ndim else lax.abs(i) for i in a))


def is_unrolled(basis: Basis) -> bool:
    return len(basis.terms) <= UNROLLED and not isinstance(basis, Plane)


def first_moments(basis: Basis, u: Vector, weight: Array) -> Any:
    """One row's weight * z, in a form that can be summed over rows."""
    if isinstance(basis, Plane):
        return (weight, Outer(u[0], weight))[: basis.degree + 1]
    return tuple(monomial(u, term, weight) for term in basis.terms)


def second_moments(basis: Basis, u: Vector, weight: Array) -> Any:
    """One row's weight * z zᵀ, for `matrix` once it is summed. If eta is a vector, the weight is a matrix."""
    if is_unrolled(basis):
        return {term: monomial(u, term, weight) for term in Basis(basis.covariates, 2 * basis.degree).terms}
    z = jnp.hstack(basis([jnp.where(jnp.any(weight != 0), each, 0) for each in u]))
    return Outer(jnp.outer(z, z), weight) if weight.ndim else Outer(weight * z, z)


def matrix(basis: Basis, moments: Any, ridge: Vector) -> Matrix:
    """Arrange summed `second_moments` as a matrix, and add `ridge` to its diagonal."""
    if not is_unrolled(basis):
        added = jnp.diag(ravel_pytree(ridge)[0])
        return added + (moments if moments.ndim == 2 else moments.swapaxes(1, 2).reshape(added.shape))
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
    if isinstance(matrix, Array):
        return dense.solve(matrix, jnp.eye(p, dtype=matrix.dtype))
    one, zero = jnp.ones_like(matrix[0][0]), jnp.zeros_like(matrix[0][0])
    return [solve(matrix, tuple(one if i == j else zero for i in range(p))) for j in range(p)]


def times(matrix: Matrix, vector: Vector) -> Vector:
    if isinstance(matrix, Array):
        flat, restore = ravel_pytree(vector)
        return restore(dense.product(matrix, flat))
    return tuple(dot(tuple(row), vector) for row in matrix)


def product(a: Matrix, b: Matrix) -> Matrix:
    """a bᵀ."""
    return dense.product(jnp.asarray(a), b.T) if isinstance(b, Array) else [times(b, tuple(row)) for row in a]


def diagonal(matrix: Matrix) -> Vector:
    return tuple(matrix[j][j] for j in range(len(matrix)))


def solve(matrix: Matrix, vector: Vector) -> Vector:
    """Solve a symmetric system."""
    if isinstance(matrix, Array):
        flat, restore = ravel_pytree(vector)
        return restore(dense.solve(matrix, flat))
    p, a, b = len(vector), [list(row) for row in matrix], list(vector)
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
