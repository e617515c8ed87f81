"""The automatic fit."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.basis import Basis
from jaxllq.binning import can_pool, without_offset
from jaxllq.families import Family
from jaxllq.inputs.arguments import read_problem
from jaxllq.inputs.arrays import Values, all_hold, cast, is_traced, namespace, require
from jaxllq.inputs.padding import pad, pad_rows
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.spans import read_spans
from jaxllq.smoothing import engine, misfit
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
from jaxllq.smoothing.curve import Curve, Source
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.scattered import Scattered, fit_scattered
from jaxllq.smoothing.scoring import fit_by_scoring
from jaxllq.solver.problem import Model, Position, Sample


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
        y: The response. It, `family`, `trials`, `exposure`, `offset` and `weights` are as in `fit`.
        groups: A label for each row, where rows with one label are not independent. Their joint scatter
            sets the dispersion, and so the smoothness and the intervals. By default, rows with the same x.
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
    rows = {"trials": trials, "exposure": exposure, "offset": offset, "weights": weights, "groups": groups}
    options = {"degree": 2, "kernel": "tricube", "shrinkage": 1, "dispersion": 1}
    model, sample, units, valid = read_problem(x, y, family, rows, options)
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
    count = (sample.weight > 0).sum()
    if not is_traced(count, sample.frequency) and count > 2 and sample.frequency.sum() < 1.001:
        raise ValueError("`weights` are frequencies, but sum to one row or less. Divide them by their mean.")
    sample, layout = without_offset(model.family, sample), Options(x_scale == "log", periods, floors)
    if covariates in SLICES:
        cells, assignment = into_cells(sample, layout)
        curve = _on_grid(model, cells, _needed(model.family, assignment), valid, monotone)
    else:
        curve = _refitting(model._replace(basis=Basis(covariates, 1)), *_in_t(sample, layout), valid)
    shown = sample._replace(group=None)
    return dataclasses.replace(curve, _source=Source(shown if is_traced(shown) else pad_rows(shown), units))


def _needed(family: Family, assignment: Assignment) -> Assignment | None:
    """The rows, if their cells do not say all that the fit needs."""
    rows, cell = assignment
    if can_pool(family, rows):
        return None
    rows = rows._replace(x=cast(rows.x, rows.y.dtype))
    if not is_traced(rows, cell):
        rows = pad_rows(rows)
        cell = pad(cell, len(rows.y))
    return Assignment(rows, cell)


@functools.partial(jax.jit, static_argnames="monotone")
def _on_grid(
    model: Model, cells: Cells, rows: Assignment | None, valid: Array, monotone: str | None
) -> Curve:
    if rows is None or can_pool(model.family, rows.sample._replace(group=None)):
        grid, description = engine.combine(model.family, cells, *engine.fit_all(model.family, cells, rows))
    else:
        grid, description = fit_by_scoring(model, cells, rows)
    grid = grid if monotone is None else misfit.constrained(grid, monotone)
    return _curve(model.family, grid, description, cells.rows, valid)


def _in_t(sample: Sample, layout: Options) -> tuple[Sample, tuple[Axis, ...], Any]:
    cuts = cut_all(sample, layout, 4, 4)
    t = namespace(*(each.t for each in cuts)).stack([each.t[inverse(each.order)] for each in cuts], 1)
    sample, axes = sample._replace(x=Position(cast(t, sample.y.dtype))), tuple(each.axis for each in cuts)
    return sample if is_traced(sample) else pad_rows(sample), axes, least_bandwidths(layout, axes)


@jax.jit
def _refitting(model: Model, sample: Sample, axes: tuple[Axis, ...], narrowest: Array, valid: Array) -> Curve:
    return _curve(
        model.family, *fit_scattered(model, sample, axes, narrowest), jnp.count_nonzero(sample.weight), valid
    )


def _curve(
    family: Family, shape: Grid | Scattered, description: Description, rows: Array, valid: Array
) -> Curve:
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    bandwidth *= jnp.stack([axis.unit for axis in shape.axes])
    return Curve(family, freedom, dispersion, rows.astype(int), bandwidth, shape, valid)
