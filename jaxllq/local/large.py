"""Choosing which rows each point sees in a large fit: all of them, a sorted window, or bins."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxllq import binning
from jaxllq.inputs.arrays import is_traced, keep, known_value, namespace
from jaxllq.inputs.options import read_bins
from jaxllq.inputs.padding import call_at_points, pad, pad_rows, padded_length, trim
from jaxllq.inputs.points import Query
from jaxllq.local import traced
from jaxllq.local.crowded import between_knots
from jaxllq.local.results import Fit
from jaxllq.solver.planning import size_to_plan_for
from jaxllq.solver.problem import Model, Position, Sample, Width

SMALL = 2_000_000  # pairs of a row and a point, below which planning costs more than it saves
WORTH_COMPILING = 30_000_000  # pairs that a further program must save
STEPS = (32, 128, 512)  # bins to a bandwidth, tried in turn


_Core = Callable[..., Fit]
_Part = tuple[np.ndarray, Fit]  # some of the points, and their results


class _Inputs(NamedTuple):
    model: Model
    sample: Sample
    points: Query


class _Job(NamedTuple):
    """Some of the points, and the rows to fit them from."""

    chosen: np.ndarray
    step: float | None  # between bins, or None for the rows themselves


def fit_rows(core: _Core, model: Model, sample: Sample, points: Query, bins: Any) -> Fit:
    """Call `core` on the fewest rows that `bins` allows."""
    if read_bins(bins) not in (None, "auto"):
        sample, bins = _given_bins(model, sample, bins), None
    (rows, covariates), count = sample.x.high.shape, points.valid.shape[0]
    if covariates == 1 and model.distances is None and rows >= 200 and rows * size_to_plan_for(count) > SMALL:
        # Under grad alone the values are known, and so the plan can be made from them.
        known = _Inputs(_peek(model), _peek(sample), Query(_peek(points.point), _peek(points.valid), ()))
        if bins == "auto" and is_traced(known) and _better_binned(known):
            return trim(traced.fit_traced(core, model, sample, points[:2]), points.shape)
        if not is_traced(known.sample.x, known.points.point):
            jobs, parts = [_Job(np.arange(len(points.valid)), None)], None
            with jax.core.eval_context():  # the trial fits run now, even inside a user's jit
                if bins == "auto" and not is_traced(model, sample, points) and model.kernel.is_continuous:
                    fit_some = functools.partial(_fit_some, core, known)
                    if crowded := between_knots(fit_some, model.family, points.point):
                        return jax.device_put(_reshaped(crowded, points.shape))
                if bins == "auto" and not is_traced(known) and can_bin(known.model, known.sample):
                    jobs, parts = _plan_bins(core, known)
            if parts is None or is_traced(model, sample, points):
                parts = [
                    part for job in jobs for part in _run(core, _Inputs(model, sample, points), known, job)
                ]
            merged = _merged(parts, points.shape)
            return merged if is_traced(merged) else jax.device_put(merged)
    return call_at_points(core, model, sample, points[:2], points.shape)


def _fit_some(core: _Core, known: _Inputs, index: np.ndarray, bandwidth: np.ndarray) -> Fit:
    point, valid = _take(known.points[:2], index)
    some = known._replace(points=Query(point._replace(bandwidth=bandwidth[:, None]), valid, ()))
    if can_bin(known.model, known.sample):
        return _merged(_plan_bins(core, some)[1], index.shape)
    return _merged(_run(core, some, some, _Job(np.arange(len(index)), None)), index.shape)


def _reshaped(fit: Fit, shape: tuple[int, ...]) -> Fit:
    return jax.tree.map(lambda leaf: leaf.reshape(shape + leaf.shape[1:]), fit)


def _peek(tree: Any) -> Any:
    def value(leaf: Any) -> Any:
        plain = known_value(leaf)
        return np.asarray(plain) if isinstance(plain, jax.Array) and not is_traced(plain) else plain

    return jax.tree.map(value, tree)


def _given_bins(model: Model, sample: Sample, count: Any) -> Sample:
    if sample.x.high.shape[1] > 1 or not binning.can_pool(model.family, sample):
        raise ValueError(
            "`bins` needs one covariate, a `poolable` family and no offset, unless the family has "
            "`absorb_offset`. Use bins=None."
        )
    x, present = binning.exact(sample.x), sample.weight > 0
    low, high = _peek((keep(present, x, np.inf).min(), keep(present, x, -np.inf).max()))
    step = keep(high > low, high - low, 1) / (count - 1)
    return binning.linear_bins(model.family, sample, low, step, int(count))


def can_bin(model: Model, sample: Sample) -> bool:
    """Whether the rows lie on a line, and pooling them does harm that can be measured."""
    on_line = sample.x.high.shape[1] == 1 and model.distances is None
    return on_line and model.kernel.is_continuous and binning.can_pool(model.family, sample)


def _better_binned(known: _Inputs) -> bool:
    """Whether traced rows are many enough for bins, in all or, if that is known, in the widest window."""
    (model, sample, (point, *_)), rows, count = known, len(known.sample.y), known.points.valid.shape[0]
    if not can_bin(model, sample) or math.isinf(model.kernel.reach) or jax.export.is_symbolic_dim(count):
        return False
    if not is_traced(sample.x, point):
        x, at = np.sort(binning.exact(sample.x)), binning.exact(point.at)
        reach = point.bandwidth[:, 0] * model.kernel.support
        rows = np.max(np.searchsorted(x, at + reach) - np.searchsorted(x, at - reach))
    return rows >= 2 * traced.SAVING * traced.WIDTHS[0]


def _plan_bins(core: _Core, known: _Inputs) -> tuple[list[_Job], list[_Part]]:
    """Bin for each point whose fit barely moves when the bins are doubled; fit the rest exactly.

    The error of linear binning falls with the square of the step, so that move is about thrice the error.
    """
    model, sample, points = known
    extent = np.ptp(sample.x.high) or np.inf  # a wider window needs no wider bins
    bandwidth = np.minimum(points.point.bandwidth[:, 0], extent)
    jobs, parts, exact = [], [], []

    def trials(grids: list[Sample], chosen: np.ndarray) -> list[Fit]:
        started = [_in_windows(core, _Inputs(model, rows, points), rows.x, points, chosen) for rows in grids]
        return [_merged(parts, chosen.shape) for parts in started]

    finest, least = sample, np.inf  # the grids are nested, so wider bins can be made from narrower ones
    band = np.floor(np.log2(bandwidth / bandwidth.min()) / 3)
    for pending in (np.flatnonzero(band == level) for level in np.unique(band)):
        for steps in STEPS:
            step = 2.0 ** math.floor(math.log2(bandwidth[pending].min() / steps))
            if step < least:
                finest = binning.sparse_bins(model.family, sample, sample, least := step / 4)
            fine = finest if step == least else binning.sparse_bins(model.family, finest, finest, step)
            if len(fine.y) > len(sample.y) / 3:
                break
            result, check = trials([fine, binning.sparse_bins(model.family, fine, fine, 2 * step)], pending)
            good = traced.agree(result, check)
            if good.any():
                jobs.append(_Job(pending[good], step))
                parts.append((pending[good], _take(result, good)))
            pending = pending[~good]
            if not len(pending):
                break
        exact.append(pending)
    if len(rest := np.concatenate(exact)):
        jobs.append(_Job(rest, None))
        parts += _run(core, known, known, jobs[-1])
    return jobs, parts


def _take(tree: Any, index: np.ndarray) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _run(core: _Core, inputs: _Inputs, known: _Inputs, job: _Job) -> list[_Part]:
    if job.step is None:
        order = np.argsort(binning.exact(known.sample.x))
        rows, places = _take((inputs.sample, known.sample.x), order)
    else:
        rows = binning.sparse_bins(inputs.model.family, inputs.sample, known.sample, job.step)
        places = rows.x
    return _in_windows(core, inputs._replace(sample=rows), places, known.points, job.chosen)


def _in_windows(
    core: _Core, inputs: _Inputs, places: Position, known: Query, index: np.ndarray
) -> list[_Part]:
    """Fit some points from rows that are sorted by `places`, in groups whose windows hold about as many."""
    model, rows, points = inputs
    x, at = binning.exact(places), binning.exact(known.point.at)[index]
    reach = known.point.bandwidth[index, 0].astype(float) * model.kernel.support * (1 + 1e-5)
    first = np.searchsorted(x, at - reach).astype(np.int32)
    needed = np.searchsorted(x, at + reach, "right") - first
    rows = rows if is_traced(rows) else pad_rows(rows)

    parts = []
    while len(index):
        width = padded_length(int(needed.max()))
        later = needed <= width // 8
        later &= later.sum() * width > WORTH_COMPILING and not later.all()
        length = padded_length(int(np.sum(~later)), 1)
        point, valid = _take(points[:2], pad(index[~later], length))
        sliced = model
        if width < 0.6 * len(rows.y):
            sliced, point = (
                model._replace(width=Width(width)),
                point._replace(first=pad(first[~later], length)),
            )
        parts.append((index[~later], core(sliced, rows, (point, valid))))
        index, first, needed = index[later], first[later], needed[later]
    return parts


def _merged(parts: list[_Part], shape: tuple[int, ...]) -> Fit:
    """The parts' results in the order of their points, without their padding."""
    order = np.argsort(np.concatenate([index for index, _ in parts]), kind="stable")

    def join(*leaves: Any) -> Any:
        xp = namespace(*leaves)
        pieces = [xp.asarray(leaf)[: len(index)] for (index, _), leaf in zip(parts, leaves, strict=True)]
        return xp.concatenate(pieces)[order]

    return _reshaped(jax.tree.map(join, *(fit for _, fit in parts)), shape)
