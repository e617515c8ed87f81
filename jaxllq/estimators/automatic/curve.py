"""What `smooth` returns."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxllq.definitions.families import Family
from jaxllq.estimators.automatic import dose, weighting
from jaxllq.estimators.automatic.dose import EffectiveDose
from jaxllq.estimators.automatic.surface import Surface
from jaxllq.estimators.automatic.table import Table
from jaxllq.estimators.inputs.arrays import Values, as_numbers, cast, is_finite, is_traced, keep, require
from jaxllq.estimators.inputs.padding import call_at_points
from jaxllq.estimators.inputs.points import Points, flatten_points, read_at
from jaxllq.estimators.results import STATIC, Estimate, as_estimate, read_level, where_defined
from jaxllq.solver.problem import Position
from jaxllq.solver.status import Status


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class CurveEstimate(Estimate):
    """An `Estimate` whose interval allows for smoothing bias, and so is not symmetric about eta.

    Attributes:
        lean: How far the interval is moved, on the link scale, against the bias that the data suggest.
    """

    lean: Array = dataclasses.field(repr=False)

    def within(self, z: ArrayLike) -> tuple[Array, Array]:
        return self._at_each_point(_interval, z, self.eta, self.se, self.lean)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """An automatic fit. Call it at any points to get an `Estimate`. It is a pytree.

    Attributes:
        family: As given to `smooth`.
        bandwidth: A typical half-width of the window, for description only: in the units of `x`, or of
            log x on the log scale. Shape `(d,)` if `x` was `(n, d)`.
        effective_df: The effective number of parameters.
        dispersion: 1 for binomial and Poisson data, unless they are clearly overdispersed.
        rows: How many rows had weight.
    """

    family: Family
    bandwidth: Array
    effective_df: Array
    dispersion: Array
    rows: Array
    _shape: Table | Surface
    _valid: Array
    _has_axis: bool = dataclasses.field(metadata=STATIC)

    def __call__(self, at: Values) -> Estimate:
        """The curve at `at`, with a standard error that allows for smoothing bias. It is differentiable."""
        point, valid, shape = self._read(at)
        return call_at_points(_evaluate, self, None, (point.at, valid), shape)

    def interval(self, at: Values, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """The pointwise interval `(low, high)` for the mean."""
        return self(at).interval(level)

    def band(self, at: Values, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """A band `(low, high)` that holds the curve over the data's whole range, at this `level`."""
        estimate = self(at)
        return estimate.within(_critical_value(self, read_level(level, estimate.eta.dtype)))

    def effective_dose(
        self, p: Values, *, level: ArrayLike = 0.95, relative_to: Values | None = None
    ) -> EffectiveDose:
        """The lowest x within the data's range at which the mean crosses `p`, with an interval.

        Args:
            p: One target for the mean, or an array of them.
            level: Of the interval, which inverts the curve's pointwise one.
            relative_to: A control dose x0. Then `p` is extra risk, and the target is μ(x0) + p (1 - μ(x0)),
                or μ(x0) (1 - p) if the curve falls from there.
        """
        if not isinstance(self._shape, Table):
            raise ValueError("An effective dose needs a curve in one covariate.")
        dtype, control = self.effective_df.dtype, None
        p, (low, high) = as_numbers("p", p, dtype), self.family.response_range
        if relative_to is not None:
            if (low, high) != (0, 1):
                raise ValueError("`relative_to` needs a mean that is a probability. Give the target as `p`.")
            if np.size(relative_to) != 1:
                raise ValueError("`relative_to` must be one dose.")
            control = self._read(relative_to, "relative_to")[:2]
        ok = is_finite(p, dtype) & (p > low) & (p < high)
        rule = f"must be a value that the mean can take, between {low:g} and {high:g}"
        require(ok, "p", p, rule, unit="index")
        options = (self, read_level(level, dtype), control)
        doses = call_at_points(_doses, options, None, cast(keep(ok, p, np.nan).ravel(), dtype), p.shape)

        # A concrete call restores the origin in float64, where a timestamp keeps its seconds.
        wide = (lambda tree: tree) if is_traced(doses) else _in_float64
        axis = wide(self._shape.axis)
        ends = {name: axis.restore(wide(getattr(doses, name))) for name in ("estimate", "lower", "upper")}
        return dataclasses.replace(doses, **ends)

    def summary(self) -> str:
        """A few lines on the fit, with its values across the data's range."""
        lines = [
            f"Local likelihood curve: {self.family}, {int(self.rows)} rows",
            f"Effective degrees of freedom  {float(self.effective_df):.1f}",
            f"Typical bandwidth             {', '.join(f'{h:.3g}' for h in np.ravel(self.bandwidth))}",
            f"Dispersion                    {float(self.dispersion):.3g}",
        ]
        if isinstance(self._shape, Table):
            table = self._shape
            lines[2] += "" if table.axis.step is None else " (in log x)"
            lines += [f"Constrained to be {table.monotone}"] * (table.monotone is not None)
            at = self.grid(7)
            estimate = self(at[:, None] if self._has_axis else at)
            lines += ["", f"{'x':>12} {'mean':>10}   95% interval"]
            for x, mean, low, high, status in zip(
                at, estimate.mean, *estimate.interval(), estimate.status, strict=True
            ):
                remark = "" if status == Status.OK else f"  ({Status(int(status)).name})"
                lines.append(f"{x:12.6g} {mean:10.4g}   {low:.4g} to {high:.4g}{remark}")
        return "\n".join(lines)

    def grid(self, count: int = 200) -> np.ndarray:
        """Points across the data's range, evenly spaced on the scale that was smoothed. Not under `jit`."""
        if not isinstance(self._shape, Table):
            raise ValueError("A grid needs a curve in one covariate.")
        axis, knots = self._shape.axis, np.asarray(self._shape.knots)
        return _in_float64(axis).restore(_in_float64(axis.backward(jnp.linspace(knots[0], knots[-1], count))))

    def __repr__(self) -> str:
        if is_traced(self) or np.shape(self.effective_df) != () or not hasattr(self.effective_df, "dtype"):
            return f"Curve({type(self.family).__name__}, effective_df={self.effective_df})"
        return (
            f"Curve({type(self.family).__name__}, rows={int(self.rows)}, "
            f"effective_df={float(self.effective_df):.1f}, dispersion={float(self.dispersion):.3g})"
        )

    def _read(self, at: Values, name: str = "at") -> Points:
        if np.ndim(self.effective_df):
            raise ValueError("This Curve holds a batch of fits. Use it inside jax.vmap.")
        dtype, covariates = self.effective_df.dtype, math.prod(self.bandwidth.shape)
        position, valid = read_at(at, covariates, self._has_axis and name == "at", dtype, name)
        if isinstance(self._shape, Table) and self._shape.axis.step is not None:
            rule = 'must be at least 0 with x_scale="log"'
            valid = valid & require(position.high >= 0, name, position.high, rule, unit="index")
        return flatten_points(position, position.high, (valid, valid), name, dtype)


