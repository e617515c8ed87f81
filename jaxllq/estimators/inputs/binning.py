"""Replacing many rows by a few weighted ones, where the log-likelihood is linear in y."""

import bisect
from typing import Any

import jax
import numpy as np

from jaxllq.definitions.families import Family, Poisson
from jaxllq.estimators.inputs.arrays import as_position, cast, keep, namespace
from jaxllq.solver.problem import Position, Sample


def with_offset_as_exposure(family: Family, sample: Sample) -> Sample:
    if sample.offset is None or not isinstance(family, Poisson):
        return sample
    exposure = namespace(sample.offset).exp(sample.offset)
    return sample._replace(y=sample.y / exposure, weight=sample.weight * exposure, offset=None)


def can_pool(family: Family, sample: Sample) -> bool:
    plain = sample.offset is None or isinstance(family, Poisson)
    return family.poolable and plain and sample.group is None


def can_bin(family: Family, sample: Sample) -> bool:
    return can_pool(family, sample) and sample.x.high.shape[1] == 1


def whole(x: Position) -> Any:
    """Both parts together, in float64 if they are concrete."""
    high = x.high.astype(float, copy=False) if namespace(x.high) is np else x.high
    return high if x.low is None else high + x.low


def exact(x: Position) -> Any:
    """One covariate as a vector."""
    return whole(x)[:, 0]


def linear_bins(sample: Sample, origin: Any, step: Any, count: int, scatter: bool) -> Sample:
    """Share each row between its two neighbours on the grid `origin + step * arange(count)`."""
    place = (exact(sample.x) - origin) / step
    xp = namespace(place)
    cell = xp.clip(place, 0, count - 2).astype(int)
    return _shared(sample, cell, place - cell, origin + step * xp.arange(count), scatter)


def sparse_bins(sample: Sample, x: np.ndarray, step: float, scatter: bool) -> Sample:
    """`linear_bins` at the concrete values `x`, keeping only the grid points that rows are near."""
    lowest = x.min()
    place = (x - lowest) / step
    cell = np.floor(place)
    if cell.max() < len(x):
        index = cell.astype(np.intp)
        used = np.flatnonzero(np.bincount(index))
        nodes = np.union1d(used, used + 1)
        lookup = np.zeros(nodes[-1] + 1, np.intp)
        lookup[nodes] = np.arange(len(nodes))
        index = index if len(nodes) == len(lookup) else lookup[index]
    else:
        used = np.unique(cell)
        nodes = np.union1d(used, used + 1)
        index = np.searchsorted(nodes, cell)
    along = place - cell if namespace(sample.x.high) is np else (exact(sample.x) - lowest) / step - cell
    return _shared(sample, index, along, lowest + step * nodes, scatter)


def pooled(sample: Sample, cells: int, logarithmic: bool) -> Sample:
    """Concrete rows pooled at their centres, in cells that are short both in rank and in x, or log x."""
    x = exact(sample.x)
    seen = x if sample.weight.all() else x[sample.weight > 0]
    some = np.sort(seen[:: max(1, len(seen) // (8 * cells))])
    even = np.linspace(seen.min(), seen.max(), cells // 2)
    if logarithmic and seen.max() > 0:  # a control keeps a cell to itself
        even = np.r_[seen.min(), np.geomspace(seen[seen > 0].min(), seen.max(), cells // 2 - 1)]
    edges = np.union1d(some[:: 2 * len(some) // cells + 1], even)
    cell, count = np.searchsorted(edges[1:], x, "right"), len(edges)
    sums = [np.bincount(cell, column, count) for column in _columns(sample, True)]
    centres = edges + np.bincount(cell, sample.weight * (x - edges[cell]), count) / keep(
        sums[0] > 0, sums[0], 1
    )
    return _as_rows(sample, centres[:, None], sums)


def boxed(sample: Sample, most: int, most_scattered: int) -> Sample:
    """Concrete rows pooled in the finest grid, over the covariates and any offset, that fills `most` boxes.

    Up to `most_scattered` boxes keep their scatter. More show the dispersion well enough by their means.
    """
    rows = jax.tree.map(lambda column: column[sample.weight > 0], sample)
    columns = [*whole(rows.x).T] + ([] if rows.offset is None else [rows.offset])
    places = np.array([_place(column) for column in columns])

    def boxes(count: int) -> np.ndarray:
        return np.ravel_multi_index(tuple((places * count).astype(int)), [count] * len(columns))

    counts = range(1, min(most, int(2 ** (60 / len(columns)))) + 1)
    count = bisect.bisect_right(counts, most, key=lambda count: len(np.unique(boxes(count))))
    used, box = np.unique(boxes(count), return_inverse=True)
    sums = [np.bincount(box, column) for column in _columns(rows, len(used) <= most_scattered)]
    centres = np.stack(
        [np.bincount(box, rows.weight * np.float64(column)) / sums[0] for column in columns], 1
    )
    result = _as_rows(rows, centres[:, : rows.x.high.shape[1]], sums)
    if rows.offset is None:
        return result
    return result._replace(offset=cast(centres[:, -1].repeat(len(result.y) // len(used)), rows.y.dtype))


def _place(column: np.ndarray) -> np.ndarray:
    """From 0 to just under 1: mostly a value's rank, and partly its distance along the range."""
    values = np.unique(np.r_[column[:: 1 + len(column) // 2000], column.min(), column.max()])
    by_rank = np.interp(column, values, np.linspace(0, 1, len(values)))
    return (3 * by_rank + (column - values[0]) / (np.ptp(values) or 1)) / (4 + 1e-6)


def _columns(sample: Sample, scatter: bool) -> list[Any]:
    """What is summed. Squares are taken about one of the responses, so that a large level does not cancel."""
    if not scatter:
        return [sample.weight, sample.weight * sample.y]
    excess = sample.y - _level(sample)
    return [sample.weight, sample.weight * sample.y, sample.frequency, sample.weight * excess**2]


def _level(sample: Sample) -> Any:
    return sample.y[sample.weight.argmax()]


def _shared(sample: Sample, cell: Any, along: Any, nodes: Any, scatter: bool) -> Sample:
    def share(column: Any) -> Any:
        xp = namespace(column, along)
        total, onward = (
            xp.bincount(cell, part, len(nodes)) if xp is np else jax.ops.segment_sum(part, cell, len(nodes))
            for part in (column, column * along)
        )
        return xp.maximum(total - onward, 0 if column is sample.weight else -np.inf) + xp.roll(onward, 1)

    return _as_rows(sample, nodes[:, None], [share(column) for column in _columns(sample, scatter)])


def _as_rows(sample: Sample, x: Any, sums: list[Any]) -> Sample:
    """A bin is one row of its total size. With scatter it is two, at its mean ± sd, to keep Pearson's sum."""
    weight, xp = sums[0], namespace(*sums)
    filled = weight > 0
    divisor = keep(filled, weight, 1)
    y, frequency = keep(filled, sums[1] / divisor, _level(sample)), filled
    if len(sums) > 2:
        variance = sums[3] / divisor - (y - _level(sample)) ** 2
        sd = keep(variance > 0, xp.sqrt(keep(variance > 0, variance, 1)))
        x, y = namespace(x).repeat(x, 2, 0), xp.stack([y - sd, y + sd], 1).ravel()
        weight, frequency = xp.repeat(weight / 2, 2), xp.repeat(keep(filled, sums[2]) / 2, 2)
    dtype = sample.y.dtype
    return cast(Sample(as_position("x", x, dtype), y, weight, frequency, None), dtype)
