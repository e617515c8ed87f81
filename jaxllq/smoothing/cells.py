"""The finest cells, which are all that the automatic fit sees of the rows."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxllq.binning import cell_sums, pool
from jaxllq.inputs.arrays import cast, is_traced, keep, namespace
from jaxllq.inputs.ordering import inverse
from jaxllq.inputs.padding import padded_length
from jaxllq.smoothing.axis import BY_RANK, Axis, Cut, Slices, cut
from jaxllq.solver.problem import Position, Sample, Width

# By the number of covariates: the most slices along each, the fewest, and their number over √rows.
SLICES = {1: (2000, 2000, 1), 2: (100, 28, 1.5), 3: (50, 12, 0.8)}


class Options(NamedTuple):
    """What the user said of the covariates."""

    logarithmic: bool = False
    periods: tuple = (None,) * 3  # a number or None for each, as are
    min_bandwidths: tuple = (None,) * 3


class Cells(NamedTuple):
    """Rows pooled in a grid of slices. With one covariate, each slice is a cell."""

    sample: Sample  # one row for each occupied cell, in t, and then absent ones
    index: Any  # (d, cells): each cell's slice along each covariate
    slices: tuple[Slices, ...]
    axes: tuple[Axis, ...]
    rows: Any  # how many are present
    narrowest: Any  # (d,): the least bandwidth in t, or None
    neighbours: Any  # (3, cells): the pairs of neighbouring rows, and Σ s and √Σ s² of their scatter s

    @property
    def cyclic(self) -> tuple[bool, ...]:
        return tuple(axis.period is not None for axis in self.axes)

    @property
    def size(self) -> int:
        """The most slices along each covariate. The nodes of the grid are all their crossings."""
        return len(self.slices[0].t)

    @property
    def places(self) -> list[Any]:
        """Of the cells, along each covariate."""
        xp = namespace(self.index, self.slices[0].place)
        return [xp.asarray(each.place)[i] for each, i in zip(self.slices, self.index, strict=True)]

    def at_cells(self, values: Any) -> Any:
        """From values at the nodes, on the last axis."""
        return values if len(self.axes) == 1 else values[..., self._node]

    def at_nodes(self, values: Any) -> Any:
        """From amounts at the cells, on the last axis. A node that has no cell gets 0."""
        if len(self.axes) == 1:
            return values
        nothing = jnp.zeros((*values.shape[:-1], self.size ** len(self.axes)), values.dtype)
        return nothing.at[..., self._node].add(values)

    @property
    def _node(self) -> Any:
        return jnp.ravel_multi_index(tuple(self.index), [self.size] * len(self.axes), "clip")


class Assignment(NamedTuple):
    """The rows in the order in which they were pooled, with x in t, and the cell of each."""

    sample: Sample
    cell: Any
    groups: Width | None = None  # a bound on their number
    weight_variance: Any = None  # of weights that are relative, and 0 if they are frequencies
    levelled: Any = None  # True, inside one program, once the levels of their groups have been removed

    def by_group(self, column: Any) -> Any:
        return cell_sums(self.sample.group, int(self.groups or len(self.cell)))(column)


def slice_count(rows: Any, covariates: int) -> Any:
    most, fewest, rate = SLICES[covariates]
    xp = namespace(rows)
    return xp.clip(xp.floor(rate * xp.sqrt(xp.asarray(rows, np.float32))), fewest, most)


def into_cells(sample: Sample, options: Options) -> tuple[Cells, Assignment]:
    """The shapes depend on the length of the sample, and the values only on the rows that are present."""
    (length, covariates), dtype = sample.x.high.shape, sample.y.dtype
    length = max(length, 4) if is_traced(sample) else padded_length(length)
    size, present = min(length, int(slice_count(length, covariates))), sample.weight > 0
    rows = namespace(present).count_nonzero(present)
    cuts = cut_all(sample, options, size, slice_count(rows, covariates))
    if covariates == 1:
        order, t, cell, index = cuts[0].order, cuts[0].t[:, None], cuts[0].index, np.arange(size)[None]
    else:
        order, t, cell, index = _crossed(cuts, present, size, min(length, size**covariates))
    ordered = Sample(
        Position(t),
        *jax.tree.map(lambda column: namespace(column, order).take(column, order, mode="clip"), sample[1:]),
    )

    axes = tuple(each.axis for each in cuts)
    pooled = pool(ordered, cell, index.shape[1], scatter=True)
    cells = Cells(
        pooled._replace(x=Position(pooled.x.high)),
        cast(index, np.dtype(np.int32)),
        tuple(each.slices for each in cuts),
        axes,
        cast(rows, dtype),
        least_bandwidths(options, axes) if any(h is not None for h in options.min_bandwidths) else None,
        cast(_neighbours(ordered, cell, index.shape[1]), dtype) if length > size**covariates else None,
    )
    return cells, Assignment(ordered, cell)


def cut_all(sample: Sample, options: Options, size: int, most: Any) -> list[Cut]:
    def along(j: int) -> Cut:
        by_rank = BY_RANK if options.min_bandwidths[j] is None else 0  # a floor in x needs even widths in x
        scale: dict[str, Any] = {
            "logarithmic": options.logarithmic,
            "period": options.periods[j],
            "by_rank": by_rank,
        }
        return cut(sample.x.column(j), sample.weight > 0, size, most, **scale)

    return [along(j) for j in range(sample.x.high.shape[1])]


def least_bandwidths(options: Options, axes: tuple[Axis, ...]) -> Any:
    """In t, with 0 where there is none."""
    each = [
        cast(0 if h is None else h, axis.unit.dtype) / axis.unit
        for h, axis in zip(options.min_bandwidths, axes, strict=False)
    ]
    return namespace(*each).stack(each)


def _crossed(cuts: list[Cut], present: Any, size: int, count: int) -> tuple[Any, Any, Any, Any]:
    """An order in which neighbours are near, the rows' t and cells in it, and each cell's slices."""
    xp, rows = namespace(present, *(each.order for each in cuts)), len(present)
    key, within, columns = 0, 0, []
    for each in cuts:
        back = inverse(each.order)
        first = xp.searchsorted(each.index, xp.arange(size + 1, dtype=each.index.dtype)).astype(
            each.index.dtype
        )
        quarter = 4 * (xp.arange(rows) - first[each.index]) // xp.diff(first)[each.index]
        key, within = key * size + each.index[back], within * 4 + quarter[back]
        columns.append(each.t[back])
    key = keep(present, key, xp.asarray(key)[xp.argmax(present)])
    order = xp.argsort(key * 4 ** len(cuts) + within)
    key = key[order]
    cell = xp.cumsum(xp.diff(key, prepend=key[:1]) > 0)
    occupied = key[xp.minimum(xp.searchsorted(cell, xp.arange(count)), rows - 1)]
    index = [occupied // math.prod([size] * (len(cuts) - 1 - j)) % size for j in range(len(cuts))]
    return order, xp.stack(columns, 1)[order], cell, xp.stack(index)


def _neighbours(rows: Sample, cell: Any, count: int) -> Any:
    """The scatter of a pair is its squared difference over the sum of the reciprocal sizes."""
    xp = namespace(rows.y, rows.weight, rows.x.high)
    size = rows.weight / keep(rows.weight > 0, rows.frequency, 1)
    paired = (rows.x.high[1:] != rows.x.high[:-1]).any(1) & (size[1:] > 0) & (size[:-1] > 0)
    scatter = keep(
        paired, xp.diff(rows.y) ** 2 * (size[1:] / keep(paired, size[1:] + size[:-1], 1)) * size[:-1]
    )
    scale = xp.maximum(scatter.max(), np.finfo(scatter.dtype).tiny)  # fourth powers would overflow
    columns = paired.astype(scatter.dtype), scatter, (scatter / scale) ** 2
    pairs, total, squares = map(cell_sums(cell[1:], count), columns)
    return xp.stack([pairs, total, scale * xp.sqrt(squares + 1e-30)])
