"""The error of the automatic fit on random problems, as a differentiable function of its constants."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from experiments.tuning import generator
from jaxllq.families import FAMILIES
from jaxllq.inputs.padding import pad
from jaxllq.inputs.rows import read_sample
from jaxllq.smoothing import averaging, engine, shapes
from jaxllq.smoothing.cells import Options, into_cells
from jaxllq.solver.problem import Position
from jaxllq.solver.variance import Z95


class Group(NamedTuple):
    """Problems that share a compiled program."""

    family: str
    sizes: tuple[int, int]
    cases: int  # in one step
    replicates: int
    weight: float
    kind: str = "curves"


GROUPS = [
    Group("binomial", (8, 20), 5, 6, 1.5),
    Group("poisson", (8, 20), 4, 6, 1),
    Group("gaussian", (8, 20), 3, 6, 0.5),
    Group("binomial", (20, 200), 4, 4, 2),
    Group("poisson", (20, 200), 4, 4, 2),
    Group("gaussian", (20, 200), 4, 4, 1),
    Group("gamma", (8, 200), 2, 4, 0.5),
    Group("binomial", (200, 10_000), 1, 3, 1),
    Group("poisson", (200, 10_000), 1, 3, 1),
    Group("gaussian", (200, 10_000), 2, 2, 1.5),
    Group("poisson", (20, 100), 4, 4, 1, "tables"),
    Group("gaussian", (80, 500), 1, 2, 0.5, "surfaces"),
    Group("binomial", (80, 500), 1, 2, 0.3, "surfaces"),
]


def cells_of(group, rows):
    options = {"trials": rows.get("trials"), "weights": None}
    sample = read_sample(rows["x"], rows["y"], FAMILIES[group.family], np.dtype("float32"), **options)[0]
    padded = jax.tree.map(lambda column: pad(column, group.sizes[1], absent=True), sample)
    return into_cells(padded, Options())[0]._replace(neighbours=None)


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def interval_cost(log_width, missed):
    """The cost of missing grows faster in a problem that misses often."""
    return log_width + 1.2 * missed + 29 * missed**2


def batch(rng, group):
    """The cells of each replicate of each case, with the points and the truth."""

    draw = generator.surface if group.kind == "surfaces" else generator.draw
    draw = generator.table if group.kind == "tables" else functools.partial(draw, family=group.family)
    cases = [draw(rng, sizes=group.sizes, replicates=group.replicates) for _ in range(group.cases)]
    return stack(
        [
            (
                stack([cells_of(group, rows) for rows in case.samples]),
                np.float32(case.at),
                np.float32(case.truth),
            )
            for case in cases
        ]
    )


def scores(constants, group, case):
    """One case's log mean squared error, its log mean interval width, and a smooth share of misses."""
    family, (replicates, at, truth) = FAMILIES[group.family], case
    # The ridges matter only for events, so elsewhere the solver need not be differentiated.
    for_candidates = (
        constants if family.event_ends and group.kind != "surfaces" else jax.lax.stop_gradient(constants)
    )

    def one(cells):
        if group.kind == "tables":
            grid = engine.fit_table(family, cells, constants)[0]
        else:
            grid = engine.combine(
                family, cells, *engine.fit_all(family, cells, None, for_candidates), constants
            )[0]
        eta, se, shift, _ = shapes.evaluate(grid, Position(at.reshape(len(at), -1)))
        below, above = jax.vmap(functools.partial(averaging.margins, family, z=Z95, c=constants))(
            eta, se, shift
        )
        target = family.eta(family.inside(truth)) - eta
        # Softened on the scale of the standard error, since a side that reaches an end has no length.
        outside = jnp.maximum(-target - below, target - above) / jax.lax.stop_gradient(4 * se)
        width = family.mean(
            eta + jnp.minimum(above, 3) if family.link.overflows else eta + above
        ) - family.mean(eta - below)
        mean = family.mean(eta)
        mean *= truth.sum() / mean.sum() if group.kind == "tables" else 1  # as their total is known
        return jnp.mean((mean - truth) ** 2), width.mean(), jax.nn.sigmoid(25 * outside).mean()

    error, width, missed = (each.mean() for each in jax.lax.map(one, replicates))
    return jnp.stack([jnp.log(error + 1e-20), jnp.log(width + 1e-20), missed])
