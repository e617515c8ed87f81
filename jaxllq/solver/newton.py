"""Newton's method for one point, with safeguards for an objective that is flat or not concave."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver import linear, objective
from jaxllq.solver.linear import Matrix, Vector
from jaxllq.solver.window import Window

MAX_STEPS = 100
MAX_ROUGH_STEPS = 16  # in float32, before a large job goes on in float64
# Convergence is quadratic, so the error left after a step this small is of the order of its square.
TOLERANCE = {"float32": 1e-3, "float64": 2e-5}
RELATIVE = 0.25  # the tolerance grows by this share of the largest coefficient, as rounding does
NEGLIGIBLE = 10  # a step under this many tolerances is never undone, as its slopes are mostly rounding
REVERSAL = 0.9  # a step overshot if the slope along it reversed to this share of what it was
BACKTRACK = 0.4  # and it is then cut to this share
LONGEST = 4.0  # step from β = 0; from further out, a step may double the coefficients besides
HALLEY = 0.5, 1.5  # the limits of the divisor by which the third derivative corrects a step
NEARBY = 0.3  # the longest step that may be put down to the rounding of eta

_CONVERGED, _NO_MAXIMUM = -1, -2  # in place of the number of steps left


class Solution(NamedTuple):
    beta: Vector
    converged: Array
    no_maximum: Array


class _Move(NamedTuple):
    """A step to try."""

    beta: Vector  # the last point accepted
    step: Vector
    slope: Array  # of the objective along the step, at beta
    curvature: Array  # likewise

    def scaled(self, factor: Array | float) -> "_Move":
        step = linear.scale(self.step, factor)
        return _Move(self.beta, step, self.slope * factor, self.curvature * factor**2)


def step(window: Window, beta: Vector) -> tuple[Vector, Matrix]:
    """Where one undamped step from `beta` leads, and the negative Hessian."""
    gradient, hessian = objective.derivatives(window, beta)
    return linear.add(beta, linear.solve(hessian, gradient)), hessian


def maximise(window: Window, beta: Vector, rough_start: bool = False) -> Solution:
    """Maximise the objective from `beta`. With `rough_start`, the early steps are taken in float32."""
    if rough_start:
        rough = _iterate(
            window.in_float32(), tuple(b.astype(jnp.float32) for b in beta), MAX_ROUGH_STEPS
        ).beta
        beta = tuple(
            jnp.where(jnp.isfinite(r), r.astype(b.dtype), b) for r, b in zip(rough, beta, strict=True)
        )
    return _iterate(window, beta, MAX_STEPS)


def _iterate(window: Window, beta: Vector, max_steps: int) -> Solution:
    def advance(carry: tuple[_Move, Array]) -> tuple[_Move, Array]:
        move, converged, hopeless = _advance(window, carry[0])
        return move, jnp.where(hopeless, _NO_MAXIMUM, jnp.where(converged, _CONVERGED, carry[1] - 1))

    zero = 0 * linear.dot(beta[:1], beta[:1])
    start = _Move(beta, tuple(lax.broadcast(zero, b.shape) for b in beta), zero, zero)
    last, left = lax.while_loop(lambda carry: carry[1] > 0, advance, (start, zero + max_steps))
    beta = _select(left == _CONVERGED, linear.add(last.beta, last.step), last.beta)
    return Solution(beta, left == _CONVERGED, left == _NO_MAXIMUM)


def _advance(window: Window, tried: _Move) -> tuple[_Move, Array, Array]:
    """Try a step, and either take it and propose Newton's next one, or shorten it."""
    beta = linear.add(tried.beta, tried.step)
    gradient, hessian = objective.derivatives(window, beta, differentiable=False)
    direction = linear.solve(hessian, gradient)
    rise = linear.dot(gradient, direction)
    newton, slope = _Move(beta, direction, rise, rise), linear.dot(gradient, tried.step)

    length, reach = linear.largest(direction), linear.largest(beta)
    tolerance, longest = _limits(window, tried, reach)
    accepted = lax.is_finite(rise + hessian[0][0]) & ~_overshot(tried, slope, tolerance)
    converged = _converged(window, length, rise, hessian[0][0], tolerance)
    factor = jnp.minimum(_halley(tried, slope, hessian, converged), longest / length)
    move = _select(accepted, newton.scaled(factor), tried.scaled(BACKTRACK))
    return move, accepted & converged, accepted & diverging(window, hessian)


def _limits(window: Window, tried: _Move, reach: Array) -> tuple[Array, Array]:
    """The step that counts as converged, and the longest, where the largest coefficient is `reach`."""
    tolerance = TOLERANCE[reach.dtype.name]
    if not window.model.family.is_robust:
        return tolerance * (1 + RELATIVE * reach), LONGEST + reach
    # The unit is the spread of y, which outliers or a steep curve make far wider than the likelihood's peak.
    overall = window.overall
    peak = jnp.minimum(lax.rsqrt(overall.information / overall.dispersion) / overall.unit, 1)
    rounding = 2 * jnp.finfo(reach.dtype).eps * (reach + jnp.abs(overall.eta) / overall.unit)
    return tolerance * peak + rounding, peak + 2 * linear.largest(tried.step)


def _overshot(tried: _Move, slope: Array, tolerance: Array) -> Array:
    """This compares slopes and not values, whose differences are lost to rounding when counts are large."""
    return (slope < -REVERSAL * tried.slope) & (linear.largest(tried.step) > NEGLIGIBLE * tolerance)


def _converged(window: Window, length: Array, rise: Array, curvature: Array, tolerance: Array) -> Array:
    """From the next step's `length`, the `rise` that it promises, and the intercept's `curvature`."""
    converged, overall = (length < tolerance) & (curvature >= 0), window.overall
    if window.event_ends:
        return converged
    rounding = jnp.finfo(length.dtype).eps * overall.eta / overall.unit
    # A measurement far from 0 beside its spread leaves eta too few digits to meet the tolerance.
    return converged | ((rise <= rounding**2 * curvature) & (length < NEARBY))


def _halley(tried: _Move, slope: Array, hessian: Matrix, converged: Array) -> Array:
    """A factor for Newton's step, from the change of curvature over the last one. It saves a step or two."""
    curvature = linear.dot(tried.step, linear.times(hessian, tried.step))
    bend = slope * (tried.curvature - curvature) / (curvature * (tried.curvature + curvature))
    return 1 / jnp.clip(1 - jnp.where((curvature > 0) & lax.is_finite(bend) & ~converged, bend, 0), *HALLEY)


def diverging(window: Window, hessian: Matrix) -> Array | bool:
    """Without a prior, the steps towards infinity never shrink, until rounding erases the curvature."""
    if window.model.textbook is None:
        return False
    return window.model.textbook & linear.is_singular(hessian, linear.inverse(hessian))


def _select(condition: Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda i, j: lax.select(condition, i, j), a, b)
