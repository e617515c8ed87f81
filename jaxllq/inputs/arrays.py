"""Converting and checking values that may be concrete or traced.

Concrete values stay in NumPy, in float64, until they are checked and split. Traced ones cannot raise,
so their checks return a flag that ends as NaN and `INVALID_INPUT`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing
from jax.core import Tracer

from jaxllq.inputs.containers import as_column, frame_columns, is_frame
from jaxllq.solver.problem import Position

type Values = jax.typing.ArrayLike | numpy.typing.ArrayLike


def is_traced(*trees: Any) -> bool:
    return namespace(*jax.tree_util.tree_leaves(trees)) is jnp


def known_value(value: Any) -> Any:
    """The array behind a value that only `grad` traces. Anything else keeps its kind."""
    return jax.lax.stop_gradient(value) if isinstance(value, Tracer) else value


def namespace(*arrays: Any) -> Any:
    """NumPy, unless one of the arrays is traced."""
    for array in arrays:
        if isinstance(array, Tracer):
            return jnp
    return np


def precision(*values: Any) -> np.dtype:
    """JAX's default float, or float32 if no floating-point array among `values` is wider."""
    widths = []
    for value in values:
        if isinstance(value, np.ndarray | jax.Array):
            if jnp.issubdtype(value.dtype, jnp.floating) and not getattr(value, "weak_type", False):
                widths.append(value.dtype.itemsize)
        elif hasattr(value, "to_numpy"):  # a column or a frame, whose dtypes are its library's own
            widths.append(8)
    return jax.dtypes.canonicalize_dtype(np.float64 if max(widths, default=8) > 4 else np.float32)


def as_numbers(name: str, value: Any, dtype: np.dtype) -> Any:
    """A float64 NumPy array, or a traced array of `dtype`. Missing values become NaN."""
    if is_frame(value) and value.shape[1]:
        return np.stack([as_numbers(name, column, dtype) for column in frame_columns(value)], 1)
    array = as_column(name, value).values
    if array.dtype.kind in "Mm":
        raise TypeError(
            f"`{name}` must hold real numbers, but holds dates or time spans. Convert it to a unit of your "
            "choice first, such as span / np.timedelta64(1, 'D')."
        )
    return array.astype(dtype) if isinstance(array, Tracer) else array.astype(np.float64, copy=False)


def as_scalar(name: str, value: Any, dtype: np.dtype) -> Any:
    array = as_numbers(name, value, dtype)
    if array.shape:
        raise ValueError(f"`{name}` must be one number, not shape {array.shape}. Use jax.vmap for several.")
    return array


def as_position(name: str, value: Any, dtype: np.dtype) -> Position:
    """Covariates with the remainder that rounding to `dtype` would lose."""
    exact = as_numbers(name, value, dtype)
    if isinstance(value, Tracer) and jnp.issubdtype(value.dtype, jnp.integer):
        return Position(exact, (value - exact.astype(value.dtype)).astype(dtype))
    if isinstance(exact, Tracer) or dtype == np.float64:
        return Position(exact)
    with np.errstate(all="ignore"):
        high = exact.astype(dtype)
        return Position(high, exact - high)


def whole(x: Position) -> Any:
    """Both parts together, in float64 if they are concrete."""
    high = x.high.astype(float, copy=False) if namespace(x.high) is np else x.high
    return high if x.low is None else high + x.low


def cast(tree: Any, dtype: np.dtype) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure, [(jnp if isinstance(leaf, Tracer) else np).asarray(leaf, dtype) for leaf in leaves]
    )


def keep(mask: Any, values: Any, filler: Any = 0) -> Any:
    """`values` where `mask` holds. Masking inputs, and not results, is what keeps NaN out of derivatives."""
    return values if _is_all_true(mask) else namespace(mask, values, filler).where(mask, values, filler)


def _is_all_true(mask: Any) -> bool:
    return not isinstance(mask, Tracer) and np.count_nonzero(mask) == mask.size


def is_finite(array: Any, dtype: np.dtype) -> Any:
    """False for NaN, and for values that are infinite in `dtype`."""
    return (array >= np.finfo(dtype).min) & (array <= np.finfo(dtype).max)


def is_positive(array: Any, dtype: np.dtype) -> Any:
    return (array >= np.finfo(dtype).tiny) & (array <= np.finfo(dtype).max)


def require(
    ok: Any, name: str, values: Any, rule: str, *, unit: str = "row", columns: tuple[str, ...] = ()
) -> Any:
    """Raise at the first concrete entry that is not `ok`. Return `ok` if it is traced, or else True."""
    if isinstance(ok, Tracer):
        return ok
    if not _is_all_true(ok):
        first = tuple(int(i) for i in np.argwhere(~np.asarray(ok))[0])
        value = np.broadcast_to(values, np.shape(ok))[first]
        index = first[0] if unit == "row" and first else ", ".join(map(str, first))
        place = f" at {unit} {index}" if first else ""
        if len(first) > 1 and first[-1] < len(columns):
            place += f", in the column {columns[first[-1]]}"
        raise ValueError(f"`{name}` is {'NaN' if np.isnan(value) else f'{value:g}'}{place}, but {rule}.")
    return np.True_


def all_hold(*flags: Any) -> Any:
    """Combine the results of `require` into one scalar."""
    traced = [jnp.all(flag) for flag in flags if isinstance(flag, Tracer)]
    return jnp.all(jnp.stack(traced)) if traced else np.True_


def take(column: jax.Array, index: Any) -> jax.Array:
    """`column[index]` for indices that are known to lie inside it, which spares the checks."""
    return column.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
