"""One covariate in order, by NumPy if it is concrete and by JAX if not."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.inputs.arrays import is_traced, keep, namespace, whole
from jaxllq.solver.planning import size_to_plan_for
from jaxllq.solver.problem import Position


def in_order(x: Position, present: Any) -> tuple[Position, Any, Any]:
    """Sorted values, their order, and the index of the last present. Absent rows follow it, as its copies."""
    xp, key = namespace(x.high, present), keep(present, x.high, np.inf)
    if xp is np:  # float64 holds both parts, and sorts several times as fast as they do in turn
        key = whole(Position(key, x.low))
        order = np.arange(len(key)) if np.all(key[1:] >= key[:-1]) else np.argsort(key)
    else:
        order = xp.argsort(key) if x.low is None else xp.lexsort((x.low, key))
    last = xp.count_nonzero(present) - 1
    filled = order if xp is np and last == len(order) - 1 else order[xp.minimum(xp.arange(len(order)), last)]
    return x.map(lambda part: xp.take(part, filled, mode="clip")), order, last


def inverse(order: Any) -> Any:
    """Of a permutation."""
    if is_traced(order):
        return order.at[order].set(np.arange(len(order), dtype=order.dtype))
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return back


def gaps_and_ranks(x: Any) -> tuple[Any, Any]:
    """For sorted values: the gap before each, and how many distinct values lie below it."""
    xp = namespace(x)
    gaps = xp.concatenate([x[:1] - x[:1], x[1:] - x[:-1]])
    return gaps, xp.cumsum(gaps > 0, dtype=np.int32)


def typical_range(x: Any, rank: Any) -> Any:
    """The range of sorted `x`, or less if a few distinct values lie far out. It is 1 if all are tied."""
    xp, tenth = namespace(x), (rank[-1] + 5) // 10
    low, high = x[xp.searchsorted(rank, xp.stack([tenth, rank[-1] - tenth]))]
    typical = xp.minimum(x[-1] - x[0], 2 * (high - low))
    return xp.where(typical > 0, typical, 1)


def median_gap(gaps: Any) -> Any:
    """Of those that are positive, or 1 if none is."""
    xp = namespace(gaps)
    count, ordered = xp.count_nonzero(gaps > 0), xp.sort(xp.where(gaps > 0, gaps, np.inf))
    return xp.where(count > 0, ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2, 1)


def search(ordered: Array, values: Array, side: str = "left") -> Array:
    """`searchsorted`, by plain comparisons while those are few, since they compile faster."""
    few = ordered.size * size_to_plan_for(values.size) <= 2**18
    return jnp.searchsorted(ordered, values, side, method="compare_all" if few else "scan")


def bisect(holds: Callable[[Any], Any], count: int, shape: tuple[int, ...] = ()) -> Any:
    """The first index at which `holds`, which is false and then true; `count` if there is none."""

    def halve(level: Any, below: Any) -> Any:
        further = below + (1 << (count.bit_length() - 1 - level))
        return jnp.where((further <= count) & ~holds(further - 1), further, below)

    return lax.fori_loop(0, count.bit_length(), halve, jnp.full(shape, 0))
