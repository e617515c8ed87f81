"""Local scoring, for rows that cannot be pooled as they are (Hastie and Tibshirani 1990).

Each pass turns the rows into working responses about the last fit. Those are Gaussian, and so can be pooled.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.binning import pool
from jaxllq.families import Family, Gaussian, KnownVariance
from jaxllq.smoothing import engine
from jaxllq.smoothing.cells import Assignment, Cells
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import Grid
from jaxllq.solver import prior
from jaxllq.solver.problem import Model, Position, Sample

PASSES = 7
LONGEST_STEP = 1.5  # in a log rate or log odds, beyond which the linearisation is poor
NEAR_NORMAL = 0.25  # the most variance at which a candidate for events is judged well by least squares
RUNNING = 7  # rows in the median from which a robust fit starts


def fit_by_scoring(model: Model, cells: Cells, assignment: Assignment) -> tuple[Grid, Description]:
    family, (rows, cell), count = model.family, assignment, len(cells.sample.y)
    overall = prior.overall(model, rows)
    working = KnownVariance() if family.knows_variance else Gaussian()
    if cells.neighbours is not None:  # they were differences of y, and not of working responses
        cells = cells._replace(neighbours=jnp.zeros_like(cells.neighbours))

    def one_pass(eta: Array, _: None) -> tuple[Array, tuple[Grid, Description]]:
        linear = _linearised(family, rows, eta)
        pooled = pool(linear, cell, count, scatter=True)
        current = cells._replace(sample=pooled._replace(x=Position(pooled.x.high)))
        fits, noise = engine.fit_all(
            working, current, None if rows.group is None else Assignment(linear, cell)
        )
        if family.event_ends:
            thin = jnp.log(jnp.maximum(fits.influence / NEAR_NORMAL, 1))
            fits = fits._replace(unit=overall.unit, unsupported=fits.unsupported + thin)
        grid, description = engine.combine(working, current, fits, noise)
        change = grid.within(current.sample.x.high.T).eta[cell] - eta
        change = jnp.clip(change, -LONGEST_STEP, LONGEST_STEP) if family.link.name != "identity" else change
        return eta + change, (dataclasses.replace(grid, unit=overall.unit), description)

    start = _median(family, rows) if family.is_robust else jnp.full_like(rows.y, overall.eta)
    return jax.tree.map(lambda passes: passes[-1], lax.scan(one_pass, start, length=PASSES)[1])


def _linearised(family: Family, rows: Sample, eta: Array) -> Sample:
    """If the information is unknown, the working weights are scaled to the mean observed curvature."""
    linear = rows.linearised(family, eta)
    if family.knows_information:
        return linear
    curvature = jax.vmap(family.derivatives)(eta if rows.offset is None else eta + rows.offset, rows.y)[1]
    share = jnp.clip(jnp.sum(rows.weight * curvature) / linear.weight.sum(), 0.1, 2)
    return linear._replace(y=eta + (linear.y - eta) / share, weight=share * linear.weight)


def _median(family: Family, rows: Sample) -> Array:
    """Of eta among each row's neighbours. A robust score is too weak to move eta from further off."""
    own = family.eta(family.inside(rows.y)) - (0 if rows.offset is None else rows.offset)
    present = jnp.nonzero(rows.weight > 0, size=len(own))[0]
    count, rank = jnp.count_nonzero(rows.weight), jnp.cumsum(rows.weight > 0) - 1
    first = jnp.maximum(jnp.minimum(rank - RUNNING // 2, count - RUNNING), 0)
    return jnp.median(own[present[(first[:, None] + np.arange(RUNNING)[None]) % count]], 1)
