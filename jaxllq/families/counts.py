"""A log-likelihood that exists only at whole y, as the mass functions of `jax.scipy.stats` do.

The information is taken at the mean, and pooled rows hold their mean, so y must be free to lie between.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def between_counts(formula: Any) -> Callable[[Any, Array, Array], Array]:
    """A family's method, joined by straight lines between whole y if it is not finite there."""

    @functools.wraps(formula)
    def log_likelihood(self: Any, eta: Array, y: Array) -> Array:
        given = formula.__get__(self)
        if not _needs_whole_y(
            formula, jax.tree.structure(self), tuple(map(jnp.shape, jax.tree.leaves(self)))
        ):
            return given(eta, y)
        share = y - jnp.floor(y)
        below, above = (jnp.where(share == 0, y, whole(y)) for whole in (jnp.floor, jnp.ceil))
        return (1 - share) * given(eta, below) + share * given(eta, above)

    return log_likelihood


@functools.cache
def _needs_whole_y(formula: Any, structure: Any, shapes: tuple) -> bool:
    """Stand-ins replace the parameters, so that the answer is the same whether or not those are traced."""

    def finite() -> Array:
        given = formula.__get__(jax.tree.unflatten(structure, [jnp.full(shape, 0.37) for shape in shapes]))
        return jnp.isfinite(jax.vmap(given)(jnp.full(2, 0.4), jnp.array([1.0, 0.5])))

    with jax.core.eval_context():
        at_whole, between = jax.jit(finite)().tolist()
    return at_whole and not between
