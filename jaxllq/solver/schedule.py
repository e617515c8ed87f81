"""The order in which rows and points are worked through. It changes speed and memory, never the answer."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import Tracer
from jax.custom_batching import custom_vmap

from jaxllq.solver.planning import Target, planned, size_to_plan_for

ALIVE = 8  # copies of a point's entries that a gradient holds at once, by XLA's count of temporaries
CACHE = 2**19  # entries that a CPU holds at once by default


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Summation:
    """A way to sum a function of one row over all rows."""

    function: Callable[[Callable[[Any], Any], Any], Any]

    def __call__(self, term: Callable[[Any], Any], rows: Any) -> Any:
        return self.function(term, rows)


class Outer(NamedTuple):
    """The outer product of two arrays. A sum of them over the rows is one matrix product."""

    left: jax.Array
    right: jax.Array


@Summation
def sum_at_once(term: Callable[[Any], Any], rows: Any) -> Any:
    """Sum `term` over the rows, vectorised along them."""

    def total(terms: Any) -> jax.Array:
        return (
            jnp.tensordot(*terms, (0, 0), precision="highest") if isinstance(terms, Outer) else terms.sum(0)
        )

    return jax.tree.map(total, jax.vmap(term)(rows), is_leaf=lambda node: isinstance(node, Outer))


@Summation
def sum_together(term: Callable[[Any], Any], rows: Any) -> Any:
    """Sum `term` in one scalar loop. It runs slower than a vector loop for each sum, but compiles faster."""
    return _sums(jax.vmap(term)(rows))


@jax.custom_jvp
def _sums(terms: Any) -> Any:
    leaves, structure = jax.tree.flatten(terms)
    zeros = [np.zeros((), leaf.dtype) for leaf in leaves]
    return jax.tree.unflatten(structure, lax.reduce(leaves, zeros, lambda a, b: [*map(lax.add, a, b)], (0,)))


@_sums.defjvp
def _sums_jvp(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
    return _sums(*primals), jax.tree.map(lambda change: change.sum(0), *tangents)


@Summation
def sum_in_turn(term: Callable[[Any], Any], rows: Any) -> Any:
    """Sum `term` a few rows at a time, so that an enclosing `vmap` vectorises along the points."""
    term = jax.jit(term)  # traced once, however often the loop is batched
    zero = jax.tree.map(jnp.zeros_like, term(jax.tree.map(lambda column: column[0], rows)))

    def add(total: Any, row: Any) -> tuple[Any, None]:
        return jax.tree.map(lax.add, total, term(row)), None

    count = len(jax.tree.leaves(rows)[0])
    # A remainder would be compiled a second time.
    unroll = next((k for k in (5, 6, 4, 7, 8) if count % k == 0), 5)
    return lax.scan(add, zero, rows, unroll=unroll)[0]


def row_sum(points: int, rows: int, unrolled: bool) -> Summation:
    """The best way to sum over rows for a job of this size. Terms that are not `unrolled` are arrays."""
    return sum_together if unrolled and points * rows <= 50_000 and rows <= 1024 else sum_at_once


def tile_size(
    target: Target, count: Any, entries: int, cache: int = CACHE, lanes: Any = math.inf
) -> int | None:
    """How many of `count` points to hold at once, or None for all, if each needs arrays of so many `entries`.

    An accelerator takes all that fit. A CPU holds at most `cache` entries, and `lanes` points.
    """
    size = target.floats // (ALIVE * entries * target.batch)
    if target.on_cpu:
        size = min(size, cache // (entries * target.batch), lanes)
    if jax.export.is_symbolic_dim(count) or count <= max(size, 1):
        return None
    return -(-count // -(-count // max(size, 1)))


def map_in_tiles(
    function: Callable[[Any, Any], Any], shared: Any, points: Any, entries: Any, cache: int = CACHE
) -> Any:
    """`function(shared, point)` for each point, in tiles of `tile_size`. It closes over nothing traced."""
    count = jax.tree.leaves(points)[0].shape[0]
    return planned(
        lambda target: tile_size(target, count, size_to_plan_for(entries), cache),
        lambda size, shared, points: in_tiles(functools.partial(function, shared), points, size),
        shared,
        points,
    )


def in_tiles(function: Callable[[Any], Any], points: Any, size: int | None) -> Any:
    """`vmap` over `size` points at a time, in reverse mode too."""
    count = jax.tree.leaves(points)[0].shape[0]
    if size is None:
        return jax.vmap(function)(points)
    tiles = -(-count // size)

    def split(leaf: jax.Array) -> jax.Array:
        padding = [(0, tiles * size - count)] + [(0, 0)] * (leaf.ndim - 1)
        return jnp.pad(leaf, padding, mode="edge").reshape(tiles, size, *leaf.shape[1:])

    results = lax.map(jax.checkpoint(jax.vmap(function), prevent_cse=False), jax.tree.map(split, points))
    return jax.tree.map(lambda leaf: leaf.reshape(tiles * size, *leaf.shape[2:])[:count], results)


def map_where(function: Callable[[jax.Array], Any], needed: jax.Array, size: int) -> Any:
    """`function` of the indices that are `needed`, in tiles of `size`, of which the empty ones are skipped.

    Any other index gets the result of a needed one.
    """
    tiles, count = -(-len(needed) // size), jnp.count_nonzero(needed)
    index = jnp.nonzero(needed, size=tiles * size, fill_value=jnp.argmax(needed))[0].reshape(tiles, size)
    function = jax.jit(function)  # traced once
    blank = zeros_like_result(function, index[0])

    def tile(inputs: tuple[jax.Array, jax.Array]) -> Any:
        return lax.cond(in_any_lane(inputs[1]), function, lambda _: blank, inputs[0])

    results = lax.map(jax.checkpoint(tile, prevent_cse=False), (index, size * jnp.arange(tiles) < count))
    rank = jnp.maximum(jnp.cumsum(needed) - 1, 0)
    return jax.tree.map(lambda leaf: leaf.reshape(tiles * size, *leaf.shape[2:])[rank], results)


def zeros_like_result(function: Callable[..., Any], *args: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(function, *args))


def chosen(mask: jax.Array, a: Any, b: Any) -> Any:
    """`a` at the points where `mask` holds, and `b` at the others."""
    return jax.tree.map(lambda i, j: jnp.where(jnp.expand_dims(mask, range(1, i.ndim)), i, j), a, b)


def unless(good: jax.Array, results: Any, better: Callable[[], Any]) -> Any:
    """The `results` if they are `good`. `better` is compiled only if it may be needed."""
    if not isinstance(good, Tracer):
        return results if good else better()

    def replaced() -> Any:
        return jax.tree.map(functools.partial(jnp.where, good), results, better())

    return lax.cond(in_any_lane(~good), replaced, lambda: results)


@custom_vmap
def in_any_lane(flag: jax.Array) -> jax.Array:
    """`flag`, or under `vmap` whether any is set. A `cond` on it skips work that no lane needs."""
    return flag


@in_any_lane.def_vmap
def _in_any_lane(size: int, batched: list[bool], flags: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_lane(jnp.any(flags)), False
