"""The scale on which one covariate is smoothed."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxllq.inputs.ordering import Ties, typical_range
from jaxllq.solver.problem import Position


class Axis(NamedTuple):
    """Maps x to t, which is near 0 and in units of the design's typical range.

    On the log scale the origin is the lowest positive x. Below it, log x gives way to a power that has the
    same slope there, and that puts x = 0 one `step` lower.
    """

    origin: Position  # (1,)
    unit: Array
    step: Array | None

    def forward(self, x: Position) -> Array:
        if self.step is None:
            return x.minus(self.origin)[:, 0] / self.unit
        positive = x.high[:, 0] > 0
        log = jnp.log(jnp.where(positive, x.high[:, 0], 1)) - jnp.log(self.origin.high[0])
        below = jnp.where(positive, jnp.expm1(jnp.minimum(log, 0) / self.step), -1)
        return jnp.where(positive & (log >= 0), log, self.step * below) / self.unit

    def backward(self, t: Array) -> Array:
        """x at `t`; on the linear scale, less the origin."""
        log = t * self.unit
        if self.step is None:
            return log
        base = 1 + jnp.minimum(log, 0) / self.step
        below = jnp.where(base > 1e-6, jnp.maximum(base, 1e-6) ** self.step, 0)
        return self.origin.high[0] * jnp.where(log >= 0, jnp.exp(log), below)

    def restore(self, x: Any) -> Any:
        """Add back the origin, in the precision of `x`."""
        if self.step is not None:
            return x
        low = 0 if self.origin.low is None else self.origin.low[0]
        return (x + low) + self.origin.high[0]


def choose_axis(x: Position, ties: Ties, logarithmic: bool) -> Axis:
    """For sorted rows."""
    one = jnp.ones((), x.high.dtype)
    if logarithmic:
        values = x.high[:, 0]
        lowest = jnp.min(jnp.where(values > 0, values, jnp.maximum(values[-1], 1)))
        gaps = jnp.diff(jnp.log(jnp.maximum(values, lowest)), append=-jnp.inf)
        step = jnp.nan_to_num(jnp.nanmedian(jnp.where(gaps > 0, gaps, jnp.nan)), nan=1)
        # Without a control there is nothing to place, and 0 stays far away.
        axis = Axis(Position(lowest[None]), one, jnp.where(values[0] > 0, 100, step))
    else:
        middle = jnp.argmax(ties.rank >= (ties.distinct >> 1))
        axis = Axis(x.map(lambda part: part[middle]), one, None)
    unit = typical_range(axis.forward(x), ties)
    return axis._replace(unit=jnp.where(unit > 0, unit, 1))
