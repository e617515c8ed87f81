"""Evaluation points, and what comes with each of them."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxllq.inputs.arrays import (
    as_numbers,
    as_position,
    cast,
    is_finite,
    is_positive,
    keep,
    namespace,
    require,
)
from jaxllq.inputs.units import Units
from jaxllq.solver.planning import size_to_plan_for
from jaxllq.solver.problem import Point, Position

MOST_VALUES = 250_000_000  # of points times covariates, whose results take over 20 GB


class Query(NamedTuple):
    """Flattened points, one flag of validity for each, and the shape to give their results."""

    point: Point
    valid: Any
    shape: tuple[int, ...]


def read_at(at: Any, units: Units, dtype: np.dtype, name: str = "at") -> tuple[Position, Any]:
    """`at` with a covariate axis, and the validity of its entries."""
    at = at if isinstance(at, Position) else as_position(name, units.to_numbers(name, at), dtype)
    covariates = len(units.each)
    if units.has_axis:
        _require_axis("at", at.high.shape, covariates, f"Use at.reshape(-1, {covariates})")
    finite = is_finite(at.high, dtype)
    valid = require(
        finite,
        name,
        at.high,
        "must be finite. Drop that point, or replace it",
        unit="index",
        columns=units.labels if units.named else (),
    )
    at = at.map(lambda part: keep(finite, part))
    return (at, valid) if units.has_axis else (at.map(with_axis), with_axis(valid))


def read_bandwidth(at: Position, at_valid: Any, bandwidth: Any, units: Units, dtype: np.dtype) -> Query:
    """Check `bandwidth`, and broadcast it against points that are already checked."""
    covariates, has_axis = len(units.each), units.has_axis
    bandwidth = as_numbers("bandwidth", units.to_numbers("bandwidth", bandwidth, span=True), dtype)
    if has_axis and bandwidth.ndim:
        remedy = f"Give a scalar, or use bandwidth.reshape(-1, 1) * np.ones({covariates})"
        _require_axis("bandwidth", bandwidth.shape, covariates, remedy)
    positive = is_positive(bandwidth, dtype)
    rule = "must be positive and finite. Give the window's half-width, in the units of `x`"
    valid = require(positive, "bandwidth", bandwidth, rule, unit="index")
    bandwidth = keep(positive, bandwidth, 1)
    if not (has_axis and bandwidth.ndim):
        bandwidth, valid = with_axis(bandwidth), with_axis(valid)
    return flatten_points(at, bandwidth, (at_valid, valid), "bandwidth", dtype)


def flatten_points(at: Position, values: Any, flags: tuple[Any, Any], name: str, dtype: np.dtype) -> Query:
    """Flatten points with their `values`; all have a covariate axis."""
    try:
        shape = jnp.broadcast_shapes(at.high.shape, values.shape)
    except ValueError as error:
        raise ValueError(
            f"`{name}` is given for points of shape {values.shape[:-1]}, which does not broadcast against "
            f"`at`, of shape {at.high.shape[:-1]}. For every value at every point, use {name}[:, None]."
        ) from error

    if size_to_plan_for(math.prod(shape)) > MOST_VALUES:
        raise MemoryError(
            f"`at` and `{name}` broadcast to {math.prod(shape[:-1]):,} points, of shape {shape[:-1]}, but "
            f"one call takes at most {MOST_VALUES // shape[-1]:,}. Check the shapes, or fit in parts."
        )

    xp = jnp if any(map(jax.export.is_symbolic_dim, shape)) else None

    def flatten(array: Any) -> Any:
        full = array if array.shape == shape else (xp or namespace(array)).full(shape, array)
        return full.reshape(-1, shape[-1])

    point = cast(Point(at.map(flatten), flatten(values)), dtype)
    return Query(point, (flatten(flags[0]) & flatten(flags[1])).all(1), shape[:-1])


def paired(
    first: tuple[int, ...], second: tuple[int, ...], name: str
) -> tuple[tuple[int, ...], list[np.ndarray]]:
    """The shape to which points and the argument `name` broadcast, and the flat indices into each."""
    try:
        indices = np.broadcast_arrays(
            *(np.arange(math.prod(shape)).reshape(shape) for shape in (first, second))
        )
    except ValueError as error:
        raise ValueError(
            f"`{name}` is given for points of shape {second}, which does not broadcast against `at`, "
            f"of shape {first}. Give one value, or one for each point."
        ) from error
    return indices[0].shape, [index.ravel() for index in indices]


def pick(columns: Any, index: np.ndarray) -> Any:
    return jax.tree.map(lambda column: column[index], columns)


def with_axis(array: Any) -> Any:
    return namespace(array).asarray(array)[..., None]


def _require_axis(name: str, shape: tuple[int, ...], covariates: int, remedy: str) -> None:
    if shape[-1:] != (covariates,):
        raise ValueError(
            f"`{name}` has shape {shape}, but `x` has shape (n, {covariates}), so its last axis must have "
            f"length {covariates}. {remedy}."
        )
