"""Park's pseudo-data: extra rows that fill the gaps of a sparse design."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.families import FAMILIES
from jaxllq.inputs.arrays import (
    Values,
    all_hold,
    as_numbers,
    as_position,
    as_scalar,
    cast,
    is_positive,
    is_traced,
    keep,
    namespace,
    precision,
    require,
)
from jaxllq.inputs.padding import pad_rows, padded_length
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.rows import read_column, read_sample
from jaxllq.inputs.units import read_units
from jaxllq.kernels import Kernel
from jaxllq.local.fit import fit
from jaxllq.local.neighbors import nearest_neighbor_bandwidth
from jaxllq.local.results import as_columns
from jaxllq.solver.compiling import compiled
from jaxllq.solver.problem import Position, Sample

METHODS = ("constant", "midpoint", "linear", "nearest_pilot", "fixed_pilot")
MOST_SLOTS = 10**7


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class PseudoData:
    """An augmented sample, to pass to `fit`: the original rows, the added ones, then rows of weight 0.

    A wholly concrete call gives float64 NumPy arrays, so that `x` loses no digits.

    Attributes:
        x: The positions. Added rows are in increasing order.
        y: Successes, which are fractions in added rows.
        trials: 1 in added rows.
        weights: 1 in added rows, and 0 in the padding.
        count: The number of rows added. If traced input was not allowed it is -1, and the rest is NaN.
    """

    x: Array
    y: Array
    trials: Array
    weights: Array
    count: Array

    def to_dict(self) -> dict[str, np.ndarray]:
        """The rows as NumPy columns, from which pandas or polars can make a frame."""
        return as_columns(self, "x", "y", "trials", "weights")


@follows_data
def pseudo_data(
    x: Values,
    y: Values,
    bandwidth: Values,
    *,
    method: str = "constant",
    r: float = 3,
    trials: Values | None = None,
    weights: Values | None = None,
    bounds: Values | None = None,
    min_bandwidth: Values | None = None,
    kernel: str | Kernel = "tricube",
    shrinkage: Values = 1.0,
) -> PseudoData:
    """Add rows to a binomial sample until every window holds at least ⌊r⌋ (Park 2007).

    A gap of length S gets ⌊r S / 2h⌋ evenly spaced rows, or ⌊r S / h⌋ if it comes within h of a bound
    (Hall and Turlach 1997). These counts are step functions of h, and not monotone ones, so a derivative
    in the bandwidth holds only between the steps.

    Args:
        x: Shape `(n,)`. Any order, and ties are allowed.
        y: Successes out of `trials`.
        bandwidth: The scalar h that will be given to `fit`.
        method: The added responses, Park's M1 to M5. "constant" is ½. "midpoint" is the mean of the two
            neighbouring proportions, and "linear" interpolates them; tied rows are pooled.
            "nearest_pilot" is a local linear fit with the span h / (b - a), and "fixed_pilot" one with h.
        r: The least number of rows in a window. Static.
        trials: 1 by default.
        weights: Frequencies. A row of weight 0 is absent, and closes no gap.
        bounds: The design interval (a, b), by default the data's range. Static, and required if the rows
            are traced.
        min_bandwidth: The smallest bandwidth to leave room for. Static, and required if the bandwidth is
            traced. The result has n + ⌊r (b - a) / min_bandwidth⌋ + 1 rows.
        kernel: Of the pilot fits.
        shrinkage: Of the pilot fits.

    Examples:
        >>> data = pseudo_data([0.0, 0.1, 0.9, 1.0], [0, 0, 1, 1], 0.35)
        >>> int(data.count), data.x[4:7].round(2).tolist()
        (6, [0.21, 0.33, 0.44])
    """
    if method not in METHODS:
        raise ValueError(f"`method` must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    dtype = precision(x, y, bandwidth, trials, weights)
    x, units = read_units(x)
    sample, valid = read_sample(x, y, FAMILIES["binomial"], dtype, trials=trials, weights=weights)
    count, covariates = sample.x.high.shape
    if covariates > 1:
        raise ValueError(f"`x` has {covariates} columns, but pseudo-data are defined for one covariate.")
    units = units.of_one()
    bounds, bandwidth, min_bandwidth = (
        units.to_numbers("bounds", bounds),
        units.to_numbers("bandwidth", bandwidth, span=True),
        units.to_numbers("min_bandwidth", min_bandwidth, span=True),
    )
    given = {"x": x, "y": y, "trials": trials, "weights": weights}
    rows = {name: read_column(name, 1 if v is None else v, count, dtype) for name, v in given.items()}
    low, high, inside = _read_bounds(bounds, rows["x"], sample.weight > 0, dtype)
    r = _static("r", r)
    h, slots, room = _read_bandwidth(bandwidth, min_bandwidth, r * (high - low), dtype)
    valid = all_hold(valid, inside, room)

    length, concrete = (high - low) or 1.0, not is_traced(sample, h)
    layout = cast((as_position("bounds", [low], dtype), length, float(high > low), h / length, r), dtype)
    placed: Any = _place(
        pad_rows(sample) if concrete else sample,
        *layout,
        slots=padded_length(slots) if concrete else slots,
        method=method if method in METHODS[:3] else "constant",
    )
    place, y_added, added = placed
    if not is_traced(place):
        place, y_added, added = np.asarray(place, float), np.asarray(y_added, float), np.asarray(added)
    x_added, y_added, used = low + (high - low) * place[:slots], y_added[:slots], np.arange(slots) < added

    if method.endswith("pilot"):
        data = {"x": rows["x"], "at": x_added, "trials": trials, "weights": weights}
        if method == "nearest_pilot":
            h = nearest_neighbor_bandwidth(**data, span=keep(h < length, h / length, 1))
        pilot = fit(**data, y=y, bandwidth=h, family="binomial", kernel=kernel, shrinkage=shrinkage).mean
        y_added = pilot if is_traced(pilot) else np.asarray(pilot, float)

    def joined(name: str, more: Any) -> Array:
        return keep(valid, namespace(rows[name], more).concatenate([rows[name], more]), np.nan)

    return PseudoData(
        units.from_numbers(joined("x", x_added)),
        joined("y", keep(used, y_added, 0.5)),
        joined("trials", np.ones(slots)),
        joined("weights", keep(used, np.ones(slots))),
        keep(valid, added, -1),
    )


def _static(name: str, value: Any) -> float:
    if is_traced(value):
        raise TypeError(f"`{name}` fixes the length of the result, so it cannot be traced. Make it static.")
    number = as_scalar(name, value, np.dtype(float))
    require(is_positive(number, number.dtype), name, number, "must be positive and finite")
    return float(number)


def _read_bounds(bounds: Any, x: Any, present: Any, dtype: np.dtype) -> tuple[float, float, Any]:
    if is_traced(bounds) or (bounds is None and is_traced(x, present)):
        raise ValueError(
            "`bounds` must be a static pair (a, b) when the rows are traced. Pass bounds=(a, b)."
        )
    if bounds is None:
        return x[present].min(), x[present].max(), np.True_
    ends = as_numbers("bounds", bounds, dtype)
    if ends.shape != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise ValueError(f"`bounds` must be two finite numbers (a, b) with a < b, not {bounds!r}.")
    low, high = map(float, ends)
    # A row on a bound may have been rounded to float32, and so past it.
    within = (x >= min(low, float(dtype.type(low)))) & (x <= max(high, float(dtype.type(high))))
    return low, high, require(within | ~present, "x", x, f"`bounds` is ({low:g}, {high:g}). Widen them")


def _read_bandwidth(bandwidth: Any, smallest: Any, reach: float, dtype: np.dtype) -> tuple[Any, int, Any]:
    """The bandwidth, the number of slots, and whether a traced bandwidth fits them."""
    h = as_scalar("bandwidth", bandwidth, dtype)
    positive = require(is_positive(h, dtype), "bandwidth", h, "must be positive and finite")
    if smallest is None and is_traced(h):
        raise ValueError("`min_bandwidth` is required when `bandwidth` is traced. Pass the smallest you use.")
    smallest = _static("min_bandwidth", h if smallest is None else smallest)
    rule = f"`min_bandwidth` is {smallest:g}, which leaves too little room. Lower `min_bandwidth`"
    room = require(h >= smallest * (1 - 1e-6), "bandwidth", h, rule) & positive
    slots = math.floor(reach / smallest) + 1
    if slots > MOST_SLOTS:
        raise ValueError(f"A `bandwidth` of {smallest:g} needs room for {slots:,} rows. Check its unit.")
    return keep(room, h, smallest), slots, room


@compiled("slots", "method")
def _place(
    sample: Sample, low: Position, length: Array, end: Array, h: Array, r: Array, *, slots: int, method: str
) -> tuple[Array, Array, Array]:
    """Positions and responses for each slot, and how many are used, with the bounds moved to [0, end]."""
    x = jnp.where(sample.weight > 0, jnp.clip(sample.x.minus(low)[:, 0] / length, 0, end), jnp.inf)
    order = jnp.argsort(x)
    x, y, weight = x[order], sample.y[order], sample.weight[order]
    knots = jnp.concatenate([jnp.zeros(1, x.dtype), jnp.where(weight > 0, x, end), end[None]])
    gaps = jnp.diff(knots)

    # A gap of a whole number of spacings gets that many rows, whichever way it was rounded.
    slack = 1e-11 if x.dtype == jnp.float64 else 5e-7
    interior = (knots[:-1] >= h - slack) & (knots[1:] <= end - h + slack)
    per_gap = jnp.floor(r * (gaps + slack) / jnp.where(interior, 2 * h, h)).astype(int)
    through = jnp.cumsum(jnp.where(gaps > 0, per_gap, 0))
    slot = jnp.arange(slots)
    gap = jnp.minimum(jnp.searchsorted(through, slot, side="right"), len(gaps) - 1)
    used = slot < through[-1]
    along = jnp.where(used, 1 - (through[gap] - slot).astype(x.dtype) / (per_gap[gap] + 1).astype(x.dtype), 0)

    response = jnp.full_like(along, 0.5)
    if method != "constant":
        tie = jnp.cumsum(jnp.concatenate([jnp.zeros(1, bool), x[1:] != x[:-1]]))
        successes, size = (jax.ops.segment_sum(v, tie, len(x))[tie] for v in (weight * y, weight))
        proportion = successes / jnp.where(size > 0, size, 1)
        last = jnp.count_nonzero(weight).astype(gap.dtype) - 1
        before, after = proportion[jnp.clip(gap - 1, 0, last)], proportion[jnp.minimum(gap, last)]
        response = jnp.clip(before + (after - before) * (along if method == "linear" else 0.5), 0, 1)
    return jnp.where(used, knots[gap] + along * gaps[gap], 0), response, jnp.minimum(through[-1], slots)
