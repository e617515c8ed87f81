"""Eager calls on many rows that an accelerator holds already, which are checked and fitted where they lie."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxllq.families import Family
from jaxllq.inputs.arrays import as_position
from jaxllq.solver.compiling import is_untransformed
from jaxllq.solver.planning import as_accelerator

FEWEST = 10_000  # values. Fewer are copied in microseconds, and padding them on the host spares compiling
MOST_PAIRS = 10**11  # of a row and a point. Beyond that, sorted windows repay the copy many times
_OF_ROWS = {"x", "y", "counts", "trials", "exposure", "offset", "weights", "groups"}
_OF_POINTS = {"at", "bandwidth", "span"}


def are_resident(rows: Any) -> bool:
    """Whether a function's first argument is such rows. Integers may hold more digits than traced points."""
    if not isinstance(rows, jax.Array) or not is_untransformed() or isinstance(rows, jax.core.Tracer):
        return False
    on_accelerator = as_accelerator.value or next(iter(rows.devices())).platform != "cpu"
    return on_accelerator and rows.size >= FEWEST and jnp.issubdtype(rows.dtype, jnp.floating)


def in_one_program(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """The results as under `jit`, or None if the host must read the arguments or name the fault in them."""
    traced = {
        name: given for name, value in arguments.items() if (given := _traceable(name, value)) is not None
    }
    static = tuple((name, value, type(value)) for name, value in arguments.items() if name not in traced)
    if not all(isinstance(value, Hashable) for _, value, _ in static):
        return None
    if np.size(arguments.get("x", 0)) * np.size(arguments.get("at", 0)) > MOST_PAIRS:
        return None
    with contextlib.suppress(TypeError, ValueError):
        results, spoiled = _program(function, static, traced)
        return None if jax.device_get(spoiled) else results
    return None


def _traceable(name: str, value: Any) -> Any:
    """The value to trace, or None. JAX would round a column from the host, and wrap a large integer."""
    if name not in _OF_ROWS | _OF_POINTS:
        return value if isinstance(value, Family) else None
    if isinstance(value, jax.Array):
        return value
    plain = isinstance(value, np.number | int | float) or type(value) is np.ndarray
    if not plain or np.asarray(value).dtype.kind not in "iuf" or (name in _OF_ROWS and np.ndim(value)):
        return None
    if name == "at" and jax.dtypes.canonicalize_dtype(float) == np.float32:
        return as_position(name, value, np.dtype(np.float32))
    return 1.0 * value


@functools.partial(jax.jit, static_argnums=(0, 1))
def _program(function: Callable[..., Any], static: tuple, traced: dict[str, Any]) -> tuple[Any, jax.Array]:
    results = function(**traced, **{name: value for name, value, _ in static})
    doubts = [jnp.isnan(leaf).any() for leaf in jax.tree.leaves(results)]
    # Cross-validation refuses rows that would all leave together, but under `jit` it must stay finite.
    doubts += [
        ~jnp.ptp(jnp.atleast_1d(traced[name]).astype(float), 0).any()
        for name in ("x", "groups")
        if name in traced
    ]
    return results, jnp.stack(doubts).any()
