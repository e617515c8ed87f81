"""One local fit in a few columns, as a function that gives eta."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from jaxllq.definitions.families import Family, Gaussian
from jaxllq.estimators.automatic.smooth import smooth
from jaxllq.estimators.cross_validation import select_bandwidth
from jaxllq.estimators.fit import fit
from jaxllq.estimators.inputs.padding import pad, padded_length

Term = Callable[[np.ndarray], np.ndarray]

SMALLEST = 200  # rows and points are padded to this many, so that all small folds share their programs
MOST_ROWS = 2000  # in a fit whose cost is rows × points
_NODES = 24  # along each axis of a table


class Rows(NamedTuple):
    x: np.ndarray  # (n, d)
    y: np.ndarray  # per unit of size
    weight: np.ndarray


@dataclasses.dataclass(frozen=True)
class Smoother:
    family: Family
    bandwidth: Any  # None for `smooth`, "cv", or one for each column
    monotone: Any
    options: dict

    def __call__(self, rows: Rows, columns: list[int], offset: np.ndarray | None = None) -> Term:
        x, y, weight = rows.x[:, columns], rows.y, rows.weight
        if offset is not None and isinstance(self.family, Gaussian):
            y, offset = y - offset, None
        given, size = isinstance(self.bandwidth, np.ndarray), "weights"
        linear_time = given or (self.bandwidth is None and len(columns) == 1 and offset is None)
        if len(y) > MOST_ROWS and self.family.poolable and not linear_time:
            (x, y, weight), offset = _pooled(Rows(x, y, weight), offset)
            if self.family.size is not None:
                y, size = np.minimum(y, self.family.response_range[1]) * weight, self.family.size
        length = padded_length(len(y), SMALLEST)
        data: dict[str, Any] = {
            "x": pad(x, length),
            "y": pad(y, length, absent=True),
            size: pad(weight, length, absent=True),
            "offset": None if offset is None else pad(offset, length),
            "family": self.family,
        }
        if self.bandwidth is None:
            return functools.partial(_eta, smooth(**data, monotone=self.monotone))
        data |= {name: value for name, value in self.options.items() if value is not None}
        bandwidth = self.bandwidth[columns] if given else np.asarray(select_bandwidth(**data))
        return functools.partial(_eta, functools.partial(fit, **data, bandwidth=bandwidth))


def tabulated(term: Term, x: np.ndarray) -> Term:
    """The term interpolated on a grid over `x`, which is far cheaper than a fit at each row."""
    axes = [_nodes(column, _NODES) for column in x.T]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    table = RegularGridInterpolator(axes, term(grid.reshape(-1, len(axes))).reshape(grid.shape[:-1]))
    return functools.partial(_clipped, table, x.min(0), x.max(0))


def _eta(estimator: Callable[..., Any], x: np.ndarray) -> np.ndarray:
    return np.asarray(estimator(at=pad(x, padded_length(len(x), SMALLEST))).eta, float)[: len(x)]


def _clipped(table: Term, low: np.ndarray, high: np.ndarray, x: np.ndarray) -> np.ndarray:
    return table(np.clip(x, low, high))


def _nodes(column: np.ndarray, count: int) -> np.ndarray:
    """At most `count` values across a column, close both in rank and in distance."""
    values = np.unique(column)
    if len(values) <= count:
        return values
    place = np.linspace(0, 1, len(values)) + (values - values[0]) / np.ptp(values)
    return np.unique(np.interp(np.linspace(0, 2, count), place, values))


def _pooled(rows: Rows, offset: np.ndarray | None) -> tuple[Rows, np.ndarray | None]:
    """Rows that are close in x and in offset, averaged on the finest grid that leaves few enough."""
    columns = [*rows.x.T] + ([] if offset is None else [offset])
    for count in np.geomspace(MOST_ROWS ** (1 / len(columns)) * 2, 2, 25).astype(int):
        places = [np.searchsorted(_nodes(column, count + 1)[1:], column, "right") for column in columns]
        cell = np.unique(np.ravel_multi_index(places, [count + 1] * len(columns)), return_inverse=True)[1]
        if cell.max() < MOST_ROWS:
            break
    weight = np.bincount(cell, rows.weight)
    y, *centres = (np.bincount(cell, rows.weight * column) / weight for column in (rows.y, *columns))
    x = np.stack(centres[: rows.x.shape[1]], 1)
    return Rows(x, y, weight), None if offset is None else centres[-1]
