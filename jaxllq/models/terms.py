"""One local fit in a few columns, as a function that gives eta."""

import bisect
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from jaxllq.binning import pool
from jaxllq.families import Family
from jaxllq.inputs.arrays import whole
from jaxllq.inputs.ordering import inverse
from jaxllq.inputs.padding import pad, padded_length
from jaxllq.inputs.rows import read_sample
from jaxllq.inputs.weight_kinds import WeightKind
from jaxllq.local.cross_validation import select_bandwidth
from jaxllq.local.fit import fit
from jaxllq.smoothing.axis import cut
from jaxllq.smoothing.smooth import smooth
from jaxllq.solver.problem import Position

Term = Callable[[np.ndarray], np.ndarray]

SMALLEST = 200  # rows and points are padded to this many, so that all small folds share their programs
_BY_RANK = 0.75  # the share of a box's width that goes by rank
_NODES = 10  # along each axis of a table


class Training(NamedTuple):
    x: np.ndarray  # (n, d)
    y: np.ndarray  # per unit of size
    weight: np.ndarray
    weight_kind: WeightKind


@dataclasses.dataclass(frozen=True)
class Smoother:
    family: Family
    bandwidth: Any  # None for `smooth`, "cv", or one for each column
    monotone: Any
    options: dict

    def __call__(self, rows: Training, columns: list[int], offset: np.ndarray | None = None) -> Term:
        data: dict[str, Any] = {
            "x": rows.x[:, columns],
            "y": rows.y,
            "weights": rows.weight,
            "offset": offset,
        }
        if offset is not None and self.family.absorb_offset is not None and self.family.size is None:
            y, size = self.family.absorb_offset(rows.y, offset)
            data |= {"y": y, "weights": rows.weight * size, "offset": None}
        given, most = isinstance(self.bandwidth, np.ndarray), 4000 if len(columns) == 1 else 1000
        # Cross-validation is quadratic in the rows, and an offset costs `smooth` several passes.
        slow = not given and (self.bandwidth == "cv" or data["offset"] is not None)
        if slow and len(rows.y) > most and self.family.poolable:
            data, rows = _boxed(self.family, most, data), rows._replace(weight_kind="frequency")
        length = padded_length(len(data["y"]), SMALLEST)
        data = {name: pad(column, length, absent=True) for name, column in data.items() if column is not None}
        data["family"] = self.family
        if self.bandwidth is None:
            return functools.partial(
                _eta, smooth(**data, weight_kind=rows.weight_kind, monotone=self.monotone)
            )
        data |= {name: value for name, value in self.options.items() if value is not None}
        bandwidth = self.bandwidth[columns] if given else np.asarray(select_bandwidth(**data))
        return functools.partial(_eta, functools.partial(fit, **data, bandwidth=bandwidth))


def _boxed(family: Family, most: int, data: dict[str, Any]) -> dict[str, Any]:
    """The rows pooled in the finest grid, over x and any offset, that fills at most `most` boxes."""
    sample = read_sample(family=family, dtype=np.dtype(float), trials=None, **data)[0]
    places = np.array(
        [*map(_places, np.c_[whole(sample.x), *[sample.offset] * (sample.offset is not None)].T)]
    )

    def box_of_each(count: int) -> np.ndarray:
        return np.ravel_multi_index(tuple((places * count).astype(int)), [count] * len(places), "clip")

    counts = range(1, min(most, int(2 ** (60 / len(places)))) + 1)
    count = bisect.bisect_right(counts, most, key=lambda count: len(np.unique(box_of_each(count))))
    used, box = np.unique(box_of_each(count), return_inverse=True)
    boxes = pool(sample, box, len(used))
    data, total = {"x": boxes.x.high, "offset": boxes.offset}, boxes.y * boxes.weight
    if family.size is None or total.max() <= 1:  # such totals would be refused as proportions
        return data | {"y": boxes.y, "weights": boxes.weight}
    return data | {"y": total, family.size: boxes.weight}


def _places(column: Any) -> np.ndarray:
    present, size = np.ones(len(column), bool), len(column)
    rows = cut(Position(column), present, size, size, logarithmic=False, period=None, by_rank=_BY_RANK)
    return rows.slices.place[rows.index[inverse(rows.order)]]


def tabulated(term: Term, x: np.ndarray) -> Term:
    """The term interpolated between quantiles of `x`, which is cheaper than a fit at each of many rows."""
    levels = np.sin(np.linspace(0, np.pi / 2, _NODES)) ** 2  # closer in the tails, where rows are far apart
    axes = [np.unique(np.quantile(column, levels)) for column in x.T]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    table = RegularGridInterpolator(axes, term(grid.reshape(-1, len(axes))).reshape(grid.shape[:-1]))
    return functools.partial(_clipped, table, x.min(0), x.max(0))


def _eta(estimator: Callable[..., Any], x: np.ndarray) -> np.ndarray:
    return np.asarray(estimator(at=pad(x, padded_length(len(x), SMALLEST))).eta, float)[: len(x)]


def _clipped(table: Term, low: np.ndarray, high: np.ndarray, x: np.ndarray) -> np.ndarray:
    return table(np.clip(x, low, high))
