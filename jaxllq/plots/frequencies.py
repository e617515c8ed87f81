"""A smoothed table over its frequencies."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxllq.inputs.containers import as_column
from jaxllq.inputs.units import name_of
from jaxllq.models.tables import CellProbabilities
from jaxllq.plots.canvas import along, dot_areas, draw_line, given_or_new, legend, prepare

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_table(table: CellProbabilities, cells: Any, ax: "Axes | None", style: dict) -> "Axes":
    probabilities, se, frequencies = (
        np.squeeze(v) for v in (table.probabilities, table.se, table.frequencies)
    )
    if np.size(table.bandwidth) != max(probabilities.ndim, 1) or np.ndim(table.bandwidth) > 1:
        raise ValueError("This holds a batch of tables. Take one first, with jax.tree.map.")
    if probabilities.ndim == 2:
        if cells is not None:
            raise ValueError("`cells` is for a one-way table. For a map, pass `extent` as to imshow.")
        return _plot_map(np.asarray(probabilities), np.asarray(frequencies), given_or_new(ax), style)

    probabilities, se, frequencies = map(np.ravel, (probabilities, se, frequencies))
    centres, zone = as_column("cells", np.arange(len(se)) if cells is None else cells)
    if centres.shape != se.shape:
        raise ValueError(f"`cells` has shape {centres.shape}, but the table has {len(se)} cells.")
    ax = given_or_new(ax)
    prepare(ax.xaxis, centres, name_of(cells) or "cell", zone)
    ax.set_ylabel(ax.get_ylabel() or "probability")
    x = along(ax.xaxis, centres)
    # One outline, and not a bar for each cell, so that a long table is quick to draw.
    place = np.asarray(ax.xaxis.convert_units(x), float)
    outer = np.pad(place, 1, "reflect", reflect_type="odd") if len(x) > 1 else place + np.r_[-1, 0, 1]
    edges = (outer[1:] + outer[:-1]) / 2
    steps = np.r_[frequencies, frequencies[-1]]
    ax.fill_between(edges, steps, step="post", color="0.8", linewidth=0, label="frequency")
    color = draw_line(ax, x, probabilities, style, linewidth=2, label="smoothed")
    low = np.maximum(probabilities - 2 * se, np.minimum(probabilities, 0))
    ax.fill_between(x, low, probabilities + 2 * se, color=color, alpha=0.25, linewidth=0, label="± 2 se")
    legend(ax)
    return ax


def _plot_map(probabilities: np.ndarray, frequencies: np.ndarray, ax: "Axes", style: dict) -> "Axes":
    style = {"aspect": "auto", "cmap": "Blues"} | style
    image = ax.imshow(probabilities, **style)
    ax.figure.colorbar(image, ax=ax, label="probability")
    left, right, bottom, top = image.get_extent()
    first, last = (top, bottom) if image.origin == "upper" else (bottom, top)
    row, column = (np.argwhere(frequencies) + 0.5).T / np.array(frequencies.shape)[:, None]
    areas = dot_areas(frequencies[frequencies > 0])
    dots: dict[str, Any] = {"color": "black", "edgecolors": "white", "linewidths": 0.4}
    ax.scatter(left + (right - left) * column, first + (last - first) * row, areas, **dots)
    ax.set(xlabel=ax.get_xlabel() or "column", ylabel=ax.get_ylabel() or "row")
    return ax
