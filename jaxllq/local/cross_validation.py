"""Leaving rows out, and choosing a bandwidth by the result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.inputs.arguments import Problem, read_problem
from jaxllq.inputs.arrays import Values, is_traced, keep, namespace
from jaxllq.inputs.options import read_bins
from jaxllq.inputs.ordering import gaps_and_ranks, in_order, median_gap, typical_range
from jaxllq.inputs.padding import call_at_points, pad, pad_rows, trim
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.points import read_bandwidth
from jaxllq.inputs.spans import with_periods
from jaxllq.kernels import Kernel
from jaxllq.local import left_out
from jaxllq.local.fit import as_fit
from jaxllq.local.large import can_bin
from jaxllq.local.left_out import Fineness
from jaxllq.local.results import Fit
from jaxllq.solver.batching import fit_points
from jaxllq.solver.compiling import compiled
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Sample

_GRID = 18


@follows_data
def leave_one_out(
    x: Values,
    y: Values,
    bandwidth: Values,
    *,
    family: str | Family,
    groups: Values | None = None,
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
    """A `Fit` at each row from the other rows alone, the prior included: what a training loss needs.

    It takes the arguments of `fit`, with the rows as its points, so `bandwidth` broadcasts against them:
    `hs[:, None]` is every bandwidth at every row. A row of weight 0 gets a finite value of no meaning.

    Args:
        groups: A label for each row. Rows with one label leave together. By default, rows with the same x
            do, because exact copies would predict each other.
        bins: None is exact, and takes time in the square of the rows. "auto" takes linear time for many rows
            of one covariate with no `groups` and one bandwidth along them, and moves eta by under 0.05
            standard errors. An integer pools the other rows in that many bins of equal width.
    """
    rows = {"trials": trials, "exposure": exposure, "offset": offset, "weights": weights, "groups": groups}
    options = {"degree": degree, "kernel": kernel, "shrinkage": shrinkage, "dispersion": dispersion}
    model, sample, units, valid = _read(x, y, bandwidth, family, rows, options, period)
    point, points_valid, shape = read_bandwidth(sample.x, np.True_, bandwidth, units, sample.y.dtype)
    row = np.arange(len(points_valid), dtype=np.int32) % len(sample.y)
    core = functools.partial(_leave_one_out, has_axis=units.has_axis)
    if fineness := _shortcut(model, sample, bins, bandwidth, units.has_axis):
        fineness = fineness._replace(or_exact=True, every_row=model.family.dispersion_rule.reads_scatter)
        count, padded = len(sample.y), sample if is_traced(model, sample) else pad_rows(sample)
        fits = _for_each(model, padded, point.bandwidth[::count, 0], fineness, _at_the_rows)
        fits = jax.tree.map(lambda leaf: leaf[:, :count].reshape(-1, *leaf.shape[2:]), fits)
        core = functools.partial(_as_fit, has_axis=units.has_axis)
        return call_at_points(core, model, None, (fits, points_valid & valid), shape)
    return call_at_points(core, model, sample, (row, point.bandwidth, points_valid & valid), shape)


@follows_data
def cv_score(
    x: Values,
    y: Values,
    bandwidth: Values,
    *,
    family: str | Family,
    groups: Values | None = None,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    trials: Values | None = None,
    exposure: Values | None = None,
    offset: Values | None = None,
    weights: Values | None = None,
    shrinkage: Values = 1.0,
    bins: int | Literal["auto"] | None = "auto",
    period: Any = None,
) -> Array:
    """The deviance of `leave_one_out`, divided by the sum of `weights`. Lower is better.

    It is a scalar for one bandwidth, and has shape `(k,)` for `hs[:, None]` with k of them. At
    `shrinkage=0` it is infinite if some row has no estimate.
    """
    rows = {"trials": trials, "exposure": exposure, "offset": offset, "weights": weights, "groups": groups}
    options = {"degree": degree, "kernel": kernel, "shrinkage": shrinkage, "dispersion": None}
    model, sample, units, valid = _read(x, y, bandwidth, family, rows, options, period)
    point, points_valid, shape = read_bandwidth(sample.x, np.True_, bandwidth, units, sample.y.dtype)
    count, covariates = sample.x.high.shape
    bandwidths: Any = point.bandwidth.reshape(-1, count, covariates)
    valid = valid & points_valid.reshape(-1, count).all(1)
    if fineness := _shortcut(model, sample, bins, bandwidth, units.has_axis):
        padded = sample if is_traced(model, sample) else pad_rows(sample)
        scores = _for_each(model, padded, bandwidths[:, 0, 0], fineness, _distinct_score)
        return jnp.asarray(keep(valid, scores, np.nan).reshape(shape[:-1]))
    if not is_traced(model, sample, bandwidths):
        sample = pad_rows(sample)
        bandwidths = pad(bandwidths.swapaxes(0, 1), len(sample.y)).swapaxes(0, 1)
    return trim(_scores(model, sample, bandwidths, valid), shape[:-1])


@follows_data
def select_bandwidth(
    x: Values,
    y: Values,
    *,
    family: str | Family,
    groups: Values | None = None,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    trials: Values | None = None,
    exposure: Values | None = None,
    offset: Values | None = None,
    weights: Values | None = None,
    shrinkage: Values = 1.0,
    bins: int | Literal["auto"] | None = "auto",
    period: Any = None,
) -> Array:
    """The bandwidth that minimises `cv_score`: a scalar, or one for each covariate if `x` is `(n, d)`.

    It scans a geometric grid, along all covariates together and then along each, and descends with optax
    from the best local minimum and from any close rival. The search ends at ten times a covariate's range,
    which switches it off at degree 0. The result has no derivative. For dates it is a time span.
    """
    rows = {"trials": trials, "exposure": exposure, "offset": offset, "weights": weights, "groups": groups}
    options = {"degree": degree, "kernel": kernel, "shrinkage": shrinkage, "dispersion": None}
    model, sample, units, valid = _read(x, y, None, family, rows, options, period)
    valid = valid & _has_several(sample)
    fineness = _shortcut(model, sample, bins, 1.0, False, left_out.FOR_SEARCH)
    sample = sample if is_traced(model, sample) else pad_rows(sample)
    return units.from_numbers(_select(model, sample, valid, fineness, units.has_axis), span=True)


def _read(
    x: Values, y: Values, bandwidth: Any, family: Any, rows: dict, options: dict, period: Any
) -> Problem:
    """Traced rows that would all leave together cannot be refused. Their windows are `EMPTY`."""
    model, sample, units, valid = with_periods(read_problem(x, y, family, rows, options, bandwidth), period)[
        0
    ]
    several = _has_several(sample)
    if not is_traced(several) and not several:
        name = "x" if sample.group is None else "groups"
        raise ValueError(
            f"`{name}` has one value, so leaving it out leaves no rows. Give `groups` with two or more."
        )
    return Problem(model, sample, units, valid)


def _shortcut(
    model: Model, sample: Sample, bins: Any, bandwidth: Any, has_axis: bool, usual: Fineness = left_out.FINE
) -> Fineness | None:
    """How finely to pool the rows, or None to fit from them all."""
    even = np.shape(bandwidth)[-1 - has_axis :][:1] in ((), (1,))
    possible = even and can_bin(model, sample) and model.kernel.reach < np.inf and model.textbook is None
    if read_bins(bins) in (None, "auto"):
        return usual if bins and possible and len(sample.y) > 10 * usual.cells * model.kernel.reach else None
    if not possible:
        raise ValueError(
            "`bins` needs one covariate with no `period`, one bandwidth along it, a continuous kernel, some "
            "`shrinkage`, a `poolable` family, and no `groups`. Use bins=None."
        )
    return Fineness(int(bins), left_out.FINE.knots, checked=False, in_range=True)


def _for_each(
    model: Model, sample: Sample, bandwidths: Any, fineness: Fineness, then: Callable[..., Any]
) -> Any:
    """`then(model, sample, index, fits)` for each bandwidth."""
    line = left_out.distinct(model, sample)

    def one(bandwidth: Any) -> Any:
        return then(model, sample, line.of_row, left_out.left_out(model, line, bandwidth, fineness))

    if is_traced(line, bandwidths):
        return lax.map(one, jnp.asarray(bandwidths))
    return jax.tree.map(lambda *each: np.stack(each), *map(one, bandwidths))


@compiled()
def _at_the_rows(model: Model, sample: Sample, index: Array, fits: Polynomial) -> Polynomial:
    return jax.tree.map(lambda column: column[jnp.where(sample.weight > 0, index, 0)], fits)


@compiled()
def _distinct_score(model: Model, sample: Sample, index: Array, fits: Polynomial) -> Array:
    return _deviance(model, sample, _at_the_rows(model, sample, index, fits))


@compiled("has_axis")
def _as_fit(model: Model, _: None, points: tuple[Polynomial, Array], *, has_axis: bool) -> Fit:
    return as_fit(model, *points, has_axis)


def _has_several(sample: Sample) -> Any:
    """Whether any rows remain when one group leaves."""
    labels = jax.tree.leaves(sample.x) if sample.group is None else [sample.group[:, None]]
    xp = namespace(sample.weight, *labels)
    first = xp.argmax(sample.weight)
    differs = xp.concatenate([part != xp.asarray(part)[first][None] for part in labels], 1).any(1)
    return (differs & (sample.weight > 0)).any()


def _points(sample: Sample, row: Array, bandwidth: Array) -> Point:
    row = jnp.where(sample.weight[row] > 0, row, jnp.argmax(sample.weight))
    left_out = row if sample.group is None else sample.group[row]
    return Point(sample.x.map(lambda part: part[row]), bandwidth, left_out=left_out)


@compiled("has_axis")
def _leave_one_out(
    model: Model, sample: Sample, points: tuple[Array, Array, Array], *, has_axis: bool
) -> Fit:
    row, bandwidth, valid = points
    return as_fit(model, fit_points(model, sample, _points(sample, row, bandwidth)), valid, has_axis)


@compiled()
def _score(model: Model, sample: Sample, bandwidth: Array) -> Array:
    bandwidth = jnp.broadcast_to(bandwidth, sample.x.high.shape)
    return _deviance(
        model, sample, fit_points(model, sample, _points(sample, jnp.arange(len(sample.y)), bandwidth))
    )


def _deviance(model: Model, sample: Sample, fits: Polynomial) -> Array:
    eta = sample.with_offset(fits.eta)
    deviance = (
        jnp.sum(sample.weight * jax.vmap(model.family.deviance)(eta, sample.y)) / sample.frequency.sum()
    )
    return jnp.where(jnp.all(fits.defined), deviance, jnp.inf)


@compiled()
def _scores(model: Model, sample: Sample, bandwidths: Array, valid: Array) -> Array:
    return jnp.where(valid, lax.map(functools.partial(_score, model, sample), bandwidths), jnp.nan)


@compiled("fineness", "has_axis")
def _select(model: Model, sample: Sample, valid: Array, fineness: Fineness | None, has_axis: bool) -> Array:
    import optax  # here, because importing it takes as long as a first fit

    model, sample = lax.stop_gradient((model, sample))
    covariates = sample.x.high.shape[1]
    line: Any = fineness and left_out.distinct(model, sample)
    grid = jnp.stack([_grid(sample, j) for j in range(covariates)], 1)

    def score(log_bandwidth: Array) -> Array:
        if fineness is None:
            value = _score(model, sample, jnp.exp(log_bandwidth))
        else:
            fits = left_out.left_out(model, line, jnp.exp(log_bandwidth[0]), fineness)
            value = _distinct_score(model, sample, line.of_row, fits)
        return jnp.where(jnp.isnan(value), jnp.inf, value)

    def scan(best: Array, moving: Array) -> tuple[Array, Any]:
        tried = jnp.vstack([jnp.where(moving[None], grid, best[None]), best])
        values = lax.map(score, tried)
        return tried[jnp.argmin(values)], (tried[:-1], values[:-1])

    lines = (
        np.ones((1, 1), bool)
        if covariates == 1
        else np.vstack([np.ones(covariates), *[np.eye(covariates)] * 2]) > 0
    )
    best, (tried, values) = lax.scan(scan, grid[-1], jnp.asarray(lines))
    beside = jnp.pad(values[0], 1, constant_values=jnp.inf)
    minima = jnp.where((values[0] <= beside[:-2]) & (values[0] <= beside[2:]), values[0], jnp.inf)
    rival = jnp.argsort(minima)[1]

    # Steps of a set, shrinking length suit a score of any scale, kinks included. On a line they bisect.
    steps, rate = (6, 0.55) if covariates == 1 else (25, 0.85)
    optimiser = optax.sign_sgd(optax.exponential_decay(1.0, 1, rate))
    length = (grid[1] - grid[0]) / 2

    def descend(_: int, carry: tuple) -> tuple:
        here, state, best, least = carry
        value, gradient = jax.value_and_grad(score)(here)
        update, state = optimiser.update(jnp.nan_to_num(gradient), state)
        onward = jnp.clip(here + length * update.astype(here.dtype), grid[0], grid[-1])
        return onward, state, jnp.where(value < least, here, best), jnp.minimum(value, least)

    def refine(start: tuple[Array, Array]) -> tuple[Array, Array]:
        here, count = start
        carry = (here, optimiser.init(here), here, jnp.full_like(values[0, 0], jnp.inf))
        return lax.fori_loop(0, count, descend, carry)[2:]

    close = minima[rival] < 1.05 * minima.min()
    found, least = lax.map(
        refine, (jnp.stack([best, tried[0, rival]]), (steps + 1) * jnp.stack([1, close.astype(int)]))
    )
    bandwidth = jnp.where(valid & jnp.isfinite(least.min()), jnp.exp(found[jnp.argmin(least)]), jnp.nan)
    return bandwidth if has_axis else bandwidth[0]


def _grid(sample: Sample, covariate: int) -> Array:
    """Log bandwidths from about one spacing of the design to its typical range, and then far beyond."""
    column = in_order(sample.x.column(covariate), sample.weight > 0)[0]
    x = column.minus(column.map(lambda part: part[len(part) // 2]))
    gaps, rank = gaps_and_ranks(x)
    typical, spacing = typical_range(x, rank), median_gap(gaps)
    within = jnp.linspace(jnp.log(jnp.minimum(spacing, typical / 10)), jnp.log(3 * typical), _GRID - 1)
    return jnp.append(within, jnp.log(10 * jnp.maximum(x[-1] - x[0], typical)))
