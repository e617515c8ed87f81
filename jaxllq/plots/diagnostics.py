"""A curve's residuals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxllq.binning import pool
from jaxllq.plots.canvas import along, dot_areas, given_or_new, legend, prepare, use_log_scale
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.source import Source
from jaxllq.solver.problem import Position, Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 5000
_DOTS: dict[str, Any] = {"alpha": 0.5, "linewidth": 0}


def plot_residuals(
    curve: Curve, source: Source, kind: Any, logarithmic: bool, ax: "Axes | None", style: dict
) -> "Axes":
    """Against the covariate, or against the fitted mean if there are several."""
    units, ax = source.units, given_or_new(ax)
    present = np.asarray(source.sample.weight)[: source.length] > 0
    x: Any = np.asarray(source.sample.x.high)[: source.length][present]
    residuals, raw = (
        np.asarray(curve.residuals(each), float)[present]
        for each in (kind, "response" if kind == "response" else "pearson")
    )
    as_given: Any
    if len(units.each) == 1:
        x, as_given = x[:, 0], units.from_numbers
        prepare(ax.xaxis, as_given(x), units.labels[0], units.each[0].zone)
    else:
        x, as_given = np.asarray(curve(units.from_numbers(x)).mean, float), np.asarray
        prepare(ax.xaxis, x, "fitted mean")
    if logarithmic and x.max() > 0:
        use_log_scale(ax, np.unique(along(ax.xaxis, as_given(x))))
    ax.set_ylabel(ax.get_ylabel() or f"{'Pearson' if kind == 'pearson' else kind} residual")
    ax.axhline(0, color="0.4", linewidth=1, zorder=1)

    shown = slice(None, None, 1 + len(x) // MOST_DOTS)
    areas = dot_areas(np.ones(len(x[shown])))
    ax.scatter(along(ax.xaxis, as_given(x[shown])), residuals[shown], areas, **_DOTS | style)
    # Means of neighbours show a trend that the bands of binary residuals hide. Deviance ones have a bias.
    if len(x) >= 50:
        _, tie, tied = np.unique(x, return_inverse=True, return_counts=True)
        middles, ones = (np.cumsum(tied) - tied / 2) / len(x), np.ones(len(x))
        bins, nearby = np.unique(
            (middles * min(int(np.sqrt(len(x)) / 1.5), 30)).astype(int), return_inverse=True
        )
        shares = ones if kind == "response" else np.sqrt(_sizes(curve, source)[present])
        means = pool(Sample(Position(x[:, None]), raw, shares, ones, None), nearby[tie], len(bins))  # type: ignore[arg-type]
        label = f"mean {'response' if kind == 'response' else 'Pearson'} residual nearby"
        ax.plot(
            along(ax.xaxis, as_given(means.x.high[:, 0])),
            means.y,
            ".-",
            color="black",
            linewidth=1,
            label=label,
        )
        legend(ax)
    return ax


def _sizes(curve: Curve, source: Source) -> np.ndarray:
    """Of the rows. Pearson residuals that are weighted by their roots add up to the score."""
    sample = source.sample
    exposures = np.exp(sample.offset) if sample.offset is not None and curve.family.size == "exposure" else 1
    return (np.asarray(sample.weight, float) * exposures)[: source.length]
