"""Local fits at many points: solve each, attach its derivative, and judge it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.definitions.basis import monomial
from jaxllq.solver import inference, linear, newton, one_step, prior, schedule
from jaxllq.solver.inference import Inference
from jaxllq.solver.linear import Vector
from jaxllq.solver.newton import Solution
from jaxllq.solver.objective import Window
from jaxllq.solver.prior import Overall
from jaxllq.solver.problem import Model, Point, Sample
from jaxllq.solver.schedule import RowSum
from jaxllq.solver.status import Status
from jaxllq.solver.survey import survey


class LocalFits(NamedTuple):
    """One entry for each point, in the user's units. Where not `defined`, they are harmless fillers."""

    eta: Array
    coef: Array
    covariance: Array
    se: Array
    dispersion: Array
    influence: Array  # the change in eta per unit of score at the point
    status: Array
    defined: Array


class _Result(NamedTuple):
    beta: Array
    per_scale: Array
    overall: Overall
    inferred: Inference
    status: Array
    defined: Array


def fit_points(model: Model, sample: Sample, points: Point, *, single_step: bool = False) -> LocalFits:
    """Fit at each of a vector of points, to convergence or by a `single_step` from least squares."""
    overall = prior.overall(model.family, sample)
    rows, coefficients = model.width or len(sample.y), len(model.basis.terms)
    total = schedule.row_sum(min(len(points.bandwidth), 1024), rows, coefficients <= linear.UNROLLED)

    def finish(inputs: tuple[Point, Array, Solution | None]) -> _Result:
        point, strength, solution = inputs
        window, start = survey(model, sample, overall, point, strength, total)
        return _step_once(window, start, total) if solution is None else _settle(window, solution, total)

    def fit_with(strength: Array) -> _Result:
        solutions = None
        if not single_step:
            solutions = _solve(*lax.stop_gradient((model, sample, overall, points, strength)))
        size = schedule.tile_size(rows * coefficients)
        return schedule.map_in_tiles(finish, (points, strength, solutions), size)

    strength = jnp.broadcast_to(model.shrinkage, points.bandwidth.shape[:1])
    if model.family.free_dispersion:
        # The prior must be weighed against the noise, which a first fit under a faint prior measures.
        def refit(noise: Array, _: None) -> tuple[Array, _Result]:
            results = fit_with(strength * noise)
            return jnp.clip(results.inferred.noise, 1e-10, 1), results

        faint = jnp.full_like(strength, 1e-4)
        results = jax.tree.map(lambda rounds: rounds[-1], lax.scan(refit, faint, length=2)[1])
    else:
        results = fit_with(strength)
    return jax.vmap(_in_user_units, (None, 0))(model, results)


@schedule.knowing_batch
def _solve(
    batch: int, model: Model, sample: Sample, overall: Overall, points: Point, strength: Array
) -> Solution:
    rows, coefficients, lanes = model.width or len(sample.y), len(model.basis.terms), batch * len(strength)
    total = schedule.row_sum(lanes, rows, coefficients <= linear.UNROLLED and model.width is None)
    many = total is schedule.sum_in_turn
    size = max(128, 2**18 // batch) if many else schedule.tile_size(rows * coefficients)
    # A second loop doubles the time to compile, which only a large job earns back.
    rough_start = strength.dtype == jnp.float64 and (many or lanes * rows > 2**21)

    return _solve_as_planned(
        model, sample, overall, points, strength, total, min(size, len(strength)), rough_start
    )


@functools.partial(jax.jit, static_argnums=(5, 6, 7))  # traced again only if a vmap changes the plan
def _solve_as_planned(
    model: Model,
    sample: Sample,
    overall: Overall,
    points: Point,
    strength: Array,
    total: RowSum,
    size: int,
    rough: bool,
) -> Solution:
    def solve(inputs: tuple[Point, Array]) -> Solution:
        window, start = survey(model, sample, overall, *inputs, total)
        return newton.maximise(window, start, total, rough)

    return schedule.map_in_tiles(solve, (points, strength), size)


def _settle(window: Window, solution: Solution, total: RowSum) -> _Result:
    beta, converged, no_maximum = solution
    defined = jnp.isfinite(linear.largest(beta))
    if window.model.textbook is not None:
        no_maximum |= window.model.textbook & ~converged & (linear.largest(beta) > 3)  # still on its way
        defined &= ~window.model.textbook | converged
    window, beta = _made_harmless(window, beta, defined)
    beta = newton.implicit(window, beta)
    inferred = inference.infer(window, beta, total)
    return _Result(
        jnp.stack(beta),
        window.per_scale,
        window.overall,
        inferred,
        _status(inferred, converged, no_maximum),
        defined,
    )


def _step_once(window: Window, start: Vector, total: RowSum) -> _Result:
    beta, determined = one_step.estimate(window, start, total)
    defined = determined & jnp.isfinite(linear.largest(beta))
    window, beta = _made_harmless(window, beta, defined)
    inferred = inference.infer(window, beta, total)
    left = newton.step(window, beta, total)[0][0] - beta[0]
    near = defined & (left**2 <= inferred.noise * inferred.variance)
    return _Result(
        jnp.stack(beta),
        window.per_scale,
        window.overall,
        inferred,
        _status(inferred, near, ~determined),
        defined,
    )


def _made_harmless(window: Window, beta: Vector, defined: Array) -> tuple[Window, Vector]:
    """One failed point would turn a whole reverse-mode gradient into NaN, even if it is never used."""
    strength = jnp.where(defined, window.strength, 1)
    return window._replace(strength=strength), tuple(jnp.where(defined, b, 0) for b in beta)


def _status(inferred: Inference, converged: Array, no_estimate: Array) -> Array:
    status = jnp.int32(Status.OK)
    for applies, code in (
        (inferred.sparse, Status.SPARSE),
        (~converged, Status.NOT_CONVERGED),
        (no_estimate, Status.SPARSE),
        (inferred.empty, Status.EMPTY),
    ):
        status = jnp.where(applies, int(code), status)
    return status


def _in_user_units(model: Model, result: _Result) -> LocalFits:
    beta, per_scale, overall, inferred, status, defined = result
    factor = jnp.stack([monomial(per_scale, term, overall.unit) for term in model.basis.terms])
    noise = inferred.noise if model.dispersion is None else model.dispersion / overall.dispersion
    corner = jnp.arange(len(beta) ** 2).reshape(len(beta), -1) == 0
    covariance = noise * jnp.where(corner, inferred.variance, inferred.covariance)
    return LocalFits(
        eta=overall.eta + overall.unit * beta[0],
        coef=beta * factor + jnp.where(jnp.arange(len(beta)) == 0, overall.eta, 0),
        covariance=covariance * factor[:, None] * factor[None, :],
        se=overall.unit * jnp.sqrt(noise * inferred.variance),
        dispersion=noise * overall.dispersion,
        influence=inferred.influence * overall.unit**2 / overall.dispersion,
        status=status,
        defined=defined,
    )
