"""What `smooth` returns."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Literal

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
    is_positive,
    is_traced,
    keep,
    require,
    whole,
)
from jaxllq.inputs.padding import call_at_points, trim
from jaxllq.inputs.placement import follows_data
from jaxllq.inputs.points import Query, flatten_points, paired, pick, read_at
from jaxllq.inputs.rows import read_size
from jaxllq.inputs.spans import in_first_period
from jaxllq.inputs.units import Units
from jaxllq.local.results import Estimate, Quantity, read_level, require_scale
from jaxllq.smoothing import cores
from jaxllq.smoothing.cores import Core, Question
from jaxllq.smoothing.dose import EffectiveDose
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.residuals import KINDS
from jaxllq.smoothing.shapes import Shape
from jaxllq.smoothing.source import Source, in_float64
from jaxllq.smoothing.summary import summary
from jaxllq.solver.problem import Position

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """An automatic fit. Call it at any points to get an `Estimate`. It is a pytree.

    Attributes:
        family: As given to `smooth`, with any shape or scale that it estimated.
        effective_df: The effective number of parameters.
        dispersion: Its mean over the rows. It is 1 for counts, unless they are clearly overdispersed.
        rows: How many rows had weight.
    """

    family: Family
    effective_df: Array
    dispersion: Array
    rows: Array
    _bandwidth: Array  # (d,)
    _shape: Shape
    _valid: Array
    _source: Any = None  # a `Source`, which `smooth` adds outside its compiled core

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
        return estimate.within(cores.critical_value(self._core, read_level(level, estimate.eta.dtype)))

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
        self._require_line("An effective dose")
        dtype, units, control = self.effective_df.dtype, self._source.units.of_one(), None
        p, (low, high) = as_numbers("p", p, dtype), self.family.response_range
        if relative_to is not None:
            if (low, high) != (0, 1):
                raise ValueError("`relative_to` needs a mean that is a probability. Give the target as `p`.")
            if np.size(relative_to) != 1:
                raise ValueError("`relative_to` must be one dose.")
            point, allowed, _ = self._read(relative_to, units, "relative_to")
            control = point.at, allowed
        ok = is_finite(p, dtype) & (p > low) & (p < high)
        rule = f"must be a value that the mean can take, between {low:g} and {high:g}"
        require(ok, "p", p, rule, unit="index")
        question = self._question(level)._replace(control=control)
        targets = cast(keep(ok, p, np.nan).ravel(), dtype)
        return self._in_units_of_x(call_at_points(cores.doses, question, None, targets, p.shape))

    @follows_data
    def derivative(
        self, at: Values, order: int = 1, *, scale: Literal["mean", "link"] = "mean", level: ArrayLike = 0.95
    ) -> Quantity:
        """The curve's slope or curvature, per unit of `x` on either `x_scale`, and per day for dates.

        Args:
            at: Points. If `x` was `(n, d)`, the results get an axis of length d for each order.
            order: 1 or 2.
            scale: "mean" for the derivative of the mean, or "link" for that of eta.
            level: Of the pointwise interval.
        """
        require_scale(scale)
        if is_traced(order) or order not in (1, 2):
            raise ValueError(f"`order` must be 1 or 2, not {order!r}. For the values, call the curve.")
        point, valid, shape = self._read(at, self._source.units)
        core = functools.partial(
            cores.derivative, order=int(order), scale=scale, has_axis=self._source.units.has_axis
        )
        return call_at_points(core, self._question(level), None, (point.at, valid), shape)

    @follows_data
    def contrast(self, at: Values, reference: Values, *, level: ArrayLike = 0.95) -> Quantity:
        """eta at `at` less eta at `reference`: a difference, a log odds ratio or a log rate ratio.

        The two broadcast. The interval allows for their errors being correlated.
        """
        units = self._source.units
        first, second = self._read(at, units), self._read(reference, units, "reference")
        shape, (i, j) = paired(first.shape, second.shape, "reference")
        points = (
            pick(first.point.at, i),
            pick(second.point.at, j),
            pick(first.valid, i) & pick(second.valid, j),
        )
        return call_at_points(cores.contrast, self._question(level), None, points, shape)

    def peak(self, *, level: ArrayLike = 0.95) -> Quantity:
        """Where the mean is highest within the data's range, in the units of `x`.

        The interval spans every place that could be the highest, and `se` is the one that its length implies.
        On a cycle, the interval may run into the turn before or after.
        """
        return self._extreme(1, level)

    def trough(self, *, level: ArrayLike = 0.95) -> Quantity:
        """Where the mean is lowest, as for `peak`."""
        return self._extreme(-1, level)

    @follows_data
    def prediction_interval(
        self,
        at: Values,
        level: ArrayLike = 0.95,
        *,
        trials: Values | None = None,
        exposure: Values | None = None,
    ) -> tuple[Array, Array]:
        """The interval `(low, high)` for a new observation of weight 1, from a new group if any were given.

        It follows the noise near each point. For counts, its ends are whole numbers of successes out of
        `trials`, or of events in `exposure`. Those are 1 by default, and broadcast against the points.
        """
        name, size = read_size(self.family, trials, exposure)
        point, valid, shape = self._read(at, self._source.units)
        size = as_numbers(name, 1 if size is None else size, self.effective_df.dtype)
        positive = is_positive(size, self.effective_df.dtype)
        require(positive, name, size, "must be positive and finite", unit="index")
        shape, (i, j) = paired(shape, size.shape, name)
        sizes = cast(keep(positive, size, 1).ravel(), self.effective_df.dtype)
        points = pick(point.at, i), pick(sizes, j), pick(valid, i) & pick(positive.ravel(), j)
        return call_at_points(cores.predictions, self._question(level), None, points, shape)

    @follows_data
    def residuals(self, kind: Literal["deviance", "pearson", "response"] = "deviance") -> Array:
        """One for each row, in the order in which they were given, and 0 for a row of weight 0.

        Deviance and Pearson residuals include the weights, and are not divided by the dispersion, as in R.
        A response residual is y less its expected value, so for counts it is a number of events.
        """
        if kind not in KINDS:
            raise ValueError(f"`kind` must be 'deviance', 'pearson' or 'response', not {kind!r}.")
        return trim(self._residuals(kind)[0], (self._source.length,))

    @property
    def deviance(self) -> Array:
        """The sum of the squared deviance residuals."""
        return self._residuals("deviance")[1]

    def summary(self) -> str:
        """A few lines on the fit and its noise, with its values across the data's range."""
        self._require_one()
        return summary(self, self._shape, self._source)

    def plot_residuals(
        self,
        ax: Axes | None = None,
        *,
        kind: Literal["deviance", "pearson", "response"] = "deviance",
        **style: Any,
    ) -> Axes:
        """Draw the residuals against x, or for several covariates against the mean. It needs matplotlib.

        Args:
            ax: Where to draw; by default, a new figure.
            kind: As for `residuals`.
            **style: For the dots, such as `color`.
        """
        from jaxllq.plots.diagnostics import plot_residuals

        return plot_residuals(self, self._shown, kind, self._logarithmic, ax, style)

    def plot(self, ax: Axes | None = None, *, level: float = 0.95, **style: Any) -> Axes:
        """Draw the curve, its interval, the data, and where they are sparse. It needs matplotlib.

        Two covariates give a map of the mean, or a curve for each value of one that has only two or three.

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
        if self._is_line:
            return overlays.plot_line(self, self._along, self._shown, self._logarithmic, ax, level, style)
        return overlays.plot_surface(self, self._shown, ax, level, style)

    def grid(self, count: int = 200) -> np.ndarray:
        """Points across the data or one period, evenly spaced on the smoothed scale. Not under `jit`."""
        self._require_line("A grid")
        assert isinstance(self._shape, Grid)
        axis, nodes = self._shape.axes[0], np.asarray(self._shape.nodes)[0]
        low, high = (nodes[0], nodes[-1]) if axis.period is None else (0, 1)
        along = in_float64(axis.backward(jnp.asarray(np.linspace(low, high, count), nodes.dtype)))
        return self._source.units.from_numbers(in_float64(axis).restore(along))

    def __repr__(self) -> str:
        if is_traced(self) or np.shape(self.effective_df) != () or not hasattr(self.effective_df, "dtype"):
            return f"Curve({type(self.family).__name__}, effective_df={self.effective_df})"
        return (
            f"Curve({type(self.family).__name__}, rows={int(self.rows)}, "
            f"effective_df={float(self.effective_df):.1f}, dispersion={float(self.dispersion):.3g})"
        )

    @property
    def _core(self) -> Core:
        return Core(self.family, self._shape, self.effective_df, self._valid)

    def _question(self, level: ArrayLike) -> Question:
        return Question(self._core, read_level(level, self.effective_df.dtype))

    @property
    def _shown(self) -> Source:
        """With x in float64, and within the first period of a cycle."""
        self._require_one()
        sample = self._source.sample
        starts = [0 if axis.period is None else whole(axis.origin) for axis in in_float64(self._shape.axes)]
        x = whole(in_first_period(in_float64(sample.x), self._periods, np.dtype(float))) + np.array(starts)
        return dataclasses.replace(self._source, sample=sample._replace(x=Position(x)))

    def _residuals(self, kind: str) -> tuple[Array, Array]:
        self._require_one()
        rows = self._source.sample
        return cores.row_residuals(
            self._core, rows._replace(x=in_first_period(rows.x, self._periods, rows.y.dtype)), kind
        )

    @follows_data
    def _extreme(self, sign: int, level: ArrayLike) -> Quantity:
        self._require_line("A peak or a trough")
        return self._in_units_of_x(cores.extreme(self._question(level), sign))

    def _in_units_of_x(self, found: Any) -> Any:
        """A concrete call restores the origin in float64, where a timestamp keeps its seconds."""
        wide, units = (lambda tree: tree) if is_traced(found) else in_float64, self._source.units.of_one()
        axis = wide(self._shape.axes[0])
        ends = {
            name: units.from_numbers(axis.restore(wide(getattr(found, name))))
            for name in ("estimate", "lower", "upper")
        }
        return dataclasses.replace(found, **ends, se=units.from_numbers(found.se, span=True))

    @property
    def _logarithmic(self) -> bool:
        return self._shape.axes[0].step is not None

    @property
    def _is_line(self) -> bool:
        return len(self._shape.axes) == 1

    @follows_data
    def _evaluate(self, at: Values, units: Units) -> Estimate:
        point, valid, shape = self._read(at, units)
        return call_at_points(cores.evaluate, self._core, None, (point.at, valid), shape)

    def _along(self, at: Values) -> Estimate:
        """For one covariate, whether or not it had an axis."""
        return self._evaluate(at, self._source.units.of_one())

    @property
    def _periods(self) -> list[Any]:
        periods = (axis.period for axis in self._shape.axes)
        return [each and (each if is_traced(each) else whole(in_float64(each))) for each in periods]

    def _require_one(self) -> None:
        if np.ndim(self.effective_df):
            raise ValueError("This Curve holds a batch of fits. Use it inside jax.vmap.")

    def _require_line(self, what: str) -> None:
        self._require_one()
        if not self._is_line:
            raise ValueError(f"{what} needs a curve in one covariate.")

    def _read(self, at: Values, units: Units, name: str = "at") -> Query:
        self._require_one()
        dtype = self.effective_df.dtype
        position, valid = read_at(at, units, dtype, name)
        position = in_first_period(position, self._periods, dtype)
        if self._logarithmic:
            rule = 'must be at least 0 with x_scale="log"'
            valid = valid & require(position.high >= 0, name, position.high, rule, unit="index")
        return flatten_points(position, position.high, (valid, valid), name, dtype)
