"""Baek's estimator of the cell probabilities of a sparse ordered table."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.basis import Basis
from jaxllq.binning import pool
from jaxllq.families import FAMILIES, Family, KnownVariance
from jaxllq.inputs.arrays import (
    Values,
    all_hold,
    as_numbers,
    cast,
    is_finite,
    is_positive,
    is_traced,
    keep,
    precision,
    require,
)
from jaxllq.inputs.options import read_model
from jaxllq.inputs.padding import pad, padded_length, trim
from jaxllq.inputs.placement import follows_data
from jaxllq.kernels import KERNELS, Kernel
from jaxllq.local.equivalent import balancing_bandwidth, read_method
from jaxllq.local.results import as_columns
from jaxllq.smoothing import engine, shapes
from jaxllq.smoothing.cells import Options, into_cells
from jaxllq.smoothing.dispersion import CLEAR, normal_deviate
from jaxllq.solver.batching import fit_points
from jaxllq.solver.compiling import compiled
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Position, Sample, Width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH = 200  # the rows that a cell sees in a long table
_LONG = 1000


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class CellProbabilities:
    """A smoothed table. Traced input that is not allowed makes it all NaN.

    Attributes:
        probabilities: With the shape of `counts`.
        se: Their standard errors, allowing for the fixed total.
        bandwidth: As a fraction of the table's length; one for each axis of a two-way table.
        frequencies: The counts over their total.
    """

    probabilities: Array
    se: Array
    bandwidth: Array
    frequencies: Array

    def to_dict(self) -> dict[str, np.ndarray]:
        """Flat NumPy columns for a frame: each cell's index, or its row and column, and its values."""
        indices = np.indices(self.probabilities.shape)
        cells = dict(zip(["cell"] if len(indices) == 1 else ["row", "column"], indices, strict=True))
        return as_columns(self, **cells) | as_columns(self, "probabilities", "se", "frequencies")

    def plot(self, ax: Axes | None = None, *, cells: Values | None = None, **style: Any) -> Axes:
        """Draw the probabilities, two standard errors around them, and the frequencies. It needs matplotlib.

        A two-way table gives a map, with a dot for each cell that holds counts.

        Args:
            ax: Where to draw; by default, a new figure.
            cells: The centre of each cell of a one-way table; by default, its index.
            **style: For the line, such as `color` and `label`, or for the map, such as `cmap`.
        """
        from jaxllq.plots.frequencies import plot_table

        return plot_table(self, cells, ax, style)


