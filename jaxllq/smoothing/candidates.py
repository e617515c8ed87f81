"""Candidates for one covariate: fitted at knots that follow the design, to rows pooled into cells."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.binning import pool
from jaxllq.inputs.ordering import Ties
from jaxllq.smoothing import ladder, spline
from jaxllq.smoothing.ladder import Rungs
from jaxllq.smoothing.ties import ranks
from jaxllq.solver.batching import fit_points
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Position, Sample


class Candidates(NamedTuple):
    knots: Array  # (knots,)
    interval: Array  # (rows,), between knots
    fits: Polynomial  # (candidates, knots)
    bandwidth: Array  # (candidates, knots)
    stretch: Array  # (candidates,), the mean logarithm of the widening that a thin design forced
    unevenness: Array  # the largest distance between the design's distribution and a uniform one


def resolution(rows: int) -> int:
    """The number of knots, and of cells."""
    return 50 if rows <= 200 else 100 if rows <= 200_000 else 200


def fit_candidates(
    model: Model, sample: Sample, ties: Ties, rungs: Rungs, pairs: np.ndarray, size: int
) -> Candidates:
    """Fit every rung at `size` knots. The rows are sorted, and x is in units of its typical range."""
    x = sample.x.high[:, 0]
    knots, blend, unevenness = place_knots(x, ties, size, 0.5)

    cell = jnp.where(ties.distinct <= size, ties.rank, jnp.minimum((blend * size).astype(int), size - 1))
    cells = pool(sample, jnp.cumsum(jnp.append(False, jnp.diff(cell) > 0)), size)  # the empty ones last
    rows = cells if model.family.poolable and sample.offset is None else sample
    plain = jnp.concatenate([knots, cells.x.high[:, 0], rows.x.high[:, 0]])
    ranked = ranks(x, ties)(plain)

    def fit_rung(rung: Rungs) -> tuple[Polynomial, Array, Array]:
        at, places, positions = jnp.split(jnp.where(rung.on_ranks, ranked, plain), [size, 2 * size])
        bandwidth, stretch = _bandwidths(rung.bandwidth, at, places, cells.weight)
        precision = jnp.broadcast_to(ladder.precision(rung, model.basis), (size, len(model.basis.terms)))
        points = Point(Position(at[:, None]), bandwidth[:, None], precision)
        return fit_points(model, rows._replace(x=Position(positions[:, None])), points), bandwidth, stretch

    fits, bandwidth, stretch = jax.vmap(fit_rung)(jax.tree.map(lambda v: v[: len(v) - len(pairs)], rungs))
    fits, bandwidth, stretch = _with_sharpened(fits, bandwidth, stretch, pairs)
    return Candidates(knots, spline.locate(knots, x), fits, bandwidth, stretch, unevenness)


def _with_sharpened(
    fits: Polynomial, bandwidth: Array, stretch: Array, pairs: np.ndarray
) -> tuple[Polynomial, Array, Array]:
    """Add, for each pair of a narrow and a wide quadratic, an extrapolation with less bias than either."""
    narrow, wide = pairs.T
    own = np.arange(len(stretch))
    source, other = np.r_[own, narrow], np.r_[own, wide]
    copied, bandwidth, stretch = jax.tree.map(lambda leaf: leaf[source], (fits, bandwidth, stretch))
    # The narrower fit's standard error is normally the larger, and a sum of the two is taken as no smaller.
    eta, se, influence = (
        (1 + ladder.SHARPEN) * v[source] - ladder.SHARPEN * v[other]
        for v in (fits.eta, fits.se, fits.influence)
    )
    sharpened = copied._replace(
        eta=eta, se=jnp.maximum(se, copied.se), influence=jnp.maximum(influence, copied.influence)
    )
    return sharpened, bandwidth, stretch


def place_knots(x: Array, ties: Ties, size: int, by_rank: float) -> tuple[Array, Array, Array]:
    """Knots for sorted `x`, each row's place from 0 to 1, and the design's unevenness.

    A place goes partly `by_rank`, and otherwise by distance. The knots are evenly spaced in it,
    with one on each edge of a wide gap.
    """
    low, high = x[0], jnp.where(ties.distinct > 1, x[-1], x[0] + 1e-3)
    rank = ties.rank.astype(x.dtype) / jnp.maximum(ties.distinct - 1, 1).astype(x.dtype)
    even = (x - low) / (high - low)
    x, place = jnp.append(x, high), jnp.append(even + by_rank * (rank - even), 1)
    levels = jnp.linspace(0, 1, size, dtype=x.dtype)[:-1]
    i = spline.locate(place, levels)
    wide = place[i + 1] - place[i] > 0.15
    opens = wide & (i != jnp.append(-1, i[:-1]))
    closes = wide & ~jnp.append(wide[1:], True)
    knots = jnp.where(opens, x[i], jnp.where(closes, x[i + 1], spline.linear(place, x, levels)))
    return jnp.append(knots, x[-1]), place[:-1], jnp.max(jnp.abs(rank - even))


def _bandwidths(nominal: Array, at: Array, places: Array, weight: Array) -> tuple[Array, Array]:
    """Widen a bandwidth where the design thins out or ends, and always past the third nearest cell."""
    distance = jnp.abs(places[None, :] - at[:, None])
    density = jnp.sum(weight[None, :] / weight.sum() / (1 + jnp.minimum(distance / 0.2, 1e4) ** 2) ** 2, 1)
    nominal = nominal * (density / jnp.max(density) + 0.02) ** -ladder.ADAPTATION
    distance = jnp.where(weight[None, :] > 0, distance, jnp.inf)
    third = jnp.min(jnp.maximum(distance[:, 2:], distance[:, :-2]), 1)
    third = jnp.where(jnp.isfinite(third), third, at[-1] - at[0])
    floor = ladder.FLOOR * third
    larger = jnp.maximum(nominal, floor)
    bandwidth = larger * (1 + (jnp.minimum(nominal, floor) / larger) ** 4) ** 0.25
    return bandwidth, jnp.mean(jnp.log(bandwidth / nominal))
