"""Choosing which rows each point sees in a large fit: all of them, a sorted window, or bins."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jaxllq.estimators.inputs import binning
from jaxllq.estimators.inputs.arrays import is_traced, keep, namespace
from jaxllq.estimators.inputs.padding import call_at_points, pad, pad_rows, padded_length
from jaxllq.estimators.inputs.points import Points
from jaxllq.estimators.results import Fit
from jaxllq.solver.problem import Model, Sample, Width

SMALL = 2_000_000  # pairs of a row and a point, below which planning costs more than it saves
WORTH_COMPILING = 30_000_000  # pairs that a further program must save
STEPS = (32, 128, 512)  # bins to a bandwidth, tried in turn


class _Job(NamedTuple):
    """Some of the points, and the rows to fit them from."""

    chosen: np.ndarray
    step: float | None  # between bins, or None for the rows themselves


def fit_rows(core: Callable[..., Fit], model: Model, sample: Sample, points: Points, bins: Any) -> Fit:
    """Call `core` on the fewest rows that `bins` allows."""
    if bins not in (None, "auto"):
        sample, bins = _given_bins(model, sample, bins), None
    rows, covariates = sample.x.high.shape
    if covariates == 1 and rows >= 200 and rows * len(points.valid) > SMALL:
        # Under grad alone the values are known, and so the plan can be made from them.
        known = (
            _peek(model),
            _peek(sample),
            points._replace(point=_peek(points.point), valid=_peek(points.valid)),
        )
        if not is_traced(known[1].x, known[2].point):
            jobs, parts = [_Job(np.arange(len(points.valid)), None)], None
            if bins == "auto" and binning.can_bin(model.family, sample) and not is_traced(known):
                with jax.core.eval_context():  # the trial fits run now, even inside a user's jit
                    jobs, parts = _plan_bins(core, *known)
            if parts is None or is_traced(model, sample, points):
                parts = [part for job in jobs for part in _run(core, model, sample, points, job, known)]
            return _merged(parts, points.shape)
    return call_at_points(core, model, sample, points[:2], points.shape)


def _peek(tree: Any) -> Any:
    def value(leaf: Any) -> Any:
        plain = lax.stop_gradient(leaf) if is_traced(leaf) else leaf
        return np.asarray(plain) if isinstance(plain, jax.Array) and not is_traced(plain) else plain

    return jax.tree.map(value, tree)


def _given_bins(model: Model, sample: Sample, count: Any) -> Sample:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"`bins` must be 'auto', None or a static integer of at least 2, not {count!r}.")
    if not binning.can_bin(model.family, sample):
        raise ValueError(
            "`bins` needs one covariate, a `poolable` family and, unless it is Poisson, no offset. "
            "Use bins=None."
        )
    x, present = binning.exact(sample.x), sample.weight > 0
    low, high = _peek((keep(present, x, np.inf).min(), keep(present, x, -np.inf).max()))
    step = keep(high > low, high - low, 1) / (count - 1)
    sample = binning.with_offset_as_exposure(model.family, sample)
    return binning.linear_bins(sample, low, step, int(count), model.family.free_dispersion)


def _plan_bins(
    core: Callable[..., Fit], model: Model, sample: Sample, points: Points
) -> tuple[list[_Job], list]:
    """Bin for each point whose fit barely moves when the bins are doubled; fit the rest exactly.

    The error of linear binning falls with the square of the step, so that move is about thrice the error.
    """
    known, bandwidth = (model, sample, points), points.point.bandwidth[:, 0]
    jobs, parts, exact = [], [], []
    band = np.floor(np.log2(bandwidth / bandwidth.min()) / 3)
    for pending in (np.flatnonzero(band == level) for level in np.unique(band)):
        for steps in STEPS:
            step = 2.0 ** math.floor(math.log2(bandwidth[pending].min() / steps))
            fine = _binned(model, sample, sample, step)
            if len(fine.y) > len(sample.y) / 3:
                break
            fits = (
                _in_windows(core, model, rows, rows, points, points, pending)
                for rows in (fine, _binned(model, fine, fine, 2 * step))
            )
            result, check = (_merged(part, pending.shape, on_device=False) for part in fits)
            with np.errstate(invalid="ignore"):
                good = (abs(result.eta - check.eta) <= 0.04 * result.se) & (
                    abs(check.se - result.se) <= 0.015 * result.se
                )
            if good.any():
                jobs.append(_Job(pending[good], step))
                parts.append((pending[good], jax.tree.map(lambda leaf: leaf[good], result)))  # noqa: B023
            pending = pending[~good]
            if not len(pending):
                break
        exact.append(pending)
    if len(rest := np.concatenate(exact)):
        jobs.append(_Job(rest, None))
        parts += _run(core, *known, jobs[-1], known)
    return jobs, parts


def _binned(model: Model, sample: Sample, known: Sample, step: float) -> Sample:
    x, present = binning.exact(known.x), known.weight > 0
    sample = binning.with_offset_as_exposure(model.family, sample)
    return binning.sparse_bins(
        sample, keep(present, x, x[present.argmax()]), step, model.family.free_dispersion
    )


def _run(
    core: Callable[..., Fit], model: Model, sample: Sample, points: Points, job: _Job, known: tuple
) -> list:
    if job.step is None:
        order = np.argsort(binning.exact(known[1].x))
        rows, seen = (
            jax.tree.map(lambda column: column[order], each)
            for each in (sample, known[1]._replace(y=None, weight=None, frequency=None, offset=None))
        )
    else:
        rows = seen = _binned(model, sample, known[1], job.step)
    return _in_windows(core, model, rows, seen, points, known[2], job.chosen)


def _in_windows(
    core: Callable[..., Fit],
    model: Model,
    rows: Sample,
    seen: Sample,
    points: Points,
    known: Points,
    index: np.ndarray,
) -> list[tuple[np.ndarray, Fit]]:
    """Fit some points from sorted rows, in groups whose windows hold about as many."""
    x, at = binning.exact(seen.x), binning.exact(known.point.at)[index]
    reach = known.point.bandwidth[index, 0].astype(float) * model.kernel.support * (1 + 1e-5)
    first = np.searchsorted(x, at - reach).astype(np.int32)
    needed = np.searchsorted(x, at + reach, "right") - first
    rows = rows if is_traced(rows) else pad_rows(rows)

    parts = []
    while len(index):
        width = padded_length(int(needed.max()))
        narrow = needed <= width // 8
        wide = (
            ~narrow if narrow.sum() * width > WORTH_COMPILING and not narrow.all() else np.ones_like(narrow)
        )
        length = padded_length(int(wide.sum()), 1)
        point, valid = jax.tree.map(lambda column: column[pad(index[wide], length)], points[:2])  # noqa: B023
        sliced = model
        if width < 0.6 * len(rows.y):
            sliced, point = model._replace(width=Width(width)), point._replace(first=pad(first[wide], length))
        parts.append((index[wide], core(sliced, rows, (point, valid))))
        index, first, needed = index[~wide], first[~wide], needed[~wide]
    return parts


def _merged(parts: list[tuple[np.ndarray, Fit]], shape: tuple[int, ...], *, on_device: bool = True) -> Fit:
    """The parts' results in the order of their indices, without their padding."""
    order = np.argsort(np.concatenate([index for index, _ in parts]), kind="stable")

    def join(*leaves: Any) -> Any:
        xp = namespace(*leaves)
        whole = xp.concatenate(
            [xp.asarray(leaf)[: len(index)] for (index, _), leaf in zip(parts, leaves, strict=True)]
        )
        return whole[order].reshape(shape + whole.shape[1:])

    result = jax.tree.map(join, *(fit for _, fit in parts))
    return jax.device_put(result) if on_device and not is_traced(result) else result
