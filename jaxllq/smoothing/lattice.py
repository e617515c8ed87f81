"""Where each candidate is fitted, and what it sees there.

Every candidate has its own knots, a fixed share of its bandwidth apart, and its own bins, which pool the
finest cells. Each knot thus sees the same number of bins, and the work of all candidates is a geometric sum.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.binning import cell_sums, pool
from jaxllq.kernels import KERNELS
from jaxllq.smoothing.axis import Slices
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.ladder import CONSTANT, GEOMETRY, Geometry, Ladder
from jaxllq.solver.problem import Position, Sample

LONGEST_GAP = 2.0  # in typical ranges: polynomials see a wider gap as this wide, which keeps them well posed
SHIFT = (
    0.381966  # of a spacing: an irrational one keeps evenly spaced values off the edges, where rounding rules
)


class Ruler(NamedTuple):
    """One covariate. The arrays are (candidates, slices) unless it says otherwise."""

    t: Array  # (slices,), with long gaps shortened
    bandwidth: Array  # (candidates,), in place
    knots: Array  # the slice of each knot
    knot_count: Array  # (candidates,)
    bin: Array  # of each slice
    bin_count: Array  # (candidates,)
    left: Array  # the knot at or before each slice
    along: Array  # how far the slice lies from it to the next
    place: Array  # of each slice, interpolated between the knots, and so smooth in x
    most_knots: np.ndarray  # (candidates,), static
    most_bins: np.ndarray


def ruler(slices: Slices, ladder: Ladder, covariate: int, cyclic: bool, narrowest: Array | None) -> Ruler:
    """Knots lie on slices that hold rows, with one on each edge of a gap."""
    geometry, size, dtype = GEOMETRY[len(ladder.bandwidth)], len(slices.t), slices.t.dtype
    nominal = ladder.bandwidth[covariate]
    if cyclic:  # a window must end before it meets itself
        nominal = np.where(ladder.kind == CONSTANT, nominal, np.minimum(nominal, 0.5))
    most_knots, most_bins = (np.minimum(count + 2, size) for count in _counts(nominal, geometry))
    bandwidth = jnp.asarray(nominal, dtype)
    if narrowest is not None:
        bandwidth = jnp.maximum(bandwidth, narrowest / slices.length)
    intervals, bins = _counts(nominal if narrowest is None else bandwidth, geometry)

    index, place = jnp.arange(size, dtype=jnp.int32)[None], slices.place[None]
    interval = jnp.floor(place * jnp.asarray(intervals, dtype)[:, None] + SHIFT)
    step = jnp.diff(interval, axis=1, prepend=-1, append=-1)
    is_knot = ((step[:, :-1] > 0) | (step[:, 1:] > 1) | (index == slices.used - 1)) & (index < slices.used)
    left = jnp.cumsum(is_knot, 1, jnp.int32) - 1
    knots = jax.vmap(lambda at: jnp.full(size + 1, slices.used - 1).at[at].set(index[0], mode="drop"))(
        jnp.where(is_knot, left, size + 1)
    )

    t = slices.t
    if not cyclic:
        excess = jnp.maximum(jnp.diff(t, prepend=t[:1]) - LONGEST_GAP, 0)
        t = jnp.cumsum(jnp.diff(t, prepend=t[:1]).clip(0, LONGEST_GAP))
        t = jnp.where(excess.max() > 0, t, slices.t)
    before, after = (jnp.take_along_axis(knots, left + j, 1, mode="clip") for j in (0, 1))
    width = t[after] - t[before]
    along = jnp.where(width > 0, t[None] - t[before], 0) / jnp.where(width > 0, width, 1)
    smooth_place = slices.place[before] + along * (slices.place[after] - slices.place[before])

    bins = jnp.asarray(bins, jnp.int32)[:, None]
    own = bins >= slices.used  # where bins would be finer than slices, each slice is one
    bin_of = jnp.floor(place * (bins - 1).astype(dtype) + SHIFT).astype(jnp.int32)
    bin_of, bins = (
        jnp.where(own, jnp.minimum(index, slices.used - 1), bin_of),
        jnp.where(own, slices.used, bins),
    )
    return Ruler(
        t,
        bandwidth,
        knots,
        left[:, -1] + 1,
        bin_of,
        bins[:, 0],
        left,
        along,
        smooth_place,
        most_knots,
        most_bins,
    )


def _counts(bandwidth: np.ndarray | Array, geometry: Geometry) -> tuple:
    """The intervals between knots, and the bins, along a whole axis."""
    xp = bandwidth.__array_namespace__()
    intervals = xp.ceil(1 / xp.minimum(geometry.spacing * bandwidth, geometry.widest_spacing))
    return intervals.astype(int), xp.maximum(geometry.reach / bandwidth + 1, 2 * geometry.reach + 1).astype(
        int
    )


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


def windows(cells: Cells, ladder: Ladder, rulers: list[Ruler]) -> tuple[Sample, Array, Array]:
    """Each knot's bins, with x as the distance from it; its position; and the variance of x in a bin."""
    covariates, reach = len(rulers), GEOMETRY[len(rulers)].reach
    knots, bins = packing([r.most_knots for r in rulers]), packing([r.most_bins for r in rulers])
    places = [slices.place[i] for slices, i in zip(cells.slices, cells.index, strict=True)]
    x = Position(jnp.stack(in_polynomial_scale(cells, rulers) + places, 1))
    rows = Sample(x, cells.sample.y, cells.sample.weight, cells.sample.frequency, None)
    bin_of = bins.first[:, None] + sum(
        ruler.bin[:, i] * stride[:, None]
        for ruler, i, stride in zip(rulers, cells.index, bins.strides, strict=True)
    )
    repeated = jax.tree.map(lambda column: jnp.concatenate([column] * len(ladder.kind)), rows)
    pooled = pool(repeated, bin_of.ravel(), len(bins.owner), refined=False)

    # The arrays below are (knots, bins in a window).
    owner, offsets = (
        knots.owner,
        np.indices([2 * reach + 1] * covariates, np.int32).reshape(covariates, 1, -1),
    )
    slices_at = [ruler.knots[owner, index] for ruler, index in zip(rulers, knots.position, strict=True)]
    chosen, seen = jnp.asarray(bins.first[owner, None]), jnp.ones((1, 1), bool)
    for j, ruler in enumerate(rulers):
        centre, count = ruler.bin[owner, slices_at[j]][:, None], ruler.bin_count[owner, None]
        if cells.axes[j].period is None:
            index = jnp.maximum(jnp.minimum(centre - reach, count - 2 * reach - 1), 0) + offsets[j]
            inside = index < count
        else:
            index, inside = (centre - jnp.minimum(reach, count // 2) + offsets[j]) % count, offsets[j] < count
        chosen += jnp.minimum(index, count - 1) * bins.strides[j][owner, None]
        seen &= inside & (knots.position[j] < ruler.knot_count[owner])[:, None]

    def taken(column: Array) -> Array:
        return column.at[chosen].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def variance(j: int) -> Array:
        """Within each bin, times its weight."""
        squares = repeated.weight * (repeated.x.high[:, j] - pooled.x.high[:, j][bin_of.ravel()]) ** 2
        return cell_sums(bin_of.ravel(), squares, len(bins.owner))

    weight, distances, kernels = jnp.where(seen, taken(pooled.weight), 0), [], []
    for j, (ruler, slices, at) in enumerate(zip(rulers, cells.slices, slices_at, strict=True)):
        distance = taken(pooled.x.high[:, j]) - ruler.t[at][:, None]
        apart = taken(pooled.x.high[:, covariates + j]) - slices.place[at][:, None]
        if cells.axes[j].period is not None:
            turns = jnp.round(apart)
            distance, apart = distance - turns, apart - turns
        kernels.append(KERNELS["tricube"](apart / ruler.bandwidth[owner, None]))
        distances.append(distance)
    kernel = jnp.where(weight > 0, functools.reduce(jnp.multiply, kernels), 0)
    x = Position(jnp.stack([jnp.where(kernel > 0, distance, 0) for distance in distances], -1))
    total = jnp.maximum(jnp.sum(kernel * weight, 1), 1e-30)
    blur = jnp.stack([jnp.sum(kernel * taken(variance(j)), 1) / total for j in range(covariates)])
    positions = jnp.stack([ruler.t[at] for ruler, at in zip(rulers, slices_at, strict=True)], 1)
    return Sample(x, taken(pooled.y), weight, jnp.sign(weight), None, kernel=kernel), positions, blur


def corners(
    first: Array, strides: Array, left: list[Array], along: list[Array]
) -> Iterator[tuple[Array, Array]]:
    """The entries of one packed grid that surround each point, with the weights that interpolate them."""
    for corner in itertools.product((0, 1), repeat=len(left)):
        index = first + sum((i + up) * stride for i, up, stride in zip(left, corner, strides, strict=True))
        shares = (share if up else 1 - share for share, up in zip(along, corner, strict=True))
        yield index, functools.reduce(jnp.multiply, shares)
