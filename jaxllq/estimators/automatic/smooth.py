"""The automatic fit."""

import dataclasses
import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.basis import Basis
from jaxllq.definitions.families import Family
from jaxllq.estimators.automatic.curve import Curve, Source
from jaxllq.estimators.automatic.ladder import CURVES
from jaxllq.estimators.automatic.line import resolution
from jaxllq.estimators.automatic.plane import Plane, tabulate_plane
from jaxllq.estimators.automatic.rows import in_order, without_copies
from jaxllq.estimators.automatic.surface import SCORED, Surface, survey_surface
from jaxllq.estimators.automatic.table import Plan, Table, tabulate
from jaxllq.estimators.inputs.arrays import Values, all_hold, is_traced, require
from jaxllq.estimators.inputs.binning import boxed, can_pool, pooled, with_offset_as_exposure
from jaxllq.estimators.inputs.padding import pad_rows
from jaxllq.estimators.inputs.problem import read_problem
from jaxllq.solver.problem import Model, Sample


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
) -> Curve:
    """Estimate a curve with nothing to tune.

    It averages local fits that range from a constant and a GLM to narrow quadratics. Their weights come
    from a penalised likelihood and vary along x. It can be jitted and mapped.

    Args:
        x: Shape `(n,)`, or `(n, d)` for several covariates. It may be a column or a data frame, and may hold
            dates.
        y: The response. It, `family`, `trials`, `exposure`, `offset` and `weights` are as in `fit`.
        groups: A label for each row, where rows with one label are not independent. Their joint scatter
            sets the dispersion, and so the smoothness and the intervals. By default, rows with the same x.
        monotone: Constrain the curve to be "increasing" or "decreasing".
        x_scale: "log" smooths in log x, with x = 0 one typical step below the lowest positive value.
            Inputs and results stay in the units of `x`.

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
    if covariates > 3:
        model = model._replace(basis=Basis(covariates, 1))
    if x_scale == "log":
        if units.each[0].kind == "M":
            raise ValueError('Dates have no 0 for x_scale="log". Subtract a starting date from `x`.')
        rule = 'must be at least 0 with x_scale="log"'
        valid = all_hold(valid, require(sample.x.high >= 0, "x", sample.x.high, rule))
    count = (sample.weight > 0).sum()
    if not is_traced(count, sample.frequency) and count > 2 and sample.frequency.sum() < 1.001:
        raise ValueError("`weights` are frequencies, but sum to one row or less. Divide them by their mean.")
    sample, knots = with_offset_as_exposure(model.family, sample), resolution(len(sample.y))
    if not is_traced(sample):
        sample = pad_rows(_fewer_rows(model.family, sample, knots, x_scale == "log"))
    curve = smooth_sample(model, sample, count, valid, Plan(x_scale == "log", monotone, knots, CURVES))
    return dataclasses.replace(curve, _source=Source(sample._replace(group=None), units))


def _fewer_rows(family: Family, sample: Sample, knots: int, logarithmic: bool) -> Sample:
    count, covariates = sample.x.high.shape
    if not can_pool(family, sample):
        return sample
    if covariates == 1 and count > 10_000:
        return pooled(sample, 10 * knots, logarithmic)
    if covariates == 2 and count > 20_000:
        return boxed(sample, 10_000, 10_000)
    if covariates == 3 and count > 1000:
        return boxed(sample, 1000, SCORED // 2)  # both rows of a box must be scored
    return sample


@functools.partial(jax.jit, static_argnames="plan")
def smooth_sample(model: Model, sample: Sample, rows: Array, valid: Array, plan: Plan) -> Curve:
    """`smooth`, for checked input. The curve has no `Source`, and so is evaluated by `curve.evaluate`."""
    sample, ties = in_order(sample)
    sample = without_copies(model.family, sample, ties)
    shape: Table | Plane | Surface
    if model.basis.covariates == 1:
        shape, description = tabulate(model, sample, ties, plan)
    elif model.basis.covariates == 2:
        shape, description = tabulate_plane(model, sample, ties, 18 if plan.knots <= 50 else 24)
    else:
        shape, description = survey_surface(model, sample, ties)
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    return Curve(model.family, freedom, dispersion, rows, bandwidth, shape, valid)
