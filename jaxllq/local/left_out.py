"""Leaving out each distinct x along one covariate, in linear time.

The rows are pooled in cells that are a small share of the bandwidth wide, so every window holds a fixed
number of cells. Some rows are knots, which are fitted without themselves. Between them the full fit is
interpolated, and a row is taken out of it by one Newton step. Any row for which that is too rough is then
fitted as a knot is. Where rows are sparse each is a cell and a knot, and the result is exact.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.binning import cell_sums, pool, without_offset
from jaxllq.families import Family
from jaxllq.inputs.arrays import take
from jaxllq.inputs.ordering import in_order, inverse
from jaxllq.solver import prior, schedule
from jaxllq.solver.batching import fit_points
from jaxllq.solver.compiling import compiled
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.window import Overall

ERROR = 0.012  # in standard errors, that the step, the interpolation and the cells may each add
LEVERAGE = 5  # times that error, beyond which a row is not taken out by one step
FEWEST_CELLS = 8  # on one side of a point, without which a slope could rest on the rows within a cell
SWAMPING = 0.999  # a row's share of its cell, beyond which the others would be lost to rounding
TREND = 0.04  # of the dispersion, that the slope within cells may add to it
TILES = 64  # parts in which the rows that need a fit are worked through,
LEAST_TILE = 100  # each of at least so many


class Fineness(NamedTuple):
    """Pooling adds noise of about 0.5 / `cells` standard errors, and a bias in its square."""

    cells: int  # in one bandwidth
    knots: int
    error: float = ERROR
    checked: bool = True
    in_range: bool = False  # whether `cells` counts those along the whole range instead
    or_exact: bool = False  # whether cells that fail their check give way to all rows, or to the finest
    every_row: bool = False  # whether each is fitted, as a dispersion without it cannot be interpolated


FOR_SEARCH = Fineness(16, 8, 0.05, False)  # near the best bandwidth the bias is small, so these suffice
FINE, FINEST = Fineness(128, 32), Fineness(1024, 512, checked=False)


class Distinct(NamedTuple):
    """One row for each distinct x, in order, and then absent ones at the last x."""

    rows: Sample
    origin: Position
    t: Array  # x less the origin
    overall: Overall
    of_row: Array  # which each of the user's rows is


@compiled()
def distinct(model: Model, sample: Sample) -> Distinct:
    sample, count = without_offset(model.family, sample), len(sample.y)
    x, order, last = in_order(sample.x.column(0), sample.weight > 0)
    new = functools.reduce(
        jnp.logical_or, (jnp.diff(part, prepend=part[:1]) != 0 for part in jax.tree.leaves(x))
    )
    rank = jnp.cumsum(new, dtype=jnp.int32)
    index, first = rank[inverse(order)], _firsts(rank)
    rows = pool(sample, index, count, scatter=True, at=sample.x.high)._replace(
        x=x.map(lambda part: part[first, None])
    )
    origin = lax.stop_gradient(x.map(lambda part: part[last // 2]))
    return Distinct(rows, origin, rows.x.column(0).minus(origin), prior.overall(model, sample), index)


def _firsts(rank: Array) -> Array:
    """Where each value of a sorted `rank` first occurs, and the last index for those that do not."""
    count = len(rank)
    return (
        jnp.full(count, count - 1, jnp.int32)
        .at[rank]
        .min(np.arange(count, dtype=np.int32), indices_are_sorted=True)
    )


def _spanned(line: Distinct, bandwidth: Array) -> Array:
    """The bandwidth, or the rows' extent if that is less."""
    return jnp.minimum(bandwidth, line.t[-1] - line.t[0] + 1e-30)


def _steps(t: Array, width: Array) -> Array:
    """How many edges of a grid lie between each row and the one before."""
    whole = jnp.floor(lax.stop_gradient(t / width))
    return jnp.diff(whole, prepend=whole[:1])


def left_out(model: Model, line: Distinct, bandwidth: Array, fineness: Fineness) -> Polynomial:
    """The fit at each distinct x without it. Cells that prove too coarse give way to finer ones or none."""
    fits, fine = _from_cells(model, line, bandwidth, fineness)
    if not fineness.checked:
        return fits

    def finer() -> Polynomial:
        if fineness.or_exact:
            return _from_all_rows(model, line.rows, bandwidth)
        return _from_cells(model, line, bandwidth, FINEST)[0]

    return schedule.unless(fine, fits, finer)


@compiled()
def _from_all_rows(model: Model, rows: Sample, bandwidth: Array) -> Polynomial:
    each = jnp.full_like(rows.x.high, bandwidth)
    return fit_points(model, rows, Point(rows.x, each, left_out=jnp.arange(len(each))))


