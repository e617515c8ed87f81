"""The automatic fit."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.basis import Basis
from jaxllq.binning import can_pool, without_offset
from jaxllq.families import Family
from jaxllq.inputs.arguments import read_problem
from jaxllq.inputs.arrays import Values, all_hold, cast, is_traced, keep, namespace, require
from jaxllq.inputs.padding import pad, pad_rows, padded_length
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.spans import read_spans
from jaxllq.inputs.weight_kinds import WeightKind, read_weight_kind
from jaxllq.smoothing import levels, misfit
from jaxllq.smoothing.axis import Axis
from jaxllq.smoothing.cells import (
    SLICES,
    Assignment,
    Cells,
    Options,
    cut_all,
    into_cells,
    inverse,
    least_bandwidths,
)
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.passes import fit_in_passes
from jaxllq.smoothing.scattered import fit_scattered
from jaxllq.smoothing.shapes import Shape
from jaxllq.smoothing.sharing import sizes_vary
from jaxllq.smoothing.source import Source
from jaxllq.solver.problem import Model, Position, Sample, Width


@follows_data
def smooth(
    x: Values,
    y: Values,
    *,
    family: str | Family,
    trials: Values | None = None,
    exposure: Values | None = None,
    offset: Values | None = None,
    weights: Values | None = None,
    weight_kind: WeightKind = "auto",
    groups: Values | None = None,
    monotone: Literal["increasing", "decreasing"] | None = None,
    x_scale: Literal["linear", "log"] = "linear",
    min_bandwidth: Any = None,
    period: Any = None,
) -> Curve:
    """Estimate a curve with nothing to tune.

    It averages candidates at every scale: a constant, a GLM, local quadratics of shrinking bandwidth, and
    the mean at each distinct x. At each point, a share logistic(gain) of the weight goes on from a candidate
    to the finer ones, where the gain is in penalised log-likelihood over the rows nearby. That is a
    smooth form of context-tree weighting (Willems, Shtarkov and Tjalkens 1995). It can be jitted, mapped and
    differentiated in `y`.

    Args:
        x: Shape `(n,)`, or `(n, d)` for several covariates. It may be a column or a data frame, and may hold
            dates.
        y: The response. Binomial: successes out of `trials`. Poisson and negative binomial: counts.
        family: "binomial", "poisson", "negative_binomial", "gaussian", "student", "gamma", or an object from
            `jaxllq.families`. It finds overdispersion, and noise that varies along x, by itself.
        trials: Binomial only; 1 by default. Like all per-row arguments, a scalar, `(n,)` or `(n, 1)`.
        exposure: For counts; 1 by default. The curve is then a rate per unit of exposure.
        offset: Added to each row's linear predictor.
        weights: One for each row. A row of weight 0 is absent, even if it holds NaN.
        weight_kind: With "frequency", a weight of 2 is the row written twice. "relative" weights, such as
            precisions or survey weights, are scaled to a mean of 1 and get sandwich variances. "auto" is the
            first if all weights are whole, and otherwise the second.
        groups: A label for each row, where rows with one label share an unknown level or other noise, as do a
            subject's or a litter's. The curve is the mean over groups.
        monotone: Constrain the curve to be "increasing" or "decreasing".
        x_scale: "log" smooths in log x, with x = 0 one typical step below the lowest positive value.
            Inputs and results stay in the units of `x`.
        min_bandwidth: No window has a smaller half-width, in the units of `x`, or of log x on the log scale.
            Finer variation is then noise, which may be correlated. Twice a period removes that cycle.
        period: Of a cyclic `x`, such as 12 or 2π. For dates, it and `min_bandwidth` are time spans. With
            several covariates, each takes a list with a value or None for every one.

    Examples:
        >>> import jaxllq
        >>> data = jaxllq.datasets.menarche()
        >>> curve = jaxllq.smooth(data.x, data.y, trials=data.trials, family="binomial")
        >>> print(f"{curve.effective_dose(0.5).estimate:.1f}")
        13.0
    """
    if monotone not in (None, "increasing", "decreasing"):
        raise ValueError(f"`monotone` must be 'increasing', 'decreasing' or None, not {monotone!r}.")
    if x_scale not in ("linear", "log"):
        raise ValueError(f"`x_scale` must be 'linear' or 'log', not {x_scale!r}.")
    rows: dict[str, Any] = {
        "trials": trials,
        "exposure": exposure,
        "offset": offset,
        "weights": weights,
        "groups": groups,
    }
    options = {"degree": 2, "kernel": "tricube", "shrinkage": 1, "dispersion": 1}
    model, sample, units, valid = read_problem(x, y, family, rows, options, estimates=["shape", "scale"])
    covariates = len(units.each)
    if covariates > 1 and (monotone or x_scale == "log"):
        raise ValueError(f"`monotone` and `x_scale` need one covariate, but `x` has {covariates}.")
    periods, periods_valid = read_spans("period", period, units, sample.y.dtype)
    floors, floors_valid = read_spans("min_bandwidth", min_bandwidth, units, sample.y.dtype)
    valid = all_hold(valid, periods_valid, floors_valid)
    if periods[0] is not None and (monotone or x_scale == "log"):
        raise ValueError(
            "A cyclic `x` has no direction and no 0. Drop `period`, or `monotone` and `x_scale`."
        )
    if x_scale == "log":
        if units.each[0].kind == "M":
            raise ValueError('Dates have no 0 for x_scale="log". Subtract a starting date from `x`.')
        rule = 'must be at least 0 with x_scale="log"'
        valid = all_hold(valid, require(sample.x.high >= 0, "x", sample.x.high, rule))
    sample, relative = _with_weight_kind(sample, weights, weight_kind)
    valid = all_hold(valid, _several_groups(sample))
    rows_given = sample._replace(group=None)
    source = Source(
        rows_given if is_traced(rows_given) else pad_rows(rows_given), relative, units, len(sample.y)
    )

    weight_variance = None
    if is_traced(relative) or relative:
        present = cast(sample.weight > 0, sample.y.dtype)
        weight_variance = keep(relative, (sample.frequency**2).sum() / present.sum() - 1)
        sample = sample._replace(frequency=keep(relative, present, sample.frequency))
    sample, layout = without_offset(model.family, sample), Options(x_scale == "log", periods, floors)
    if covariates in SLICES:
        cells, assignment = into_cells(sample, layout)
        assignment = assignment._replace(weight_variance=weight_variance)
        sized = any(np.ndim(rows[name]) for name in ("trials", "exposure", "offset"))
        curve = _in_cells(model, cells, assignment, sized, valid, monotone)
    else:
        curve = _in_many(model._replace(basis=Basis(covariates, 1)), sample, weight_variance, layout, valid)
    return dataclasses.replace(curve, _source=source)


def _with_weight_kind(sample: Sample, weights: Any, kind: WeightKind) -> tuple[Sample, Any]:
    """The rows, and whether their weights are relative, which is None if there are none."""
    given = None if weights is None else sample.frequency
    factor, relative = read_weight_kind(given, kind)
    if given is None:
        return sample, None
    scaled = cast([column * cast(factor, given.dtype) for column in (sample.weight, given)], given.dtype)
    if not is_traced(scaled) and np.count_nonzero(given) > 2 and scaled[1].sum() < 1.001:
        raise ValueError("`weights` are frequencies, but sum to one row or less. Use weight_kind='relative'.")
    return sample._replace(weight=scaled[0], frequency=scaled[1]), namespace(relative).asarray(relative)


def _several_groups(sample: Sample) -> Any:
    if sample.group is None:
        return np.True_
    present = sample.weight > 0
    several = keep(present, sample.group, 0).max() > keep(present, sample.group, len(present)).min()
    if not is_traced(several) and not several:
        raise ValueError(
            "`groups` holds one label, so how groups differ cannot be estimated. Drop `groups` to get the "
            "curve of that group alone."
        )
    return several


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


def _in_cells(
    model: Model, cells: Cells, assignment: Assignment, sized: bool, valid: Any, monotone: Any
) -> Curve:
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


def _in_many(model: Model, sample: Sample, weight_variance: Any, layout: Options, valid: Any) -> Curve:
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
