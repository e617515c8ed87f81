"""Isotonic regression."""

from __future__ import annotations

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
from jaxllq.inputs.padding import pad, padded_length, trim
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.rows import DROP, read_amount
from jaxllq.solver.compiling import compiled


@follows_data
def isotonic(y: Values, *, weights: Values | None = None, increasing: bool = True) -> Array:
    """The monotone sequence nearest to `y` in weighted least squares, by pooling adjacent violators.

    It takes linear time, and can be jitted, mapped and differentiated in `y` and `weights`.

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
    block, level = _blocks(*lax.stop_gradient((y, weight)))
    # Averaging residuals about each block's running mean keeps long blocks accurate in float32.
    residual, total = (jax.ops.segment_sum(v, block, len(y))[block] for v in (weight * (y - level), weight))
    fitted = level + residual / jnp.where(total > 0, total, 1)
    rounded = lax.stop_gradient(fitted)
    return lax.cummax(rounded) + (fitted - rounded)


def _blocks(y: Array, weight: Array) -> tuple[Array, Array]:
    """Each row's block and that block's mean.

    Each step either merges the open block with the one below it on a stack, or stacks it and opens the
    next row. There are fewer than 2n steps, and a fixed count keeps `vmap` from copying the stack.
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