@compiled("fineness")
def _from_cells(
    model: Model, line: Distinct, bandwidth: Array, fineness: Fineness
) -> tuple[Polynomial, Array]:
    """With whether they were fine enough."""
    present, count = line.rows.weight > 0, len(line.t)
    point, enough = _windows(model, line, bandwidth, fineness)
    fit_at = jax.jit(lambda index: fit_points(model, None, jax.vmap(point)(index)))
    size = min(max(count // TILES, LEAST_TILE), count)
    steps = _steps(line.t, _spanned(line, bandwidth) / fineness.knots)
    ends = jnp.append((steps[1:] > 1) | ~present[1:], True) | (np.arange(count) == 0)
    is_knot = present & ((steps > 0) | ends)

    def phase(carry: tuple, first: Array) -> tuple[tuple, None]:
        needed, known, fine = carry
        fits = schedule.map_where(fit_at, needed, size)

        def from_knots() -> tuple:
            between, rough, fine = _between(
                model.family, line, fits, is_knot, _spanned(line, bandwidth), fineness
            )
            fine = (fine & enough) | (not fineness.checked)
            return (
                present & ~is_knot & (rough | fineness.every_row) & fine,
                schedule.chosen(is_knot, fits, between),
                fine,
            )

        return lax.cond(first, from_knots, lambda: (needed, schedule.chosen(needed, fits, known), fine)), None

    shapes = jax.eval_shape(fit_at, np.zeros(size, int))
    blank = jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape[1:]), leaf.dtype), shapes)
    return lax.scan(phase, (is_knot, blank, jnp.array(True)), jnp.array([True, False]))[0][1:]


def _windows(model: Model, line: Distinct, bandwidth: Array, fineness: Fineness) -> tuple[Any, Array]:
    """A function from the index of a distinct x to its point, and whether every window has enough cells.

    A point sees the rows themselves if they fit in its window, and otherwise the cells less its own row.
    """
    rows, count = line.rows, len(line.t)
    reach = math.ceil(fineness.cells * model.kernel.reach) + 1
    t, step, width = line.t, _spanned(line, bandwidth) / fineness.cells, 2 * reach + 1
    if fineness.in_range:
        reach = width = fineness.cells
        t, step = t - t[0], jnp.maximum(t[-1] - t[0], 1e-30) / (width - 0.01)
    cell = jnp.cumsum(_steps(t, step) > 0, dtype=jnp.int32)
    # Positions are kept from each cell's first row, which loses no digits.
    first = _firsts(cell)
    start = rows.x.map(lambda part: part[first])
    own = rows._replace(x=Position(jax.vmap(Position.minus)(rows.x, start.map(lambda part: part[cell]))))
    cells = pool(own, cell, count, scatter=True, refined=False), start
    tables = jax.tree.map(
        lambda *pair: jnp.concatenate(pair), cells, (own._replace(x=Position(0 * own.x.high)), rows.x)
    )
    members = cell_sums(cell, count)(jnp.sign(rows.weight))
    size, events = rows.weight.sum(), jnp.sum(rows.weight * rows.y)

    def within(places: Array, shift: int, distance: Array) -> Array:
        """Whether either of the entries that lie `shift` away is so near."""
        padded = jnp.pad(places, shift, constant_values=(-np.inf, np.inf))
        return (places - padded[: -2 * shift] < distance) | (padded[2 * shift :] - places < distance)

    places = jnp.where(rows.weight > 0, line.t, np.inf)
    pooled = (within(places, reach, 1.001 * model.kernel.reach * bandwidth)) | fineness.in_range
    spread_out = within(jnp.where(members > 0, places[first], np.inf), FEWEST_CELLS, 0.8 * bandwidth)[cell]

    def point(i: Array) -> Point:
        row, near, in_cells = jax.tree.map(lambda column: take(column, i), (own, cell, pooled))
        near = jnp.where(in_cells, near, i.astype(near.dtype))
        middle = jnp.minimum(near, reach)
        index = near - middle + np.arange(width, dtype=np.int32)
        chosen = jnp.minimum(index, count - 1) + jnp.where(in_cells, 0, count)
        window, base = jax.tree.map(lambda column: take(column, chosen), tables)
        less = _less(jax.tree.map(lambda column: column[middle], window), row, in_cells & (members[near] > 1))
        window = jax.tree.map(lambda column, value: column.at[middle].set(value), window, less)
        window = window._replace(
            x=Position(base.high, window.x.high + (0 if base.low is None else base.low)),
            weight=jnp.where(index < count, window.weight, 0),
            frequency=jnp.where(index < count, window.frequency, 0),
            scatter=window.scatter if model.family.dispersion_rule.reads_scatter else None,
        )
        rest = jnp.maximum(size - row.weight, 1e-6 * size), jnp.maximum(events - row.weight * row.y, 0)
        overall = prior.without(model.family, line.overall, *rest)
        return Point(rows.x.map(lambda part: take(part, i)), bandwidth[None], own=(window, overall))

    swamps = (members[cell] > 1) & (rows.weight > SWAMPING * cells[0].weight[cell])
    return point, jnp.all((spread_out & ~swamps) | ~pooled)


