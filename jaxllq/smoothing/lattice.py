"""Where each candidate is fitted, and what it sees there.

Every candidate has its own knots, a fixed share of its bandwidth apart, and its own bins, which pool the
finest cells. Each knot thus sees the same number of bins, and the work of all candidates is a geometric sum.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.binning import cell_sums
from jaxllq.inputs.arrays import take
from jaxllq.kernels import KERNELS
from jaxllq.smoothing.axis import Slices
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.ladder import GEOMETRY, GLOBAL, Geometry, Ladder
from jaxllq.solver.problem import Position, Sample

LONGEST_GAP = 2.0  # in typical ranges: polynomials see a wider gap as this wide, which keeps them well posed
# The shares of a step that fall beyond the two ends. Irrational ones keep evenly spaced values off the edges,
# where rounding would rule. The bins at the ends are narrow, as a polynomial is least sure there.
KNOT_MARGINS, BIN_MARGINS = (0.0381966, 0.02), (0.481966, 0.518034)


class Ruler(NamedTuple):
    """One covariate. The arrays are (candidates, slices) unless it says otherwise."""

    t: Array  # (slices,), with long gaps shortened
    bandwidth: Array  # (candidates,), in place
    knots: Array  # the slice of each knot
    knot_count: Array  # (candidates,)
    left: Array  # the knot at or before each slice
    in_bins: Array  # each slice's position, whose whole part is its bin
    bin_count: Array  # (candidates,)
    most_knots: np.ndarray  # (candidates,), static
    most_bins: np.ndarray


def ruler(slices: Slices, ladder: Ladder, covariate: int, narrowest: Array | None) -> Ruler:
    """Knots lie on slices that hold rows, with one on each edge of a gap."""
    geometry, size, dtype = GEOMETRY[len(ladder.bandwidth)], len(slices.t), slices.t.dtype
    nominal = ladder.bandwidth[covariate]
    level = (nominal == GLOBAL) & (ladder.degree[covariate] == 0)  # nothing changes along it
    intervals, bins = _counts(nominal, level, geometry)
    most_knots, most_bins = np.minimum(intervals + 1, size), np.minimum(bins, size)
    bandwidth = jnp.asarray(nominal, dtype)
    if narrowest is not None:
        bandwidth = jnp.maximum(bandwidth, narrowest / slices.length)
        intervals, bins = map(jnp.minimum, (intervals, bins), _counts(bandwidth, level, geometry))

    def in_steps(count: Any, before: float, after: float) -> Array:
        return slices.place[None] * (jnp.asarray(count, dtype)[:, None] - before - after) + before

    index, interval = jnp.arange(size, dtype=jnp.int32)[None], jnp.floor(in_steps(intervals, *KNOT_MARGINS))
    step = jnp.diff(interval, axis=1, prepend=-1, append=-1)
    is_knot = ((step[:, :-1] > 0) | (step[:, 1:] > 1) | (index == slices.used - 1)) & (index < slices.used)
    left = jnp.cumsum(is_knot, 1, jnp.int32) - 1
    knots = jax.vmap(lambda at: jnp.full(size + 1, slices.used - 1).at[at].set(index[0], mode="drop"))(
        jnp.where(is_knot, left, size + 1)
    )

    t = slices.t
    if not ladder.cyclic[covariate]:
        gaps = jnp.diff(t, prepend=t[:1])
        t = jnp.where(gaps.max() > LONGEST_GAP, jnp.cumsum(gaps.clip(0, LONGEST_GAP)), t)

    own = jnp.asarray(bins, jnp.int32) >= slices.used  # where bins would be finer, each slice is one
    in_bins = jnp.where(
        own[:, None], jnp.minimum(index, slices.used - 1).astype(dtype) + 0.5, in_steps(bins, *BIN_MARGINS)
    )
    bin_count = jnp.where(own, slices.used, jnp.asarray(bins, jnp.int32))
    return Ruler(t, bandwidth, knots, left[:, -1] + 1, left, in_bins, bin_count, most_knots, most_bins)


def _counts(bandwidth: Any, level: np.ndarray, geometry: Geometry) -> tuple[Any, Any]:
    """The intervals between knots, and the bins, along a whole axis."""
    xp = bandwidth.__array_namespace__()
    intervals = xp.ceil(1 / xp.minimum(geometry.spacing * bandwidth, geometry.widest_spacing))
    bins = xp.maximum(geometry.width / (2 * bandwidth) + 1, geometry.width)
    return xp.where(level, 1, intervals).astype(np.int32), bins.astype(np.int32)


class Packing(NamedTuple):
    """Each candidate's own grid, with all of them end to end in one array."""

    first: np.ndarray  # (candidates,)
    strides: np.ndarray  # (d, candidates)
    owner: np.ndarray  # (entries,): the candidate of each
    position: np.ndarray  # (d, entries): its place in that candidate's grid


def packing(shapes: list[np.ndarray]) -> Packing:
    """For the length of each covariate's axis in each candidate's grid."""
    sizes = np.prod(shapes, 0)
    strides = sizes // np.cumprod(shapes, 0)
    first, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    index = (np.arange(sizes.sum()) - first[owner]) // strides[:, owner] % np.array(shapes)[:, owner]
    return Packing(*(part.astype(np.int32) for part in (first, strides, owner, index)))


