"""A large fit whose values are traced, so that no plan can be made from them.

The rows that the windows reach are binned on one even grid. Each point is fitted from wider bins, and again
from bins of twice their width. Where the two disagree it tries narrower ones, and then all rows.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq import binning
from jaxllq.local.results import Fit
from jaxllq.solver import prior, schedule
from jaxllq.solver.problem import Model, Point, Position, Sample, Width
from jaxllq.solver.status import Status
from jaxllq.solver.window import Overall

WIDTHS = 260, 4100  # bins in the widest window, tried in turn
SAVING = 8  # the least ratio of rows to bins that is worth a program
MOST_BINS = 2**15 + 1
FEWEST = 8  # bins in a bandwidth: with fewer, both grids could be wrong alike
TILES = 16  # in which the points that need more are fitted


def agree(fine: Any, coarse: Any) -> Any:
    """The error of linear binning falls with the square of the step, so the difference is about thrice it.

    That fails where the rows in a window are narrower than a bin, as both grids may then erase their slope
    alike. The variance of the highest coefficient shows it, since each grid spreads the rows by its own step.
    """
    near = (abs(fine.eta - coarse.eta) <= 0.04 * fine.se) & (abs(fine.se - coarse.se) <= 0.015 * fine.se)
    highest, check = (each.covariance[:, -1, -1] for each in (fine, coarse))
    return near & (abs(highest - check) <= 0.1 * highest)


class _Binned(NamedTuple):
    rows: Sample  # one for each node, with x from the origin
    origin: Position
    low: Array
    step: Array
    widest: Array  # the most of the grid that one window spans


def fit_traced(core: Callable[..., Fit], model: Model, sample: Sample, points: tuple[Point, Array]) -> Fit:
    """For a vector of points, each with its validity."""
    model, sample, points = jax.tree.map(jnp.asarray, (model, sample, points))
    overall, count = prior.overall(model, sample), len(points[1])
    binned = _binned(model, sample, points[0])

    def attempt(width: int | None, index: Array) -> tuple[Fit, Array]:
        some = jax.tree.map(lambda leaf: leaf[index], points)
        if width is None:
            return core(model, sample, some, overall), jnp.ones(len(index), bool)
        return _from_bins(core, model._replace(width=Width(width)), binned, overall, some)

    results = attempt(WIDTHS[0], jnp.arange(count))
    for width in [*(width for width in WIDTHS[1:] if SAVING * width <= len(sample.y)), None]:

        def mended(results: tuple = results, width: int | None = width) -> tuple[Fit, Array]:
            better = schedule.map_where(
                functools.partial(attempt, width), ~results[1], math.ceil(count / TILES)
            )
            return schedule.chosen(results[1], results, better)

        results = schedule.unless(results[1].all(), results, mended)
    return results[0]


def _binned(model: Model, sample: Sample, point: Point) -> _Binned:
    count, present = min(MOST_BINS, len(sample.y) // 4), sample.weight > 0
    # Distances are taken from a row among the points, as a far one would round the others together.
    middle = point.at.map(lambda part: part[jnp.argsort(point.at.high[:, 0])[len(part) // 2]])
    nearest = jnp.argmin(jnp.where(present, jnp.abs(sample.x.minus(middle)[:, 0]), np.inf))
    origin, point = lax.stop_gradient((sample.x.map(lambda part: part[nearest]), point))
    x, at = sample.x.minus(origin), point.at.minus(origin)
    reach, known = point.bandwidth * model.kernel.reach, lax.stop_gradient(x[:, 0])
    low = jnp.maximum(jnp.min(at - reach), jnp.min(known, initial=0, where=present))
    high = jnp.minimum(jnp.max(at + reach), jnp.max(known, initial=0, where=present))
    length = jnp.where(high > low, high - low, reach.min())
    step = length / (count - 3)
    inside = (x[:, 0] >= low - step) & (x[:, 0] <= high + step)
    weight, frequency = (jnp.where(inside, column, 0) for column in (sample.weight, sample.frequency))
    rows = sample._replace(x=Position(x), weight=weight, frequency=frequency)
    return _Binned(
        binning.linear_bins(model.family, rows, low, step, count),
        origin,
        low,
        step,
        jnp.minimum(2 * reach.max(), length),
    )


def _from_bins(
    core: Callable[..., Fit], model: Model, binned: _Binned, overall: Overall, points: tuple[Point, Array]
) -> tuple[Fit, Array]:
    """With whether each point's fit can be trusted."""
    rows, origin, low, step, widest = binned
    count, width = len(rows.y), int(model.width or 0)
    steps = step * jnp.ceil(widest / (width - 4) / step) * np.array([1, 2], step.dtype)
    grids = jax.vmap(lambda step: binning.linear_bins(model.family, rows, low, step, count))(steps)

    # Both grids lie end to end, so that one program fits from either.
    grids = jax.tree.map(lambda leaf: leaf.reshape(2 * count, *leaf.shape[2:]), grids)
    place = grids.x.high + (0 if origin.low is None else origin.low[None])
    grids = grids._replace(x=Position(jnp.broadcast_to(origin.high[None], place.shape), place))
    point = lax.stop_gradient(points[0])
    start = point.at.minus(origin) - point.bandwidth * model.kernel.reach - low
    first = jnp.clip(start / steps[None], 0, count - width).astype(jnp.int32) + np.array(
        [[0, count]], np.int32
    )
    twice, valid = jax.tree.map(lambda leaf: jnp.repeat(leaf, 2, 0), points)
    both = core(model, grids, (twice._replace(first=first.ravel()), valid), overall)
    result, check = (jax.tree.map(lambda leaf, k=k: leaf[k::2], both) for k in (0, 1))

    good = agree(result, check) & (point.bandwidth[:, 0] >= FEWEST * steps[0])
    good &= jnp.abs(point.at.minus(origin)[:, 0]) * jnp.finfo(step.dtype).eps < steps[0] / FEWEST
    if math.isinf(model.kernel.support):  # rows beyond its reach matter only where there are few within it
        good &= result.status == int(Status.OK)
    return result, good | ~points[1]
