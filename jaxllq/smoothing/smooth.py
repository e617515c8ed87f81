"""The automatic fit."""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

import numpy as np

from jaxllq.basis import Basis
from jaxllq.binning import without_offset
from jaxllq.families import Family
from jaxllq.inputs.arguments import read_problem
from jaxllq.inputs.arrays import Values, all_hold, cast, is_traced, keep, namespace, require
from jaxllq.inputs.padding import pad_rows
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.spans import read_spans
from jaxllq.inputs.weight_kinds import WeightKind, read_weight_kind
from jaxllq.smoothing import programs
from jaxllq.smoothing.cells import (
    SLICES,
    Options,
    into_cells,
)
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.source import Source
from jaxllq.solver.problem import Sample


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
    valid = all_hold(valid, _several_rows(sample, weights), _several_groups(sample))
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
        curve = programs.in_cells(model, cells, assignment, sized, valid, monotone)
    else:
        curve = programs.in_many(
            model._replace(basis=Basis(covariates, 1)), sample, weight_variance, layout, valid
        )
    return dataclasses.replace(curve, _source=source)


def _with_weight_kind(sample: Sample, weights: Any, kind: WeightKind) -> tuple[Sample, Any]:
    """The rows, and whether their weights are relative, which is None if there are none."""
    given = None if weights is None else sample.frequency
    factor, relative = read_weight_kind(given, kind)
    if given is None:
        return sample, None
    scaled = cast([column * cast(factor, given.dtype) for column in (sample.weight, given)], given.dtype)
    return sample._replace(weight=scaled[0], frequency=scaled[1]), namespace(relative).asarray(relative)


def _several_rows(sample: Sample, weights: Any) -> Any:
    if weights is None:
        return np.True_
    several = (namespace(sample.frequency).count_nonzero(sample.frequency) <= 2) | (
        sample.frequency.sum() >= 1.001
    )
    if not is_traced(several) and not several:
        raise ValueError("`weights` are frequencies, but sum to one row or less. Use weight_kind='relative'.")
    return several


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
