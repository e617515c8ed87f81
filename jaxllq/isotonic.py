"""Isotonic regression."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.inputs.arrays import (
    Values,
    all_hold,
    as_numbers,
    cast,
    is_finite,
    is_traced,
    keep,
    precision,
    require,
)
from jaxllq.inputs.ordering import bisect
from jaxllq.inputs.padding import pad, padded_length, trim
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.rows import DROP, read_amount
from jaxllq.solver.compiling import compiled
from jaxllq.solver.planning import planned


@follows_data
def isotonic(y: Values, *, weights: Values | None = None, increasing: bool = True) -> Array:
    """The monotone sequence nearest to `y` in weighted least squares, by pooling adjacent violators.

    It takes linear time on a CPU, and log n rounds of bisection on an accelerator. It can be jitted,
    mapped and differentiated in `y` and `weights`.

    Args:
        y: Shape `(n,)`, in the order along which the result is to be monotone.
        weights: A row of weight 0 is absent, even if it holds NaN, and takes a neighbour's value.
        increasing: False for a sequence that never rises.

    Returns:
        Shape `(n,)`. Traced values that are not allowed make it all NaN.

    Examples:
        >>> isotonic([1, 4, 2, 5]).tolist()
        [1.0, 3.0, 3.0, 5.0]
    """
    if not isinstance(increasing, bool | np.bool_):
        raise TypeError(f"`increasing` must be True or False, and static, not {increasing!r}.")
    dtype = precision(y, weights)
    values = as_numbers("y", y, dtype)
    if values.shape[1:] not in ((), (1,)) or not values.ndim or not values.size:
        raise ValueError(
            f"`y` has shape {values.shape}, but must be (n,) with n ≥ 1. Use jax.vmap for several."
        )
    values, count = values.ravel(), values.size
    weight, weights_valid = read_amount("weights", weights, count, dtype, against="y")
    present = weight > 0
    finite = require(is_finite(values, dtype) | ~present, "y", values, DROP)
    some = require(present.any(), "weights", 0, "at least one row must have a positive weight")
    valid = all_hold(weights_valid, finite, some)
    columns = cast((keep(present & valid, values), keep(present & valid, weight)), dtype)
    if not is_traced(columns):
        columns = [pad(column, padded_length(count), absent=True) for column in columns]
    return trim(_isotonic(columns[0], columns[1], valid, increasing=bool(increasing)), (count,))


@compiled("increasing")
def _isotonic(y: Array, weight: Array, valid: Array, *, increasing: bool) -> Array:
    return jnp.where(valid, increasing_fit(y, weight) if increasing else -increasing_fit(-y, weight), jnp.nan)


def increasing_fit(y: Array, weight: Array) -> Array:
    """The increasing fit to finite values. The blocks are held fixed when it is differentiated."""
    block, level = planned(lambda target: target.on_cpu, _blocks, *lax.stop_gradient((y, weight)))
    # Averaging residuals about each block's running mean keeps long blocks accurate in float32.
    residual, total = (jax.ops.segment_sum(v, block, len(y))[block] for v in (weight * (y - level), weight))
    fitted = level + residual / jnp.where(total > 0, total, 1)
    rounded = lax.stop_gradient(fitted)
    return lax.cummax(rounded) + (fitted - rounded)


def _blocks(on_cpu: bool, y: Array, weight: Array) -> tuple[Array, Array]:
    """Each row's block and that block's mean."""
    return _by_stacking(y, weight) if on_cpu else _by_doubling(y, weight)


def _by_stacking(y: Array, weight: Array) -> tuple[Array, Array]:
    """The least work, in fewer than 2n steps. A fixed count keeps `vmap` from copying the stack.

    Each step either merges the open block with the one below it on a stack, or stacks it and opens the
    next row.
    """
    count = len(y)
    rows = jnp.stack([y, weight], 1)

    def step(_: int, state: tuple) -> tuple:
        stack, starts, top, row = state
        below, current = lax.dynamic_slice_in_dim(stack, jnp.maximum(top - 1, 0), 2)
        current = jnp.where(top > 0, current, below)
        merge = (top > 0) & ((below[0] > current[0]) | (below[1] == 0) | (current[1] == 0))
        total = below[1] + current[1]
        mean = below[0] + (current[0] - below[0]) * (current[1] / jnp.where(total > 0, total, 1))
        push = ~merge & (row < count)
        top += jnp.where(push, 1, jnp.where(merge, -1, 0))
        entry = jnp.where(merge, jnp.stack([mean, total]), jnp.where(push, rows[row], current))
        starts = starts.at[jnp.where(push, top, count)].set(row)
        return stack.at[top].set(entry), starts, top, jnp.where(push, row + 1, row)

    zero = jnp.zeros_like(y + weight, int)
    state = (jnp.pad(rows, ((0, 1), (0, 0))), jnp.pad(zero, (0, 1)), zero[0], zero[0] + 1)
    stack, starts, top, _ = lax.fori_loop(0, 2 * count - 2, step, state)
    opens = zero.at[jnp.where(jnp.arange(count + 1) <= top, starts, count)].set(1, mode="drop")
    block = jnp.cumsum(opens) - 1
    return block, stack[block, 0]


class _Pool(NamedTuple):
    mean: Array
    weight: Array

    def joined(self, other: _Pool) -> _Pool:
        total = self.weight + other.weight
        divisor = jnp.where(total > 0, total, 1)
        return _Pool(self.mean * (self.weight / divisor) + other.mean * (other.weight / divisor), total)

    def at(self, index: Array, wanted: Array | bool = True) -> _Pool:
        """Empty where it is not `wanted`."""
        return _Pool(self.mean[index], jnp.where(wanted, self.weight[index], 0))


def _by_doubling(y: Array, weight: Array) -> tuple[Array, Array]:
    """In log n rounds, each of which joins pairs of runs that are solved already.

    Joining pools only the rows about the seam: those before it that lie above some level, and those after it
    that lie below. That level is their mean. So a row is among them if the rows that would pool at its own
    level have a mean nearer to the other run.
    """
    rounds = max(len(y) - 1, 1).bit_length()
    row, present = jnp.arange(2**rounds, dtype=jnp.int32), weight > 0
    rank = jnp.cumsum(present, dtype=jnp.int32) - 1
    place = jnp.where(present, rank, len(row))
    # Absent rows go to the end, with the padding, at a level that pools with nothing.
    top = jnp.max(y, where=present, initial=0)
    levels = jnp.full(len(row), top).at[place].set(y, mode="drop")
    rows = _Pool(levels, jnp.zeros_like(levels).at[place].set(weight, mode="drop"))

    def join(power: Array, state: tuple) -> tuple:
        levels, opens, from_start, to_end = state  # of each row's run
        run = (1 << power).astype(jnp.int32)
        start = row & -(2 * run)
        seam, before = start + run, row & run == 0

        def leading(holds: Array | None, sign: int) -> Array:
            """How many rows, outward from the seam, lie beyond this row's level, or have `holds` set."""

            def stops(count: Array) -> Array:
                index = seam + sign * count - int(sign < 0)
                passes = sign * levels[index] < sign * levels if holds is None else holds[index]
                return ~passes | (count >= run)

            return bisect(stops, len(row) // 2, row.shape)

        def about_seam(holds: Array | None) -> tuple[_Pool, Array, Array]:
            first, last = seam - leading(holds, -1), seam + leading(holds, 1) - 1
            return to_end.at(first, first < seam).joined(from_start.at(last, last >= seam)), first, last

        trial = about_seam(None)[0]
        pool, first, last = about_seam(
            (trial.weight > 0) & jnp.where(before, trial.mean < levels, trial.mean > levels)
        )
        clipped = jnp.where(before, jnp.minimum(levels, pool.mean), jnp.maximum(levels, pool.mean))
        return (
            jnp.where(pool.weight > 0, clipped, levels),
            opens & ~((first < row) & (row <= last)),
            from_start.joined(from_start.at(seam - 1, ~before)),
            to_end.joined(to_end.at(seam, before)),
        )

    levels, opens, *_ = lax.fori_loop(0, rounds, join, (levels, jnp.ones(len(row), bool), rows, rows))
    source = jnp.maximum(rank, 0)
    return (jnp.cumsum(opens, dtype=int) - 1)[source], levels[source]
