"""The names and units of the covariates. Dates and time spans are counted in days."""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.core import Tracer

from jaxllq.inputs.containers import NAIVE, Column, as_array, as_column, frame_columns, is_frame

_DAY = np.timedelta64(1, "D")
_TO_NUMBERS = "Convert `x` to numbers first, such as (x - x.min()) / np.timedelta64(1, 'D')"
_KINDS = {
    "M": "dates, such as np.datetime64('2024-05-01')",
    "m": "a time span, such as np.timedelta64(30, 'D') or datetime.timedelta(days=30)",
    "f": "numbers",
}


class Covariate(NamedTuple):
    """Of one covariate."""

    name: Hashable = None  # in a frame
    kind: str = "f"  # NumPy's letter for numbers, dates or time spans
    origin: Any = None  # the date or time span that is day 0
    zone: Any = None
    tick: str = "us"  # the resolution of results

    def to_numbers(self, name: str, column: Column, span: bool) -> Any:
        """A position, or a `span` between two, in days if this is a unit of time."""
        needed, given = "m" if span and self.kind == "M" else self.kind, _kind(column.values)
        if given != needed:
            held = {"M": "dates", "m": "time spans", "f": "numbers"}
            covariate = "`x`" if self.name is None else f"`x` ({self.name!r})"
            traced = f" Time cannot be traced. {_TO_NUMBERS}." if isinstance(column.values, Tracer) else ""
            raise TypeError(
                f"{covariate} holds {held[self.kind]}, so `{name}` must be {_KINDS[needed]}, "
                f"not {held[given]}.{traced}"
            )
        if None not in (self.zone, column.zone) and (self.zone == NAIVE) != (column.zone == NAIVE):
            raise ValueError(
                f"Only one of `x` and `{name}` has a time zone. Give one to both, or to neither."
            )
        if given == "f":
            return column.values
        if given == "m" and np.datetime_data(column.values.dtype)[0] == "generic":
            raise TypeError(f"`{name}` has no unit. Give {_KINDS['m']}.")
        # Microseconds reach across any two dates, where nanoseconds overflow after 292 years.
        whole = column.values.astype(f"{given}8[us]")
        finer = (column.values - whole) / _DAY if np.can_cast(whole.dtype, column.values.dtype) else 0
        return (whole if span else whole - self.origin) / _DAY + finer

    def from_numbers(self, days: Any, span: bool) -> Any:
        """The reverse. What is NaN or infinite becomes NaT."""
        if self.kind == "f":
            return days
        if isinstance(days, Tracer):
            raise TypeError(f"This result is a date or a time span, which JAX cannot trace. {_TO_NUMBERS}.")
        ticks = np.round(np.asarray(days, float) * (_DAY / np.timedelta64(1, self.tick)))  # type: ignore[call-overload]
        elapsed = np.where(np.isfinite(ticks), ticks, np.nan).astype(f"m8[{self.tick}]")[()]
        return elapsed if span else self.origin + elapsed


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Units:
    """Of all covariates. They convert the arguments and results that are in the units of `x`."""

    each: tuple[Covariate, ...]
    has_axis: bool  # whether `x` had a covariate axis
    named: bool = False  # whether it was a frame
    # Names that only label output, and so may differ between curves that are stacked or share a program.
    labels: tuple[str, ...] = dataclasses.field(default=("x",), compare=False)
    response: str | None = dataclasses.field(default=None, compare=False)

    @property
    def timed(self) -> bool:
        return any(unit.kind != "f" for unit in self.each)

    def of_one(self) -> "Units":
        """For arguments that have no covariate axis, even if a single covariate did."""
        return dataclasses.replace(self, has_axis=False, named=False)

    def to_numbers(self, name: str, value: Any, *, span: bool = False) -> Any:
        """Positions, or `span`s between them, with any covariates on the last axis in the order of `x`."""
        if value is None or (isinstance(value, jax.Array | float | int) and not self.timed):
            return value
        columns = self._by_name(name, value)
        if columns is None:
            if not (self.timed and self.has_axis):
                return self.each[0].to_numbers(name, as_column(name, value), span)
            array = as_array(name, value)
            if array.shape[-1:] not in ((), (len(self.each),)):
                raise ValueError(
                    f"`{name}` has shape {array.shape}, but its last axis needs a value for each of the "
                    f"{len(self.each)} columns of `x`. If that is one, pass `x` as a column and not a frame."
                )
            columns = [array[..., j] if array.ndim else value for j in range(len(self.each))]
        parts = [
            unit.to_numbers(name, as_column(name, column), span)
            for unit, column in zip(self.each, columns, strict=True)
        ]
        return np.stack(parts, -1)

    def from_numbers(self, values: Any, *, span: bool = False) -> Any:
        """The reverse. Covariates of several kinds give an array of objects."""
        if not self.timed or len(self.each) == 1:
            return self.each[0].from_numbers(values, span)
        parts = [unit.from_numbers(values[..., j], span) for j, unit in enumerate(self.each)]
        if len({_kind(part) for part in parts}) > 1:
            parts = [np.array([*np.ravel(part)], object).reshape(np.shape(part)) for part in parts]
        return np.stack(parts, -1)

    def _by_name(self, name: str, value: Any) -> list[Any] | None:
        """The covariates of a frame, or of one row of a pandas frame, in the order of `x`."""
        names = [unit.name for unit in self.each]
        if not is_frame(value):
            is_row = self.named and hasattr(value, "iloc") and len(value) == len(names) == len({*names})
            return [value.loc[label] for label in names] if is_row and {*value.index} == {*names} else None
        if not self.has_axis and value.shape[1] > 1:
            raise ValueError(
                f"`x` is one column, but `{name}` is a frame of {value.shape[1]}. Pass one column."
            )
        given, columns = list(value.columns), frame_columns(value)
        if self.named and given != names:
            if lacking := [label for label in names if given.count(label) != 1]:
                raise ValueError(
                    f"`{name}` needs one column named {lacking[0]!r}, as `x` has. It has {given}."
                )
            return [columns[given.index(label)] for label in names]
        return columns if self.has_axis and len(columns) == len(names) else None


