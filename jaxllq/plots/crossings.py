"""Effective doses and their intervals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxllq.plots.canvas import along, draw_line, given_or_new, legend, prepare
from jaxllq.smoothing.dose import EffectiveDose

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_doses(doses: EffectiveDose, ax: "Axes | None", style: dict) -> "Axes":
    ax = given_or_new(ax)
    prepare(ax.xaxis, np.asarray(doses.estimate), "dose")
    ax.set_ylabel(ax.get_ylabel() or "target")
    reached, target = np.ravel(doses.reached), np.ravel(doses.target)
    estimate, lower, upper = (
        along(ax.xaxis, np.ravel(dose)[reached]) for dose in (doses.estimate, doses.lower, doses.upper)
    )
    if ax.get_xscale() != "linear":  # where an open lower end is 0
        lower = np.where(lower == 0, -np.inf, lower)
    marks = {"marker": "D", "linestyle": "", "color": "black", "zorder": 4, "label": "effective dose"}
    pen: dict[str, Any] = {"color": draw_line(ax, estimate, target[reached], style, **marks), "zorder": 4}
    for end in (lower, upper):
        closed = np.isfinite(end)
        ax.hlines(target[reached][closed], estimate[closed], end[closed], **pen)
        ax.plot(end[closed], target[reached][closed], "|", markersize=9, **pen)

    # An open end is an arrow to the edge of the picture.
    for end, edge in ((lower, 0), (upper, 1)):
        for dose, height in zip(estimate[~np.isfinite(end)], target[reached][~np.isfinite(end)], strict=True):
            arrow = {"arrowstyle": "->", "color": pen["color"], "linewidth": 1.5, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", (edge, height), (dose, height), ax.get_yaxis_transform(), "data", arrow)
    for height in target[~reached]:
        ax.axhline(height, linestyle=":", linewidth=1, label="not reached", **pen)
    legend(ax)
    return ax
