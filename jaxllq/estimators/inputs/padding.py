"""Calling a jitted core so that a new length does not compile.

Wholly concrete calls are padded to a few sizes, and their results are trimmed in NumPy.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxllq.estimators.inputs.arrays import is_traced


def padded_length(count: int, smallest: int = 32) -> int:
    """A power of two while compiling costs more than padding; beyond 1,024, four sizes to an octave."""
    power = 1 << (max(count, smallest) - 1).bit_length()
    step = power if power <= 1024 else power // 8
    return -(-max(count, 1) // step) * step


def pad(column: Any, length: int, *, absent: bool = False) -> np.ndarray:
    """Lengthen the first axis with copies of the last entry, or with zeros if they are to be `absent`."""
    padded = np.empty((length, *column.shape[1:]), column.dtype)
    padded[: len(column)] = column
    padded[len(column) :] = 0 if absent or not len(column) else column[-1]
    return padded


def pad_rows(rows: Any) -> Any:
    """Add absent rows to a named tuple of columns."""
    length = padded_length(len(rows.weight))
    absent = {k: pad(v, length, absent=True) for k, v in rows._asdict().items() if k in ("weight", "frequency")}
    others = rows._replace(**dict.fromkeys(absent))
    return jax.tree.map(lambda column: pad(column, length), others)._replace(**absent)


def call_at_points(core: Callable[..., Any], options: Any, rows: Any, points: Any, shape: tuple[int, ...]) -> Any:
    """`core(options, rows, points)`, with the first axis of each result reshaped to `shape`."""
    count = len(jax.tree.leaves(points)[0])
    if not is_traced(options, rows, points):
        smallest = 32
        if rows is not None:
            rows = pad_rows(rows)
            smallest = min(32, max(1, 2**14 // len(rows.weight)))
        length = padded_length(count, smallest)
        points = jax.tree.map(lambda column: pad(column, length), points)
    results = core(options, rows, points)
    if is_traced(results):  # as it is inside a user's jit, even for concrete arguments
        return jax.tree.map(lambda leaf: leaf[:count].reshape(shape + leaf.shape[1:]), results)
    trimmed = jax.tree.map(lambda leaf: np.asarray(leaf)[:count].reshape(shape + leaf.shape[1:]), results)
    return jax.device_put(trimmed)