@follows_data
def cell_probabilities(
    counts: Values,
    bandwidth: Values | Literal["cv", "plug_in"] | None = None,
    *,
    degree: int | None = None,
    kernel: str | Kernel = "tricube",
    method: Literal["likelihood", "least_squares"] = "likelihood",
    normalize: bool = True,
    shrinkage: Values = 1.0,
) -> CellProbabilities:
    """Smooth an ordered table by local Poisson likelihood at its cell centres (Baek).

    By default every probability is positive and they sum to 1. `normalize=False, shrinkage=0` is the paper's
    estimator, with a cell's raw frequency wherever no maximum exists. It can be jitted, mapped over tables
    and differentiated.

    Args:
        counts: Shape `(k,)`, or `(k1, k2)` for a two-way table.
        bandwidth: A fraction of the table's length, or one for each axis. "cv" minimises the squared error
            of leaving out one count at a time. "plug_in" estimates the asymptotically best one, for one-way
            tables and odd degrees. None averages many fits as `smooth` does, and is "cv" if `degree`,
            `kernel`, `method` or `shrinkage` is set.
        degree: From 0 to 3. None is 1, unless fits are averaged.
        kernel: As in `fit`.
        method: "least_squares" is the local least-squares baseline. It has no prior, and can be negative.
        normalize: Whether to divide by the sum.
        shrinkage: As in `fit`.

    Examples:
        >>> table = cell_probabilities([0, 1, 0, 2, 3, 1, 0, 2, 0, 1], 0.45)
        >>> print(f"{table.probabilities.sum():.3f}", table.probabilities.min() > 0)
        1.000 True
    """
    dtype = precision(counts, bandwidth)
    values, shape, valid = _read_counts(counts, dtype)
    axes = tuple(length for length in shape if length > 1) or (1,)
    likelihood = read_method(method) == "likelihood"
    family: Family = FAMILIES["poisson"] if likelihood else KnownVariance()
    options = {"degree": 1 if degree is None else degree, "kernel": kernel, "dispersion": None}
    model, model_valid = read_model(
        family, len(axes), dtype, shrinkage=shrinkage if likelihood else 0, **options
    )

    rule = bandwidth if isinstance(bandwidth, str) else "given"
    if bandwidth is None:
        plain = degree is None and kernel == "tricube" and not is_traced(shrinkage) and model.shrinkage == 1
        rule = "average" if plain else "cv"
    elif isinstance(bandwidth, str) and rule not in ("cv", "plug_in"):
        raise ValueError(f"`bandwidth` must be a number, 'cv', 'plug_in' or None, not {bandwidth!r}.")
    if rule == "plug_in" and (len(axes) > 1 or model.basis.degree % 2 == 0):
        raise ValueError("bandwidth='plug_in' needs a one-way table and degree 1 or 3. Use 'cv'.")
    h, positive = _read_bandwidth(bandwidth if rule == "given" else 1, len(axes), dtype)

    # Cells are numbered, not scaled, so that their distances are exact in any precision.
    columns: Any = [values, np.indices(axes, dtype).reshape(len(axes), -1).T, np.ones(len(values), dtype)]
    if not is_traced(values, h, model):
        columns = [pad(column, padded_length(len(values)), absent=True) for column in columns]
    valid = all_hold(valid, model_valid, positive)
    values, places, present = columns
    *cells, h = _estimate(
        model,
        values,
        places,
        present,
        cast(np.array(axes), dtype),
        h,
        valid,
        rule=rule,
        normalize=bool(normalize),
    )
    probabilities, se, frequencies = trim(cells, shape)
    return CellProbabilities(probabilities, se, h, frequencies)


def _read_counts(counts: Values, dtype: np.dtype) -> tuple[Any, tuple[int, ...], Any]:
    values = as_numbers("counts", counts, dtype)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"`counts` has shape {values.shape}, but must be a one-way or two-way table. "
            "Use jax.vmap for several."
        )
    _refuse_a_tally(counts, values)
    allowed = is_finite(values, dtype) & (values >= 0)
    valid = require(
        allowed, "counts", values, "must be finite and at least 0. Give 0 for an empty cell", unit="cell"
    )
    some = require((values > 0).any(), "counts", 0, "it is so in every cell, and a table needs a count")
    valid = all_hold(valid, some)
    return cast(keep(valid, values, 1).ravel(), dtype), values.shape, valid


def _refuse_a_tally(counts: Any, values: Any) -> None:
    """pandas' `value_counts` sorts the cells by their counts, and leaves out the empty ones."""
    if getattr(counts, "name", None) != "count" or not hasattr(counts, "iloc"):
        return
    cells = counts.index
    ordered = cells.is_monotonic_increasing or cells.is_monotonic_decreasing
    gaps = cells.dtype.kind in "iu" and len({*np.diff(cells)}) > 1 and values.all()
    if (ordered and gaps) or (not ordered and np.all(np.diff(values) <= 0)):
        raise ValueError(
            "`counts` looks like a result of value_counts(), whose cells are out of order or lack the empty "
            "ones. Use counts.reindex(all_cells, fill_value=0), or counts.to_numpy() if it is right as it is."
        )


