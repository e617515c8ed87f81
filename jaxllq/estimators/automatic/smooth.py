"""The automatic fit."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.families import Family, Poisson
from jaxllq.estimators.automatic.curve import Curve
from jaxllq.estimators.automatic.ladder import CURVES, Recipe
from jaxllq.estimators.automatic.rows import in_order, without_copies
from jaxllq.estimators.automatic.surface import Surface, survey_surface
from jaxllq.estimators.automatic.table import Table, tabulate
from jaxllq.estimators.inputs.arrays import Values, all_hold, is_traced, precision, require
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
    sample = sample if is_traced(model, sample) else pad_rows(sample)
    return smooth_sample(
        model, sample, all_hold(valid, *checks), has_axis, x_scale == "log", monotone, CURVES
    )


@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6))
def smooth_sample(
    model: Model,
    sample: Sample,
    valid: Array,
    has_axis: bool,
    logarithmic: bool,
    monotone: str | None,
    recipe: Recipe,
) -> Curve:
    """`smooth`, for checked input."""
    if isinstance(model.family, Poisson) and sample.offset is not None:  # as an exposure, it can be pooled
        exposure = jnp.exp(sample.offset)
        sample = sample._replace(y=sample.y / exposure, weight=sample.weight * exposure, offset=None)
    sample, ties = in_order(sample)
    sample = without_copies(model.family, sample, ties)
    shape: Table | Surface
    if model.basis.covariates == 1:
        shape, description = tabulate(model, sample, ties, logarithmic, monotone, recipe)
    else:
        shape, description = survey_surface(model, sample, ties)
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    rows = jnp.count_nonzero(sample.weight)
    return Curve(
        model.family,
        bandwidth if has_axis else bandwidth[0],
        freedom,
        dispersion,
        rows,
        shape,
        valid,
        has_axis,
    )
