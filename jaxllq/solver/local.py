"""Local fits at many points: solve each, attach its derivative, and judge it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.definitions.basis import monomial
from jaxllq.solver import inference, linear, newton, objective, prior, schedule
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
    status: Array
    defined: Array


def fit_points(model: Model, sample: Sample, points: Point) -> LocalFits:
    """Fit at each of a vector of points."""
    overall = prior.overall(model.family, sample)
    rows, coefficients = len(sample.y), len(model.basis.terms)
    cost = rows * coefficients
    total = schedule.row_sum(min(len(points.bandwidth), 1024), rows, coefficients <= linear.UNROLLED)

    def fit_with(strength: Array) -> Any:
        solutions = _solve(*lax.stop_gradient((model, sample, overall, points, strength)))

        def finish(inputs: tuple[Point, Array, Solution]) -> Any:
            return _finish(objective.window(model, sample, overall, *inputs[:2]), inputs[2], total)

        return schedule.map_in_tiles(finish, (points, strength, solutions), schedule.tile_size(cost))

    strength = jnp.broadcast_to(model.shrinkage, points.bandwidth.shape[:1])
    if model.family.free_dispersion:
        # The prior must be weighed against the noise, which a first fit under a faint prior measures.
        def refit(noise: Array, _: None) -> tuple[Array, Any]:
            results = fit_with(strength * noise)
            return jnp.clip(results[2].noise, 1e-10, 1), results

        faint = jnp.full_like(strength, 1e-4)
        results = jax.tree.map(lambda rounds: rounds[-1], lax.scan(refit, faint, length=2)[1])
    else:
        results = fit_with(strength)
    return jax.vmap(_in_user_units, (None, None, 0))(model, overall, results)


@schedule.knowing_batch
def _solve(
    batch: int, model: Model, sample: Sample, overall: Overall, points: Point, strength: Array
) -> Solution:
    rows, coefficients, lanes = len(sample.y), len(model.basis.terms), batch * len(strength)
    total = schedule.row_sum(lanes, rows, coefficients <= linear.UNROLLED)
    many = total is schedule.sum_in_turn
    size = max(128, 2**18 // batch) if many else schedule.tile_size(rows * coefficients)
    # A second loop doubles the time to compile, which only a large job earns back.
    rough_start = strength.dtype == jnp.float64 and (many or lanes * rows > 2**21)

    def solve(inputs: tuple[Point, Array]) -> Solution:
        return newton.maximise(
            *survey(objective.window(model, sample, overall, *inputs), total), total, rough_start
        )

    return schedule.map_in_tiles(solve, (points, strength), size)


def _finish(
    window: Window, solution: Solution, total: RowSum
) -> tuple[Array, Array, inference.Inference, Array, Array]:
    window, _ = survey(window, total)
    beta, converged = solution
    defined = jnp.isfinite(linear.largest(beta))
    no_maximum = jnp.zeros_like(defined)
    if window.model.textbook is not None:
        # On the way to infinity the steps never shrink, until rounding erases the curvature.
        hessian = objective.derivatives(lax.stop_gradient(window), beta, total)[1]
        escaped = ~converged & (linear.largest(beta) > 3)
        no_maximum = window.model.textbook & (escaped | linear.is_singular(hessian, linear.inverse(hessian)))
        defined &= ~window.model.textbook | (converged & ~no_maximum)

    # One failed point would turn a whole reverse-mode gradient into NaN, so it gets a harmless problem.
    window = window._replace(strength=jnp.where(defined, window.strength, 1))
    beta = newton.implicit(window, tuple(jnp.where(defined, b, 0) for b in beta))
    inferred = inference.infer(window, beta, total)
    status = jnp.int32(Status.OK)
    for applies, code in (
        (inferred.sparse, Status.SPARSE),
        (~converged, Status.NOT_CONVERGED),
        (no_maximum, Status.SPARSE),
        (inferred.empty, Status.EMPTY),
    ):
        status = jnp.where(applies, int(code), status)
    return jnp.stack(beta), window.per_scale, inferred, status, defined


def _in_user_units(model: Model, overall: Overall, result: Any) -> LocalFits:
    beta, per_scale, inferred, status, defined = result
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
        status=status,
        defined=defined,
    )
