"""Which compiled program fits a sample, and what it must be given."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.binning import can_pool
from jaxllq.families import Family
from jaxllq.inputs.arrays import cast, is_traced, namespace
from jaxllq.inputs.padding import pad, pad_rows, padded_length
from jaxllq.smoothing import levels, misfit
from jaxllq.smoothing.axis import Axis
from jaxllq.smoothing.cells import (
    Assignment,
    Cells,
    Options,
    cut_all,
    inverse,
    least_bandwidths,
)
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.passes import fit_in_passes
from jaxllq.smoothing.scattered import fit_scattered
from jaxllq.smoothing.shapes import Shape
from jaxllq.smoothing.sharing import sizes_vary
from jaxllq.solver.problem import Model, Position, Sample, Width


def _padded(rows: Assignment) -> Assignment:
    sample = rows.sample._replace(x=cast(rows.sample.x, rows.sample.y.dtype))
    if sample.group is not None and not is_traced(sample.group):
        rows = rows._replace(groups=Width(padded_length(int(sample.group.max()) + 1, 100)))
    if is_traced(rows):
        return rows._replace(sample=sample)
    sample = pad_rows(sample)
    return rows._replace(sample=sample, cell=pad(rows.cell, len(sample.y)))


def _by_design(
    rows: Assignment | None, places: Callable[[], list[Any]], fit: Callable[[bool], Curve]
) -> Curve:
    """`fit(with_levels)`, where the groups' design says whether their levels are removed."""
    if rows is None or rows.sample.group is None:
        return fit(False)
    wide = levels.stretch_along_x(rows, places())
    return lax.cond(wide, lambda: fit(True), lambda: fit(False)) if is_traced(wide) else fit(bool(wide))


def in_cells(
    model: Model, cells: Cells, assignment: Assignment, sized: bool, valid: Any, monotone: Any
) -> Curve:
    """Up to three covariates. `sized` says whether each row was given its own size."""
    family, rows = model.family, None
    shares = sized and sizes_vary(family, assignment.sample)
    plain = can_pool(family, assignment.sample) and not family.unknown and assignment.weight_variance is None
    if not plain or is_traced(shares) or shares:
        rows = _padded(assignment)

    def places() -> list[Any]:
        assert rows is not None
        xp = namespace(rows.cell, cells.index)
        return [
            xp.asarray(each.place)[index][rows.cell]
            for each, index in zip(cells.slices, cells.index, strict=True)
        ]

    return _by_design(rows, places, functools.partial(_on_grid, model, cells, rows, valid, monotone))


@functools.partial(jax.jit, static_argnames=("monotone", "with_levels"))
def _on_grid(
    model: Model, cells: Cells, rows: Assignment | None, valid: Array, monotone: str | None, with_levels: bool
) -> Curve:
    family, grid, description = fit_in_passes(model, cells, rows, with_levels)
    grid = grid if monotone is None else misfit.constrained(grid, monotone)
    return _curve(family, grid, description, cells.rows, valid)


def in_many(model: Model, sample: Sample, weight_variance: Any, layout: Options, valid: Any) -> Curve:
    """More than three covariates."""
    cuts = cut_all(sample, layout, 20, 20)
    t = namespace(*(each.t for each in cuts)).stack([each.t[inverse(each.order)] for each in cuts], 1)
    rows = _padded(Assignment(sample._replace(x=Position(t)), np.arange(len(t)), None, weight_variance))
    axes, slices = (tuple(getattr(each, name) for each in cuts) for name in ("axis", "slices"))
    fit = functools.partial(_refitting, model, rows, axes, slices, least_bandwidths(layout, axes), valid)
    return _by_design(rows if model.family.quadratic else None, lambda: list(rows.sample.x.high.T), fit)


@functools.partial(jax.jit, static_argnames="with_levels")
def _refitting(
    model: Model,
    rows: Assignment,
    axes: tuple[Axis, ...],
    slices: tuple,
    narrowest: Array,
    valid: Array,
    with_levels: bool,
) -> Curve:
    cyclic = tuple(axis.period is not None for axis in axes)
    blank = None if rows.sample.group is None else levels.without_levels(slices, cyclic)
    family, shape, description = fit_scattered(model, rows, axes, narrowest, blank, with_levels)
    shape = shape._replace(sample=shape.sample._replace(group=None))
    return _curve(family, shape, description, jnp.count_nonzero(rows.sample.weight), valid)


def _curve(family: Family, shape: Shape, description: Description, rows: Array, valid: Array) -> Curve:
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    bandwidth *= jnp.stack([axis.unit for axis in shape.axes])
    return Curve(family, freedom, dispersion, rows.astype(int), bandwidth, shape, valid)
