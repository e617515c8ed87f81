"""Where the rows lie along each covariate."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver.problem import Position


class Spread(NamedTuple):
    origin: Position  # near the lowest row
    lowest: Array  # relative to the origin
    extent: Array
    sd: Array  # exactly 0 for a constant covariate

    def distance(self, at: Position) -> Array:
        """How far `at` lies beyond the rows."""
        x = at.minus(self.origin) - self.lowest
        return jnp.maximum(jnp.maximum(-x, x - self.extent), 0)


def spread(x: Position, share: Array) -> Spread:
    """Summarise the rows, whose `share`s of the weight sum to 1."""
    share = share[:, None]
    origin = Position(lax.stop_gradient(jnp.where(share > 0, x.high, jnp.inf)).min(0))
    centred = x.minus(origin)
    fixed = lax.stop_gradient(centred)
    lowest = jnp.zeros_like(origin.high) if x.low is None else jnp.where(share > 0, fixed, jnp.inf).min(0)
    extent = jnp.where(share > 0, fixed, -jnp.inf).max(0) - lowest
    # Squares are taken in units of the extent, so that no unit of x can overflow them.
    scaled = jnp.where(share > 0, centred - lowest[None], 0) / jnp.where(extent > 0, extent, 1)[None]
    variance = jnp.sum(share * (scaled - jnp.sum(share * scaled, 0)[None]) ** 2, 0)
    return Spread(origin, lowest, extent, extent * jnp.sqrt(jnp.where(variance > 0, variance, 1)))
