"""Nearest-neighbour bandwidths."""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.inputs.arrays import Values, as_numbers, cast, keep, namespace, precision, require
from jaxllq.inputs.ordering import bisect, in_order
from jaxllq.inputs.padding import call_at_points
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.points import flatten_points, read_at, with_axis
from jaxllq.inputs.rows import read_design
from jaxllq.inputs.units import read_units
from jaxllq.solver import schedule
from jaxllq.solver.compiling import compiled
from jaxllq.solver.planning import size_to_plan_for
from jaxllq.solver.problem import Point, Position
from jaxllq.solver.spread import spread


class _Weighted(NamedTuple):
    x: Position
    weight: Array


@follows_data
def nearest_neighbor_bandwidth(
    x: Values, at: Values, span: Values, *, trials: Values | None = None, weights: Values | None = None
) -> Array:
    """The smallest distance from each point that holds `span` of the total weight, as a `bandwidth`.

    Where that distance is 0, it is the distance to the next distinct x, or 1 if there is none. With several
    covariates, distance is the largest difference among the columns, each in its standard deviations.

    Args:
        x: Shape `(n,)` or `(n, d)`.
        at: Points of any shape, or `(..., d)`.
        span: A fraction above 0 and at most 1. It broadcasts against the points.
        trials: Each row counts `trials * weights` times.
        weights: Frequencies. A row of weight 0 is absent.

    Returns:
        The broadcast shape of `at` and `span`, in the units of `x`; `(..., d)` if `x` is `(n, d)`.
        Traced values that are not allowed give NaN.

    Examples:
        >>> nearest_neighbor_bandwidth([0, 1, 2, 10], [0, 10], 0.5).tolist()
        [1.0, 8.0]
    """
    dtype = precision(x, at, span, trials, weights)
    x, units = read_units(x)
    design = read_design(x, weights, trials, "trials", dtype)
    position, at_valid = read_at(at, units, dtype)
    span = as_numbers("span", span, dtype)
    ok = (span > 0) & (span <= 1)
    valid = require(ok, "span", span, "must be a fraction of the data, above 0 and at most 1", unit="index")
    point, valid, shape = flatten_points(
        position, with_axis(keep(ok, span, 1)), (at_valid, with_axis(valid)), "span", dtype
    )
    weight = keep(design.present, design.frequency) * keep(design.present, design.size)
    core = functools.partial(_bandwidths, has_axis=units.has_axis, one_span=span.size == 1)
    rows = cast(_Weighted(design.x, weight), dtype)
    if len(units.each) == 1:  # NumPy sorts several times as fast
        order = in_order(rows.x.column(0), rows.weight > 0)[1]
        rows = jax.tree.map(lambda column: namespace(column, order).take(column, order, 0), rows)
    return units.from_numbers(
        call_at_points(core, None, rows, (point, valid & design.valid), shape), span=True
    )


@compiled("has_axis", "one_span")
def _bandwidths(
    _: None, rows: _Weighted, points: tuple[Point, Array], *, has_axis: bool, one_span: bool
) -> Array:
    point, valid = points
    at, span = point.at, point.bandwidth
    # Rounding must not turn three rows of ten into four.
    needed = rows.weight.sum() * (span[:, 0] - 4 * jnp.finfo(span.dtype).eps)
    search = functools.partial(_along_line, one_span=one_span) if span.shape[1] == 1 else _in_box
    bandwidth = jnp.where(valid[:, None], search(rows, at, needed), jnp.nan)
    return bandwidth if has_axis else bandwidth[:, 0]


def _positive(distance: Array, next_distinct: Array) -> Array:
    return jnp.where(distance > 0, distance, jnp.where(jnp.isfinite(next_distinct), next_distinct, 1))


def _along_line(rows: _Weighted, at: Position, needed: Array, one_span: bool = False) -> Array:
    """Bisect the sorted rows for the run that holds enough weight and is best centred on each point."""
    x, weight = rows
    through, count, present = jnp.cumsum(weight), len(weight), jnp.count_nonzero(weight)

    def end_of_run(needed: Array, i: Array) -> Array:
        return jnp.maximum(i, bisect(lambda j: through[j] >= through[i] - weight[i] + needed, count))

    ends = None
    if one_span and size_to_plan_for(needed.shape[0]) * count.bit_length() > count:
        ends = jax.vmap(end_of_run, (None, 0))(needed[0], jnp.arange(count + 1))

    def bandwidth(at: Position, needed: Array) -> Array:
        def distance(i: Array) -> Array:
            signed = jax.tree.map(lambda part: part[i], x).minus(at)[0]
            return jnp.where(i < 0, -jnp.inf, jnp.where(i < present, signed, jnp.inf))

        def last(i: Array) -> Array:
            return end_of_run(needed, i) if ends is None else ends[i]

        i = bisect(lambda i: distance(last(i)) >= -distance(i), count)
        radius = jnp.minimum(distance(last(i)), -distance(i - 1))

        def next_distinct() -> Array:
            below = bisect(lambda i: distance(i) >= 0, count) - 1
            return jnp.minimum(-distance(below), distance(bisect(lambda i: distance(i) > 0, count)))

        return _positive(radius, lax.cond(schedule.in_any_lane(~(radius > 0)), next_distinct, lambda: radius))

    return jax.vmap(bandwidth)(at, needed)[:, None]


def _in_box(rows: _Weighted, at: Position, needed: Array) -> Array:
    sd = spread(rows.x, rows.weight / rows.weight.sum()).sd
    sd = jnp.where(sd > 0, sd, 1)

    def bandwidth(shared: tuple[_Weighted, Array], point: tuple[Position, Array]) -> Array:
        (rows, sd), (at, needed) = shared, point
        present = rows.weight > 0
        distance = jnp.where(present, jnp.max(jnp.abs(rows.x.minus(at)) / sd[None, :], 1), jnp.inf)
        order = jnp.argsort(distance)
        enough = jnp.minimum(jnp.sum(jnp.cumsum(rows.weight[order]) < needed), present.sum() - 1)
        return sd * _positive(distance[order[enough]], jnp.min(jnp.where(distance > 0, distance, jnp.inf)))

    return schedule.map_in_tiles(bandwidth, (rows, sd), (at, needed), rows.x.high.size)
