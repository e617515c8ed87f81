"""Numbers, dates and time spans as short text."""

import datetime
import zoneinfo
from typing import Any

import numpy as np

from jaxllq.inputs.containers import NAIVE

SPANS = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "ms": "ms", "µs": "us"}


def span_unit(spans: Any) -> str:
    """The longest unit of time that the largest of `spans` holds twice."""
    fitting = (name for name in SPANS if np.any(abs(in_unit(spans, name)) >= 2))
    return next(fitting, "µs")


def in_unit(spans: Any, name: str) -> Any:
    return spans / np.ones((), f"m8[{SPANS[name]}]")


def as_text(value: Any, digits: int) -> str:
    """A number or a time span."""
    if isinstance(value, np.timedelta64):
        return f"{in_unit(value, span_unit(value)):.{digits}g} {span_unit(value)}"
    return f"{value:.{digits}g}"


def as_labels(points: np.ndarray, zone: Any) -> list[str]:
    """For increasing points, with enough digits to tell them apart. Dates are shown in their `zone`."""
    if points.dtype.kind == "M":
        unit: Any = SPANS[span_unit(np.ptp(points[:2]))]
        if zone not in (None, NAIVE):
            zone = zoneinfo.ZoneInfo(zone) if isinstance(zone, str) else zone
            instants = (point.replace(tzinfo=datetime.UTC) for point in points.astype("M8[us]").tolist())
            points = points + np.array(
                [instant.astimezone(zone).utcoffset() for instant in instants], "m8[us]"
            )
        # A thousandth of the unit is added, lest a rounding error should print as the day before.
        text = np.datetime_as_string(
            points + np.timedelta64(1, unit).astype("m8[us]") // 1000, "m" if unit == "h" else unit
        )
        return [label.replace("T", " ") for label in text]
    if points.dtype.kind == "m":
        return [f"{number:.6g} {span_unit(points)}" for number in in_unit(points, span_unit(points))]
    points = np.where(abs(points) < 1e-5 * np.diff(points).min(initial=np.ptp(points)), 0, points)
    remote = abs(points).max() / (np.ptp(points) or np.inf)
    return [as_text(point, 6 if remote < 1e3 else 4 + int(np.log10(remote))) for point in points]
