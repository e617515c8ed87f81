"""Putting off the choice of a plan until the platform and every enclosing `vmap` are known.

`lax.platform_dependent` would trace every platform's plan, and `custom_vmap` has no reverse mode. So a
planned call is a primitive that holds a function of the `Target`, and each transformation wraps it.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

SHARE = 3  # the budget is the device's memory over this, which leaves room for the user's own model
UNSTATED = 4 * 2**30  # bytes, where the device states no limit: that share of a small card

_budget = jax.make_user_context(None)
as_accelerator = jax.make_user_context(False)  # lets a CPU run the other plan, so that it can be tested


class Target(NamedTuple):
    """What a plan is made for."""

    on_cpu: bool
    floats: int  # that the memory budget holds
    batch: int = 1  # the product of the sizes of all enclosing `vmap`s


def memory_budget(size: float) -> AbstractContextManager:
    """Within this context, a fit works in tiles whose temporary arrays take about `size` bytes at most.

    The default is a third of the device's memory, or 4 GiB if it states none. A CPU takes smaller tiles
    than that, which stay in its cache. The inputs and the results are not counted, and a tile is never less
    than one point in each lane of a `vmap`. The budget changes speed and memory, and not the answer.

    Examples:
        >>> import jaxllq
        >>> with jaxllq.memory_budget(2e9):
        ...     result = jaxllq.fit([0, 1, 2, 3], [0, 1, 1, 2], 1.5, 3.0, family="poisson")
    """
    if isinstance(size, bool) or not isinstance(size, int | float | np.number) or not 1 <= size < np.inf:
        raise ValueError(f"`size` must be a number of bytes, such as 2e9, not {size!r}.")
    return _budget(int(size))


def cpu_plan_runs() -> bool:
    """Whether a call that is made now, outside all transformations, would take the CPU's plan."""
    return _device().platform == "cpu" and not as_accelerator.value


def _device() -> Any:
    chosen = jax.config.jax_default_device
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


@functools.cache
def _default_budget(device: Any) -> int:
    return (device.memory_stats() or {}).get("bytes_limit", SHARE * UNSTATED) // SHARE


def size_to_plan_for(count: Any) -> int:
    """A length that `jax.export` leaves symbolic is taken to be moderate."""
    return 1000 if jax.export.is_symbolic_dim(count) else count


def planned(plan: Callable[[Target], Hashable], function: Callable[..., Any], *args: Any) -> Any:
    """`function(plan(target), *args)`, which is traced once for each distinct plan.

    Neither may close over a traced value, and the shapes of the results must not depend on the plan.
    """
    traced, dtype = jax.jit(function, static_argnums=0), jax.dtypes.canonicalize_dtype(float)
    forced = as_accelerator.value

    def call(target: Target, *args: Any) -> Any:
        with jax.enable_x64(dtype == np.float64):  # which may have been left by the time of lowering
            return traced(plan(target._replace(on_cpu=target.on_cpu and not forced)), *args)

    floats = (_budget.value or _default_budget(_device())) // dtype.itemsize
    return _bind(call, Target(_device().platform == "cpu", floats), *args)


def _bind(function: Callable[..., Any], likely: Target, *args: Any) -> Any:
    leaves, structure = jax.tree.flatten(args)

    def nested(target: Target, *leaves: Any) -> Any:
        return function(target, *jax.tree.unflatten(structure, leaves))

    def flat(target: Target, *leaves: Any) -> list[Any]:
        return jax.tree.leaves(nested(target, *leaves))

    jaxpr, shapes = jax.make_jaxpr(functools.partial(nested, likely), return_shape=True)(*leaves)
    results = _planned.bind(*leaves, function=flat, target=likely, jaxpr=jaxpr)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _filled(values: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """`values`, with `others` in turn where they are None."""
    rest = iter(others)
    return [next(rest) if value is None else value for value in values]


def _batched(axis: Any, args: Any, dims: Any, *, function: Any, target: Target, jaxpr: Any) -> tuple:
    if all(dim is None for dim in dims):
        return _bind(function, target, *args), [None] * len(jaxpr.out_avals)

    def mapped(target: Target, *args: Any) -> Any:
        return jax.vmap(functools.partial(function, target), tuple(dims))(*args)

    larger = target._replace(batch=target.batch * max(size_to_plan_for(axis.size), 1))
    return _bind(mapped, larger, *args), [0] * len(jaxpr.out_avals)


def _jvp(args: Any, tangents: Any, *, function: Any, target: Target, jaxpr: Any) -> tuple:
    """The tangents have a call of their own, so reverse mode stores the inputs and nothing else."""
    moving = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    inexact = [jax.dtypes.issubdtype(aval.dtype, np.inexact) for aval in jaxpr.out_avals]

    def linear(target: Target, args: Any, tangents: Any) -> Any:
        fixed = [None if moves else arg for arg, moves in zip(args, moving, strict=True)]

        def floats(*moved: Any) -> list[Any]:
            return [*itertools.compress(function(target, *_filled(fixed, moved)), inexact)]

        return jax.jvp(floats, [*itertools.compress(args, moving)], tangents)[1]

    changes = _bind(linear, target, args, [*itertools.compress(tangents, moving)])
    zeros = [
        None if floats else ad.Zero(aval.to_tangent_aval())
        for aval, floats in zip(jaxpr.out_avals, inexact, strict=True)
    ]
    return _planned.bind(*args, function=function, target=target, jaxpr=jaxpr), _filled(zeros, changes)


def _transposed(cotangents: Any, *args: Any, function: Any, target: Target, jaxpr: Any) -> list[Any]:
    unknown = [arg.aval for arg in args if ad.is_undefined_primal(arg)]
    used = [not isinstance(cotangent, ad.Zero) for cotangent in cotangents]

    def backward(target: Target, known: Any, cotangents: Any) -> Any:
        def forward(*linear: Any) -> list[Any]:
            return [*itertools.compress(function(target, *_filled(known, linear)), used)]

        return jax.vjp(forward, *map(ad.zeros_like_aval, unknown))[1](cotangents)

    known = [None if ad.is_undefined_primal(arg) else arg for arg in args]
    found = iter(_bind(backward, target, known, [*itertools.compress(cotangents, used)]))
    return [next(found) if arg is None else None for arg in known]


def _expanded(on_cpu: bool, *args: Any, function: Any, target: Target, jaxpr: Any) -> Any:
    if on_cpu != target.on_cpu:
        jaxpr = jax.make_jaxpr(functools.partial(function, target._replace(on_cpu=on_cpu)))(*args)
    live = partial_eval.dce_jaxpr(jaxpr.jaxpr, [True] * len(jaxpr.out_avals), instantiate=True)[0]
    return jax.core.eval_jaxpr(live, jaxpr.consts, *args)


_planned = core.Primitive("planned")
_planned.multiple_results = True
_planned.def_impl(lambda *args, function, target, jaxpr: function(target, *args))
_planned.def_abstract_eval(lambda *args, function, target, jaxpr: jaxpr.out_avals)
batching.fancy_primitive_batchers[_planned] = _batched
ad.primitive_jvps[_planned] = _jvp
ad.primitive_transposes[_planned] = _transposed
mlir.register_lowering(_planned, mlir.lower_fun(functools.partial(_expanded, False)))
mlir.register_lowering(_planned, mlir.lower_fun(functools.partial(_expanded, True)), platform="cpu")
