"""Local likelihood at given points and bandwidths: the primitive behind every other estimator."""

from __future__ import annotations

import functools
from typing import Any, Literal

from jax import Array

from jaxllq.families import Family
from jaxllq.inputs.arguments import read_problem
from jaxllq.inputs.arrays import Values, is_traced
from jaxllq.inputs.padding import pad_rows
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.points import read_at, read_bandwidth
from jaxllq.inputs.spans import with_periods
from jaxllq.kernels import Kernel
from jaxllq.local.large import fit_rows
from jaxllq.local.own_scale import with_own_scale
from jaxllq.local.results import Fit, as_estimate, masked
from jaxllq.solver.batching import fit_points
from jaxllq.solver.compiling import compiled
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Sample


@follows_data
def fit(
    x: Values,
    y: Values,
    at: Values,
    bandwidth: Values,
    *,
    family: str | Family,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    trials: Values | None = None,
    exposure: Values | None = None,
    offset: Values | None = None,
    weights: Values | None = None,
    shrinkage: Values = 1.0,
    dispersion: Values | None = None,
    bins: int | Literal["auto"] | None = "auto",
    period: Any = None,
) -> Fit:
    """Fit a polynomial on the link scale around each point, by kernel-weighted maximum likelihood.

    At a point t it maximises Σ w K((x - t) / h) ℓ(β₀ + β₁ (x - t) + … + offset; y) plus a weak prior
    (Fan, Heckman and Wand 1995). It can be jitted, mapped and differentiated in every numeric argument.

    Args:
        x: Shape `(n,)`, or `(n, d)` for several covariates. Any order, and ties are allowed. It may be a
            column or a data frame, and may hold dates.
        y: The response. Binomial: successes out of `trials`. Poisson: counts.
        at: Points of any shape, or `(..., d)` if `x` is `(n, d)`. A frame's columns are matched by name.
        bandwidth: The half-width of the window (the standard deviation, for the Gaussian kernel), in the
            units of `x`. It broadcasts against `at`: `hs[:, None]` is every bandwidth at every point.
            If `x` is `(n, d)`, it is a scalar or `(..., d)`. For dates it is a time span.
        family: "binomial", "poisson", "gaussian", "student", "gamma", or an object from
            `jaxllq.families`, such as `NegativeBinomial(shape)`.
        degree: Of the polynomial, from 0 to 3.
        kernel: "tricube", "epanechnikov", "biweight", "triweight", "triangular", "uniform", "gaussian",
            or a `Kernel`.
        trials: Binomial only; 1 by default. Like all per-row arguments, a scalar, `(n,)` or `(n, 1)`.
        exposure: Poisson only; 1 by default.
        offset: Added to each row's linear predictor.
        weights: Frequencies: 2 is the row written twice. A row of weight 0 is absent, even if it holds NaN.
        shrinkage: Scales the prior. 0 is the textbook estimate, which is NaN where it does not exist.
        dispersion: Multiplies the variances. By default it is 1 for binomial and Poisson data, and is
            estimated in each window for the others.
        bins: None is exact. An integer shares the rows among that many evenly spaced values of `x` first,
            under any transformation. "auto" bins large data, and interpolates between crowded points,
            wherever that moves eta by under 0.05 standard errors. It is exact elsewhere.
        period: Of a cyclic `x`, along which distance is then the shorter way round. With several covariates,
            a list with a period or None for each. "auto" does not bin a cycle.

    Returns:
        A `Fit` with the broadcast shape of `at` and `bandwidth`, less any covariate axis.

    Raises:
        ValueError: If a concrete argument holds a value that is not allowed. A traced one gives NaN and
            `Status.INVALID_INPUT`.
        TypeError: If an argument is of the wrong kind.

    Examples:
        >>> import jaxllq
        >>> data = jaxllq.datasets.menarche()
        >>> result = jaxllq.fit(data.x, data.y, 13.0, 2.0, trials=data.trials, family="binomial")
        >>> print(f"{result.mean:.2f}")
        0.51
    """
    rows = {"trials": trials, "exposure": exposure, "offset": offset, "weights": weights}
    options = {"degree": degree, "kernel": kernel, "shrinkage": shrinkage, "dispersion": dispersion}
    return _read_and_fit(x, y, at, bandwidth, family, rows, options, bins, period, single_step=False)


@follows_data
def one_step(
    x: Values,
    y: Values,
    at: Values,
    bandwidth: Values,
    *,
    family: str | Family,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    trials: Values | None = None,
    exposure: Values | None = None,
    offset: Values | None = None,
    weights: Values | None = None,
    shrinkage: Values = 1.0,
    dispersion: Values | None = None,
    bins: int | Literal["auto"] | None = "auto",
    period: Any = None,
) -> Fit:
    """Fan and Chen's (1999) estimator: local least squares, and then one Newton step on the likelihood.

    The least-squares intercept is moved half an observation inside the mean's range, and the polynomial
    is carried to the link scale by its Taylor coefficients. `shrinkage` applies to both stages; at 0, a
    window with too few distinct x gives NaN. The status is `NOT_CONVERGED` where another step would move
    eta by more than its standard error.

    It takes the arguments of `fit`, is close to it on dense data, and is unstable in a gap.
    """
    rows = {"trials": trials, "exposure": exposure, "offset": offset, "weights": weights}
    options = {"degree": degree, "kernel": kernel, "shrinkage": shrinkage, "dispersion": dispersion}
    return _read_and_fit(x, y, at, bandwidth, family, rows, options, bins, period, single_step=True)


def _read_and_fit(
    x: Values,
    y: Values,
    at: Values,
    bandwidth: Values,
    family: Any,
    rows: dict,
    options: dict,
    bins: Any,
    period: Any,
    single_step: bool,
) -> Fit:
    problem = read_problem(x, y, family, rows, options, at, bandwidth, estimates=["scale"])
    (model, sample, units, valid), wrap = with_periods(problem, period)
    if model.family.unknown:
        model = model._replace(
            family=with_own_scale(model, sample if is_traced(sample) else pad_rows(sample))
        )
    position, at_valid = read_at(at, units, sample.y.dtype)
    points = read_bandwidth(wrap(position), at_valid, bandwidth, units, sample.y.dtype)
    core = functools.partial(_fit, has_axis=units.has_axis, single_step=single_step)
    points = points._replace(valid=points.valid & valid)
    return fit_rows(core, model, sample, points, bins)


@compiled("has_axis", "single_step")
def _fit(
    model: Model,
    sample: Sample,
    points: tuple[Point, Array],
    overall: Any = None,
    *,
    has_axis: bool,
    single_step: bool,
) -> Fit:
    point, valid = points
    fits = fit_points(model, sample, point, single_step=single_step, overall=overall)
    return as_fit(model, fits, valid, has_axis)


def as_fit(model: Model, fits: Polynomial, valid: Array, has_axis: bool) -> Fit:
    """The solver's results, with NaN wherever the input was not valid or no estimate exists."""
    defined = valid & fits.defined
    estimate = as_estimate(model.family, fits.eta, fits.se, fits.status, valid, defined)
    extras: dict[str, Any] = {
        name: masked(defined, getattr(fits, name)) for name in ("coef", "covariance", "dispersion")
    }
    return Fit(**vars(estimate), **extras, basis=model.basis, has_axis=has_axis)
