"""Where the data contradict the fit: detail finer than the cells, and a refuted monotone constraint."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.isotonic import increasing_fit
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.nearby import nearby
from jaxllq.solver.status import Status
from jaxllq.solver.variance import Z95

CLEAR = 5.0  # the normal deviate at which an excess is believed: thousands of places are tested
SLICES_POOLED = 6, 60  # the half-widths over which it is sought, for a narrow feature and for a faint one
REFUTED = 3.0  # standard errors between the constrained curve and the free one


def finer_than_cells(family: Family, cells: Cells, place: Array, values: Average) -> Average:
    """Widen the interval where the scatter within cells clearly exceeds that between neighbouring rows."""
    if cells.neighbours is None or cells.narrowest is not None:
        return values
    sample, (pairs, scatter, error) = lax.stop_gradient((cells.sample, cells.neighbours))
    assert sample.scatter is not None
    eta = lax.stop_gradient(values.eta)
    mean, slope = jax.vmap(jax.value_and_grad(family.mean))(eta)
    spread, freedom = sample.scatter, jnp.maximum(sample.frequency - 1, 0)
    if len(cells.axes) > 1:  # no candidate follows single cells, so what lies between them counts too
        spread, freedom = spread + (sample.y - cells.at_cells(mean)) ** 2, sample.frequency
    within = sample.weight * jnp.maximum(spread - _trend(cells, mean), 0)
    per_pair = freedom / jnp.maximum(pairs, 1)
    excess = jnp.where(pairs > 0, within - per_pair * scatter, 0)
    # Tied rows have no neighbours to be compared with, so their part of the scatter is all uncertain.
    tied = jnp.maximum(1 - pairs / jnp.maximum(freedom, 1), 0)
    scale = jnp.maximum(jnp.max(sample.weight * spread), 1e-30)
    variance = (per_pair * error / scale) ** 2 + (tied * within / scale) ** 2
    # On a surface even neighbouring rows lie far apart, so their scatter may hold much of the detail too.
    unresolved = excess if len(cells.axes) == 1 else within
    columns = cells.at_nodes(jnp.stack([excess / scale, variance, sample.weight, unresolved / scale]))

    widths = np.minimum(np.array(SLICES_POOLED) / cells.size, 0.5).astype(place.dtype)

    def sums(width: Array, column: Array) -> Array:
        return nearby(column, place, [width] * len(place), cells.cyclic, least=widths.min(), width=0.5)

    excess, variance, weight, unresolved = jax.vmap(jax.vmap(sums, (0, None)), (None, 0))(
        jnp.asarray(widths), columns
    )
    clear = excess > CLEAR * jnp.sqrt(variance + 1e-10)
    extra = jnp.where(clear, scale * unresolved / jnp.where(weight > 0, weight, 1), 0).max(0)
    se = jnp.sqrt(values.se**2 + jnp.minimum(extra / jnp.maximum(slope**2, 1e-30), 1e30))
    return values._replace(se=se, status=jnp.where(clear.any(0), int(Status.MISFIT), values.status))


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
