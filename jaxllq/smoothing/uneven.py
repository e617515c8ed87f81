"""Noise that varies along x.

The cube root of a cell's mean square is nearly normal (Wilson and Hilferty 1931), and a gross value moves it
little. Its curve is an average of kernel means, which is used only if it clearly beats a constant.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.binning import cell_sums
from jaxllq.smoothing.axis import Axis
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.constants import TUNED
from jaxllq.smoothing.dispersion import Dispersion
from jaxllq.solver.problem import Sample

BINS = {1: 48, 2: 10, 3: 5}  # along each covariate: a variance needs far more rows than a mean does
WIDTHS = 0.24 / 2 ** np.arange(5)  # of the Gaussian kernels, as shares of each axis
ROOT_VARIANCE = 0.3  # of the cube root of χ² on one degree of freedom, over its squared mean
TWICING = 2 - 0.5**0.5  # the factor by which it raises the degrees of freedom of a Gaussian kernel
STRETCH = 0.25  # a bandwidth grows as this power of the variance, as does that of a spline (Silverman 1984)
CLEAR = 2.0, 4.0  # gains in log-likelihood between which the curve comes to be believed: odds of 7 and 55
QUIETEST = 0.07  # the least cube root over its mean: weights further apart would swamp float32 in one window
ROUNDING = 1e-7  # of the variance about a constant, below which the residuals are not noise


def variance_curve(
    places: list[Array],
    cyclic: tuple[bool, ...],
    noise: Dispersion,
    applied: Array,
    overall: Array,
    penalty: Any,
) -> tuple[Array, Array]:
    """The logarithm of the variance in each bin, up to a constant, and whether it varies at all.

    Args:
        places: Of the cells, along each covariate.
        cyclic: For each covariate.
        noise: Of the cells.
        applied: The variance by which each cell's weight has been divided already.
        overall: Their dispersion about a constant.
        penalty: For each degree of freedom.
    """
    covariates, count, dtype = len(cyclic), BINS[len(cyclic)], applied.dtype
    freedom, known = noise.expected, noise.expected > 1e-3
    square = jnp.where(known, noise.pearson, 0) / jnp.where(known, freedom, 1) * (applied / noise.value)
    root = jnp.cbrt(square + 1e-12) / jnp.maximum(1 - 2 / (9 * jnp.maximum(freedom, 1)), 0.8)
    along = [(place * count).astype(jnp.int32) for place in places]
    add = cell_sums(jnp.ravel_multi_index(along, [count] * covariates, "clip"), count**covariates)
    weight, total = add(freedom), add(freedom * root)

    mean = (total.sum() + 1e-10) / (weight.sum() + 1e-10)
    kernels = _kernels(cyclic).astype(dtype)
    sums = jnp.matmul(kernels, jnp.stack([weight, total], 1), precision="highest")
    size = sums[..., 0] + 1e-3
    relative = jnp.maximum((sums[..., 1] / mean + 1e-3) / size, QUIETEST)
    # Smoothing what is left over once more (Tukey's twicing) lessens the bias at a peak or at an end.
    rest = jnp.einsum("kij,kj->ki", kernels, (total / mean)[None] / relative, precision="highest")
    relative = jnp.maximum(relative * (rest + 1e-3) / size, QUIETEST)
    # The log-likelihood of gamma variates, less that of a constant.
    each = (total / mean)[None] * (1 - 1 / relative) - weight[None] * jnp.log(relative)
    gain = jnp.sum(each / ROOT_VARIANCE - penalty * TWICING * weight[None] / size, 1) + penalty
    trust = jnp.clip((gain.max() - CLEAR[0]) / (CLEAR[1] - CLEAR[0]), 0, 1)
    trust = jnp.where(jnp.isfinite(noise.freedom) & (noise.value > ROUNDING * overall), trust, 0)
    return 3 * trust * jnp.sum(jax.nn.softmax(gain / 2)[:, None] * jnp.log(relative), 0), trust > 0


def between_bins(table: Array, place: Array, cyclic: bool) -> Array:
    """Linear interpolation along the first axis."""
    count = len(table)
    place = place * count - 0.5 if cyclic else jnp.clip(place * count - 0.5, 0, count - 1)
    left, along = jnp.floor(place).astype(jnp.int32), jnp.expand_dims(place % 1, range(1, table.ndim))
    return (1 - along) * table[left % count] + along * table[(left + 1) % count]


def at_nodes(cells: Cells, log_variance: Array) -> Array:
    """The variance at each node, interpolated between the bins, with a mean of 1 over the rows."""
    table = log_variance.reshape([BINS[len(cells.axes)]] * len(cells.axes))
    for slices, cyclic in zip(cells.slices, cells.cyclic, strict=True):
        table = jnp.moveaxis(between_bins(table, slices.place, cyclic), 0, -1)
    variance, rows = jnp.exp(table.ravel()), cells.sample.frequency
    return variance * (rows.sum() / jnp.sum(rows * cells.at_cells(variance)))


def stretched(cells: Cells, variance: Array) -> Cells:
    """With places that lie closer where the `variance` at the nodes is high, so that windows widen there."""
    if cells.narrowest is not None:  # a floor in x needs even widths in x
        return cells
    table, slices = (variance**-STRETCH).reshape([cells.size] * len(cells.axes)), []
    for j, each in enumerate(cells.slices):
        factor = table.mean([k for k in range(table.ndim) if k != j])
        gaps = jnp.diff(each.place)
        weighed = gaps * (factor[1:] + factor[:-1])
        moved = jnp.cumsum(weighed * (gaps.sum() / (weighed.sum() + 1e-30)) - gaps)
        place = jnp.clip(each.place + jnp.pad(moved, (1, 0)), 0, 1)
        slices.append(each._replace(place=jnp.where(variance.max() > variance.min(), place, each.place)))
    return cells._replace(slices=tuple(slices))


class SummedVariance(NamedTuple):
    """For many covariates: a relative variance whose logarithm is a sum of curves along them."""

    knots: Array  # as in `Levels`
    logs: Array  # (d, bins)

    def places(self, t: Array, axes: tuple[Axis, ...]) -> list[Array]:
        each = zip(t, self.knots, axes, strict=True)
        return [jnp.interp(at, *knots) if axis.period is None else at % 1 for at, knots, axis in each]

    def at(self, t: Array, axes: tuple[Axis, ...]) -> Array:
        cyclic = [axis.period is not None for axis in axes]
        return jnp.exp(jnp.stack([*map(between_bins, self.logs, self.places(t, axes), cyclic)]).sum(0))

    def refitted(
        self, rows: Sample, axes: tuple[Axis, ...], noise: Dispersion, overall: Array
    ) -> "SummedVariance":
        """Each covariate explains what those before it left. The mean over the `rows` is 1."""
        t, logs = rows.x.high.T, []
        left = self.at(t, axes)
        for place, axis in zip(self.places(t, axes), axes, strict=True):
            cyclic = axis.period is not None
            logs.append(variance_curve([place], (cyclic,), noise, left, overall, TUNED.noise_penalty)[0])
            left /= jnp.exp(between_bins(logs[-1], place, cyclic))
        found = self._replace(logs=jnp.stack(logs))
        mean = jnp.average(found.at(t, axes), weights=rows.frequency)
        return self._replace(logs=found.logs - jnp.where(found.logs.any(), jnp.log(mean), 0) / len(t))


@functools.cache
def _kernels(cyclic: tuple[bool, ...]) -> np.ndarray:
    """(widths, bins, bins). None is much narrower than a bin."""
    count = BINS[len(cyclic)]
    centres = np.indices([count] * len(cyclic)).reshape(len(cyclic), -1) / count
    apart = abs(centres[:, :, None] - centres[:, None, :])
    squared = np.sum(np.where(np.array(cyclic)[:, None, None], np.minimum(apart, 1 - apart), apart) ** 2, 0)
    widths = WIDTHS[0.5 / count < WIDTHS]
    return np.exp(-np.minimum(squared / (2 * widths[:, None, None] ** 2), 40))
