"""What `smooth` returns."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxllq.families import Family
from jaxllq.inputs.arrays import (
    Values,
    as_numbers,
    cast,
    is_finite,
    is_traced,
    keep,
    require,
    whole,
)
from jaxllq.inputs.labels import as_labels, as_text
from jaxllq.inputs.padding import call_at_points
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.points import Query, flatten_points, read_at
from jaxllq.inputs.spans import in_first_period
from jaxllq.inputs.units import Units
from jaxllq.local.results import Estimate, as_estimate, normal_quantile, read_level
from jaxllq.smoothing import averaging, dose
from jaxllq.smoothing.dispersion import FEW_LEVELS
from jaxllq.smoothing.dose import EffectiveDose
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.scattered import Scattered
from jaxllq.solver.problem import Position, Sample
from jaxllq.solver.status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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


class Source(NamedTuple):
    """What a curve was fitted to."""

    sample: Sample
    units: Units

    def rows(self) -> Sample:
        """Those that are present, in float64 and in the order of the first covariate. Not under `jit`."""
        sample = _in_float64(self.sample)
        sample = sample._replace(x=Position(whole(sample.x)))
        order = np.argsort(sample.x.high[:, 0])
        return jax.tree.map(lambda column: column[order[sample.weight[order] > 0]], sample)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """An automatic fit. Call it at any points to get an `Estimate`. It is a pytree.

    Attributes:
        family: As given to `smooth`.
        effective_df: The effective number of parameters.
        dispersion: 1 for binomial and Poisson data, unless they are clearly overdispersed.
        rows: How many rows had weight.
    """

    family: Family
    effective_df: Array
    dispersion: Array
    rows: Array
    _bandwidth: Array  # (d,)
    _shape: Grid | Scattered
    _valid: Array
    _source: Any = None  # a `Source`, except in the compiled cores, which thus serve all rows and names

    @property
    def bandwidth(self) -> Array:
        """A typical half-width of the window, for description only.

        It is in the units of `x`, or of log x on the log scale, and has shape `(d,)` if `x` was `(n, d)`.
        """
        units = self._source.units
        bandwidth = self._bandwidth if units.has_axis else self._bandwidth[..., 0]
        return bandwidth if self._logarithmic else units.from_numbers(bandwidth, span=True)

    def __call__(self, at: Values) -> Estimate:
        """The curve at `at`, with a standard error that allows for smoothing bias. It is differentiable."""
        return self._evaluate(at, self._source.units)

    def interval(self, at: Values, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """The pointwise interval `(low, high)` for the mean."""
        return self(at).interval(level)

    def band(self, at: Values, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """A band `(low, high)` that holds the curve over the data's whole range, at this `level`."""
        estimate = self(at)
        return estimate.within(_critical_value(self._core, read_level(level, estimate.eta.dtype)))

    @follows_data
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
        self._require_one()
        if not self._is_line:
            raise ValueError("An effective dose needs a curve in one covariate.")
        dtype, units, control = self.effective_df.dtype, self._source.units.of_one(), None
        p, (low, high) = as_numbers("p", p, dtype), self.family.response_range
        if relative_to is not None:
            if (low, high) != (0, 1):
                raise ValueError("`relative_to` needs a mean that is a probability. Give the target as `p`.")
            if np.size(relative_to) != 1:
                raise ValueError("`relative_to` must be one dose.")
            control = self._read(relative_to, units, "relative_to")[:2]
        ok = is_finite(p, dtype) & (p > low) & (p < high)
        rule = f"must be a value that the mean can take, between {low:g} and {high:g}"
        require(ok, "p", p, rule, unit="index")
        options = (self._core, read_level(level, dtype), control)
        doses = call_at_points(_doses, options, None, cast(keep(ok, p, np.nan).ravel(), dtype), p.shape)

        # A concrete call restores the origin in float64, where a timestamp keeps its seconds.
        wide = (lambda tree: tree) if is_traced(doses) else _in_float64
        axis = wide(self._shape.axes[0])
        ends = {
            name: units.from_numbers(axis.restore(wide(getattr(doses, name))))
            for name in ("estimate", "lower", "upper")
        }
        return dataclasses.replace(doses, **ends, se=units.from_numbers(doses.se, span=True))

    def summary(self) -> str:
        """A few lines on the fit, with its values across the data's range."""
        self._require_one()
        bandwidth = ", ".join(as_text(h, 3) for h in np.ravel(self.bandwidth))
        lines = [
            f"Local likelihood curve: {self.family}, {int(self.rows)} rows",
            f"Effective degrees of freedom  {float(self.effective_df):.1f}",
            f"Typical bandwidth             {bandwidth}{' (in log x)' * self._logarithmic}",
            f"Dispersion                    {float(self.dispersion):.3g}",
        ]
        if self._is_line:
            lines += self._remarks()
            at, units = self.grid(7), self._source.units
            estimate = self._along(at)
            places = [units.labels[0], *as_labels(at, units.each[0].zone)]
            heading, *places = (place.rjust(max(12, *map(len, places))) for place in places)
            lines += ["", f"{heading} {'mean':>10}   95% interval"]
            for x, mean, low, high, status in zip(
                places, estimate.mean, *estimate.interval(), estimate.status, strict=True
            ):
                remark = "" if status == Status.OK else f"  ({Status(int(status)).name})"
                lines.append(f"{x} {mean:10.4g}   {low:.4g} to {high:.4g}{remark}")
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None, *, level: float = 0.95, **style: Any) -> "Axes":
        """Draw the curve, its interval, the data, and where they are sparse. It needs matplotlib.

        Two covariates give a map of the mean.

        Args:
            ax: Where to draw; by default, a new figure.
            level: Of the pointwise interval.
            **style: For the curve's line, such as `color` and `label`.
        """
        from jaxllq.plots import overlays

        self._require_one()
        if len(self._bandwidth) > 2:
            raise ValueError(
                "A plot needs one or two covariates. Evaluate the curve along one, and plot that."
            )
        sample, units = self._source
        starts = [0 if axis.period is None else whole(axis.origin) for axis in _in_float64(self._shape.axes)]
        x = whole(in_first_period(_in_float64(sample.x), self._periods, np.dtype(float))) + starts
        source = Source(sample._replace(x=Position(x)), units)
        if self._is_line:
            return overlays.plot_line(self, self._along, source, self._logarithmic, ax, level, style)
        return overlays.plot_surface(self, source, ax, style)

    def grid(self, count: int = 200) -> np.ndarray:
        """Points across the data or one period, evenly spaced on the smoothed scale. Not under `jit`."""
        self._require_one()
        if not self._is_line:
            raise ValueError("A grid needs a curve in one covariate.")
        assert isinstance(self._shape, Grid)
        axis, nodes = self._shape.axes[0], np.asarray(self._shape.nodes)[0]
        low, high = (nodes[0], nodes[-1]) if axis.period is None else (0, 1)
        along = _in_float64(axis.backward(jnp.asarray(np.linspace(low, high, count), nodes.dtype)))
        return self._source.units.from_numbers(_in_float64(axis).restore(along))

    def __repr__(self) -> str:
        if is_traced(self) or np.shape(self.effective_df) != () or not hasattr(self.effective_df, "dtype"):
            return f"Curve({type(self.family).__name__}, effective_df={self.effective_df})"
        return (
            f"Curve({type(self.family).__name__}, rows={int(self.rows)}, "
            f"effective_df={float(self.effective_df):.1f}, dispersion={float(self.dispersion):.3g})"
        )

    def _remarks(self) -> list[str]:
        """On a curve in one covariate."""
        grid, remarks = self._shape, []
        assert isinstance(grid, Grid)
        distinct, status = int(np.asarray(grid.used)[0]), np.asarray(grid.values.status)
        if grid.monotone is not None:
            remarks.append(f"Constrained to be {grid.monotone}")
        if np.any(status[:distinct] == Status.MISFIT):
            cause = "refute the constraint" if grid.monotone else "show finer detail than the curve can"
            remarks.append(f"In places the data {cause} (MISFIT), and the interval is wider there.")
        if float(self.effective_df) > max(distinct / 10, FEW_LEVELS):
            remarks.append(
                "The curve follows fine detail. If that is correlated noise, give `min_bandwidth`."
            )
        return remarks

    @property
    def _core(self) -> "Curve":
        return dataclasses.replace(self, _source=None)

    @property
    def _logarithmic(self) -> bool:
        return self._shape.axes[0].step is not None

    @property
    def _is_line(self) -> bool:
        return len(self._shape.axes) == 1

    @follows_data
    def _evaluate(self, at: Values, units: Units) -> Estimate:
        point, valid, shape = self._read(at, units)
        return call_at_points(evaluate, self._core, None, (point.at, valid), shape)

    def _along(self, at: Values) -> Estimate:
        """For one covariate, whether or not it had an axis."""
        return self._evaluate(at, self._source.units.of_one())

    @property
    def _periods(self) -> list[Any]:
        periods = [axis.period for axis in self._shape.axes]
        return periods if is_traced(periods) else [each and whole(_in_float64(each)) for each in periods]

    def _require_one(self) -> None:
        if np.ndim(self.effective_df):
            raise ValueError("This Curve holds a batch of fits. Use it inside jax.vmap.")

    def _read(self, at: Values, units: Units, name: str = "at") -> Query:
        self._require_one()
        dtype = self.effective_df.dtype
        position, valid = read_at(at, units, dtype, name)
        position = in_first_period(position, self._periods, dtype)
        if self._logarithmic:
            rule = 'must be at least 0 with x_scale="log"'
            valid = valid & require(position.high >= 0, name, position.high, rule, unit="index")
        return flatten_points(position, position.high, (valid, valid), name, dtype)


