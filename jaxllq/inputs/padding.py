"""Calling a jitted core so that a new length does not compile.

Wholly concrete calls are padded to a few sizes, and their results are trimmed in NumPy.
"""

import bisect
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxllq.inputs.arrays import is_traced

# Round numbers, which users often choose. They are far apart while compiling costs more than padding.
_LENGTHS = [1, 2, 5, 10, 20, 50, 100, 200, 500] + [
    step * 10**power for power in range(1, 9) for step in (100, 125, 160, 200, 250, 320, 400, 500, 640, 800)
]
_AMOUNTS = {"weight", "frequency"}


def padded_length(count: int, smallest: int = 20) -> int:
    return _LENGTHS[bisect.bisect_left(_LENGTHS, max(count, smallest))]


def pad(column: Any, length: int, *, absent: bool = False) -> np.ndarray:
    """Lengthen the first axis with copies of the last entry, or with zeros if they are to be `absent`."""
    if len(column) == length:
        return column
    padded = np.empty((length, *column.shape[1:]), column.dtype)
    padded[: len(column)] = column
    padded[len(column) :] = 0 if absent or not len(column) else column[-1]
    return padded


def pad_rows(rows: Any) -> Any:
    """Add absent rows to a named tuple of columns."""
    length = padded_length(len(rows.weight))
    absent = {name: pad(getattr(rows, name), length, absent=True) for name in _AMOUNTS & {*rows._fields}}
    return jax.tree.map(lambda column: pad(column, length), rows._replace(**absent))


def call_at_points(
    core: Callable[..., Any], options: Any, rows: Any, points: Any, shape: tuple[int, ...]
) -> Any:
    """`core(options, rows, points)`, with the first axis of each result reshaped to `shape`."""
    if not is_traced(options, rows, points):
        count, smallest = len(jax.tree.leaves(points)[0]), 20
        if rows is not None:
            rows = pad_rows(rows)
            smallest = min(20, 2**14 // len(rows.weight))
        length = padded_length(count, smallest)
        points = jax.tree.map(lambda column: pad(column, length), points)
    return trim(core(options, rows, points), shape)


def trim(results: Any, shape: tuple[int, ...]) -> Any:
    """Drop the padding from the first axis of each result, and reshape that axis."""
    if all(leaf.shape[:1] == shape for leaf in jax.tree.leaves(results)):
        return results

    def cut(leaf: Any) -> Any:
        return leaf[: math.prod(shape)].reshape(shape + leaf.shape[1:])

    if is_traced(results):  # as they are inside a user's jit, even for concrete arguments
        return jax.tree.map(cut, results)
    return jax.device_put(jax.tree.map(lambda leaf: cut(np.asarray(leaf)), results))
