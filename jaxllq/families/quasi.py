"""Quasi-likelihood: Q(μ; y) = ∫ (y - t) / V(t) dt, from y to μ."""

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

if TYPE_CHECKING:
    from jaxllq.families import Quasi

# Tanh-sinh nodes, which crowd towards both ends, where the variance may vanish.
_STEPS = np.arange(-24, 25) / 8
_TOWARDS_MEAN = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
_TOWARDS_Y = _TOWARDS_MEAN[::-1]
_WEIGHTS = np.pi / 8 * np.cosh(_STEPS) * _TOWARDS_MEAN * _TOWARDS_Y


def _integral(family: "Quasi", eta: Array, y: Array) -> Array:
    mean = family.inner_mean(eta)
    s, rest, weights = (jnp.asarray(nodes, mean.dtype) for nodes in (_TOWARDS_MEAN, _TOWARDS_Y, _WEIGHTS))
    return -((y - mean) ** 2) * jnp.sum(weights * s / family.variance(family.inside(rest * y + s * mean)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def quasi_likelihood(family: "Quasi", eta: Array, y: Array) -> Array:
    """Only deviances need the integral. A fit uses its derivative in eta, which is exact."""
    return _integral(family, eta, y)


def _jvp(family: "Quasi", primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    eta, y = primals
    # The link's slope is taken at the mean as it was rounded, so that near an end it cancels the variance.
    mean = family.inner_mean(eta)
    slope = jax.grad(family.link.mean)(family.eta(mean))
    score = (y - family.mean(eta)) * jnp.exp(jnp.log(slope) - jnp.log(family.variance(mean)))
    change = jnp.zeros_like(score)
    if not isinstance(tangents[0], SymbolicZero):
        change += score * tangents[0]
    if not isinstance(tangents[1], SymbolicZero):
        change += jax.grad(_integral, 2)(family, eta, y) * tangents[1]
    return quasi_likelihood(family, eta, y), change


quasi_likelihood.defjvp(_jvp, symbolic_zeros=True)
