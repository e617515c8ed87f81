"""The monomials of a local polynomial."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Basis:
    """All monomials up to `degree`, in the order of scikit-learn's `PolynomialFeatures`."""

    covariates: int
    degree: int

    @property
    def terms(self) -> list[tuple[int, ...]]:
        """Each monomial as the covariates that it multiplies: () is 1 and (0, 0, 1) is x0² x1."""
        return [
            term
            for order in range(self.degree + 1)
            for term in itertools.combinations_with_replacement(range(self.covariates), order)
        ]

    def __call__(self, u: Sequence[Array] | Array) -> list[Array]:
        """The monomials of `u`, which has one entry for each covariate."""
        return [monomial(u, term, jnp.ones_like(u[0])) for term in self.terms]

    def polynomial(self, u: Sequence[Array], beta: Sequence[Array]) -> Array:
        terms = (monomial(u, term, b) for term, b in zip(self.terms, beta, strict=True))
        return functools.reduce(operator.add, terms)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Plane(Basis):
    """A line in one covariate that is a vector, so that its many slopes are one array."""

    covariates: int = 1
    degree: int = 1

    def __call__(self, u: Sequence[Array] | Array) -> list[Array]:
        return [jnp.ones((), u[0].dtype), u[0]][: self.degree + 1]

    def polynomial(self, u: Sequence[Array], beta: Sequence[Array]) -> Array:
        return beta[0] + jnp.matmul(u[0], beta[1], precision="highest") if self.degree else beta[0]


def monomial(u: Sequence[Array] | Array, term: tuple[int, ...], factor: Array) -> Array:
    """`factor` times one monomial. Repeated products, unlike powers, have finite derivatives at 0."""
    return functools.reduce(operator.mul, (u[j] for j in term), factor)
