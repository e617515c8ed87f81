"""The compiled cores of a curve's methods. Each takes its options, no rows, and a vector of points."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxllq.families import Family
from jaxllq.local.results import Estimate, Quantity, as_estimate, masked, normal_quantile
from jaxllq.smoothing import averaging, dose, prediction, quantities, residuals, shapes
from jaxllq.smoothing.axis import in_t
from jaxllq.smoothing.dose import EffectiveDose
from jaxllq.smoothing.quantities import Combination
from jaxllq.solver.compiling import compiled
from jaxllq.solver.problem import Position, Sample
from jaxllq.solver.status import Status


class Core(NamedTuple):
    """A curve without its rows and names, so that one program serves them all."""

    family: Family
    shape: Any  # a `Shape`
    effective_df: Array
    valid: Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class CurveEstimate(Estimate):
    """An `Estimate` whose interval allows for smoothing bias, and so is not symmetric about eta.

    Attributes:
        shift: How far the interval is moved, on the link scale, against the bias that the data suggest.
    """

    shift: Array = dataclasses.field(repr=False)

    def within(self, z: ArrayLike) -> tuple[Array, Array]:
        return self._between(averaging.margins, z, self.shift)


@compiled()
def evaluate(core: Core, _: None, points: tuple[Position, Array]) -> Estimate:
    valid = points[1] & core.valid
    eta, se, shift, status = shapes.evaluate(core.shape, points[0])
    return CurveEstimate(**vars(as_estimate(core.family, eta, se, status, valid, valid)), shift=shift)


@compiled()
def critical_value(core: Core, tail: Array) -> Array:
    """By the volume of tubes, with the tube's size judged from the degrees of freedom."""
    covariates, size = len(core.shape.axes), 3.5 * core.effective_df
    z = normal_quantile(tail)
    for _ in range(6):
        surface = size / (2 * jnp.pi) * jnp.maximum(z, 1) ** (covariates - 1)
        mills = jax.scipy.special.ndtr(-z) * jnp.exp(z**2 / 2)
        z = jnp.sqrt(2 * jnp.log((surface + mills) / tail))
    return z


class Question(NamedTuple):
    core: Core
    tail: Array  # the probability beyond each end of an interval
    control: tuple[Position, Array] | None = None  # a dose, and its validity


@compiled()
def doses(question: Question, _: None, p: Array) -> EffectiveDose:
    (family, grid, freedom, valid), control = question.core, None
    p = jnp.where(valid & ~jnp.isnan(question.tail), p, jnp.nan)
    if question.control is not None:
        at, allowed = question.control
        eta, se = shapes.evaluate(grid, at)[:2]
        control, p = (grid.axes[0].forward(at)[0, 0], eta[0], se[0]), jnp.where(allowed[0], p, jnp.nan)
    reach, z = 0.8 / jnp.maximum(freedom, 1), normal_quantile(question.tail)
    return jax.vmap(functools.partial(dose.effective_dose, grid, family, reach, z, control))(p)


def _as_quantity(question: Question, result: Combination, valid: Array) -> Quantity:
    valid = valid & question.core.valid
    values = result.estimate, result.se, *result.ends(normal_quantile(question.tail)), result.p_value
    estimate, se, lower, upper, p_value = (masked(valid, each) for each in values)
    status = jnp.where(jnp.isfinite(estimate), result.status, int(Status.INVALID_INPUT))
    return Quantity(estimate, se, lower, upper, p_value, status)


@compiled("order", "scale", "has_axis")
def derivative(
    question: Question, _: None, points: tuple, *, order: int, scale: str, has_axis: bool
) -> Quantity:
    (family, shape), (at, valid) = question.core[:2], points
    result = quantities.derivative(shape, family if scale == "mean" else None, in_t(shape.axes, at), order)
    return _as_quantity(question, result if has_axis else jax.tree.map(jnp.ravel, result), valid)


@compiled()
def contrast(question: Question, _: None, points: tuple[Position, Position, Array]) -> Quantity:
    shape = question.core.shape
    return _as_quantity(
        question, quantities.contrast(shape, *(in_t(shape.axes, at) for at in points[:2])), points[2]
    )


@compiled("sign")
def extreme(question: Question, sign: int) -> Quantity:
    """In x, less the axis's origin."""
    (_, grid, _, valid), z = question.core, normal_quantile(question.tail)
    *places, status = quantities.extreme(grid, sign, z)
    valid &= ~jnp.isnan(z)
    estimate, lower, upper = (jnp.where(valid, grid.axes[0].backward(t), jnp.nan) for t in places)
    return Quantity(
        estimate,
        (upper - lower) / (2 * z),
        lower,
        upper,
        None,
        jnp.where(valid, status, int(Status.INVALID_INPUT)),
    )


@compiled()
def predictions(question: Question, _: None, points: tuple[Position, Array, Array]) -> tuple[Array, ...]:
    (family, shape, _freedom, valid), (at, size, allowed) = question.core, points
    eta, se = shapes.evaluate(shape, at)[:2]
    one = functools.partial(
        prediction.prediction_interval, family, normal_quantile(question.tail), shape.texture.sharing
    )
    ends = jax.vmap(one)(eta, se, shape.texture_at(in_t(shape.axes, at))[0], size)
    return tuple(masked(valid & allowed & ~jnp.isnan(question.tail), end) for end in ends)


@compiled("kind")
def row_residuals(core: Core, rows: Sample, kind: str) -> tuple[Array, Array]:
    """With the sum of their squares."""
    each = residuals.residuals(core.family, rows, shapes.evaluate(core.shape, rows.x).eta, kind)
    each = jnp.where(core.valid, jnp.where(rows.weight > 0, each, 0), jnp.nan)
    return each, jnp.sum(each**2)