def _less(cell: Sample, row: Sample, others: Array) -> Sample:
    """A cell without one of its rows. If there are no `others`, it is absent."""
    weight = jnp.where(others, jnp.maximum(cell.weight - row.weight, 0), 0)
    share = jnp.where(weight > 0, row.weight / jnp.where(weight > 0, weight, 1), 0)
    x, y = (a + share * (a - b) for a, b in ((cell.x.high, row.x.high), (cell.y, row.y)))
    assert cell.scatter is not None and row.scatter is not None
    scatter = cell.scatter + share * (cell.scatter - row.scatter - (1 + share) * (row.y - cell.y) ** 2)
    frequency = jnp.where(weight > 0, cell.frequency - row.frequency, 0)
    return Sample(Position(x), y, weight, frequency, None, scatter=jnp.maximum(scatter, 0))


def _between(
    family: Family, line: Distinct, fits: Polynomial, is_knot: Array, bandwidth: Array, fineness: Fineness
) -> tuple[Polynomial, Array, Array]:
    """Each row's fit from the knots around it, whether that is too rough, and whether the cells suffice."""
    rows, t, index = line.rows, line.t, np.arange(len(line.t), dtype=np.int32)
    last = jnp.max(jnp.where(is_knot, index, 0))
    left, right = (
        lax.cummax(jnp.where(is_knot, index, 0)),
        lax.cummin(jnp.where(is_knot, index, last), reverse=True),
    )
    right = jnp.where(index > last, last, right)

    def step(fit: Polynomial, sign: int) -> tuple[Polynomial, Array]:
        """Put each row into its fit, or take it out. It also says where one step is too rough for that."""
        score, curvature = (rows.weight * each for each in jax.vmap(family.derivatives)(fit.eta, rows.y))
        leverage = jnp.abs(fit.influence * curvature)
        influence = fit.influence / (1 + sign * jnp.minimum(leverage, 0.5 if sign < 0 else jnp.inf))
        change = sign * influence * score
        rough = (leverage > LEVERAGE * fineness.error) | ~fit.defined
        if not family.quadratic:
            rough |= (
                change**2 / (2 * line.overall.unit if family.link.name == "identity" else 2)
                > fineness.error * fit.se
            )
        return fit._replace(eta=fit.eta + change, influence=influence), rough

    whole, rough = step(fits, 1)
    (before, rough_before), (after, rough_after) = (
        jax.tree.map(lambda column, i=i: take(column, i), (whole, rough)) for i in (left, right)
    )
    low, high = t - take(t, left), take(t, right) - t
    along = low / jnp.where(low + high > 0, low + high, 1)

    def blend(a: Array, b: Array) -> Array:
        share = jnp.expand_dims(along, range(1, a.ndim))
        return a + share * (b - a) if jnp.issubdtype(a.dtype, jnp.floating) else jnp.where(share < 0.5, a, b)

    between, rough = step(jax.tree.map(blend, before, after), -1)
    between = between._replace(coef=between.coef.at[:, 0].set(between.eta))
    rough |= rough_before | rough_after
    if fineness == FOR_SEARCH:
        return between, rough, jnp.array(True)

    # Half the second derivative at each knot, from its neighbours, in bandwidths.
    eta, place = lax.stop_gradient((whole.eta, t / bandwidth))
    sides = jnp.roll(left, 1).at[0].set(0), jnp.roll(right, -1).at[-1].set(last)
    gaps = [jnp.abs(place - take(place, side)) for side in sides]
    rises = [
        (take(eta, side) - eta) / jnp.maximum(gap, 1e-3 / fineness.knots)
        for side, gap in zip(sides, gaps, strict=True)
    ]
    bend = jnp.abs(rises[0] + rises[1]) / (gaps[0] + gaps[1] + 1e-3)
    apart = jnp.minimum(*gaps) > 0.1 / fineness.knots
    bend = jnp.where(apart, bend, 0)
    bend = jnp.maximum(take(bend, left), take(bend, right))
    sags = bend * (low / bandwidth) * (high / bandwidth) > fineness.error * between.se
    slope = take(jnp.where(apart, (rises[1] - rises[0]) / 2, 0), left) / fineness.cells  # over one cell
    blur = (2 * bend / fineness.cells**2 + (0 if family.link.name == "identity" else slope**2)) / 24
    coarse = blur > fineness.error * between.se
    if fineness.every_row:
        coarse |= (
            rows.weight * jax.vmap(family.information)(eta) * slope**2 / 12
            > TREND * rows.frequency * between.dispersion
        )
    served = (rows.weight > 0) & ~rough
    fine = ~jnp.any(coarse & served) & (jnp.sum(sags & served) <= FINEST.knots // FINE.knots * is_knot.sum())
    return between, rough | sags, fine
