"""Rows into cells.

Where the log-likelihood is linear in y, one row with a cell's total size and mean response has the
likelihood of all the rows in it. Any other family pools `Sample.linearised`, anew at each pass.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxllq.families import Family
from jaxllq.inputs.arrays import as_position, cast, is_traced, keep, namespace, whole
from jaxllq.solver.problem import Position, Sample

_BUCKET = 1024  # rows that are added up at a time when traced, as a longer float32 sum loses digits
_BLOCK = 2**16  # known rows that are binned at a time, so that the temporaries stay in the cache
_LONG_RUNS = 8  # rows in a cell, from which NumPy adds sorted rows faster by runs


def pool(
    sample: Sample,
    cell: Any,
    count: int,
    *,
    scatter: bool = False,
    onward: Any = None,
    at: Any = None,
    refined: bool = True,
) -> Sample:
    """One row for each of `count` cells, from concrete or traced rows. An empty cell is an absent row.

    Args:
        sample: The rows. An offset is averaged like a covariate.
        cell: Each row's, from 0.
        count: Static.
        scatter: Whether to keep the number of rows and their variance, which estimate a dispersion.
            Otherwise a cell counts as one row of its total size.
        onward: The share of each row that goes to the next cell instead, for linear binning.
        at: The cells' positions, `(count, d)`. By default, their centres of weight.
        refined: Whether traced means get a second pass, which cells of a few thousand rows can do without.
    """
    dtype, traced = sample.y.dtype, is_traced(sample, cell, onward)
    xp, cells = jnp if traced else np, [cell] if onward is None else [cell, cell + 1]

    def split(amount: Any) -> list[Any]:
        moved = None if onward is None else amount * onward
        return [amount] if moved is None else [amount - moved, moved]

    adders = [cell_sums(index, count) for index in cells]

    def total(parts: list[Any]) -> Any:
        return sum(add(part) for add, part in zip(adders, parts, strict=True))

    weights = split(sample.weight)
    weight = total(weights)
    filled, divisor = weight > 0, keep(weight > 0, weight, 1)

    def mean(column: Any) -> Any:
        sums = total([w * column for w in weights])
        rough = keep(filled, sums / divisor, sums.sum() / weight.sum())  # an empty cell gets the overall mean
        if not (traced and refined):
            return rough
        # The second pass sums small residuals, and so restores the digits that float32 lost in the first.
        rough = lax.stop_gradient(rough)
        return rough + total([w * (column - rough[i]) for w, i in zip(weights, cells, strict=True)]) / divisor

    y, frequency, variance = mean(sample.y), filled, None
    if scatter:
        squares = [(sample.y - y[i]) ** 2 for i in cells]
        squares = squares if sample.scatter is None else [s + sample.scatter for s in squares]
        variance = total([w * s for w, s in zip(weights, squares, strict=True)]) / divisor
        frequency = keep(filled, total(split(sample.frequency)))
    if at is None:
        at = xp.stack([mean(column) for column in whole(sample.x).T], 1)
    offset = None if sample.offset is None else mean(sample.offset)
    return cast(Sample(as_position("x", at, dtype), y, weight, frequency, offset, scatter=variance), dtype)


def cell_sums(cell: Any, count: int) -> Callable[[Any], Any]:
    """A function that adds up a column within each cell."""
    in_runs = not is_traced(cell) and len(cell) > _LONG_RUNS * count and np.all(cell[1:] >= cell[:-1])
    if in_runs:
        edges = np.searchsorted(cell, np.arange(count + 1))
        filled = np.flatnonzero(np.diff(edges))

    def add(column: Any) -> Any:
        if is_traced(cell, column):
            bucket = max(_BUCKET, 4 * count)
            return jax.ops.segment_sum(
                column, cell, count, bucket_size=bucket if len(cell) > bucket else None
            )
        if in_runs:
            return np.bincount(filled, np.add.reduceat(column, edges[filled], dtype=float), count)
        return np.bincount(cell, column, count)

    return add


def without_offset(family: Family, sample: Sample) -> Sample:
    """The same likelihood with no offset, if the family can absorb one."""
    if sample.offset is None or family.absorb_offset is None:
        return sample
    y, size = family.absorb_offset(sample.y, sample.offset)
    return sample._replace(y=y, weight=sample.weight * size, offset=None)


def can_pool(family: Family, sample: Sample) -> bool:
    """Whether `pool` loses nothing but x, once the sample is `without_offset`."""
    plain = sample.offset is None or family.absorb_offset is not None
    return family.poolable and plain and sample.group is None and sample.multiplier is None


def exact(x: Position) -> Any:
    """One covariate as a vector."""
    return whole(x)[:, 0]


def linear_bins(family: Family, sample: Sample, origin: Any, step: Any, count: int) -> Sample:
    """Share each row between its two neighbours on the grid `origin + step * arange(count)`."""
    place = (exact(sample.x) - origin) / step
    xp = namespace(place)
    left = xp.clip(xp.floor(place), 0, count - 2)
    nodes = origin + step * xp.arange(count, dtype=place.dtype)
    return _shared(family, sample, left.astype(int), xp.clip(place - left, 0, 1), nodes)


def sparse_bins(family: Family, sample: Sample, known: Sample, step: float) -> Sample:
    """`linear_bins` from the lowest row, keeping only the grid points that the `known` rows are near."""
    rounded = keep(known.weight > 0, known.x.high[:, 0], np.inf)
    origin = exact(known.x.map(operator.itemgetter(np.flatnonzero(rounded == rounded.min())))).min()
    origin = origin if abs(origin) < 2**40 * step else 0.0  # so far a row would round the others together
    if is_traced(sample) or len(sample.y) < 2 * _BLOCK:
        return _near_rows(family, sample, known, origin, step)
    blocks = (
        jax.tree.map(operator.itemgetter(slice(i, i + _BLOCK)), sample)
        for i in range(0, len(sample.y), _BLOCK)
    )
    parts = [_near_rows(family, block, block, origin, step) for block in blocks if block.weight.any()]
    joined = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
    return _near_rows(family, joined, joined, origin, step)


def _near_rows(family: Family, sample: Sample, known: Sample, origin: float, step: float) -> Sample:
    place = (exact(known.x) - origin) / step
    place = keep(known.weight > 0, place, place[known.weight.argmax()])
    cell = np.floor(place)
    lowest, highest = cell.min(), cell.max()
    if highest - lowest < 4 * len(cell):
        index = (cell - lowest).astype(np.intp)
        used = np.zeros(int(highest - lowest) + 2, bool)
        used[index] = True
        used[1:] |= used[:-1]
        nodes = lowest + np.flatnonzero(used)
        index = index if len(nodes) == len(used) else (np.cumsum(used) - 1)[index]
    else:
        nodes = np.union1d(cell, np.maximum(cell + 1, np.nextafter(cell, np.inf)))
        index = np.searchsorted(nodes, cell)
    along = place - cell if namespace(sample.x.high) is np else (exact(sample.x) - origin) / step - cell
    return _shared(family, sample, index, along, origin + step * nodes)


def _shared(family: Family, sample: Sample, cell: Any, along: Any, nodes: Any) -> Sample:
    sample = without_offset(family, sample)
    along = cast(along, sample.y.dtype) if is_traced(sample, along) else along
    scatter = family.dispersion_rule.reads_scatter
    return pool(sample, cell, len(nodes), scatter=scatter, onward=along, at=nodes[:, None])
