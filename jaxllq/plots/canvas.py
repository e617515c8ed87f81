"""What the plots share: an Axes, and the units along it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxllq.inputs.containers import NAIVE
from jaxllq.inputs.labels import SPANS, in_unit, span_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


def given_or_new(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def prepare(axis: "Axis", values: Any, name: Any, zone: Any = None) -> None:
    """Set up an axis for numbers, dates or time spans like `values`, unless an earlier plot has."""
    from matplotlib import dates

    if values.dtype.kind == "M" and not axis.have_units():
        zone = None if zone == NAIVE else zone
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=8)
        axis.axis_date(zone)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    elif values.dtype.kind == "m" and axis.get_units() not in SPANS:
        axis.set_units(span_unit(values))
    if not axis.get_label_text():
        axis.set_label_text(f"{name} ({axis.get_units()})" if values.dtype.kind == "m" else str(name))


def use_log_scale(ax: "Axes", doses: np.ndarray) -> None:
    """With any control one typical step below the lowest dose, as it was fitted."""
    if doses[0] > 0:
        ax.set_xscale("log")
        return
    step = np.median(np.diff(np.log10(doses[1:]))) if len(doses) > 2 else 1
    ax.set_xscale("symlog", linthresh=doses[1], linscale=max(step, np.log10(doses[-1] / doses[1]) / 10))


def along(axis: "Axis", values: Any) -> np.ndarray:
    """Values as a prepared axis takes them: matplotlib draws dates, but not time spans."""
    values = np.asarray(values)
    return in_unit(values, axis.get_units()) if values.dtype.kind == "m" else values


def draw_line(ax: "Axes", x: Any, y: Any, style: dict, **defaults: Any) -> Any:
    """Draw in the user's `style`, and return the colour."""
    (line,) = ax.plot(x, y, **defaults)
    line.set(**style)
    return line.get_color()


def dot_areas(sizes: np.ndarray) -> np.ndarray:
    """In square points: in proportion to `sizes`, and smaller where there are many dots."""
    typical = np.clip(1500 / len(sizes), 5, 28)
    return np.maximum(sizes * min(typical / sizes.mean(), 200 / sizes.max()), 5)


def legend(ax: "Axes") -> None:
    """Of the labelled artists, with each label once."""
    handles, labels = ax.get_legend_handles_labels()
    once = {label: handles[labels.index(label)] for label in labels}
    if once:
        ax.legend(once.values(), once.keys(), frameon=False, fontsize="small")
