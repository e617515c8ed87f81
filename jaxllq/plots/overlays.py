"""An automatic fit over its data."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxllq.binning import pool
from jaxllq.families import Family
from jaxllq.local.results import Estimate, Status
from jaxllq.plots.canvas import along, dot_areas, draw_line, given_or_new, legend, prepare
from jaxllq.smoothing.curve import Curve, Source
from jaxllq.solver.problem import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 2000
_MEANS = {"trials": "probability", "exposure": "rate", None: "mean"}
_FAINT: dict[str, Any] = {"alpha": 0.16, "linewidth": 0, "zorder": 0}


def plot_line(
    curve: Curve,
    evaluate: Callable[[np.ndarray], Estimate],
    source: Source,
    logarithmic: bool,
    ax: "Axes | None",
    level: float,
    style: dict,
) -> "Axes":
    units, rows, grid = source.units, source.rows(), curve.grid(400)
    (unit,) = units.each
    estimate = evaluate(grid)
    mean, (low, high) = np.asarray(estimate.mean), np.asarray(estimate.interval(level))
    ax = given_or_new(ax)

    def placed(numbers: Any) -> np.ndarray:
        return along(ax.xaxis, units.from_numbers(numbers))

    prepare(ax.xaxis, grid, units.labels[0], unit.zone)
    ax.set_ylabel(ax.get_ylabel() or _mean_label(curve.family, source))
    x, at = rows.x.high[:, 0], along(ax.xaxis, grid)
    if logarithmic and x.max() > 0:
        _use_log_scale(ax, np.unique(placed(x)))

    color = draw_line(ax, at, mean, style, linewidth=2, zorder=3)
    tint: dict[str, Any] = {"color": color, "linewidth": 0}

    binary = curve.family.size == "trials" and np.all(np.isin(rows.y, (0, 1)))
    bin_of = _bins(rows, curve.family, int(curve.rows))
    eta = evaluate(units.from_numbers(x)).eta if rows.offset is not None else None
    centre, observed, size = _dots(rows, bin_of, curve.family, eta)
    # An interval that runs far away, as a rate's does in a gap, must not flatten the curve.
    shown, extent = np.r_[mean, observed, np.median(low), np.median(high)], ax.dataLim.frozen()
    ax.fill_between(at, low, high, alpha=0.2, label=f"{100 * level:g}% interval", **tint)
    ax.dataLim.set(extent)
    ends = np.clip([low.min(), high.max()], shown.min() - np.ptp(shown), shown.max() + np.ptp(shown))
    ax.update_datalim(np.c_[ends, ends], updatex=False)

    label = "data" if len(size) == curve.rows else "data, pooled"
    ax.scatter(placed(centre), observed, dot_areas(size), alpha=0.6, zorder=2, label=label, **tint)
    if binary and len(np.unique(x)) > len(size) and curve.rows <= MOST_DOTS:
        ax.plot(placed(x), 1.07 * rows.y - 0.035, "|", color=color, markeredgewidth=0.7, alpha=0.5)

    numbers = units.of_one().to_numbers("x", grid)
    misfit = np.asarray(estimate.status) == Status.MISFIT
    sparse = ~misfit & ((np.asarray(estimate.status) != Status.OK) | _in_wide_gap(numbers, np.unique(x)))
    for where, label, shade in [
        (sparse, "sparse data", "0.5"),
        (misfit, "contradicted by the data", "tab:red"),
    ]:
        if where.any():
            ax.fill_between(
                at, 0, 1, where, transform=ax.get_xaxis_transform(), label=label, color=shade, **_FAINT
            )
    legend(ax)
    return ax


def plot_surface(curve: Curve, source: Source, ax: "Axes | None", style: dict) -> "Axes":
    units, rows = source.units, source.rows()
    edges = np.linspace(rows.x.high.min(0), rows.x.high.max(0), 40)
    estimate = curve(units.from_numbers(np.stack(np.meshgrid(*edges.T), -1)))
    ax = given_or_new(ax)
    grid, dots = [], []
    for j, (axis, unit) in enumerate(zip((ax.xaxis, ax.yaxis), units.each, strict=True)):
        points = unit.from_numbers(edges[:, j], False)
        prepare(axis, points, units.labels[j], unit.zone)
        grid.append(along(axis, points))
        dots.append(along(axis, unit.from_numbers(rows.x.high[:: 1 + len(rows.y) // MOST_DOTS, j], False)))

    style = {"levels": 12} | style
    filled = ax.contourf(*grid, np.asarray(estimate.mean), **style)
    ax.figure.colorbar(filled, ax=ax, label=_mean_label(curve.family, source))
    sparse = np.asarray(estimate.status) != Status.OK
    if sparse.any():
        ax.contourf(*grid, sparse, [0.5, 1.5], colors=[(1, 1, 1, 0.5)], hatches=["//"])
    ax.scatter(dots[0], dots[1], s=9, color="white", edgecolors="black", linewidths=0.4, clip_on=False)
    return ax


def _mean_label(family: Family, source: Source) -> str:
    mean, name = _MEANS[family.size], source.units.response
    if name is None:
        return mean
    return name if family.size is None else f"{name} ({mean})"


def _use_log_scale(ax: "Axes", doses: np.ndarray) -> None:
    """With any control one typical step below the lowest dose, as it was fitted."""
    if doses[0] > 0:
        ax.set_xscale("log")
        return
    step = np.median(np.diff(np.log10(doses[1:]))) if len(doses) > 2 else 1
    ax.set_xscale("symlog", linthresh=doses[1], linscale=max(step, np.log10(doses[-1] / doses[1]) / 10))


def _bins(rows: Sample, family: Family, given: int) -> np.ndarray:
    """Each row's dot. Rows that are too coarse or too many to read are pooled with their neighbours."""
    binomial = family.size == "trials"
    events = rows.weight * np.minimum(rows.y, 1 - rows.y if binomial else np.inf)
    coarse = bool(family.event_ends) and family.size is not None and events.mean() < 1
    if not coarse and given <= MOST_DOTS:
        return np.arange(len(rows.y))
    values, tie = np.unique(rows.x.high[:, 0], return_inverse=True)
    dots = int(np.clip(np.sqrt(rows.weight.sum() if binomial else given), 3, 40 if coarse else 80))
    if len(values) <= max(dots, 10, min(given / 2, 40)):
        return tie
    # Bins hold equal numbers of values, and none reaches across a wide gap.
    jumps = np.r_[0, np.cumsum(np.diff(values) > max(np.ptp(values) / dots, 10 * np.median(np.diff(values))))]
    return np.unique(np.arange(len(values)) * dots // len(values) + jumps, return_inverse=True)[1][tie]


def _dots(rows: Sample, bin_of: np.ndarray, family: Family, eta: Any) -> tuple[Any, ...]:
    """Each bin's centre, mean and size. As on the curve, the mean is at offset 0, judged from `eta`."""

    def pooled(y: Any) -> Sample:
        return pool(rows._replace(y=y), bin_of, bin_of.max() + 1)

    dots = pooled(rows.y)
    observed: Any = dots.y
    if eta is not None:
        seen, with_offset, without = (
            family.eta(family.inside(jax.numpy.asarray(mean)))
            for mean in (
                observed,
                pooled(family.mean(eta + jax.numpy.asarray(rows.offset))).y,
                pooled(family.mean(eta)).y,
            )
        )
        observed = np.asarray(family.mean(seen - with_offset + without))
    return dots.x.high[:, 0], observed, dots.weight


def _in_wide_gap(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each point is in a gap that is a tenth of the picture, and far wider than the usual one."""
    gaps = np.diff(np.interp(values, grid, np.linspace(0, 1, len(grid))), append=1)
    wide = gaps > max(0.1, 4 * np.median(gaps[:-1] if len(gaps) > 1 else 1))
    return wide[np.maximum(np.searchsorted(values, grid, "right") - 1, 0)]
