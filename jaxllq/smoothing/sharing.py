"""Noise that does not shrink as a row or a group grows, and weights that are not frequencies.

A unit with the information V and a random level of its own has a score whose variance is φ V (1 + λ V). For
counts, that is a variance which grows with the square of the mean. Its weight is divided by 1 + λ V.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.binning import cell_sums
from jaxllq.families import Family
from jaxllq.inputs.arrays import keep, namespace
from jaxllq.smoothing import dispersion
from jaxllq.smoothing.cells import Assignment
from jaxllq.smoothing.dispersion import OUTLYING, Dispersion
from jaxllq.solver.problem import Sample

TRIED = np.geomspace(1e-3, 1e4, 29)  # values of λ V for a typical unit
MANY_ROWS = 10  # in a cell, from which residuals are taken about its own mean
UNEVEN = 0.1  # the variance of relative weights from which the sandwich alone is used


def sizes_vary(family: Family, rows: Sample) -> Any:
    """Whether these are counts out of different trials or exposures."""
    if not family.event_ends:
        return False
    xp, present = namespace(rows.weight, rows.frequency), rows.weight > 0
    sizes = rows.weight / keep(present, rows.frequency, 1)
    return xp.max(sizes) > 1.001 * xp.min(keep(present, sizes, np.inf))


def mixes(family: Family) -> bool:
    """Whether random levels would give its rows another shape, and not only a larger variance."""
    return type(family).mixed is not Family.mixed


def growth(family: Family, rows: Assignment, eta: Array, sharing: Array) -> Array:
    """1 + λ V at each row's `eta`, where V is the information of its group, or else its own."""
    sample = rows.sample
    own = sample.weight * jax.vmap(family.information)(sample.with_offset(eta))
    if sample.group is None:
        return 1 + sharing * own / jnp.where(sample.weight > 0, sample.frequency, 1)
    return 1 + sharing * rows.by_group(own)[sample.group]


def shrunk(family: Family, rows: Sample, eta: Array, growth: Array) -> tuple[Family, Sample]:
    """A family and weights that give each row, at its `eta`, `growth` times the variance that it had.

    The family takes as much of that as it can, since a skewed count then surprises it less.
    """
    own = jax.vmap(family.information)(eta)
    weight = rows.weight * own / growth
    excess = jnp.log(jnp.maximum(growth - 1, 1e-9)) - jnp.log(jnp.maximum(own, 1e-30))
    mixed = family.mixed(jnp.exp(jnp.sum(weight * excess) / weight.sum()))
    taken = jnp.where(own > 0, own, 1) / jnp.where(own > 0, jax.vmap(mixed.information)(eta), 1)
    return mixed, rows._replace(weight=rows.weight * taken / growth)


def with_telling_scatter(family: Family, given: Sample, rows: Assignment, cells: Sample) -> Sample:
    """The `cells`, with a scatter in which each row counts as far as it can tell of the dispersion.

    One event in a tiny exposure, such as an early death, would otherwise outweigh all other rows.
    """
    assert cells.scatter is not None
    sample, add = rows.sample, cell_sums(rows.cell, len(cells.y))
    size = given.weight / jnp.where(given.weight > 0, given.frequency, 1)
    information = jax.vmap(family.information)(family.link.cap(family.eta(family.inside(cells.y))))
    share = family.dispersion_rule.telling(family, size * information[rows.cell], size)
    total = add(share * sample.frequency) / jnp.maximum(cells.frequency, 1e-3) * cells.weight
    squares, told = add(share * sample.weight * (sample.y - cells.y[rows.cell]) ** 2), total > 1e-15
    return cells._replace(scatter=jnp.where(told, squares / jnp.where(told, total, 1), cells.scatter))


def shared_noise(family: Family, rows: Assignment, noise: Dispersion, kept: Array) -> Array:
    """λ. In the fit behind `noise`, each row `kept` a share of its weight."""
    sample, (eta, influence) = rows.sample, (each[rows.cell] for each in noise.pilot)
    copies = jnp.where(sample.weight > 0, sample.frequency, 1)
    parts = dispersion.scores(family, sample, eta[None], (kept * influence)[None])[:, 0]
    units, counts = parts / copies[None], copies
    sizes = own = units[1]
    if sample.group is not None:  # the scatter within groups then tells φ from λ
        sums = jax.vmap(rows.by_group)(parts)
        own = sums[1][sample.group]
        share = units[1] / jnp.where(own > 0, own, 1)
        within = jnp.stack([units[0] - share * sums[0][sample.group], units[1], share, units[3]])
        units, counts = jnp.hstack([within, sums]), jnp.append(copies, jnp.ones_like(sums[0]))
        sizes = jnp.append(0 * own, sums[1])
    pearson, expected = (counts * each for each in dispersion.about(family, *units))
    typical, least = jnp.average(own, weights=sample.frequency), family.dispersion_rule.chosen(0 * own[0])

    def merit(sharing: Array) -> Array:
        """The Gaussian log-likelihood of the scores, in which a gross one counts as a large one."""
        growth = 1 + sharing * sizes
        scale = jnp.sum(pearson / growth) / (expected.sum() + 1e-10) + 1e-30
        capped = jnp.minimum(pearson / growth, OUTLYING * counts * jnp.maximum(scale, least))
        scale = jnp.maximum(capped.sum() / (expected.sum() + 1e-10), least + 1e-30)
        return -jnp.sum(expected * jnp.log(scale * growth) + capped / scale) / 2

    tried = TRIED.astype(eta.dtype) / typical
    return jnp.exp(jnp.sum(jax.nn.softmax(jax.lax.map(merit, tried)) * jnp.log(tried)))


def with_sandwich(family: Family, rows: Assignment, cells: Sample, noise: Dispersion) -> Dispersion:
    """The dispersion that makes the variance Σ score², which holds whatever relative weights stand for."""
    sample, (eta, influence) = rows.sample, noise.pilot
    eta = jnp.where(cells.frequency >= MANY_ROWS, family.link.cap(family.eta(family.inside(cells.y))), eta)
    score, information, leverage, _ = dispersion.scores(
        family, sample, eta[rows.cell][None], influence[rows.cell][None]
    )[:, 0]
    own = information / jnp.maximum(cell_sums(rows.cell, len(eta))(information), 1e-30)[rows.cell]
    leverage = jnp.where(cells.frequency[rows.cell] >= MANY_ROWS, own, leverage)

    # In this unit the information adds up to Kish's effective number of rows.
    unit = (
        information.max()
        * jnp.sum((information / information.max()) ** 2)
        / jnp.sum(information / information.max())
    )
    pearson, expected = score * (score / unit), information / unit * dispersion.left_over(leverage)
    if not family.event_ends:  # a gross value counts as a large one
        pearson = jnp.minimum(
            pearson, OUTLYING * noise.value * jnp.maximum(sample.weight, 1) * information / unit
        )
    pearson, expected = map(cell_sums(rows.cell, len(eta)), (pearson, expected))

    value = pearson.sum() / jnp.maximum(expected.sum(), 1e-3)
    value = value if sample.group is None else jnp.maximum(value, noise.value)
    trust = jnp.clip(rows.weight_variance / UNEVEN, 0, 1) * jnp.clip(expected.sum() - 1, 0, 1)
    trust = jnp.where(value > 0, trust, 0)
    freedom, pearson, expected = (
        jnp.where(trust > 0.5, new, old)
        for new, old in zip((expected.sum(), pearson, expected), noise[1:4], strict=True)
    )
    return Dispersion(noise.value + trust * (value - noise.value), freedom, pearson, expected, noise.pilot)
