"""The equivalent kernel of a local polynomial, and the bandwidth that its moments imply."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.kernels import Kernel

METHODS = ("likelihood", "least_squares")


class Moments(NamedTuple):
    """Of an equivalent kernel of degree t: m = ∫ z^(t+1) K_t(z) dz, and R = ∫ K_t(z)² dz."""

    m: Array
    R: Array


@functools.partial(jax.jit, static_argnums=(0, 1))
def equivalent(kernel: Kernel, degree: int, lower: Array, upper: Array, z: Array) -> tuple[Array, Moments]:
    """The kernel at `z`, and its moments, for data that reach from `lower` to `upper` bandwidths."""
    reach = kernel.support if math.isfinite(kernel.support) else 10.0
    low, high = jnp.maximum(lower, -reach), jnp.minimum(upper, reach)
    nodes, weights = quadrature(
        jnp.stack([low, jnp.clip(0, low, high), high])
    )  # kernels may have a kink at 0
    mass = weights * kernel(nodes)
    centre = jnp.sum(mass * nodes) / mass.sum()

    def powers(z: Array) -> Array:  # of the distance from the window's centre, which conditions them well
        return jnp.stack([(z - centre) ** j for j in range(degree + 1)])

    gram = jnp.sum(powers(nodes)[:, None] * (mass[None] * powers(nodes))[None], -1)
    coefficients = jnp.linalg.solve(gram, powers(jnp.zeros_like(centre)))

    def weight(z: Array) -> Array:
        return jnp.where(
            (z >= low) & (z <= high), kernel(z) * jnp.sum(coefficients[:, None] * powers(z), 0), 0
        )

    at_nodes = weight(nodes)
    return weight(z), Moments(
        jnp.sum(weights * nodes ** (degree + 1) * at_nodes), jnp.sum(weights * at_nodes**2)
    )


def quadrature(edges: Array) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on each interval between `edges`."""
    nodes, weights = (part.astype(edges.dtype) for part in np.polynomial.legendre.leggauss(32))
    half = jnp.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes[None] + 1)).ravel(), (half * weights[None]).ravel()


def balancing_bandwidth(roughness: Array, n: Array, degree: int, kernel: Kernel) -> Array:
    """The one that balances squared bias and variance, for a total of `n` and a given ∫S²."""
    endless = jnp.full((), jnp.inf, roughness.dtype)
    m, spread = equivalent(kernel, degree, -endless, endless, jnp.zeros(0, endless.dtype))[1]
    return (math.factorial(degree + 1) ** 2 * spread / ((2 * degree + 2) * m**2 * n * roughness)) ** (
        1 / (2 * degree + 3)
    )


def read_method(method: str) -> str:
    if method not in METHODS:
        raise ValueError(f"`method` must be 'likelihood' or 'least_squares', not {method!r}.")
    return method
