"""Noise that varies along x.

The cube root of a cell's mean square is nearly normal (Wilson and Hilferty 1931), and a gross value moves it
little. Its curve is an average of kernel means, which is used only if it clearly beats a constant.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.binning import cell_sums
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.dispersion import Dispersion

BINS = {1: 48, 2: 10, 3: 5}  # along each covariate: a variance needs far more rows than a mean does
WIDTHS = 0.24 / 2 ** np.arange(5)  # of the Gaussian kernels, as shares of each axis
ROOT_VARIANCE = 0.3  # of the cube root of χ² on one degree of freedom, over its squared mean
PENALTY = 1.5  # for each degree of freedom, which is between AIC's and BIC's
TWICING = 2 - 0.5**0.5  # the factor by which it raises the degrees of freedom of a Gaussian kernel
STRETCH = 0.25  # a bandwidth grows as this power of the variance, as does that of a spline (Silverman 1984)
CLEAR = 2.0, 4.0  # the gains in log-likelihood between which the curve comes to be believed
QUIETEST = 0.07  # the least cube root over its mean: weights further apart would swamp float32 in one window
ROUNDING = 1e-7  # of the variance about a constant, below which the residuals are not noise


def variance_curve(
    cells: Cells, noise: Dispersion, applied: Array, overall_dispersion: Array
) -> tuple[Array, Array]:
    """The logarithm of the variance in each bin, up to a constant, and whether it varies at all.

    `applied` is the variance by which each cell's weight has been divided already.
    """
    covariates, count, dtype = len(cells.axes), BINS[len(cells.axes)], applied.dtype
    freedom, known = noise.expected, noise.expected > 1e-3
    square = jnp.where(known, noise.pearson, 0) / jnp.where(known, freedom, 1) * (applied / noise.value)
    root = jnp.cbrt(square + 1e-12) / jnp.maximum(1 - 2 / (9 * jnp.maximum(freedom, 1)), 0.8)
    along = [
        (each.place[i] * count).astype(jnp.int32) for each, i in zip(cells.slices, cells.index, strict=True)
    ]
    add = cell_sums(jnp.ravel_multi_index(along, [count] * covariates, "clip"), count**covariates)
    weight, total = add(freedom), add(freedom * root)

    overall = (total.sum() + 1e-10) / (weight.sum() + 1e-10)
    kernels = _kernels(cells.cyclic).astype(dtype)
    sums = jnp.matmul(kernels, jnp.stack([weight, total], 1), precision="highest")
    size = sums[..., 0] + 1e-3
    relative = jnp.maximum((sums[..., 1] / overall + 1e-3) / size, QUIETEST)
    # Smoothing what is left over once more (Tukey's twicing) lessens the bias at a peak or at an end.
    rest = jnp.einsum("kij,kj->ki", kernels, (total / overall)[None] / relative, precision="highest")
    relative = jnp.maximum(relative * (rest + 1e-3) / size, QUIETEST)
    # The log-likelihood of gamma variates, less that of a constant.
    each = (total / overall)[None] * (1 - 1 / relative) - weight[None] * jnp.log(relative)
    gain = jnp.sum(each / ROOT_VARIANCE - PENALTY * TWICING * weight[None] / size, 1) + PENALTY
    trust = jnp.clip((gain.max() - CLEAR[0]) / (CLEAR[1] - CLEAR[0]), 0, 1)
    trust = jnp.where(jnp.isfinite(noise.freedom) & (noise.value > ROUNDING * overall_dispersion), trust, 0)
    return 3 * trust * jnp.sum(jax.nn.softmax(gain / 2)[:, None] * jnp.log(relative), 0), trust > 0


def at_nodes(cells: Cells, log_variance: Array) -> Array:
    """The variance at each node, interpolated between the bins, with a mean of 1 over the rows."""
    count = BINS[len(cells.axes)]
    table = log_variance.reshape([count] * len(cells.axes))
    for slices, cyclic in zip(cells.slices, cells.cyclic, strict=True):
        place = slices.place * count - 0.5
        place = place if cyclic else jnp.clip(place, 0, count - 1)
        left, along = jnp.floor(place).astype(jnp.int32), jnp.expand_dims(place % 1, range(1, table.ndim))
        table = jnp.moveaxis((1 - along) * table[left % count] + along * table[(left + 1) % count], 0, -1)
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


@functools.cache
def _kernels(cyclic: tuple[bool, ...]) -> np.ndarray:
    """(widths, bins, bins). None is much narrower than a bin."""
    count = BINS[len(cyclic)]
    centres = np.indices([count] * len(cyclic)).reshape(len(cyclic), -1) / count
    apart = abs(centres[:, :, None] - centres[:, None, :])
    squared = np.sum(np.where(np.array(cyclic)[:, None, None], np.minimum(apart, 1 - apart), apart) ** 2, 0)
    widths = WIDTHS[0.5 / count < WIDTHS]
    return np.exp(-np.minimum(squared / (2 * widths[:, None, None] ** 2), 40))
