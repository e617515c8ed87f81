"""An automatic fit over its data."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxllq.binning import pool
from jaxllq.families import Family
from jaxllq.inputs.labels import as_labels
from jaxllq.inputs.points import pick
from jaxllq.inputs.units import Units
from jaxllq.local.results import Estimate, Status
from jaxllq.plots.canvas import along, dot_areas, draw_line, given_or_new, legend, prepare, use_log_scale
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.source import Source
from jaxllq.solver.problem import Position, Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 2000
MOST_CURVES = 3  # values of a covariate, beyond which it is an axis of a map
SLIGHT = 0.01  # of the mean size, below which a dot does not set the axis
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
    rows = source.rows(curve.family)
    return _line(curve.family, evaluate, rows, source.units, curve.grid(400), logarithmic, ax, level, style)


def _line(
    family: Family,
    evaluate: Callable[[np.ndarray], Estimate],
    rows: Sample,
    units: Units,
    grid: np.ndarray,
    logarithmic: bool,
    ax: "Axes | None",
    level: float,
    style: dict,
    among_others: bool = False,
) -> "Axes":
    count = len(rows.y)
    (unit,) = units.each
    estimate = evaluate(grid)
    mean, (low, high) = np.asarray(estimate.mean), np.asarray(estimate.interval(level))
    ax = given_or_new(ax)

    def placed(numbers: Any) -> np.ndarray:
        return along(ax.xaxis, units.from_numbers(numbers))

    prepare(ax.xaxis, grid, units.labels[0], unit.zone)
    ax.set_ylabel(ax.get_ylabel() or _mean_label(family, units))
    x, at = rows.x.high[:, 0], along(ax.xaxis, grid)
    if logarithmic and x.max() > 0:
        use_log_scale(ax, np.unique(placed(x)))

    color = draw_line(ax, at, mean, style, linewidth=2, zorder=3)
    tint: dict[str, Any] = {"color": color, "linewidth": 0}

    binary = family.size == "trials" and np.all(np.isin(rows.y, (0, 1)))
    bin_of = _bins(rows, family, count)
    eta = evaluate(units.from_numbers(x)).eta if rows.offset is not None else None
    centre, observed, size = _dots(rows, bin_of, family, eta)
    # Neither a row of tiny size nor an interval that runs far away in a gap may flatten the curve.
    top = _ceiling(family, observed, size)
    shown, extent = (
        np.r_[mean, observed[observed <= top], np.median(low), np.median(high)].clip(max=top),
        ax.dataLim.frozen(),
    )
    ax.fill_between(
        at, low, high, alpha=0.2, label=None if among_others else f"{100 * level:g}% interval", **tint
    )
    ax.dataLim.set(extent)
    ends = np.clip(
        [low.min(), high.max()], shown.min() - np.ptp(shown), min(shown.max() + np.ptp(shown), top)
    )
    ax.update_datalim(np.c_[ends, ends], updatex=False)

    label = "data" if len(size) == count else "data, pooled"
    areas, off = dot_areas(size), observed > top
    named: dict[str, Any] = {"label": None if among_others else label}
    ax.scatter(placed(centre[~off]), observed[~off], areas[~off], alpha=0.6, zorder=2, **named, **tint)
    if off.any():
        ax.plot(
            placed(centre[off]),
            [max(shown.max(), ends[1])] * off.sum(),
            "^",
            color=color,
            markersize=4,
            label="above the picture",
        )
    if mean.max() > top:
        ax.set_ylim(-0.05 * top, 1.05 * top)
    if binary and len(np.unique(x)) > len(size) and count <= MOST_DOTS:
        ax.plot(placed(x), 1.07 * rows.y - 0.035, "|", color=color, markeredgewidth=0.7, alpha=0.5)

    numbers = units.of_one().to_numbers("x", grid)
    misfit = np.asarray(estimate.status) == Status.MISFIT
    gap = _in_wide_gap(numbers, np.unique(x))
    sparse = ~misfit & ((np.asarray(estimate.status) != Status.OK) | gap)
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


def _ceiling(family: Family, observed: np.ndarray, size: np.ndarray) -> float:
    """The top of the picture, if rates from tiny exposures lie far above all others, and otherwise inf."""
    top = 2 * observed[size >= SLIGHT * size.mean()].max()
    return top if family.size == "exposure" and 0 < top < observed.max() else np.inf


def plot_surface(curve: Curve, source: Source, ax: "Axes | None", level: float, style: dict) -> "Axes":
    rows = source.rows(curve.family)
    counts = [len(np.unique(column)) for column in rows.x.high.T]
    if min(counts) <= MOST_CURVES:
        return _curves(curve, rows, source.units, 1 - int(np.argmin(counts[::-1])), ax, level, style)
    return _map(curve, rows, source.units, ax, style)


def _curves(
    curve: Curve, rows: Sample, units: Units, by: int, ax: "Axes | None", level: float, style: dict
) -> "Axes":
    """One along the other covariate, for each value of the covariate `by`."""
    ax, other = given_or_new(ax), 1 - by
    along_x = dataclasses.replace(units.of_one(), each=(units.each[other],), labels=(units.labels[other],))
    values = np.unique(rows.x.high[:, by])
    labels = as_labels(units.each[by].from_numbers(values, False), units.each[by].zone)
    for value, label in zip(values, labels, strict=True):

        def evaluate(at: np.ndarray, value: float = value) -> Estimate:
            x = along_x.to_numbers("at", at)
            return curve(units.from_numbers(np.c_[x, 0 * x + value][:, [other, by]]))

        own = pick(rows, np.flatnonzero(rows.x.high[:, by] == value))
        own = pick(own._replace(x=Position(own.x.high[:, [other]])), np.argsort(own.x.high[:, other]))
        grid = along_x.from_numbers(np.linspace(own.x.high.min(), own.x.high.max(), 400))
        named = style | {"label": f"{style.get('label', '')} {units.labels[by]} = {label}".strip()}
        _line(curve.family, evaluate, own, along_x, grid, False, ax, level, named, among_others=True)
    return ax


def _map(curve: Curve, rows: Sample, units: Units, ax: "Axes | None", style: dict) -> "Axes":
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
    ax.figure.colorbar(filled, ax=ax, label=_mean_label(curve.family, units))
    sparse = np.asarray(estimate.status) != Status.OK
    if sparse.any():
        ax.contourf(*grid, sparse, [0.5, 1.5], colors=[(1, 1, 1, 0.5)], hatches=["//"])
    ax.scatter(dots[0], dots[1], s=9, color="white", edgecolors="black", linewidths=0.4, clip_on=False)
    return ax


def _mean_label(family: Family, units: Units) -> str:
    mean, name = _MEANS[family.size], units.response
    if name is None:
        return mean
    return name if family.size is None else f"{name} ({mean})"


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
    """Whether each point is in a gap that is a tenth of the picture, and far wider than most.

    Several gaps of one size are the spacing of a design, even if its levels come in clusters.
    """
    gaps = np.diff(np.interp(values, grid, np.linspace(0, 1, len(grid))), append=1)
    wide = gaps > max(
        0.1, 4 * np.median(gaps[:-1] if len(gaps) > 1 else 1), 2 * np.sort(np.r_[0, 0, 0, gaps])[-4]
    )
    return wide[np.maximum(np.searchsorted(values, grid, "right") - 1, 0)]
