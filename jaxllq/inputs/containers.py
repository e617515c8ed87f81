"""Taking values out of lists, arrays, and the columns and frames of pandas or polars, by position."""

import datetime
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

NAIVE = "naive"


class Column(NamedTuple):
    """Numbers, `datetime64` or `timedelta64`, of any shape. A missing value is NaN or NaT."""

    values: Any
    zone: Any = (
        None  # of dates, which are then in UTC: a time zone, NAIVE, or None if NumPy's could be either
    )


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "dtypes") and len(getattr(value, "shape", ())) == 2


def frame_columns(frame: Any) -> list[Any]:
    """A frame must be converted by column: as a whole, polars turns dates beside numbers into numbers."""
    return [getattr(frame, "iloc", frame)[:, j] for j in range(frame.shape[1])]


def require_one_order(arguments: dict[str, Any]) -> None:
    """Rows are paired by position, which is ambiguous if pandas indexes differ only in their order."""
    indexes = [(name, value.index) for name, value in arguments.items() if hasattr(value, "iloc")]
    for (first, one), (second, other) in itertools.combinations(indexes, 2):
        if (
            len(one) == len(other)
            and not one.equals(other)
            and one.isin(other).all()
            and other.isin(one).all()
        ):
            raise ValueError(
                f"`{first}` and `{second}` have the same index labels in different orders, so it is unclear "
                f"how their rows pair up. Sort the whole frame, or pair by position with .to_numpy()."
            )


def as_array(name: str, value: Any) -> Any:
    """By the container's own conversion. The result may hold objects, or be masked or traced."""
    if isinstance(value, (np.ndarray, Tracer)):
        return value.A if isinstance(value, np.matrix) else value
    try:
        # pandas would give an object for each date that has a time zone.
        array = np.asarray(value, value.dtype.base if _zone_in_pandas(value) else None)
    except jax.errors.TracerArrayConversionError:  # a list that holds traced values
        return jnp.asarray(value)
    except ValueError as error:
        raise ValueError(f"`{name}` is ragged. Pass a rectangular array of numbers.") from error
    # NumPy reads an integer beside a time span as another time span.
    loose = isinstance(value, list | tuple) and array.ndim == 1 and array.dtype.kind in "Mm"
    return np.array(value, object) if loose else array


def as_column(name: str, value: Any) -> Column:
    array = as_array(name, value)
    kind = array.dtype.kind
    if value is None or kind in "USTc":
        raise _refusal(name, {"O": "None", "c": "complex ones"}.get(kind, "text"))
    if isinstance(array, np.ma.MaskedArray):
        array = array.filled("NaT") if kind in "Mm" else np.where(array.mask, np.nan, array.data)
    if kind == "O":
        return _from_objects(name, array)
    if kind != "M" or isinstance(value, np.ndarray | np.generic | list | tuple):
        return Column(array)
    in_polars = getattr(getattr(value, "dtype", None), "time_zone", None)
    return Column(array, _zone_in_pandas(value) or in_polars or NAIVE)


def is_missing(item: Any) -> bool:
    """For None, NaN, NaT and pandas' NA, which is neither equal nor unequal to itself."""
    same = item == item
    return item is None or (not same if isinstance(same, bool | np.bool_) else same is item)


def _zone_in_pandas(value: Any) -> Any:
    return getattr(getattr(value, "dtype", None), "tz", None)


def _refusal(name: str, held: str) -> TypeError:
    return TypeError(
        f"`{name}` must hold real numbers, but holds {held}. Convert it to numbers or dates first."
    )


def _from_objects(name: str, array: np.ndarray) -> Column:
    items = array.ravel()
    text = next((item for item in items if isinstance(item, str | bytes)), None)
    if text is not None:
        raise TypeError(
            f"`{name}` must hold real numbers, but holds text, such as {text!r}. "
            "Convert it to numbers or dates first."
        )
    present = np.array([not is_missing(item) for item in items], bool)
    times = [_as_time(item) for item in items[present]]
    kinds = {None if time is None else time.dtype.kind for time in times}
    if len(kinds) > 1:
        raise TypeError(f"`{name}` mixes numbers, dates or time spans. Give values of one kind.")
    try:
        given = np.array(times) if kinds - {None} else items[present].astype(float)
    except (TypeError, ValueError) as error:
        raise _refusal(name, f"objects of type {type(items[present][0]).__name__}") from error
    values = np.full(len(items), "NaT" if kinds - {None} else np.nan, given.dtype)
    values[present] = given

    zones = [getattr(item, "tzinfo", None) for item in items[present] if isinstance(item, datetime.date)]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError(f"Only some dates in `{name}` have a time zone. Give one to all, or to none.")
    return Column(values.reshape(array.shape), (zones[0] or NAIVE) if zones else None)


def _as_time(item: Any) -> Any:
    """A `datetime64` in UTC, a `timedelta64`, or None for anything else."""
    item = getattr(item, "start_time", item)  # a pandas Period
    if isinstance(item, np.datetime64 | np.timedelta64):
        return item
    if isinstance(item, datetime.time):
        item = datetime.datetime.combine(datetime.date.min, item, None) - datetime.datetime.min
    if not isinstance(item, datetime.date | datetime.timedelta):
        return None
    if hasattr(item, "to_numpy"):  # pandas' own, which keeps nanoseconds
        return item.to_numpy()
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.timedelta64(item) if isinstance(item, datetime.timedelta) else np.datetime64(item)
