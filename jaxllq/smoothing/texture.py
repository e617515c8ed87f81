"""What a fit keeps of its noise, and how its errors at two points are correlated.

That correlation is a function of the arc length between them, which grows fast where the bandwidth is narrow.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.ladder import LINE, LOCAL, Ladder
from jaxllq.smoothing.levels import Levels

WAVINESS = 3.2  # ‖K′‖ / ‖K‖ for the equivalent kernel K of a tricube quadratic: the arc in one bandwidth
LINE_SPEED, QUADRATIC_SPEED = 2.1, 3.7  # the arc lengths of a global line and parabola, on an even design
APART = 2.0  # the arc between neighbouring cells whose errors are independent
BEYOND = 4.0  # the arc length of a typical range beyond the data, as of a quadratic


class Texture(NamedTuple):
    variance: Array  # the dispersion at each node, widened for having been estimated
    sharing: Array  # the variance of a row's or a group's own level, in eta
    arc: Array  # (d, nodes): from the first node, along each covariate
    levels: Levels | None  # of the groups, whose variance no standard error in the shape includes

    def with_levels(self, t: Array, values: Average) -> Average:
        """The `values` at the points `t`, with the variance that those levels add."""
        if self.levels is None:
            return values
        added = jax.vmap(self.levels.variance, (1, None))(t[:, :, None], jnp.ones(1, t.dtype))
        return values._replace(se=jnp.sqrt(values.se**2 + added))


def arc_lengths(cells: Cells, steps: Ladder, bandwidth: Array, noise: Array) -> Array:
    """From the geometric mean of the candidates' speeds, by the share of the `noise` that each brings."""
    curved = (steps.kind >= LOCAL)[None] & (steps.degree == 2)
    least = np.where(
        curved, QUADRATIC_SPEED, np.where((steps.kind >= LINE)[None] & (steps.degree > 0), LINE_SPEED, 1)
    )
    finest = jnp.stack([WAVINESS / APART / each.used.astype(noise.dtype) for each in cells.slices])
    bandwidth = jnp.maximum(bandwidth, finest[:, None])
    logs = jnp.log(jnp.maximum(WAVINESS / bandwidth, least.astype(noise.dtype)))
    speeds = jnp.exp(jnp.matmul(logs, noise, precision="highest") / noise.sum(0, keepdims=True))
    arcs = []
    for j, (speed, slices) in enumerate(zip(speeds, cells.slices, strict=True)):
        gaps = jnp.expand_dims(
            jnp.diff(slices.place, prepend=slices.place[:1]), [k for k in range(len(speeds)) if k != j]
        )
        arcs.append(jnp.cumsum(speed.reshape([cells.size] * len(speeds)) * gaps, j).ravel())
    return jnp.stack(arcs)


def decorrelation(squared_arc: Array) -> Array:
    """1 - ρ, where ρ = (1 - s²/4) exp(-s²/4) has a negative lobe like a local quadratic's."""
    quarter = jnp.minimum(squared_arc / 4, 50)
    return quarter * jnp.exp(-quarter) - jnp.expm1(-quarter)
