"""The automatic fit."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.families import Family
from jaxllq.estimators.automatic.curve import Curve
from jaxllq.estimators.automatic.ladder import CURVES
from jaxllq.estimators.automatic.line import resolution
from jaxllq.estimators.automatic.rows import in_order, without_copies
from jaxllq.estimators.automatic.surface import Surface, survey_surface
from jaxllq.estimators.automatic.table import Plan, Table, tabulate
from jaxllq.estimators.inputs.arrays import Values, all_hold, is_traced, precision, require
from jaxllq.estimators.inputs.binning import can_bin, pooled, with_offset_as_exposure
from jaxllq.estimators.inputs.model import read_family, read_model
from jaxllq.estimators.inputs.padding import pad_rows
from jaxllq.estimators.inputs.rows import read_sample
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
        x: Shape `(n,)`, or `(n, d)` for several covariates.
        y: The response. It, `family`, `trials`, `exposure`, `offset` and `weights` are as in `fit`.
        groups: A label for each row, where rows with one label are not independent. Their joint scatter
            sets the dispersion, and so the smoothness and the intervals. By default, rows with the same x.
        monotone: Constrain the curve to be "increasing" or "decreasing".
        x_scale: "log" smooths in log x, with x = 0 one typical step below the lowest positive value.
            Inputs and results stay in the units of `x`.

    Example:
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
    family = read_family(family)
    dtype = precision(x, y, trials, exposure, offset, weights)
    sample, has_axis, valid = read_sample(
        x, y, family, dtype, trials=trials, exposure=exposure, offset=offset, weights=weights, groups=groups
    )
    covariates = sample.x.high.shape[1]
    if covariates > 1 and (monotone or x_scale == "log"):
        raise ValueError(f"`monotone` and `x_scale` need one covariate, but `x` has {covariates}.")
    checks = [valid]
    if x_scale == "log":
        rule = 'must be at least 0 with x_scale="log"'
        checks.append(require(sample.x.high >= 0, "x", sample.x.high, rule))
    degree = 2 if covariates <= 3 else 1
    model, valid = read_model(
        family, covariates, dtype, degree=degree, kernel="tricube", shrinkage=1, dispersion=1
    )
    rows = (sample.weight > 0).sum()
    sample, knots = with_offset_as_exposure(family, sample), resolution(len(sample.y))
    if not is_traced(sample):
        if len(sample.y) > 10_000 and can_bin(family, sample):
            sample = pooled(sample, 10 * knots)
        sample = pad_rows(sample)
    plan = Plan(has_axis, x_scale == "log", monotone, knots, CURVES)
    return smooth_sample(model, sample, rows, all_hold(valid, *checks), plan)


@functools.partial(jax.jit, static_argnames="plan")
def smooth_sample(model: Model, sample: Sample, rows: Array, valid: Array, plan: Plan) -> Curve:
    """`smooth`, for checked input."""
    sample, ties = in_order(sample)
    sample = without_copies(model.family, sample, ties)
    shape: Table | Surface
    if model.basis.covariates == 1:
        shape, description = tabulate(model, sample, ties, plan)
    else:
        shape, description = survey_surface(model, sample, ties)
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    return Curve(
        model.family,
        bandwidth if plan.has_axis else bandwidth[0],
        freedom,
        dispersion,
        rows,
        shape,
        valid,
        plan.has_axis,
    )
