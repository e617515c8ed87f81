"""A log-likelihood that exists only at whole y, as the mass functions of `jax.scipy.stats` do.

The information is taken at the mean, and pooled rows hold their mean, so y must be free to lie between.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def at_any_y(family: Any, eta: Array, y: Array) -> Array:
    """The family's `log_likelihood`, joined by straight lines between whole y if it is not finite there."""
    given, shapes = family.log_likelihood, tuple(map(jnp.shape, jax.tree.leaves(family)))
    built_in = str(getattr(given, "__module__", "")).startswith("jaxllq.")  # and so needs no trial
    if built_in or not _needs_whole_y(jax.tree.structure(family), shapes):
        return given(eta, y)
    share = y - jnp.floor(y)
    below, above = (jnp.where(share == 0, y, whole(y)) for whole in (jnp.floor, jnp.ceil))
    return (1 - share) * given(eta, below) + share * given(eta, above)


@functools.cache
def _needs_whole_y(structure: Any, shapes: tuple) -> bool:
    """Whether it is finite at two neighbouring whole y, and not half way between them.

    Stand-ins replace the parameters, so that the answer is the same whether or not those are traced.
    """

    def finite(y: Array) -> Array:
        family = jax.tree.unflatten(structure, [jnp.full(shape, 0.37) for shape in shapes])
        return jnp.isfinite(family.log_likelihood(jnp.full_like(y, 0.4), y))

    with jax.core.eval_context():
        found = np.asarray(jax.jit(jax.vmap(finite))(np.arange(7) / 2))
    return bool(np.any(found[:-1:2] & ~found[1::2] & found[2::2]))
