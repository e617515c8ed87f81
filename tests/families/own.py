"""Families as a user would write them."""

import jax.numpy as jnp
from jax.scipy.special import gammaln

from jaxllq.families import Family


class NegativeBinomial(Family):
    shape: float
    link = "log"

    def log_likelihood(self, eta, y):
        return y * eta - (y + self.shape) * jnp.logaddexp(eta, jnp.log(self.shape))


class CompleteNegativeBinomial(NegativeBinomial):
    size = "exposure"
    size_enters = "offset"

    def normaliser(self, y, size, dispersion):
        return (
            gammaln(y + self.shape) - gammaln(self.shape) - gammaln(y + 1) + self.shape * jnp.log(self.shape)
        )


class Student(Family):
    df: float
    scale: float
    link = "identity"

    def log_likelihood(self, eta, y):
        return -(self.df + 1) / 2 * jnp.log1p(((y - eta) / self.scale) ** 2 / self.df)


class InformedStudent(Student):
    def information(self, eta):
        return (self.df + 1) / (self.df + 3) / self.scale**2 * jnp.ones_like(eta)
