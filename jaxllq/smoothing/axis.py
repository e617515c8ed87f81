"""The scale on which a covariate is smoothed, and the slices into which it is cut.

Concrete rows are handled by NumPy in float64, and traced ones by the same code in JAX.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.inputs.arrays import as_position, cast, is_traced, keep, namespace, whole
from jaxllq.inputs.ordering import gaps_and_ranks, in_order, median_gap, typical_range
from jaxllq.inputs.spans import phase
from jaxllq.solver.problem import Position

BY_RANK = 0.5  # the share of a place that goes by rank, and not by distance
WIDEST_GAP = 0.3  # of the typical range: a wider one counts as this, so that a far row costs no resolution
NO_CONTROL = 100.0  # the step down to x = 0 on the log scale, if no row is there


class Axis(NamedTuple):
    """Maps x to t, which is near 0 and in units of the design's typical range.

    On the log scale the origin is the lowest positive x. Below it, log x gives way to a power that has the
    same slope there, and that puts x = 0 one `step` lower. On a cycle, t is the phase, from 0 to 1.
    """

    origin: Position
    unit: Any
    step: Any = None
    period: Position | None = None

    def forward(self, x: Position) -> Any:
        xp = namespace(x.high, self.origin.high, self.unit, self.step)
        if self.period is not None:
            return phase(x, self.unit, rounded=False)
        if self.step is None:
            return (x.high - self.origin.high if xp is np else x.minus(self.origin)) / self.unit
        positive = x.high > 0
        log = xp.log(xp.where(positive, x.high, 1)) - xp.log(self.origin.high)
        below = xp.where(positive, xp.expm1(xp.minimum(log, 0) / self.step), -1)
        return xp.where(positive & (log >= 0), log, self.step * below) / self.unit

    def backward(self, t: Array) -> Array:
        """x at `t`; on the linear scale, less the origin."""
        log = t * self.unit
        if self.step is None:
            return log
        base = 1 + jnp.minimum(log, 0) / self.step
        below = jnp.where(base > 1e-6, jnp.maximum(base, 1e-6) ** self.step, 0)
        return self.origin.high * jnp.where(log >= 0, jnp.exp(log), below)

    def restore(self, x: Any) -> Any:
        """Add back the origin, in the precision of `x`."""
        if self.step is not None:
            return x
        return (x + (0 if self.origin.low is None else self.origin.low)) + self.origin.high


def in_t(axes: tuple[Axis, ...], x: Position) -> Array:
    """Points of shape (m, d), on the scale that is smoothed, as (d, m)."""
    return jnp.stack([axis.forward(x.column(j)) for j, axis in enumerate(axes)])


class Slices(NamedTuple):
    """Runs of neighbouring values of one covariate. Those beyond `used` repeat the last."""

    t: Any  # of each one's middle row
    place: Any  # from 0 to 1, partly by rank and partly by distance
    used: Any
    length: Any  # of the whole axis in t, with wide gaps shortened
    merged: Any  # whether any slice holds more than one distinct value


class Cut(NamedTuple):
    """One covariate's rows, in order."""

    axis: Axis
    slices: Slices
    order: Any  # with absent rows last
    t: Any
    index: Any  # of each row's slice


