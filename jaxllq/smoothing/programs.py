"""Which compiled program fits a sample, and what it must be given."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.binning import can_pool
from jaxllq.families import Family
from jaxllq.inputs.arrays import cast, is_traced, namespace
from jaxllq.inputs.ordering import inverse
from jaxllq.inputs.padding import pad, pad_rows, padded_length
from jaxllq.smoothing import levels, misfit
from jaxllq.smoothing.axis import Axis
from jaxllq.smoothing.cells import (
    Assignment,
    Cells,
    Options,
    cut_all,
    least_bandwidths,
)
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.passes import fit_in_passes
from jaxllq.smoothing.scattered import fit_scattered
from jaxllq.smoothing.shapes import Shape
from jaxllq.smoothing.sharing import mixes, sizes_vary
from jaxllq.solver.compiling import compiled
from jaxllq.solver.problem import Model, Position, Sample, Width


def _padded(rows: Assignment) -> Assignment:
    sample = rows.sample._replace(x=cast(rows.sample.x, rows.sample.y.dtype))
    if sample.group is not None and not is_traced(sample.group):
        rows = rows._replace(groups=Width(padded_length(int(sample.group.max()) + 1, 100)))
    if is_traced(rows):
        return rows._replace(sample=sample)
    sample = pad_rows(sample)
    return rows._replace(sample=sample, cell=pad(rows.cell, len(sample.y)))


def in_cells(model: Model, cells: Cells, rows: Assignment, sized: bool, valid: Any, monotone: Any) -> Curve:
    """Up to three covariates. Unless each row was `sized` alone, not even traced rows can differ in size."""
    family = model.family
    shares = sized and sizes_vary(family, rows.sample)
    plain = can_pool(family, rows.sample) and not family.unknown and rows.weight_variance is None
    if plain and not is_traced(shares) and not shares:
        if not mixes(family):
            return _on_grid(model, cells, None, valid, monotone, False)
        if not is_traced(model, cells):  # the rows then matter only if they prove to be overdispersed
            curve = _on_grid(model, cells, None, valid, monotone, False)
            if not is_traced(curve) and not curve.dispersion > 1:
                return curve
    rows = _padded(rows)
    fit = functools.partial(_on_grid, model, cells, rows, valid, monotone)
    if rows.sample.group is None:
        return fit(False)
    wide = levels.stretch_along_x(
        rows, [namespace(rows.cell, place).asarray(place)[rows.cell] for place in cells.places]
    )
    return lax.cond(wide, lambda: fit(True), lambda: fit(False)) if is_traced(wide) else fit(bool(wide))


@compiled("monotone", "with_levels")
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
    return _refitting(model, rows, axes, slices, least_bandwidths(layout, axes), valid)


@compiled()
def _refitting(
    model: Model, rows: Assignment, axes: tuple[Axis, ...], slices: tuple, narrowest: Array, valid: Array
) -> Curve:
    family, shape, description = fit_scattered(model, rows, axes, slices, narrowest)
    return _curve(family, shape, description, jnp.count_nonzero(rows.sample.weight), valid)


def _curve(family: Family, shape: Shape, description: Description, rows: Array, valid: Array) -> Curve:
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    bandwidth *= jnp.stack([axis.unit for axis in shape.axes])
    return Curve(family, freedom, dispersion, rows.astype(int), bandwidth, shape, valid)
