"""Newton's method for one point, and the derivative of its solution."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver import linear, objective
from jaxllq.solver.linear import Vector
from jaxllq.solver.objective import Window
from jaxllq.solver.schedule import RowSum

MAX_STEPS = 100
MAX_ROUGH_STEPS = 16
_CONVERGED, _NO_MAXIMUM = -1, -2  # in place of the number of steps left

# Convergence is quadratic, so the error left after a step this small is of the order of its square.
TOLERANCE = {"float32": 1e-3, "float64": 2e-5}


class Solution(NamedTuple):
    beta: Vector
    converged: Array
    no_maximum: Array


class _State(NamedTuple):
    beta: Vector  # the last point accepted
    step: Vector  # the next move to try
    slope: Array  # of the objective along the step, at beta
    curvature: Array  # likewise


def _select(condition: Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda i, j: lax.select(condition, i, j), a, b)


def step(window: Window, beta: Vector, total: RowSum) -> tuple[Vector, Array]:
    """Where one undamped step from `beta` leads, and whether the Hessian was singular."""
    gradient, hessian = objective.derivatives(window, beta, total)
    singular = linear.is_singular(hessian, linear.inverse(hessian))
    return linear.add(beta, linear.solve(hessian, gradient)), singular


def _advance(window: Window, state: _State, total: RowSum) -> tuple[_State, Array, Array]:
    """Try the step, and either take it and propose Newton's next one, or shorten it.

    The safeguard compares slopes and not values of the objective, whose differences are lost to
    rounding when counts are large.
    """
    beta = linear.add(state.beta, state.step)
    gradient, hessian = objective.derivatives(window, beta, total, differentiable=False)
    newton = linear.solve(hessian, gradient)
    length, reach, rise = linear.largest(newton), linear.largest(beta), linear.dot(gradient, newton)
    tolerance = TOLERANCE[length.dtype.name] * (1 + 0.25 * reach)

    slope = linear.dot(gradient, state.step)
    overshot = (slope < -0.9 * state.slope) & (linear.largest(state.step) > 10 * tolerance)
    accepted = lax.is_finite(rise + hessian[0][0]) & ~overshot
    converged = (length < tolerance) & (hessian[0][0] >= 0)
    if window.model.family.free_dispersion:
        # A response far from 0 beside its spread leaves eta too few digits to meet the tolerance.
        rounding = jnp.finfo(length.dtype).eps * window.overall.eta / window.overall.unit
        converged |= (rise <= rounding**2 * hessian[0][0]) & (length < 0.3)

    hopeless: Array | bool = False
    if window.model.textbook is not None:
        # On the way to infinity the steps never shrink, until rounding erases the curvature.
        hopeless = window.model.textbook & linear.is_singular(hessian, linear.inverse(hessian))

    # Halley's correction, from the change of curvature over the last step: it saves a step or two.
    curvature = linear.dot(state.step, linear.times(hessian, state.step))
    bend = slope * (state.curvature - curvature) / (curvature * (state.curvature + curvature))
    stretch = 1 / jnp.clip(
        1 - jnp.where((curvature > 0) & lax.is_finite(bend) & ~converged, bend, 0), 0.5, 1.5
    )
    stretch = jnp.minimum(stretch, (4 + reach) / length)

    onward = _State(beta, linear.scale(newton, stretch), rise * stretch, rise * stretch**2)
    back = _State(state.beta, linear.scale(state.step, 0.4), state.slope * 0.4, state.curvature * 0.16)
    return _select(accepted, onward, back), accepted & converged, accepted & hopeless


def _iterate(window: Window, beta: Vector, total: RowSum, max_steps: int) -> Solution:
    zero = 0 * beta[0]
    state = _State(beta, (zero,) * len(beta), zero, zero)

    def advance(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        state, converged, hopeless = _advance(window, carry[0], total)
        return state, jnp.where(hopeless, _NO_MAXIMUM, jnp.where(converged, _CONVERGED, carry[1] - 1))

    state, left = lax.while_loop(lambda carry: carry[1] > 0, advance, (state, zero + max_steps))
    beta = _select(left == _CONVERGED, linear.add(state.beta, state.step), state.beta)
    return Solution(beta, left == _CONVERGED, left == _NO_MAXIMUM)


def maximise(window: Window, beta: Vector, total: RowSum, rough_start: bool) -> Solution:
    """Maximise the objective from `beta`. With `rough_start`, the early steps are taken in float32."""
    if rough_start:
        rounded = tuple(b.astype(jnp.float32) for b in beta)
        rough = _iterate(objective.in_float32(window), rounded, total, MAX_ROUGH_STEPS).beta
        beta = tuple(jnp.where(jnp.isfinite(r), r, b) for r, b in zip(rough, beta, strict=True))
    return _iterate(window, beta, total, MAX_STEPS)


def implicit(window: Window, beta: Vector) -> Vector:
    """`beta`, which maximises the window's objective, with the derivatives that follow from that."""
    # Reverse mode through a scan inlines custom rules, and so would lose the second derivative.
    # A checkpoint keeps this one whole.
    return jax.checkpoint(_maximiser, prevent_cse=False)(window, beta)


@jax.custom_jvp
def _maximiser(window: Window, beta: Vector) -> Vector:
    return beta


@_maximiser.defjvp
def _maximiser_jvp(primals: tuple[Window, Vector], tangents: tuple[Window, Vector]) -> tuple[Vector, Vector]:
    beta = implicit(*primals)  # calling itself makes the higher derivatives right too
    _, change, hessian = jax.jvp(
        lambda window: objective.derivatives(window, beta), primals[:1], tangents[:1], has_aux=True
    )
    return beta, linear.solve(hessian, change)
