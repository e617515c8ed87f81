"""Where the data contradict the fit: detail finer than the cells, and a refuted monotone constraint."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.isotonic import increasing_fit
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.dispersion import left_over
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.nearby import nearby
from jaxllq.solver.status import Status
from jaxllq.solver.variance import Z95

CLEAR = 5.0  # the normal deviate at which an excess is believed: thousands of places are tested
SLICES_POOLED = 6, 60  # the half-widths over which it is sought, for a narrow feature and for a faint one
ALLOWED = 0.5  # the squared bias, over the variance, that an interval can bear
UNTIED = 0.9  # the share of a cell's rows that must differ in x, for its scatter to stand for all the noise
REFUTED = 3.0  # standard errors between the constrained curve and the free one


class _Test(NamedTuple):
    """Each cell's share of a test for detail that the fit lacks."""

    excess: Array  # a sum of squares, less what noise would give
    error: Array  # the standard error of that
    unresolved: Array  # the sum of squares by which the interval widens, if the excess is clear
    weight: Array


def finer_than_cells(
    family: Family, cells: Cells, place: Array, values: Average, at_cells: tuple[Array, Array]
) -> Average:
    """Widen the interval where the rows clearly hold finer detail. `at_cells` is eta and the leverage."""
    if cells.neighbours is None or cells.narrowest is not None:
        return values
    cells, (eta, se), (fitted, leverage) = lax.stop_gradient((cells, values[:2], at_cells))
    mean, slope = jax.vmap(jax.value_and_grad(family.mean))(eta)
    tests = [_within_cells(cells, mean)]
    if len(cells.axes) > 1:
        variance = cells.at_cells(slope * se) ** 2
        tests.append(_between_cells(cells, jax.vmap(family.mean)(fitted), variance, leverage))
    excess, error, unresolved, weight = map(jnp.stack, zip(*tests, strict=True))
    scale = jnp.maximum(jnp.maximum(error.max(), jnp.abs(excess).max()), 1e-30)
    columns = cells.at_nodes(jnp.concatenate([excess / scale, (error / scale) ** 2, unresolved, weight]))

    widths = (np.array(SLICES_POOLED) / cells.size).astype(place.dtype)

    def sums(column: Array, width: Array) -> Array:
        return nearby(column, place, [width] * len(place), cells.cyclic, least=widths.min(), width=0.5)

    summed = jax.vmap(jax.vmap(sums, (None, 0)), (0, None))(columns, jnp.asarray(widths))
    excess, variance, unresolved, weight = summed.reshape(4, -1, len(eta))
    clear = excess > CLEAR * jnp.sqrt(variance + 1e-10)
    extra = jnp.where(clear, unresolved / jnp.where(weight > 0, weight, 1), 0).max(0)
    se = jnp.sqrt(values.se**2 + jnp.minimum(extra / jnp.maximum(slope**2, 1e-30), 1e30))
    return values._replace(se=se, status=jnp.where(clear.any(0), int(Status.MISFIT), values.status))


def _within_cells(cells: Cells, mean: Array) -> _Test:
    """The scatter within each cell, against that between neighbouring rows."""
    sample, (pairs, scatter, error), single = cells.sample, cells.neighbours, len(cells.axes) == 1
    assert sample.scatter is not None
    spread, freedom = sample.scatter, jnp.maximum(sample.frequency - 1, 0)
    if not single:  # no candidate follows single cells, so what lies between them counts too
        spread, freedom = spread + (sample.y - cells.at_cells(mean)) ** 2, sample.frequency
    within = sample.weight * jnp.maximum(spread - _trend(cells, mean), 0)
    per_pair = freedom / jnp.maximum(pairs, 1)
    excess = jnp.where(pairs > 0, within - per_pair * scatter, 0)
    # Tied rows have no neighbours to be compared with, so their part of the scatter is all uncertain.
    tied = jnp.maximum(1 - pairs / jnp.maximum(freedom, 1), 0)
    # On a surface even neighbouring rows lie far apart, so their scatter may hold much of the detail too.
    return _Test(
        excess, jnp.hypot(per_pair * error, tied * within), excess if single else within, sample.weight
    )


def _between_cells(cells: Cells, mean: Array, variance: Array, leverage: Array) -> _Test:
    """The cells' residuals, against the scatter within them. Tied rows may share noise, and are left out."""
    sample, freedom = cells.sample, cells.sample.frequency - 1
    assert sample.scatter is not None
    weight = jnp.where((freedom > 0) & (cells.neighbours[0] >= UNTIED * freedom), sample.weight, 0)
    bias = (sample.y - mean) ** 2 - sample.scatter / jnp.maximum(freedom, 1) * left_over(leverage)
    return _Test(weight * (bias - ALLOWED * variance), weight * jnp.abs(bias), weight * bias, weight)


def _trend(cells: Cells, mean: Array) -> Array:
    """A bound on the variance that the fitted slope puts into a cell. Even rows would have rise² / 12."""
    nodes, index = mean.reshape([cells.size] * len(cells.axes)), tuple(cells.index)
    total = jnp.zeros_like(cells.sample.y)
    for j, slices in enumerate(cells.slices):
        ends = [jnp.clip(index[j] + step, 0, slices.used - 1) for step in (-1, 1)]
        before, after = (nodes[(*index[:j], end, *index[j + 1 :])] for end in ends)
        if len(cells.axes) == 1:
            return jnp.maximum((after - mean) ** 2, (mean - before) ** 2) / 4
        # Across two cells, so that a surface which zigzags between them is not excused by its own slopes.
        total += ((after - before) / jnp.maximum(ends[1] - ends[0], 1).astype(mean.dtype)) ** 2 / 8
    return total


def constrained(grid: Grid, direction: str) -> Grid:
    """The nearest monotone curve. Where the data refute it, its interval takes in that of the free curve."""
    values, sign = grid.values, 1 if direction == "increasing" else -1
    used = np.arange(len(values.eta), dtype=np.int32) < grid.used[0]
    precision = jnp.where(used, (values.se[0] / values.se) ** 2, 0)
    eta = sign * increasing_fit(sign * values.eta, precision)
    moved = values.eta - eta
    refuted = jnp.abs(moved) > REFUTED * values.se
    # One refuted point discredits the whole flat stretch around it.
    stretch = jnp.cumsum(jnp.abs(jnp.diff(eta, prepend=eta[:1])) > 1e-4 * values.se)
    refuted = jax.ops.segment_max(refuted & used, stretch, len(eta))[stretch]
    se = jnp.where(refuted, values.se + jnp.abs(moved) / (2 * Z95), values.se)
    shift = jnp.where(refuted, values.shift + moved / 2, values.shift)
    status = jnp.where(refuted, int(Status.MISFIT), values.status)
    return dataclasses.replace(grid, values=Average(eta, se, shift, status), monotone=direction)
