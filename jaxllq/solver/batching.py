"""Mapping one point's estimate over many points, in tiles that suit the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver import estimate, linear, prior, schedule
from jaxllq.solver.estimate import Outcome, Polynomial
from jaxllq.solver.newton import Solution
from jaxllq.solver.planning import Target, planned, size_to_plan_for
from jaxllq.solver.problem import Model, Point, Sample
from jaxllq.solver.schedule import Summation
from jaxllq.solver.window import Overall

LANES = 128  # points in a CPU's tile, at most, as each waits for the slowest
MANY = 1500  # points from which a CPU does best to vectorise along them,
FEW_ROWS = 4096  # if each sees no more than these,
WIDE = 2**18  # and in tiles of so many,
STATE = 16  # each of which then holds only about this many entries
LARGE = 2**21  # pairs of a row and a point that earn back the compiling of a second loop


class _Tiling(NamedTuple):
    summation: Summation
    size: int | None  # of a tile
    rough_start: bool = False


def fit_points(
    model: Model, sample: Any, points: Point, *, single_step: bool = False, overall: Any = None
) -> Polynomial:
    """Fit at each of a vector of points, to convergence or by a `single_step` from least squares.

    `overall` is that of the `sample` by default. Points that have their own rows need neither.
    """
    if overall is None and points.own is None:
        overall = prior.overall(model, sample)
    count, entries = points.bandwidth.shape[0], _entries(model, sample, points)
    lanes, rows = size_to_plan_for(count), _rows(model, sample, points)

    def plan(target: Target) -> _Tiling:
        summation = schedule.row_sum(min(lanes, 1024), rows, linear.is_unrolled(model.basis))
        return _Tiling(summation, schedule.tile_size(target, count, entries, lanes=LANES))

    def fit_with(strength: Array) -> tuple[Outcome, Array]:
        inputs = model, sample, overall, points, strength
        solutions = None
        if not single_step:
            solutions = planned(_plan_to_solve(model, sample, points), _solve, *lax.stop_gradient(inputs))
        outcomes = planned(plan, _finish, *inputs, solutions)
        return outcomes, outcomes.uncertainty.noise

    outcomes = prior.against_noise(model.family, fit_with, jnp.broadcast_to(model.shrinkage, (count,)))
    return jax.vmap(estimate.in_user_units, (None, 0))(model, outcomes)


def _rows(model: Model, sample: Sample, points: Point) -> int:
    """How many each point sees."""
    return model.width or (len(sample.y) if points.own is None else points.own[0].y.shape[1])


def _entries(model: Model, sample: Sample, points: Point) -> int:
    """Of one point's basis at its rows. A matrix product needs that twice, and has matrices besides."""
    coefficients, rows = len(model.basis.terms), _rows(model, sample, points)
    return coefficients * (rows if linear.is_unrolled(model.basis) else 2 * (rows + coefficients))


def _plan_to_solve(model: Model, sample: Sample, points: Point) -> Callable[[Target], _Tiling]:
    count, rows, entries = (
        points.bandwidth.shape[0],
        _rows(model, sample, points),
        _entries(model, sample, points),
    )
    unrolled = linear.is_unrolled(model.basis) and model.width is None and points.own is None
    in_float64 = points.bandwidth.dtype == jnp.float64

    def plan(target: Target) -> _Tiling:
        lanes = target.batch * size_to_plan_for(count)
        if target.on_cpu and unrolled and lanes >= MANY and rows <= FEW_ROWS:
            return _Tiling(
                schedule.sum_in_turn, schedule.tile_size(target, count, STATE, STATE * WIDE), in_float64
            )
        size, large = schedule.tile_size(target, count, entries, lanes=LANES), lanes * rows > LARGE
        return _Tiling(schedule.row_sum(lanes, rows, unrolled), size, in_float64 and large and target.on_cpu)

    return plan


def _solve(
    plan: _Tiling, model: Model, sample: Sample, overall: Overall, points: Point, strength: Array
) -> Solution:
    def solve(inputs: tuple[Point, Array]) -> Solution:
        window, start = estimate.open_window(model, sample, overall, *inputs, plan.summation)
        return estimate.solve(window, start, plan.rough_start)

    return schedule.in_tiles(solve, (points, strength), plan.size)


def _finish(
    plan: _Tiling,
    model: Model,
    sample: Sample,
    overall: Overall,
    points: Point,
    strength: Array,
    solutions: Any,
) -> Outcome:
    def finish(inputs: tuple[Point, Array, Solution | None]) -> Outcome:
        point, strength, solution = inputs
        window, start = estimate.open_window(model, sample, overall, point, strength, plan.summation)
        return estimate.step_once(window, start) if solution is None else estimate.conclude(window, solution)

    return schedule.in_tiles(finish, (points, strength, solutions), plan.size)