def in_polynomial_scale(cells: Cells, rulers: list[Ruler]) -> list[Array]:
    """Each cell's centre, with long gaps shortened."""
    parts = zip(rulers, cells.slices, cells.index, cells.sample.x.high.T, strict=True)
    return [
        ruler.t[i] + jnp.where(cells.sample.weight > 0, t - slices.t[i], 0) for ruler, slices, i, t in parts
    ]


class Bins(NamedTuple):
    """Those of every bandwidth, end to end. The widest come first."""

    y: Array
    weight: Array
    t: list[Array]  # of the centre, along each covariate
    place: list[Array]
    blur: list[Array]  # the variance of t within it, times its weight


class Knot(NamedTuple):
    """One knot along one covariate."""

    t: Array
    place: Array
    bandwidth: Array
    first: Array  # of the bins in its window
    bins: Array  # how many lie along the whole axis, or 0 if the knot is not in use
    stride: Array  # between them in `Bins`
    origin: Array  # of its candidate's bins there


def bins_and_knots(cells: Cells, ladder: Ladder, rulers: list[Ruler]) -> tuple[Bins, list[Knot]]:
    """Candidates of the same bandwidths share their bins."""
    covariates, width = len(rulers), GEOMETRY[len(rulers)].width
    _, distinct, scale = np.unique(-ladder.bandwidth, True, True, axis=1)
    knots, bins = packing([r.most_knots for r in rulers]), packing([r.most_bins[distinct] for r in rulers])
    whole = [ruler.in_bins[distinct].astype(jnp.int32) for ruler in rulers]
    bin_of = bins.first[:, None] + sum(
        (each if covariates == 1 else each[:, i]) * stride[:, None]
        for each, i, stride in zip(whole, cells.index, bins.strides, strict=True)
    )
    add, rows = cell_sums(bin_of.ravel(), len(bins.owner)), cells.sample

    def total(column: Any) -> Array:
        """Weighted, in each bin. A cell lies in one bin of every bandwidth."""
        return add(jnp.broadcast_to(rows.weight[None] * column, bin_of.shape).ravel())

    weight, t = total(1), in_polynomial_scale(cells, rulers)
    divisor = jnp.where(weight > 0, weight, 1)
    centres = [total(column[None]) / divisor for column in t + cells.places]
    blur = [total((each[None] - take(centre, bin_of)) ** 2) for each, centre in zip(t, centres, strict=False)]
    y = jnp.where(
        weight > 0, total(rows.y[None]) / divisor, jnp.sum(rows.weight * rows.y) / rows.weight.sum()
    )

    def along(j: int) -> Knot:
        ruler, owner, shared = rulers[j], knots.owner, scale.ravel()[knots.owner]
        at, count = ruler.knots[owner, knots.position[j]], ruler.bin_count[owner]
        first = jnp.floor(ruler.in_bins[owner, at] + (1 - width) / 2).astype(jnp.int32)
        if not ladder.cyclic[j]:
            first = jnp.maximum(jnp.minimum(first, count - width), 0)
        count = jnp.where(knots.position[j] < ruler.knot_count[owner], count, 0)
        layout = (jnp.asarray(each[shared]) for each in (bins.strides[j], bins.first))
        return Knot(ruler.t[at], cells.slices[j].place[at], ruler.bandwidth[owner], first, count, *layout)

    return (
        Bins(y, weight, centres[:covariates], centres[covariates:], blur),
        [along(j) for j in range(covariates)],
    )


def window(bins: Bins, cyclic: tuple[bool, ...], knot: list[Knot]) -> tuple[Sample, list[Array]]:
    """One knot's bins, with x as the distance from it, and the mean variance of x within them."""
    offsets = np.indices([GEOMETRY[len(knot)].width] * len(knot), np.int32).reshape(len(knot), -1)
    chosen, seen = knot[0].origin, jnp.array(True)
    for along, offset, turns in zip(knot, offsets, cyclic, strict=True):
        index, count = along.first + offset, jnp.maximum(along.bins, 1)
        chosen += along.stride * (index % count if turns else jnp.minimum(index, count - 1))
        seen &= offset < along.bins

    def taken(column: Array) -> Array:
        return take(column, chosen)

    weight, distances, kernels = jnp.where(seen, taken(bins.weight), 0), [], []
    for along, t, place, turns in zip(knot, bins.t, bins.place, cyclic, strict=True):
        distance, apart = taken(t) - along.t, taken(place) - along.place
        # A bin's centre may miss its only slice by rounding, which must not count as the spread of its rows.
        distance = jnp.where(abs(distance) > 8 * jnp.finfo(distance.dtype).eps * abs(along.t), distance, 0)
        if turns:
            distance, apart = distance - jnp.round(apart), apart - jnp.round(apart)
        kernels.append(KERNELS["tricube"](apart * (1 / along.bandwidth)))
        distances.append(distance)
    kernel = jnp.where(weight > 0, functools.reduce(jnp.multiply, kernels), 0)
    x = Position(jnp.stack([jnp.where(kernel > 0, distance, 0) for distance in distances], -1))
    total = jnp.maximum(jnp.sum(kernel * weight), 1e-30)
    blur = [jnp.sum(kernel * taken(each)) / total for each in bins.blur]
    return Sample(x, taken(bins.y), weight, jnp.sign(weight), None, kernel=kernel), blur
