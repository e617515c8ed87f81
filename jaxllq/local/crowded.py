"""A fit at concrete points that lie far closer than their bandwidths, interpolated between a few of them."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxllq import binning
from jaxllq.families import Family
from jaxllq.inputs.ordering import inverse
from jaxllq.inputs.padding import call_at_points
from jaxllq.local.results import Fit, means
from jaxllq.solver.problem import Point
from jaxllq.solver.status import Status

FEWEST_POINTS = 4000  # below which all are fitted
KNOTS, PER_BANDWIDTH = 460, 24  # the least numbers of knots, in all and in one bandwidth
SAVING = 4  # the least ratio of points to knots
ALLOWED = 0.1  # standard errors by which a knot may miss its neighbours' chord: four times the error between
NUDGE = 0.01  # in the log bandwidth: the most that is left to a slope, and the step that measures that slope


class _Fitted(NamedTuple):
    rank: np.ndarray  # along the path
    fits: Any
    per_bandwidth: (
        np.ndarray
    )  # the slope of eta in the log bandwidth, which need not be smooth along the path


def between_knots(fit_some: Callable[..., Fit], family: Family, point: Point) -> Fit | None:
    """The fit at all points, or None if they are not crowded. `fit_some` takes indices and bandwidths."""
    if len(point.bandwidth) < FEWEST_POINTS:
        return None
    bandwidth = np.asarray(point.bandwidth[:, 0])
    order, arc, logs = _path(binning.exact(point.at), bandwidth)
    density, nudges = (
        max(KNOTS / max(arc[-1], 1), PER_BANDWIDTH),
        np.array([0, NUDGE][: 1 + (np.ptp(logs) > 0)]),
    )

    def fitted(index: np.ndarray) -> _Fitted:
        widths = np.outer(np.exp(nudges), bandwidth[order[index]]).astype(bandwidth.dtype)
        fits = fit_some(np.tile(order[index], len(nudges)), widths.ravel())
        slope = np.nan_to_num(fits.eta[-len(index) :] - fits.eta[: len(index)]) / NUDGE
        return _Fitted(index, jax.tree.map(lambda leaf: leaf[: len(index)], fits), slope)

    if len(first := _chosen(arc, density)) * SAVING > len(arc):
        return None
    knots = fitted(first)
    while True:
        counts = np.diff(knots.rank, append=len(arc))
        spread = functools.partial(np.repeat, repeats=counts, axis=0)
        gaps = np.diff(arc[knots.rank], append=np.inf).clip(1e-300)
        along = ((arc - spread(arc[knots.rank])) / spread(gaps)).astype(bandwidth.dtype)

        def blend(values: np.ndarray, spread: Any = spread, along: np.ndarray = along) -> np.ndarray:
            if values.dtype.kind != "f" or np.all(values == values[:1]):
                return spread(values)
            rise = np.nan_to_num(np.diff(values, axis=0, append=values[-1:]))
            return spread(values) + np.expand_dims(along, tuple(range(1, values.ndim))) * spread(rise)

        off = logs - blend(logs[knots.rank])
        rough = np.append(_rough(knots, arc, logs), False) | (
            np.maximum.reduceat(abs(off), knots.rank) > NUDGE / 2
        )
        inside = spread(rough)
        inside[knots.rank] = False
        if not inside.any():
            break
        density *= 4
        finer = _chosen(arc, density)
        finer = (
            finer[inside[finer]] if inside[finer].any() and inside.sum() > KNOTS else np.flatnonzero(inside)
        )
        knots = jax.tree.map(lambda *pair: np.concatenate(pair), knots, fitted(finer))
        knots = jax.tree.map(operator.itemgetter(np.argsort(knots.rank)), knots)

    fits = jax.tree.map(blend, knots.fits)
    fits.eta[:] += spread(knots.per_bandwidth) * off
    fits.coef[:, 0] = fits.eta
    if np.any(order[1:] < order[:-1]):
        fits = jax.tree.map(functools.partial(np.take, indices=inverse(order), axis=0), fits)
    return dataclasses.replace(fits, mean=call_at_points(means, family, None, fits.eta, fits.eta.shape))


def _path(at: np.ndarray, bandwidth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points in the given order or by place, how far each lies along it in bandwidths, and their logs."""

    def along(order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        moves, logs = np.diff(at[order]), np.log(bandwidth[order])
        # The path is broken where it turns back or its bandwidth jumps.
        broken = (moves < 0) | (abs(np.diff(logs)) > NUDGE)
        steps = (moves / bandwidth[order[1:]]).clip(max=1)
        steps[broken] = 1
        return order, np.r_[0, steps.cumsum()], logs

    if np.count_nonzero(at[1:] < at[:-1]) * PER_BANDWIDTH * SAVING < len(at):
        return along(np.arange(len(at)))
    return along(np.argsort(at))


def _chosen(arc: np.ndarray, density: float) -> np.ndarray:
    """The first point in each step of the arc, and the last before an empty one."""
    steps = np.diff(np.floor(arc * density), prepend=-1, append=np.inf)
    return np.flatnonzero((steps[:-1] > 0) | (steps[1:] > 1))


def _rough(knots: _Fitted, arc: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """For each interval between knots, whether a line will not do."""
    fits, gaps = knots.fits, np.diff(arc[knots.rank]).clip(1e-300)
    shorter, longer = np.sort([gaps[1:], gaps[:-1]], 0)
    told = shorter > 0.1 * longer.clip(max=1 / PER_BANDWIDTH)

    def bends(values: np.ndarray) -> np.ndarray:
        """Half the second derivative. A very short interval has too much rounding to tell."""
        slopes = np.diff(values.astype(float)) / gaps
        return np.where(told, np.diff(slopes) / (gaps[1:] + gaps[:-1]), 0)

    of_eta = bends(fits.eta) - knots.per_bandwidth[1:-1] * bends(logs[knots.rank])
    of_se = 2 * abs(bends(fits.se))
    bend = np.pad(abs(of_eta).clip(of_se) / fits.se[1:-1], 1)
    erratic = ~np.isin(fits.status, [Status.OK, Status.EMPTY])
    changes = (np.diff(fits.status) != 0) | erratic[1:]
    return (bend[1:].clip(bend[:-1]) * gaps**2 > ALLOWED) | changes
