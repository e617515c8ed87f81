"""The automatic fit in one to three covariates, from the finest cells to a grid."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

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
    context = {"merged": merged, "narrowest": cells.narrowest}
    return fits, dispersion.estimate(
        family, cells.sample, fits.overall_dispersion, at_cells, grouped=grouped, **context
    )


def combine(
    family: Family, cells: Cells, fits: Candidates, noise: Dispersion, constants: Constants = TUNED
) -> tuple[Grid, Description]:
    """The weighted average of the candidates, at the nodes of the grid."""
    steps, count, covariates = ladder_of(cells), len(cells.sample.y), len(cells.axes)
    constants = constants if covariates == 1 else constants.for_surfaces()
    chosen, undersmoothed, freedom = weights.weigh(family, cells, fits, steps, noise.value, constants)
    variance = _variance_factor(noise, cells, fits.place[:, 0])
    se = fits.se * jnp.sqrt(variance)[None]
    values = Average(
        *averaging.average(family, fits.eta, se, chosen, undersmoothed, constants),
        averaging.status_of(chosen, fits.sparse, fits.failed),
    )
    values = misfit.finer_than_cells(family, cells, fits.place[:, 0], values)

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
    values = values._replace(eta=_unblurred(values.eta, nodes, cells))
    texture = Texture(
        variance, 0 * noise.value, arc_lengths(cells, steps, fits.bandwidth, undersmoothed * fits.se), None
    )
    grid = Grid(
        cells.axes, nodes, used, values, fits.unit, jnp.asarray(constants.beyond, nodes.dtype), texture
    )
    return grid, Description(typical * lengths, freedom, noise.value)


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


def _unblurred(eta: Array, nodes: Array, cells: Cells) -> Array:
    """The mean over a cell of width δ exceeds the value at its centre by about η″ δ² / 24."""
    table = eta.reshape([nodes.shape[1]] * len(nodes))
    for j, (t, slices) in enumerate(zip(nodes, cells.slices, strict=True)):
        along, gaps = jnp.moveaxis(table, j, -1), jnp.diff(t)
        slope = jnp.diff(along) / jnp.broadcast_to(jnp.where(gaps > 0, gaps, 1), along[..., 1:].shape)
        width = jnp.where(slices.merged, jnp.minimum(gaps[1:], gaps[:-1]), 0)
        blur = jnp.diff(slope) * jnp.broadcast_to(
            width**2 / 12 / (gaps[1:] + gaps[:-1] + 1e-30), slope[..., 1:].shape
        )
        table = jnp.moveaxis(along.at[..., 1:-1].add(-blur), -1, j)
    return table.ravel()
