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
from jaxllq.solver.status import Status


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
    cost = len(sample.y) * len(model.basis.terms)

    def fit_with(strength: Array) -> Any:
        solutions = _solve(*lax.stop_gradient((model, sample, overall, points, strength)))

        def finish(inputs: tuple[Point, Array, Solution]) -> Any:
            return _finish(objective.window(model, sample, overall, *inputs[:2]), inputs[2])

        return schedule.map_in_tiles(finish, (points, strength, solutions), schedule.tile_size(cost))

    strength = jnp.broadcast_to(model.shrinkage, points.bandwidth.shape[:1])
    if model.family.free_dispersion:
        # The prior must be weighed against the noise, which a first fit under a faint prior measures.
        def refit(noise: Array, _: None) -> tuple[Array, Any]:
            results = fit_with(strength * noise)
            return results[2].noise, results

        faint = jnp.full_like(strength, 3 * jnp.finfo(strength.dtype).eps ** 0.5)
        results = jax.tree.map(lambda rounds: rounds[-1], lax.scan(refit, faint, length=2)[1])
    else:
        results = fit_with(strength)
    return jax.vmap(_in_user_units, (None, None, 0))(model, overall, results)


@schedule.knowing_batch
def _solve(batch: int, model: Model, sample: Sample, overall: Overall, points: Point, strength: Array) -> Solution:
    rows, coefficients, lanes = len(sample.y), len(model.basis.terms), batch * len(strength)
    many = schedule.on_cpu() and lanes >= 1500 and rows <= 4096 and coefficients <= linear.UNROLLED
    if many:
        total, size = schedule.sum_in_turn, max(128, 2**18 // batch)
    else:
        total, size = schedule.sum_at_once, schedule.tile_size(rows * coefficients)
    # A second loop doubles the time to compile, which only a large job earns back.
    rough_start = strength.dtype == jnp.float64 and (many or lanes * rows > 2**21)

    def solve(inputs: tuple[Point, Array]) -> Solution:
        return newton.maximise(objective.window(model, sample, overall, *inputs), total, rough_start)

    return schedule.map_in_tiles(solve, (points, strength), size)


def _finish(window: Window, solution: Solution) -> tuple[Array, Array, inference.Inference, Array, Array]:
    beta, converged = solution
    defined = jnp.isfinite(linear.largest(beta))
    no_maximum = jnp.zeros_like(defined)
    if window.model.textbook is not None:
        # On the way to infinity the steps never shrink, until rounding erases the curvature.
        hessian = objective.derivatives(lax.stop_gradient(window), beta)[1]
        escaped = ~converged & (linear.largest(beta) > 3)
        no_maximum = window.model.textbook & (escaped | linear.is_singular(hessian, linear.inverse(hessian)))
        defined &= ~window.model.textbook | (converged & ~no_maximum)

    # One failed point would turn a whole reverse-mode gradient into NaN, so it gets a harmless problem.
    window = window._replace(strength=jnp.where(defined, window.strength, 1))
    beta = newton.implicit(window, tuple(jnp.where(defined, b, 0) for b in beta))
    inferred = inference.infer(window, beta)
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
    covariance = noise * inferred.covariance
    return LocalFits(
        eta=overall.eta + overall.unit * beta[0],
        coef=beta * factor + jnp.where(jnp.arange(len(beta)) == 0, overall.eta, 0),
        covariance=covariance * factor[:, None] * factor[None, :],
        se=overall.unit * jnp.sqrt(covariance[0, 0]),
        dispersion=noise * overall.dispersion,
        status=status,
        defined=defined,
    )
