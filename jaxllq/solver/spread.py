"""Where the rows lie along each covariate."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.solver import schedule
from jaxllq.solver.distance import Distance
from jaxllq.solver.problem import Position


class Spread(NamedTuple):
    origin: Position  # near the lowest row
    lowest: Array  # relative to the origin
    extent: Array  # infinite for a covariate that has no ends
    sd: Array  # exactly 0 for a constant covariate

    def beyond(self, at: Position) -> Array:
        """How far `at` lies beyond the rows."""
        x = at.minus(self.origin) - self.lowest
        return jnp.where(self.extent < jnp.inf, jnp.maximum(jnp.maximum(-x, x - self.extent), 0), 0)


def spread(x: Position, share: Array, distances: tuple[Distance, ...] | None = None) -> Spread:
    """Summarise the rows, whose `share`s of the weight sum to 1."""
    present = share[:, None] > 0
    lowest, highest = _ends(x.high, present)
    origin = Position(lowest)
    centred = x.minus(origin)
    lowest, highest = (0 * lowest, highest - lowest) if x.low is None else _ends(centred, present)
    extent = highest - lowest
    # Squares are taken in units of the extent, so that no unit of x can overflow them.
    scaled = jnp.where(present, centred - lowest[None], 0) / jnp.where(extent > 0, extent, 1)[None]

    def moments(about: Array) -> tuple[Array, Array]:
        def terms(row: tuple[Array, Array]) -> tuple[Array, Array]:
            return row[0] * (row[1] - about), row[0] * (row[1] - about) ** 2

        return schedule.row_sum(1, len(share), True)(terms, (share, scaled))

    variance = moments(moments(0 * extent)[0])[1]
    sd = extent * jnp.sqrt(jnp.where(variance > 0, variance, 1))
    if distances is not None:
        each = [distance.spread(*plain) for distance, *plain in zip(distances, extent, sd, strict=True)]
        extent, sd = map(jnp.stack, zip(*each, strict=True))
    return Spread(origin, lowest, extent, sd)


def _ends(x: Array, present: Array) -> tuple[Array, Array]:
    """The least and the greatest of each column, in one pass."""
    x, top = lax.stop_gradient(x), np.array(np.inf, x.dtype)
    columns = jnp.where(present, x, top), jnp.where(present, x, -top)
    return lax.reduce(
        columns, (top, np.array(-top)), lambda a, b: (lax.min(a[0], b[0]), lax.max(a[1], b[1])), (0,)
    )
