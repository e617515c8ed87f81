"""The cross-validation score against the bandwidth."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxllq.inputs.arrays import Values, as_numbers
from jaxllq.inputs.containers import as_column
from jaxllq.inputs.labels import as_text
from jaxllq.plots.canvas import along, draw_line, given_or_new, legend, prepare

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_score(bandwidths: Values, scores: Values, ax: "Axes | None" = None, **style: Any) -> "Axes":
    """Draw scores against their bandwidths, on a log scale, and mark the lowest. It needs matplotlib.

    Args:
        bandwidths: Shape `(k,)`: numbers or time spans, in any order.
        scores: Shape `(k,)`, such as `cv_score(x, y, bandwidths[:, None], ...)`. Infinite ones are left out.
        ax: Where to draw; by default, a new figure.
        **style: For the line, such as `color` and `label`.
    """
    widths = np.ravel(as_column("bandwidths", bandwidths).values)
    values = as_numbers("scores", scores, np.dtype(float))
    if values.shape != widths.shape or not np.isfinite(values).any():
        raise ValueError(
            f"`scores` must hold one value for each of the {len(widths)} bandwidths, and some finite ones. "
            "Use cv_score(x, y, bandwidths[:, None], ...)."
        )
    order = np.argsort(widths)
    widths, values = widths[order], np.where(np.isfinite(values), values, np.nan)[order]
    ax = given_or_new(ax)
    prepare(ax.xaxis, widths, "bandwidth")
    ax.set(xscale="log", ylabel=ax.get_ylabel() or "cross-validated deviance")
    ax.xaxis.set_major_formatter("{x:g}")
    x, best = along(ax.xaxis, widths), np.nanargmin(values)
    color = draw_line(ax, x, values, style)
    ax.plot(x[best], values[best], "o", color=color, label=f"lowest at {as_text(widths[best], 3)}")
    legend(ax)
    return ax
