"""The automatic fit."""

import dataclasses
import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.basis import Basis
from jaxllq.binning import along_design, boxed, can_pool, without_offset
from jaxllq.families import Family
from jaxllq.inputs.arguments import read_problem
from jaxllq.inputs.arrays import Values, all_hold, is_traced, require
from jaxllq.inputs.ordering import in_order
from jaxllq.inputs.padding import pad_rows
from jaxllq.inputs.placement import follows_data
from jaxllq.smoothing.candidates import resolution
from jaxllq.smoothing.curve import Curve, Source
from jaxllq.smoothing.ladder import CURVES
from jaxllq.smoothing.plane import Plane, tabulate_plane
from jaxllq.smoothing.profile import Profile, Settings, tabulate
from jaxllq.smoothing.surface import Surface, weigh_surface
from jaxllq.smoothing.ties import without_copies
from jaxllq.solver.problem import Model, Sample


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
    sample, knots = without_offset(model.family, sample), resolution(len(sample.y))
    if not is_traced(sample):
        sample = pad_rows(_fewer_rows(model.family, sample, knots, x_scale == "log"))
    curve = smooth_sample(model, sample, count, valid, Settings(x_scale == "log", monotone, knots, CURVES))
    return dataclasses.replace(curve, _source=Source(sample._replace(group=None), units))


def _fewer_rows(family: Family, sample: Sample, knots: int, logarithmic: bool) -> Sample:
    count, covariates = sample.x.high.shape
    if not can_pool(family, sample):
        return sample
    if covariates == 1 and count > 10_000:
        return along_design(sample, 10 * knots, logarithmic)
    if covariates == 2 and count > 20_000:
        return boxed(sample, 10_000)
    if covariates == 3 and count > 1000:
        return boxed(sample, 1000)
    return sample


@functools.partial(jax.jit, static_argnames="settings")
def smooth_sample(model: Model, sample: Sample, rows: Array, valid: Array, settings: Settings) -> Curve:
    """`smooth`, for checked input. The curve has no `Source`, and so is evaluated by `curve.evaluate`."""
    sample, ties = in_order(sample)
    sample = without_copies(model.family, sample, ties)
    shape: Profile | Plane | Surface
    if model.basis.covariates == 1:
        shape, description = tabulate(model, sample, ties, settings)
    elif model.basis.covariates == 2:
        shape, description = tabulate_plane(model, sample, ties, 18 if settings.knots <= 50 else 24)
    else:
        shape, description = weigh_surface(model, sample, ties)
    bandwidth, freedom, dispersion = (jnp.where(valid, value, jnp.nan) for value in description)
    return Curve(model.family, freedom, dispersion, rows, bandwidth, shape, valid)
