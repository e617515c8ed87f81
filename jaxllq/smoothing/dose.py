"""Effective doses: where a curve crosses a level."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.local.results import as_columns
from jaxllq.smoothing import averaging
from jaxllq.smoothing.grid import Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class EffectiveDose:
    """Doses in the units of `x`, each with the shape of `p`. Where one is not `reached`, they are NaN.

    For dates, the doses are dates and `se` is a time span. NaT then stands for NaN and for an open end.

    Attributes:
        estimate: The lowest x within the data's range at which the mean crosses the target.
        lower: How far below it the curve's interval goes on holding the target. If that is to the
            data's end it is -inf, or 0 on the log scale.
        upper: Likewise above it, and inf if open.
        se: By the delta method.
        reached: Whether the mean crosses the target.
        crossings: How many times it does.
        target: The mean that was sought, which is `p` unless that was extra risk.
    """

    estimate: Array
    lower: Array
    upper: Array
    se: Array
    reached: Array
    crossings: Array
    target: Array

    def to_dict(self) -> dict[str, np.ndarray]:
        """Its fields as flat NumPy columns, from which pandas or polars can make a frame."""
        return as_columns(self, "target", *vars(self))

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Mark each dose and its interval at its target, such as over `Curve.plot`. It needs matplotlib.

        Args:
            ax: Where to draw; by default, a new figure.
            **style: For the marks, such as `color` and `label`.
        """
        from jaxllq.plots.crossings import plot_doses

        return plot_doses(self, ax, style)


def effective_dose(
    grid: Grid, family: Family, reach: Array, z: Array, control: tuple | None, p: Array
) -> EffectiveDose:
    """For one p. `control` is (t, eta, se) at the dose that extra risk is relative to.

    Two values of the curve are correlated over about the distance `reach`.
    """
    (axis,), t = grid.axes, grid.fine_points()
    eta, se, shift, _ = grid.texture.with_levels(t[None], grid.within(t[None]))
    target = p
    if control is not None:
        target, se = _extra_risk(family, p, control, reach, t, eta, se)
    low, high = family.mean_range
    excess = eta - family.eta(family.inside(target))

    crosses = ((excess[:-1] < 0) != (excess[1:] < 0)) & (low < target) & (target < high)
    i = jnp.argmax(crosses)
    root = _between(t, excess, i)
    # Interpolation is refined on the curve itself, which also gives the dose its derivative.
    for _ in range(2):
        value, slope = jax.value_and_grad(lambda t: grid.within(t[None, None]).eta[0])(root)
        slope = jnp.where(slope == 0, 1e-30, slope)
        moved = root - (value - (eta - excess)[i]) / slope
        root = jnp.where((moved >= t[i]) & (moved <= t[i + 1]), moved, root)

    down, up = jax.vmap(averaging.margins, (None, 0, 0, 0, None))(family, eta, se, shift, z)
    outside, index = jnp.maximum(excess - down, -excess - up), jnp.arange(len(t))
    below = jnp.max(jnp.where((outside > 0) & (index <= i), index, -1))
    above = jnp.min(jnp.where((outside > 0) & (index > i), index, len(t)))
    lower = _between(t, jnp.where(excess[below] > 0, excess - down, excess + up), below)
    upper = _between(t, jnp.where(excess[above] > 0, excess - down, excess + up), above - 1)

    estimate, stretch = jax.value_and_grad(axis.backward)(root)
    doses = (
        estimate,
        jnp.where(below < 0, -jnp.inf if axis.step is None else 0, axis.backward(jnp.minimum(lower, root))),
        jnp.where(above == len(t), jnp.inf, axis.backward(jnp.maximum(upper, root))),
        (se[i] + (se[i + 1] - se[i]) * (root - t[i]) / jnp.maximum(t[i + 1] - t[i], 1e-30))
        * jnp.abs(stretch / slope),
    )
    estimate, lower, upper, se = (jnp.where(crosses.any(), dose, jnp.nan) for dose in doses)
    return EffectiveDose(estimate, lower, upper, se, crosses.any(), crosses.sum(), target)


def _between(t: Array, values: Array, i: Array) -> Array:
    """Where the line from entry i to the next passes 0."""
    (a, b), (left, right) = (lax.dynamic_slice_in_dim(v, jnp.maximum(i, 0), 2) for v in (values, t))
    return left + (right - left) * jnp.clip(a / jnp.where(a == b, 1, a - b), 0, 1)


def _extra_risk(
    family: Family, p: Array, control: tuple, reach: Array, t: Array, eta: Array, se: Array
) -> tuple[Array, Array]:
    """The target, and the standard error of the curve's distance from it on the link scale."""
    place, level, error = control
    change = jnp.where(t >= place, jax.vmap(family.mean)(eta) - family.mean(level), 0)
    end = jnp.where(change.max() >= -change.min(), 1, 0)

    def target(level: Array) -> Array:
        return family.mean(level) + p * (end - family.mean(level))

    carried = error * jax.grad(lambda level: family.eta(family.inside(target(level))))(level)
    correlation = jnp.exp(-(((t - place) / reach) ** 2))
    return target(level), jnp.sqrt((se - carried) ** 2 + 2 * (1 - correlation) * se * carried + 1e-30)
