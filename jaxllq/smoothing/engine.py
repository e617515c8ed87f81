"""The automatic fit in one to three covariates, from the finest cells to a grid."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.smoothing import averaging, dispersion, misfit, weights
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.candidates import Candidates, fit_candidates, ladder_of
from jaxllq.smoothing.cells import Assignment, Cells
from jaxllq.smoothing.constants import TUNED, Constants
from jaxllq.smoothing.dispersion import Dispersion
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.ladder import SATURATED
from jaxllq.smoothing.nearby import nearby
from jaxllq.smoothing.texture import Texture, arc_lengths

NOISE_WIDTH = 0.15  # the bandwidth, as a share of each axis, over which intervals follow the scatter
# Of the 4th, 6th and 8th differences: the error of a cubic half way between nodes, plus that of unblurring.
LEFT_OVER = 3 / 128 + 3 / 640, 5 / 1024 + 5 / 7168, 35 / 32768 + 35 / 294912
NOISE_PRIOR = 12.0  # the degrees of freedom that the overall dispersion counts for there


class Description(NamedTuple):
    bandwidth: Array  # (d,), in t
    effective_df: Array
    dispersion: Array


def fit_all(
    family: Family, cells: Cells, grouped: Assignment | None = None, constants: Constants = TUNED
) -> tuple[Candidates, Dispersion]:
    """The candidates, and the noise that their residuals show."""
    fits = fit_candidates(family, cells, constants)
    usable = fits.active & (ladder_of(cells).kind != SATURATED)
    at_cells = fits.fitted, cells.at_cells(fits.influence), usable
    merged = jnp.any(jnp.stack([slices.merged for slices in cells.slices]))
    distinct = None if cells.neighbours is None else cells.neighbours[0]
    context = {"merged": merged, "narrowest": cells.narrowest, "distinct": distinct}
    return fits, dispersion.estimate(
        family, cells.sample, fits.overall_dispersion, at_cells, grouped=grouped, **context
    )


def combine(
    family: Family, cells: Cells, fits: Candidates, noise: Dispersion, constants: Constants = TUNED
) -> tuple[Grid, Description]:
    """The weighted average of the candidates, at the nodes of the grid."""
    steps, count, covariates = ladder_of(cells), len(cells.sample.y), len(cells.axes)
    constants = constants if covariates == 1 else constants.for_surfaces()
    chosen, undersmoothed, leverage = weights.weigh(family, cells, fits, steps, noise.value, constants)
    variance = _variance_factor(noise, cells, fits.place[:, 0])
    se = fits.se * jnp.sqrt(variance)[None]
    values = Average(
        *averaging.average(family, fits.eta, se, chosen, undersmoothed, constants),
        averaging.status_of(chosen, fits.sparse, fits.failed),
    )
    at_cells = jnp.sum(cells.at_cells(chosen) * fits.fitted, 0), cells.at_cells(leverage)
    values = misfit.finer_than_cells(family, cells, fits.place[:, 0], values, at_cells)

    occupied = cells.at_nodes(jnp.sign(cells.sample.weight))
    shares = jnp.sum(chosen * occupied[None], 1) / occupied.sum()
    least = jnp.stack([0.5 / slices.used.astype(shares.dtype) for slices in cells.slices])[:, None]
    bandwidth = jnp.where(steps.kind[None] == SATURATED, 0, fits.bandwidth)
    typical = jnp.exp(jnp.sum(shares[None] * jnp.log(jnp.clip(bandwidth, least, 3)), 1))
    lengths = jnp.stack([slices.length for slices in cells.slices])

    nodes, used = (jnp.stack([getattr(each, name) for each in cells.slices]) for name in ("t", "used"))
    if covariates == 1:  # the nodes are the cells' centres
        centres = cells.sample.x.high[:, 0]
        nodes = jnp.where(np.arange(count, dtype=np.int32) < used[0], centres, centres[used[0] - 1])[None]
    values = _unblurred(values, nodes, cells)
    texture = Texture(
        variance, 0 * noise.value, arc_lengths(cells, steps, fits.bandwidth, undersmoothed * fits.se), None
    )
    grid = Grid(
        cells.axes, nodes, used, values, fits.unit, jnp.asarray(constants.beyond, nodes.dtype), texture
    )
    return grid, Description(typical * lengths, leverage.sum(), noise.value)


def fit_table(family: Family, cells: Cells, constants: Constants = TUNED) -> tuple[Grid, Description]:
    """The fit to counts whose dispersion is 1, so that any excess is signal."""
    one, none, c = jnp.ones((), cells.sample.y.dtype), jnp.zeros_like(cells.sample.y), constants.for_tables()
    return combine(
        family, cells, fit_candidates(family, cells, c), Dispersion(one, one * jnp.inf, none, none), c
    )


def _variance_factor(noise: Dispersion, cells: Cells, place: Array) -> Array:
    """An estimated dispersion, moved towards that of the cells nearby and widened as Student's t would be."""
    typical = noise.pearson.sum() / jnp.maximum(noise.expected.sum(), 1e-3)
    pearson, expected = (
        nearby(
            cells.at_nodes(each),
            place,
            [NOISE_WIDTH] * len(place),
            cells.cyclic,
            least=NOISE_WIDTH,
            width=1.5,
        )
        for each in (noise.pearson / jnp.where(typical > 0, typical, 1), noise.expected)
    )
    local = (pearson + NOISE_PRIOR) / (expected + NOISE_PRIOR)
    student = dispersion.student_factor(jnp.minimum(noise.freedom, 2 * expected + NOISE_PRIOR))
    return noise.value * jnp.where(jnp.isfinite(noise.freedom), local * student, 1)


def _unblurred(values: Average, nodes: Array, cells: Cells) -> Average:
    """The mean over a cell of width δ exceeds the value at its centre by about η″ δ² / 24.

    That correction and the cubics leave errors of higher order, which matter where cells hold many rows.
    """
    eta, se = (each.reshape([nodes.shape[1]] * len(nodes)) for each in values[:2])
    for j, (t, slices) in enumerate(zip(nodes, cells.slices, strict=True)):
        blur = _blur(jnp.moveaxis(eta, j, -1), jnp.diff(t), slices.merged)
        eta = eta - jnp.moveaxis(blur, -1, j)
        if cells.neighbours is not None:
            left = _left_over(blur, jnp.diff(t), slices.merged)
            se = jnp.sqrt(se**2 + jnp.moveaxis(left, -1, j) ** 2)
    return values._replace(eta=eta.ravel(), se=se.ravel())


def _left_over(blur: Array, gaps: Array, merged: Array) -> Array:
    def differenced(last: Array, share: Array) -> tuple[Array, Array]:
        difference = -24 * _blur(last, gaps, merged)
        return difference, share * difference

    return lax.scan(differenced, 24 * blur, jnp.array(LEFT_OVER, blur.dtype))[1].sum(0)


def _blur(table: Array, gaps: Array, merged: Array) -> Array:
    """η″ δ² / 24 along the last axis, and 0 at its ends."""
    slope = jnp.diff(table) / jnp.broadcast_to(jnp.where(gaps > 0, gaps, 1), table[..., 1:].shape)
    width = jnp.where(merged, jnp.minimum(gaps[1:], gaps[:-1]), 0)
    factor = jnp.broadcast_to(width**2 / 12 / (gaps[1:] + gaps[:-1] + 1e-30), slope[..., 1:].shape)
    return jnp.pad(jnp.diff(slope) * factor, [(0, 0)] * (table.ndim - 1) + [(1, 1)])