def cut(
    x: Position, present: Any, size: int, most: Any, *, logarithmic: bool, period: Any, by_rank: float
) -> Cut:
    """Give each distinct x a slice if there are at `most` that many, and otherwise slice evenly in place."""
    dtype, traced = x.high.dtype, is_traced(x, present, period)
    xp, x = (jnp, x.map(jnp.asarray)) if traced else (np, Position(whole(x)))
    if period is not None:
        period = cast(period, dtype) if traced else period
        start = period * xp.floor(keep(present, x.high, np.inf).min() / period)
        x = Position(phase(x, period))
    x, order, last = in_order(x, present)
    rows = len(order)

    if period is None:
        axis = _on_log_scale(x.high) if logarithmic else Axis(x.map(lambda part: part[last // 2]), 1.0)
        t = axis.forward(x)
    else:
        axis, t = Axis(Position(start), period, period=Position(period)), x.high
    # In float32, subtracting the origin would round close values into ties.
    gaps, rank = gaps_and_ranks(t if logarithmic or x.low is not None else x.high)
    unit = 1.0
    if period is None:
        unit = typical_range(t, rank)
        axis, t = axis._replace(unit=unit), t / unit
    place, length = _places(gaps, rank, unit, by_rank, None if period is None else 1 - (t[-1] - t[0]))

    merged = rank[-1] >= xp.asarray(most, rank.dtype)
    starts = xp.where(
        merged,
        _even_starts(place, rank, size, most),
        xp.searchsorted(rank, xp.arange(size, dtype=rank.dtype)),
    )
    starts = xp.sort(xp.where(xp.diff(starts, append=rows) > 0, starts, rows))
    counts = xp.diff(starts, append=rows)
    middle = (starts + xp.minimum(starts + counts - 1, xp.asarray(last, starts.dtype))) // 2
    middle = xp.where(counts > 0, middle, xp.max(xp.where(counts > 0, middle, 0)))
    index = xp.repeat(xp.arange(size), counts, **({"total_repeat_length": rows} if traced else {}))
    slices = Slices(
        t=cast(t[middle], dtype),
        place=cast(_closer(place[middle], t[middle], (1 - by_rank) / length), dtype),
        used=cast(xp.count_nonzero(counts), np.dtype(np.int32)),
        length=cast(length, dtype),
        merged=merged,
    )
    return Cut(_stored(axis, dtype), slices, order, t, index)


def _even_starts(place: Any, rank: Any, size: int, most: Any) -> Any:
    """The first row of each slice. The two ends keep slices to themselves, so the grid spans the data."""
    xp = namespace(place)
    # The small excess keeps the last row inside, and keeps evenly spaced rows off the edges.
    edges = xp.arange(size - 2, dtype=place.dtype) * (1.0001 / (xp.asarray(most, place.dtype) - 2))
    ends = xp.searchsorted(rank, xp.stack([xp.ones_like(rank[-1]), rank[-1]]))
    return xp.sort(xp.concatenate([xp.searchsorted(place, edges), ends]))


def _closer(place: Any, t: Any, per_distance: Any) -> Any:
    """Bring together values that are far nearer than their neighbours on both sides.

    A whole step of rank between them would be a step in the curve.
    """
    xp, gaps = namespace(place), namespace(place).diff(t)
    beside = xp.pad(gaps, 2)
    usual = 0.5 * xp.minimum(xp.maximum(beside[:-4], beside[1:-3]), xp.maximum(beside[3:-1], beside[4:]))
    by_distance = xp.minimum(per_distance * xp.minimum(gaps, WIDEST_GAP), xp.diff(place))
    by_rank = xp.diff(place) - by_distance
    kept = by_rank * xp.where(gaps < usual, gaps / xp.where(gaps < usual, usual, 1), 1)
    steps = by_distance + kept * (by_rank.sum() / xp.maximum(kept.sum(), 1e-20))
    return xp.minimum(xp.cumsum(xp.concatenate([place[:1], steps])), 1)


def _on_log_scale(x: Any) -> Axis:
    """For sorted x. A control lies the median step between doses below the lowest."""
    xp = namespace(x)
    lowest = xp.min(xp.where(x > 0, x, xp.maximum(x[-1], 1)))
    step = median_gap(gaps_and_ranks(xp.log(xp.maximum(x, lowest)))[0])
    return Axis(Position(lowest), 1.0, xp.where(x[0] > 0, NO_CONTROL, step))


def _places(gaps: Any, rank: Any, unit: Any, by_rank: float, closing: Any) -> tuple[Any, Any]:
    """Each sorted row's place, and the axis's length. A cycle has a `closing` gap from its last row."""
    xp = namespace(gaps)
    distance = xp.cumsum(xp.minimum(gaps, WIDEST_GAP * unit))
    length, steps = distance[-1], rank[-1].astype(gaps.dtype)
    if closing is not None:
        length, steps = length + xp.minimum(closing, WIDEST_GAP), steps + 1
    length, per_rank = xp.where(length > 0, length, unit), by_rank / xp.maximum(steps, 1)
    return distance * ((1 - by_rank) / length) + rank.astype(gaps.dtype) * per_rank, length / unit


def _stored(axis: Axis, dtype: np.dtype) -> Axis:
    def split(x: Position | None) -> Any:
        return x if x is None or x.low is not None else as_position("x", x.high, dtype)

    return cast(axis._replace(origin=split(axis.origin), period=split(axis.period)), dtype)