def _read_bandwidth(bandwidth: Any, axes: int, dtype: np.dtype) -> tuple[Any, Any]:
    h = as_numbers("bandwidth", bandwidth, dtype)
    if h.shape not in ((), (axes,)):
        raise ValueError(
            f"`bandwidth` has shape {h.shape}, but must be one number, or one for each axis of the table."
        )
    ok = is_positive(h, dtype)
    valid = require(ok, "bandwidth", h, "must be a positive fraction of the table's length", unit="index")
    return cast(keep(ok, h, 1), dtype) * np.ones(axes, dtype), valid


@compiled("rule", "normalize")
def _estimate(
    model: Model,
    counts: Array,
    x: Array,
    present: Array,
    axes: Array,
    h: Array,
    valid: Array,
    *,
    rule: str,
    normalize: bool,
) -> tuple[Array, ...]:
    table, total = Sample(Position(x), counts, present, present, None), counts.sum()
    if rule == "average":
        mean, variance, width = _averaged(model, table)
    else:
        fixed = lax.stop_gradient((model, table))
        width = (
            h * axes
            if rule == "given"
            else _cross_validated(*fixed, axes)
            if rule == "cv"
            else _plug_in(*fixed)
        )
        expected = functools.partial(_expected_counts, model, width=width)
        if normalize:
            mean, linear, variance = jax.linearize(
                lambda y: expected(table._replace(y=y)), counts, has_aux=True
            )
        else:
            mean, variance = expected(table)

    # The total is fixed, so the part of the Poisson variance that only rescales the table is absent.
    divisor, absent = mean.sum() if normalize else total, mean**2 / total
    if normalize and rule != "average":
        # Dividing by the sum also cancels some noise, and spreads that of the cells that count most in it.
        (pull,), share = jax.linear_transpose(linear, counts)(present), mean / divisor
        absent = 2 * share * linear(pull * mean.clip(0)) - share**2 * jnp.sum(pull**2 * mean.clip(0))
    variance = jnp.maximum(variance - absent, jnp.minimum(variance, (mean / total) ** 2))
    se = jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    bandwidth = width / axes
    *cells, bandwidth = (
        jnp.where(valid, v, jnp.nan) for v in (mean / divisor, se / divisor, counts / total, bandwidth)
    )
    return *cells, bandwidth if len(axes) > 1 else bandwidth[0]


def _averaged(model: Model, table: Sample) -> tuple[Array, Array, Array]:
    """Each cell's mean and variance by the automatic fit, and its bandwidths."""
    cells = into_cells(table, Options())[0]
    grid, description = engine.fit_table(model.family, cells)
    eta, se, *_ = shapes.evaluate(grid, table.x)
    mean, bandwidth = jnp.exp(eta), description.bandwidth * jnp.stack([axis.unit for axis in grid.axes])
    # A long or two-way table may be rougher than the finest candidate. That share of its counts is kept.
    telling = table.weight * jnp.minimum(mean, 1)
    freedom = jnp.maximum(telling.sum() * (1 - description.effective_df / table.weight.sum()), 1)
    scatter = jnp.maximum(jnp.sum(telling * (table.y - mean) ** 2 / mean) / freedom, 1)
    kept = (1 - 1 / scatter) * jnp.clip(normal_deviate(scatter, freedom) - CLEAR, 0, 1)
    blended = table.weight * (mean + kept * (table.y - mean))
    return blended, (1 - kept) * (mean * se) ** 2 + kept * blended, bandwidth