def read_units(x: Any, y: Any = None) -> tuple[Any, Units]:
    """`x` as numbers, and its units."""
    if is_frame(x):
        names, has_axis = list(x.columns), True
        columns = [
            as_column(f"x[{name!r}]", part) for name, part in zip(names, frame_columns(x), strict=True)
        ]
    else:
        array = as_array("x", x)
        has_axis, columns = array.ndim == 2, []
        names = [None] * (array.shape[1] if has_axis else 1)
        if not isinstance(array, Tracer) and array.dtype.kind in "OMm":
            columns = [as_column("x", part) for part in (array.T if has_axis else [x])]
    each = tuple(map(_unit, names, columns)) or (Covariate(),) * len(names)
    labels = [f"x[:, {j}]" if name is None else str(name) for j, name in enumerate(names)]
    units = Units(each, has_axis, is_frame(x), tuple(labels if has_axis else [name_of(x) or "x"]), name_of(y))
    if not columns:
        return np.asarray(x) if is_frame(x) else array, units
    numbers = [unit.to_numbers("x", column, False) for unit, column in zip(each, columns, strict=True)]
    return np.stack(numbers, -1) if has_axis else numbers[0], units


def name_of(column: Any) -> str | None:
    name = None if is_frame(column) else getattr(column, "name", None)
    return name if name and isinstance(name, str) else None


def _kind(values: Any) -> str:
    return values.dtype.kind if values.dtype.kind in "Mm" else "f"


def _unit(name: Hashable, column: Column) -> Covariate:
    kind = _kind(column.values)
    if kind == "f":
        return Covariate(name)
    known = column.values[~np.isnat(column.values)]
    ends = np.array([known.min(), known.max()] if known.size else [0, 0], f"{kind}8[us]")
    # Counting from its first date keeps the digits of a short record. Longer ones share 1970 as an origin.
    origin = ends[0] if kind == "M" and ends[1] - ends[0] < 30 * _DAY else np.zeros((), ends.dtype)[()]
    brief = column.values.dtype.name.endswith("[ns]") and ends[1] - ends[0] < np.timedelta64(1, "s")
    return Covariate(name, kind, origin, column.zone, "ns" if brief else "us")