def _in_float64(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), tree)


@jax.jit
def evaluate(curve: Curve, _: None, points: tuple[Position, Array]) -> Estimate:
    valid = points[1] & curve._valid
    eta, se, shift, status = curve._shape.evaluate(points[0])
    return CurveEstimate(**vars(as_estimate(curve.family, eta, se, status, valid, valid)), shift=shift)


@jax.jit
def _critical_value(curve: Curve, tail: Array) -> Array:
    """By the volume of tubes, with the tube's size judged from the degrees of freedom."""
    covariates, size = len(curve._bandwidth), 3.5 * curve.effective_df
    z = normal_quantile(tail)
    for _ in range(6):
        surface = size / (2 * jnp.pi) * jnp.maximum(z, 1) ** (covariates - 1)
        mills = jax.scipy.special.ndtr(-z) * jnp.exp(z**2 / 2)
        z = jnp.sqrt(2 * jnp.log((surface + mills) / tail))
    return z


@jax.jit
def _doses(options: tuple, _: None, p: Array) -> EffectiveDose:
    """`options` holds the curve, the probability in each tail, and any control dose with its validity."""
    curve, tail, control = options
    grid = curve._shape
    p = jnp.where(curve._valid & ~jnp.isnan(tail), p, jnp.nan)
    if control is not None:
        point, valid = control
        eta, se, *_ = grid.evaluate(point.at)
        control, p = (grid.axes[0].forward(point.at)[0, 0], eta[0], se[0]), jnp.where(valid[0], p, jnp.nan)
    reach, z = 0.8 / jnp.maximum(curve.effective_df, 1), normal_quantile(tail)
    return jax.vmap(functools.partial(dose.effective_dose, grid, curve.family, reach, z, control))(p)