def _fits(model: Model, table: Sample, width: Array, added_score: Array | None = None) -> Polynomial:
    """A fit at each cell, with windows `width` cells wide."""
    count, axes = table.x.high.shape
    points = Point(table.x, jnp.broadcast_to(width, (count, axes)), added_score=added_score)
    if axes > 1 or count <= _LONG:
        return fit_points(model, table, points)
    # A window of more than _WIDTH cells sees them pooled into blocks, which keeps the time linear.
    reach = lax.stop_gradient(width[0]) * (model.kernel.support if math.isfinite(model.kernel.support) else 6)
    size = jnp.ceil(jnp.minimum(2 * reach, count) / (_WIDTH - 4))
    blocks = pool(table, jnp.arange(count) // size.astype(int), count)
    first = jnp.maximum(jnp.floor((jnp.arange(count, dtype=reach.dtype) - reach) / size), 0).astype(int)
    return fit_points(model._replace(width=Width(_WIDTH)), blocks, points._replace(first=first))


def _expected_counts(
    model: Model, table: Sample, width: Array, removed: Array | None = None
) -> tuple[Array, Array]:
    """Each cell's mean and Poisson variance, perhaps with a count `removed` from it."""
    least_squares = not model.family.event_ends
    scale = table.y.max() if least_squares else 1
    fits = _fits(
        model, table._replace(y=table.y / scale), width, None if removed is None else -removed / scale
    )
    mean = scale * jax.vmap(model.family.mean)(fits.eta)
    variance = fits.se**2 * jnp.maximum(mean, fits.se**2 / 2) if least_squares else (mean * fits.se) ** 2
    raw = table.y if removed is None else table.y - removed
    return table.weight * jnp.where(fits.defined, mean, raw), jnp.where(fits.defined, variance, raw)


def _cross_validated(model: Model, table: Sample, axes: Array) -> Array:
    """The width that minimises an unbiased estimate of the sum of squared errors."""
    total, one = table.y.sum(), jnp.minimum(table.y, 1)

    def score(width: Array) -> Array:
        whole, without = lax.map(
            lambda removed: _expected_counts(model, table, width, removed)[0], jnp.stack([0 * one, one])
        )
        held_out = jnp.sum(table.y * without) / jnp.maximum(total - 1, 1e-3)
        return (jnp.sum(whole**2) / whole.sum() - 2 * held_out) / whole.sum()

    narrowest = jnp.maximum(1 + model.basis.degree / 2, axes / 300)
    steps = jnp.linspace(0, 1, 24, dtype=axes.dtype)[:, None]
    widths = narrowest[None] * jnp.maximum(2 * axes / narrowest, 1)[None] ** steps
    return widths[jnp.nanargmin(lax.map(score, widths))]


def _plug_in(model: Model, table: Sample) -> Array:
    """The asymptotically best width, with ∫S² from a pilot fit two degrees higher, less its own noise."""
    degree, total, cells = model.basis.degree, table.y.sum(), table.weight.sum()
    order, shrinkage = degree + 1, jnp.full_like(total, 1e-3)
    pilot = model._replace(
        basis=Basis(1, degree + 2), shrinkage=shrinkage, textbook=None, kernel=KERNELS["tricube"]
    )
    at = (jnp.arange(50, dtype=total.dtype)[:, None] + 0.5) / 50 * cells - 0.5
    width = jnp.maximum(cells * (0.3 + 0.15 * degree) * (total / 100) ** (-1 / (2 * degree + 7)), degree + 3)
    # Positions become fractions of the table, and the response a density.
    density = table._replace(
        x=Position(table.x.high / cells), y=table.y * cells / total, weight=table.weight * total / cells
    )
    fits = fit_points(pilot, density, Point(Position(at / cells), jnp.full_like(at, width / cells)))
    f = jnp.maximum(jax.vmap(model.family.mean)(fits.eta), 0)
    squares, noise = fits.coef[:, order] ** 2, fits.covariance[:, order, order]
    factor, noise = (f**2, noise) if model.family.event_ends else (1, noise * f)
    inner = slice(3, -3)  # derivatives at the very ends are mostly noise
    estimate = jnp.maximum(
        jnp.mean((factor * (squares - noise))[inner]), jnp.mean((factor * squares)[inner]) / 10
    )
    h = balancing_bandwidth(math.factorial(order) ** 2 * estimate, total, degree, model.kernel)
    return jnp.maximum(jnp.minimum(h, 1) * cells, 1 + degree / 2)[None]
