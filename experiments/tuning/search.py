"""The constants that are chosen from a list, by the cost of the intervals.

For uneven noise, the log squared error counts too.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from experiments.tuning import generator
from experiments.tuning.scores import Group, cells_of, interval_cost, stack
from jaxllq.families import FAMILIES
from jaxllq.smoothing import quantities, shapes
from jaxllq.smoothing.axis import in_t
from jaxllq.smoothing.passes import fit_in_passes
from jaxllq.solver.problem import Model, Position
from jaxllq.solver.variance import Z95

SEED, PROBLEMS, REPLICATES, SIZES = 2, 120, 6, (40, 600)
TIE = 0.02  # among costs this near the least the first is taken, and so each list starts at its cautious end
NOISE = {"noise_penalty": (3.0, 2.0, 1.5, 1.0, 0.75, 0.5)}
DERIVATIVES = {
    "difference_step": (0.3, 0.45, 0.65, 0.9, 1.2, 1.6),
    "curvature_variance": (4.0, 3.0, 2.5, 2.0, 1.7, 1.4, 1.2, 1.0),
}


def problems(family, draw):
    rng, group = np.random.default_rng([SEED, *family.encode()]), Group(family, SIZES, 1, REPLICATES, 1)
    cases = [draw(rng, sizes=SIZES, replicates=REPLICATES) for _ in range(PROBLEMS)]
    cells = stack([stack([cells_of(group, rows) for rows in case.samples]) for case in cases])
    return (
        cells,
        Position(np.float32(cases[0].at[::4, None])),
        np.float32([case.truth[..., ::4] for case in cases]),
    )


def for_each(function, samples):
    return jax.lax.map(functools.partial(jax.lax.map, function), samples)


@jax.jit
def fitted(constants, family, cells):
    model = Model(family, None, None, None, None, None)
    return for_each(lambda each: fit_in_passes(model, each, None, False, constants)[1], cells)


def cost(result, truth, of_error):
    """From a `Combination` of shape (problems, replicates, points)."""
    (low, high), truth = result.ends(Z95), truth[:, None]
    error, width, missed = (
        jnp.mean(each, (1, 2), float)
        for each in ((result.estimate - truth) ** 2, high - low, (truth < low) | (high < truth))
    )
    return jnp.mean(of_error * jnp.log(error) + interval_cost(jnp.log(width), missed))


@jax.jit
def of_values(grids, at, truth):
    return cost(for_each(lambda grid: quantities.Combination(*shapes.evaluate(grid, at)), grids), truth, 1)


@jax.jit
def of_derivatives(constants, family, grids, at, truth):
    def derivative(order, grid):
        return jax.tree.map(
            jnp.ravel, quantities.derivative(grid, family, in_t(grid.axes, at), order, constants)
        )

    return sum(cost(for_each(functools.partial(derivative, k), grids), truth[:, k - 1], 0) for k in (1, 2))


def best(constants, tried, cost_of):
    options = [dict(zip(tried, values, strict=True)) for values in itertools.product(*tried.values())]
    costs = [float(cost_of(constants._replace(**option))) for option in options]
    for option, value in sorted(zip(options, costs, strict=True), key=lambda pair: pair[1])[:6]:
        print(option, f"{value - min(costs):+.4f}")
    return constants._replace(**options[np.argmax(np.array(costs) < min(costs) + TIE)])


def searched(constants):
    cells, *rest = problems("gaussian", generator.uneven)
    constants = best(constants, NOISE, lambda c: of_values(fitted(c, FAMILIES["gaussian"], cells), *rest))
    fits = []
    for name in ("gaussian", "binomial", "poisson"):
        cells, *rest = problems(name, functools.partial(generator.differentiable, family=name))
        fits.append((FAMILIES[name], fitted(constants, FAMILIES[name], cells), *rest))
    return best(constants, DERIVATIVES, lambda c: sum(of_derivatives(c, *each) for each in fits))
