"""The driver for simulation studies."""

import dataclasses
import functools
import heapq
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.extend import core
from jax.sharding import Mesh, PartitionSpec
from tqdm.auto import tqdm

from jaxllq.inputs.arrays import is_traced

_HOST_BUDGET = 2**30  # bytes for a chunk, on a device that reports no limit of its own


def replicate(
    statistic: Callable[..., Any],
    key: Array,
    replicates: int,
    *,
    args: tuple = (),
    start: int = 0,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Any:
    """Call `statistic(jax.random.fold_in(key, i), *args)` for each replicate i, and stack the results.

    The statistic is compiled once, mapped over a chunk of replicates, and spread over all devices and
    processes. Replicate i gets the same key however the work is divided. Do not call this under `jit`.

    Args:
        statistic: A JAX function of a random key, returning any pytree of arrays. It may itself be a
            pytree, such as an Equinox module.
        key: From `jax.random.key`.
        replicates: How many to run.
        args: Pytrees. New arrays and numbers do not recompile. Any other leaf is static, and so is an
            object's integer field.
        start: The first i, for extending or resuming a study.
        chunk_size: How many replicates to run at once. By default, as many as fit in memory, up to 1,000
            on each CPU device.
        progress: Whether to show a progress bar.

    Returns:
        The same pytree, of NumPy arrays with the replicates on axis 0. Every process gets all of them.

    Examples:
        >>> def largest(key, scale):
        ...     return scale * jax.random.normal(key, (10,)).max()
        >>> replicate(largest, jax.random.key(0), 500, args=(2.0,), progress=False).shape
        (500,)
    """
    if is_traced(statistic, key, args):
        raise TypeError("`replicate` drives its own compiled loop. Inside jit, vmap or grad, use jax.vmap.")
    if not hasattr(key, "dtype") or np.issubdtype(type(key), np.integer):
        raise TypeError(f"`key` must be a JAX random key, such as jax.random.key(0), not {key!r}.")
    if not isinstance(args, tuple | list):
        raise TypeError("`args` must be a tuple. For one argument, pass args=(value,).")
    replicates, start, args = _whole("replicates", replicates, 1), _whole("start", start, 0), tuple(args)
    if start + replicates > 2**32:
        raise ValueError("`start` + `replicates` must be at most 2**32. Use another `key` for more.")

    devices, (call, leaves) = jax.device_count(), _split(statistic, args)
    if chunk_size is None:
        most = _chunk_that_fits(call, key, leaves) * devices
        chunk_size = -(-replicates // -(-replicates // most))  # equal chunks waste the least
    size = -(-min(_whole("chunk_size", chunk_size, 1), replicates) // devices) * devices
    # NumPy inputs are the same in every process, so each can take its own part of them.
    typed = jax.random.key_data(key), jax.random.key_impl(key)
    leaves = jax.device_get(leaves)

    chunks = []
    with tqdm(total=replicates, disable=not progress or jax.process_index() > 0, unit="replicate") as bar:
        for first in range(0, replicates, size):
            indices = (start + np.minimum(first + np.arange(size), replicates - 1)).astype(np.uint32)
            chunk = _run(call, typed[1], np.asarray(typed[0]), indices, leaves)
            chunks.append(multihost_utils.process_allgather(chunk, tiled=True))
            bar.update(min(size, replicates - first))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:replicates], *chunks)


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be an integer of at least {least}, not {value!r}.")
    return operator.index(value)


@dataclasses.dataclass(frozen=True)
class _Call:
    """A statistic and its arguments, less the leaves that are traced."""

    structure: Any
    static: tuple  # every leaf, with None for those


def _split(statistic: Callable[..., Any], args: tuple) -> tuple[_Call, list]:
    """The static part of a call, and the leaves that are traced."""

    def is_dynamic(path: tuple, leaf: Any) -> bool:
        in_args, is_field = path[0].idx == 1, any(isinstance(key, jax.tree_util.GetAttrKey) for key in path)
        if isinstance(leaf, int):  # in a module, it may be a shape or a switch
            return in_args and not is_field
        return isinstance(leaf, jax.Array | np.ndarray | np.generic) or (
            in_args and isinstance(leaf, float | complex)
        )

    leaves, structure = jax.tree.flatten_with_path((statistic, args))
    static = tuple(None if is_dynamic(path, leaf) else leaf for path, leaf in leaves)
    return _Call(structure, static), [leaf for path, leaf in leaves if is_dynamic(path, leaf)]


@functools.partial(jax.jit, static_argnums=0)
def _one(call: _Call, key: Array, traced: list) -> Any:
    rest = iter(traced)
    statistic, args = jax.tree.unflatten(
        call.structure, [next(rest) if leaf is None else leaf for leaf in call.static]
    )
    return statistic(key, *args)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(call: _Call, implementation: Any, key: Array, indices: Array, traced: list) -> Any:
    def share(key: Array, indices: Array, traced: list) -> Any:
        def one(i: Array) -> Any:
            return _one(
                call, jax.random.fold_in(jax.random.wrap_key_data(key, impl=implementation), i), traced
            )

        # Under vmap, the `rbg` generators draw a whole batch from its first key.
        return jax.lax.map(one, indices) if "rbg" in str(implementation) else jax.vmap(one)(indices)

    whole, split = PartitionSpec(), PartitionSpec("replicates")
    mesh = Mesh(np.array(jax.devices()), ("replicates",))
    spread = jax.shard_map(share, mesh=mesh, in_specs=(whole, split, whole), out_specs=split, check_vma=False)
    return spread(key, indices, traced)


def _chunk_that_fits(call: _Call, key: Array, traced: list) -> int:
    """Replicates for each device, supposing that one holds its eight largest arrays at once."""
    key = jax.random.wrap_key_data(jax.random.key_data(key), impl=jax.random.key_impl(key))
    needed = sum(heapq.nlargest(8, _array_sizes(_one.trace(call, key, traced).jaxpr.jaxpr))) + 1
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return max(1, limit // 4 // needed if limit else min(1000, _HOST_BUDGET // needed))


def _array_sizes(jaxpr: core.Jaxpr) -> Iterator[int]:
    for equation in jaxpr.eqns:
        arrays: list[Any] = [v.aval for v in equation.outvars if isinstance(v.aval, jax.core.ShapedArray)]
        yield from (array.size * array.dtype.itemsize for array in arrays)
        for inner in core.jaxprs_in_params(equation.params):
            yield from _array_sizes(inner)
