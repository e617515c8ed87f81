"""Mapping one point's estimate over many points, in tiles that suit the device."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver import estimate, linear, prior, schedule
from jaxllq.solver.estimate import Outcome, Polynomial
from jaxllq.solver.newton import Solution
from jaxllq.solver.problem import Model, Point, Sample
from jaxllq.solver.schedule import Summation
from jaxllq.solver.window import Overall


def fit_points(
    model: Model, sample: Any, points: Point, *, single_step: bool = False, overall: Any = None
) -> Polynomial:
    """Fit at each of a vector of points, to convergence or by a `single_step` from least squares.

    `overall` is that of the `sample` by default. Points that have their own rows need neither.
    """
    if overall is None and points.own is None:
        overall = prior.overall(model, sample)
    count, rows, coefficients = (
        points.bandwidth.shape[0],
        _rows(model, sample, points),
        len(model.basis.terms),
    )
    summation = schedule.row_sum(min(schedule.planned(count), 1024), rows, coefficients <= linear.UNROLLED)

    def finish(inputs: tuple[Point, Array, Solution | None]) -> Outcome:
        point, strength, solution = inputs
        window, start = estimate.open_window(model, sample, overall, point, strength, summation)
        return estimate.step_once(window, start) if solution is None else estimate.conclude(window, solution)

    def fit_with(strength: Array) -> tuple[Outcome, Array]:
        solutions = None
        if not single_step:
            solutions = _solve(*lax.stop_gradient((model, sample, overall, points, strength)))
        size = schedule.tile_size(rows * coefficients)
        outcomes = schedule.map_in_tiles(finish, (points, strength, solutions), size)
        return outcomes, outcomes.uncertainty.noise

    outcomes = prior.against_noise(model.family, fit_with, jnp.broadcast_to(model.shrinkage, (count,)))
    return jax.vmap(estimate.in_user_units, (None, 0))(model, outcomes)


def _rows(model: Model, sample: Sample, points: Point) -> int:
    """How many each point sees."""
    return model.width or (len(sample.y) if points.own is None else points.own[0].y.shape[1])


@schedule.knowing_batch
def _solve(
    batch: int, model: Model, sample: Sample, overall: Overall, points: Point, strength: Array
) -> Solution:
    rows, coefficients = _rows(model, sample, points), len(model.basis.terms)
    batch, count = schedule.planned(batch), schedule.planned(strength.shape[0])
    shared = model.width is None and points.own is None
    summation = schedule.row_sum(batch * count, rows, coefficients <= linear.UNROLLED and shared)
    many = summation is schedule.sum_in_turn
    size = max(128, 2**18 // batch) if many else schedule.tile_size(rows * coefficients)
    # A second loop doubles the time to compile, which only a large job earns back.
    rough_start = strength.dtype == jnp.float64 and (many or batch * count * rows > 2**21)
    return _solve_as_planned(
        model, sample, overall, points, strength, summation, min(size, count), rough_start
    )


@functools.partial(jax.jit, static_argnums=(6, 7))  # traced again only if a vmap changes the plan
def _solve_as_planned(
    model: Model,
    sample: Sample,
    overall: Overall,
    points: Point,
    strength: Array,
    summation: Summation,
    size: int,
    rough_start: bool,
) -> Solution:
    def solve(inputs: tuple[Point, Array]) -> Solution:
        window, start = estimate.open_window(model, sample, overall, *inputs, summation)
        return estimate.solve(window, start, rough_start)

    return schedule.map_in_tiles(solve, (points, strength), size)
