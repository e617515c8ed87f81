"""The arguments of `local_mean`, which have batch axes. Their values are checked where they lie."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.families import Family
from jaxllq.families.multinomial import Multinomial
from jaxllq.inputs.arrays import (
    as_numbers,
    as_position,
    is_finite,
    is_positive,
    is_traced,
    namespace,
    precision,
    require,
)

SUM_SLACK = 0.02  # by which labels may miss a sum of 1, as they do in bfloat16


class Batch(NamedTuple):
    x: Array  # (..., n, d)
    y: Array  # (..., n, k)
    at: Array  # (..., m, d)
    bandwidth: Array  # broadcasts against `at`
    mask: Array | None  # broadcasts against (..., m, n)
    ridge: Array
    remainders: Any = None  # what rounding takes from `x` and `at`, as it would from timestamps

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the points: (..., m)."""
        rows = [(*each.shape[:-2], 1) for each in self[:2]]
        return jnp.broadcast_shapes(*rows, *(each.shape[:-1] for each in self[2:5] if each is not None))


def read_batch(*values: Any) -> tuple[Batch, np.dtype]:
    """From the fields of a `Batch`, with the dtype of the result. Device arrays stay where they are."""
    given = dict(zip(Batch._fields[:-1], values, strict=True))
    mask, dtype = given.pop("mask"), precision(*values[:3])
    floats = {
        a.dtype
        for a in values[:3]
        if isinstance(a, np.ndarray | Array) and jnp.issubdtype(a.dtype, jnp.floating)
    }
    arrays: dict[str, Any] = {
        name: value if isinstance(value, Array) else as_numbers(name, value, dtype)
        for name, value in given.items()
    }
    if mask is not None:
        mask = mask if isinstance(mask, Array) else np.asarray(mask)
        if mask.dtype != bool:
            raise TypeError(f"`mask` must be boolean, True where a point may see a row, not {mask.dtype}.")
    batch = Batch(**arrays, mask=mask)
    _require_shapes(batch)
    batch = batch._replace(remainders=tuple(_remainder(name, given[name], dtype) for name in ("x", "at")))
    batch = jax.tree.map(lambda a: a if isinstance(a, Array) or a.dtype == bool else a.astype(dtype), batch)
    return batch, floats.pop() if len(floats) == 1 and min(floats).itemsize < 4 else dtype


def _remainder(name: str, value: Any, dtype: np.dtype) -> Any:
    exact = isinstance(value, Array) and jnp.issubdtype(value.dtype, jnp.floating)
    return None if exact else as_position(name, value, dtype).low


def _require_shapes(batch: Batch) -> None:
    shapes = {name: np.shape(array) for name, array in batch._asdict().items() if array is not None}
    for name, wanted in {"x": "(..., n, d)", "y": "(..., n, k)", "at": "(..., m, d)"}.items():
        if len(shapes[name]) < 2 or 0 in shapes[name][-2:]:
            raise ValueError(
                f"`{name}` has shape {shapes[name]}, but must be {wanted}, and not empty. For one "
                f"column, use {name}[..., None]."
            )
    if shapes.pop("ridge"):
        raise ValueError(f"`ridge` must be one number, not shape {batch.ridge.shape}.")
    n, d = shapes["x"][-2:]
    for name, axis, lengths in [
        ("y", -2, [n]),
        ("at", -1, [d]),
        ("bandwidth", -1, [1, d]),
        ("mask", -1, [1, n]),
    ]:
        if shapes.get(name) and shapes[name][axis] not in lengths:
            raise ValueError(
                f"`{name}` has shape {shapes[name]}, but `x` has shape {shapes['x']}, so its axis {axis} "
                f"must have length {' or '.join(map(str, lengths))}."
            )
    try:
        _ = batch.shape
    except ValueError as error:
        raise ValueError(
            f"The shapes {shapes} do not broadcast. They must be x (..., n, d), y (..., n, k), at and "
            "bandwidth (..., m, d), and mask (..., m, n)."
        ) from error


def allowed(batch: Batch, family: Family) -> dict[str, tuple[Any, str]]:
    """For each argument: which of its entries are allowed, and the rule."""
    dtype, (low, high), xp = batch.y.dtype, family.response_range, namespace(batch.y)
    inside, rule = is_finite(batch.y, dtype), "must be finite"
    if isinstance(family, Multinomial):
        inside = (batch.y >= 0) & (abs(xp.sum(batch.y, -1, keepdims=True) - 1) < SUM_SLACK)
        rule = "each row must hold probabilities that sum to 1. Use jax.nn.one_hot for labels"
    elif np.isfinite([low, high]).any():
        inside &= (batch.y > 0 if 0 < low < 1e-300 else batch.y >= low) & (batch.y <= high)
        rule = "must be positive" if 0 < low < 1e-300 else f"must lie between {low:g} and {high:g}"
    return {
        "x": (is_finite(batch.x, dtype), "must be finite, or hidden by `mask`"),
        "y": (inside, rule),
        "at": (is_finite(batch.at, dtype), "must be finite"),
        "bandwidth": (is_positive(batch.bandwidth, dtype), "must be positive and finite"),
        "ridge": (is_finite(batch.ridge, dtype) & (batch.ridge >= 0), "must be finite and at least 0"),
    }


def refuse(batch: Batch, family: Family, dtype: np.dtype) -> None:
    """Raise at the first concrete entry that is not allowed, and that some point sees."""
    each: Any = (
        np.ones((1, 1), dtype) if is_traced(a) else np.asarray(a, dtype) for a in (*batch[:4], 0, batch.ridge)
    )
    known = Batch(*each)
    for name, (ok, rule) in allowed(known, family).items():
        if name in ("x", "y") and batch.mask is not None:
            ok = ok | (
                is_traced(batch.mask) or ~np.atleast_2d(batch.mask).swapaxes(-1, -2).any(-1, keepdims=True)
            )
        if not is_traced(getattr(batch, name)):
            require(ok, name, getattr(known, name), rule, unit="index")