def _in_float64(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), tree)


@jax.jit
def _evaluate(curve: Curve, _: None, points: tuple[Position, Array]) -> Estimate:
    valid = points[1] & curve._valid
    eta, se, lean, status = curve._shape.evaluate(curve.family, points[0])
    return CurveEstimate(**vars(as_estimate(curve.family, eta, se, status, valid, valid)), lean=lean)


@jax.jit
def _interval(z: Array, _: None, points: tuple) -> tuple[Array, Array]:
    def ends(family: Family, eta: Array, se: Array, lean: Array) -> tuple[Array, Array]:
        below, above = weighting.margins(family, eta, se, lean, z)
        return family.inner_mean(eta - below), family.inner_mean(eta + above)

    return jax.vmap(functools.partial(where_defined, ends))(*points)


@jax.jit
def _critical_value(curve: Curve, tail: Array) -> Array:
    """By the volume of tubes, with the tube's size judged from the degrees of freedom."""
    covariates, size = math.prod(curve.bandwidth.shape), 3.5 * curve.effective_df
    z = -jax.scipy.special.ndtri(tail)
    for _ in range(6):
        surface = size / (2 * jnp.pi) * jnp.maximum(z, 1) ** (covariates - 1)
        mills = jax.scipy.special.ndtr(-z) * jnp.exp(z**2 / 2)
        z = jnp.sqrt(2 * jnp.log((surface + mills) / tail))
    return z


@jax.jit
def _doses(options: tuple, _: None, p: Array) -> EffectiveDose:
    curve, tail, control = options
    table = curve._shape
    p = jnp.where(curve._valid & ~jnp.isnan(tail), p, jnp.nan)
    if control is not None:
        point, valid = control
        eta, se, *_ = table.evaluate(curve.family, point.at)
        control, p = (table.axis.forward(point.at)[0], eta[0], se[0]), jnp.where(valid[0], p, jnp.nan)
    reach, z = 0.8 / jnp.maximum(curve.effective_df, 1), -jax.scipy.special.ndtri(tail)
    return jax.vmap(functools.partial(dose.effective_dose, table, curve.family, reach, z, control))(p)
