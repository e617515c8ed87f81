"""Estimating a family's shape or scale from its residuals."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.families.base import Family

HALVINGS = 18  # of the range of its logarithm, which leave an error of under a ten-thousandth


def estimated(family: Family, eta: Array, y: Array, weight: Array, freedom: Array) -> Family:
    """The `family` with its estimable parameter set, given each row's `eta` from a fit with `freedom` df.

    It maximises Σ w log f(y) - ½ df × the mean log information (Cox and Reid 1987), which allows for the fit.
    """

    def log_likelihood(log_value: Array) -> Array:
        return jnp.sum(weight * family.completed(jnp.exp(log_value)).log_density(eta, y))

    def log_information(log_value: Array) -> Array:
        each = jax.vmap(family.completed(jnp.exp(log_value)).information)(eta)
        return jnp.sum(weight * jnp.log(jnp.clip(each, 1e-37, 1e37)))

    def slope(at: Array) -> Array:
        """A difference serves for the information, whose derivative overflows at a tiny scale."""
        change = log_information(at + 0.5) - log_information(at - 0.5)
        return jax.grad(log_likelihood)(at) - jnp.minimum(
            freedom / weight.sum(), 0.9
        ) / 2 * lax.stop_gradient(change)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        rising = ~(lax.stop_gradient(slope(middle)) <= 0)
        return jnp.where(rising, middle, ends[0]), jnp.where(rising, ends[1], middle)

    size = jnp.sum(weight * jnp.abs(y - jax.vmap(family.mean)(eta))) / weight.sum()
    size = lax.stop_gradient(size + 1e-6 * jnp.min(jnp.where(weight > 0, jnp.abs(y), jnp.inf)) + 1e-15)
    low, high = (jnp.log(jnp.asarray(end, y.dtype)) for end in family.estimable_range(size))
    root = lax.fori_loop(0, HALVINGS, halve, (low, high))[1]

    # A Newton step of length 0 gives the root its derivatives.
    value, bend = jax.jvp(slope, (root,), (jnp.ones_like(root),))
    bend = lax.stop_gradient(jnp.where((bend < 0) & (root < high), bend, -jnp.inf))
    step = jnp.where(jnp.isfinite(value), value - lax.stop_gradient(value), 0) / bend
    return family.completed(jnp.exp(root - step))
