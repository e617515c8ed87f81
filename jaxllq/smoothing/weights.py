"""Weighing the candidates from coarse to fine, at each point.

It is a smooth form of context-tree weighting. At each level of a chain, a share of the weight goes on to the
finer candidates, according to what they gain over this one nearby. That is then mixed with weights
that are the same everywhere.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.smoothing.candidates import Candidates
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.constants import Constants
from jaxllq.smoothing.ladder import RATIO, Ladder
from jaxllq.smoothing.nearby import nearby
from jaxllq.solver.problem import Sample

SURE = 40.0  # log odds beyond which nothing changes
SUPPORT = 4.0  # the log odds lost for each log unit by which a finer candidate is extrapolating


def losses(
    family: Family, sample: Sample, eta: Array, influence: Array, dispersion: Array
) -> tuple[Array, Array]:
    """Each candidate's half deviance and leverage at each cell, given its `eta` there."""
    eta = family.link.cap(jax.vmap(sample.with_offset)(eta))
    information = sample.weight[None] * jax.vmap(jax.vmap(family.information))(eta)
    deviance = (
        sample.weight[None] * jax.vmap(jax.vmap(family.deviance), (0, None))(eta, sample.y) / dispersion
    )
    return jnp.where(deviance < 1e20, deviance, 1e20) / 2, jnp.minimum(information * influence, 1)


class _Evidence(NamedTuple):
    """Of shape (candidates, nodes)."""

    half_deviance: Array
    leverage: Array
    obstacle: Array  # the log odds against a candidate for its variance, or for having failed


def weigh(
    family: Family,
    cells: Cells,
    fits: Candidates,
    steps: Ladder,
    dispersion: Array,
    c: Constants,
) -> tuple[Array, Array, Array]:
    """The weights of the estimate and of an undersmoothed one, (candidates, nodes), and each leverage."""
    unsound = SUPPORT * fits.unsupported + SURE * fits.failed
    each = losses(family, cells.sample, fits.fitted, cells.at_cells(fits.influence), dispersion)
    obstacle = unsound + c.variance_weight * jnp.log1p(fits.influence * dispersion / fits.unit**2)
    evidence = _Evidence._make([*map(cells.at_nodes, each), obstacle])
    loss = evidence.half_deviance + c.penalty * evidence.leverage
    varying, varying_loss = _varying(fits, steps, loss, evidence.obstacle, c)
    fixed = _fixed(fits, evidence, c)

    freedom = [jnp.sum(each[0] * evidence.leverage) for each in (varying, fixed)]
    gain = jnp.sum(fixed[0] * loss) - varying_loss - c.fixed_optimism * freedom[0]
    share = jax.nn.sigmoid(-c.fixed_weight * gain)
    # Far from the rows, only the varying weights can fall back on a wider candidate.
    share *= jnp.sum(fixed[0] * jnp.exp(-unsound), 0, keepdims=True)
    weights, undersmoothed = (share * a + (1 - share) * b for a, b in zip(fixed, varying, strict=True))
    if len(steps.bandwidth) > 1:
        undersmoothed = _one_finer(undersmoothed, fits, steps, c.surface_finer)
    return weights, undersmoothed, jnp.sum(weights * evidence.leverage, 0)


def _varying(
    fits: Candidates, steps: Ladder, loss: Array, obstacle: Array, c: Constants
) -> tuple[list[Array], Array]:
    """Both sets of weights from the recursion along each chain, and the total loss that they reach."""
    least = steps.on_knots().bandwidth.min().item()
    past = [0, c.past_shrunken, c.past_line, c.past_local, 0]
    prior = jnp.array(past, loss.dtype)[steps.kind]  # the log odds of going on, before the gains are seen

    def coarser(finer: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        mixed, next_one = finer
        active, bandwidth = (k >= 0) & fits.active[k], jnp.maximum(fits.bandwidth[:, k], least)
        change = jnp.clip(loss[k] - mixed, -1e4, 1e4)
        gain = nearby(change, fits.place[:, k], bandwidth, steps.cyclic, least=least, width=c.near_width)
        odds = jnp.clip(
            jnp.minimum(c.near_weight * gain + prior[k], SURE / 2) - obstacle[next_one], -SURE, SURE
        )
        odds = jnp.where(active, jnp.where(next_one < 0, -jnp.inf, odds), jnp.inf)
        onward = jax.nn.sigmoid(odds)
        mixed = onward * mixed + (1 - onward) * jnp.where(active, loss[k], 0)
        return (mixed, jnp.where(active, k, next_one)), odds

    def along(chain: Array) -> tuple[Array, Array]:
        (mixed, _), odds = lax.scan(coarser, (jnp.zeros_like(loss[0]), jnp.int32(-1)), chain, reverse=True)
        return mixed.sum(), odds

    totals, odds = lax.map(along, jnp.asarray(steps.chains, jnp.int32))
    shares = jax.nn.softmax(-totals)
    return [_stick_breaking(odds + extra, shares, steps) for extra in (0, c.undersmoothing)], jnp.sum(
        shares * totals
    )


def _fixed(fits: Candidates, evidence: _Evidence, c: Constants) -> list[Array]:
    """Both sets of weights from the total losses. Where one bandwidth suits the curve, they do better."""
    half_deviance, freedom = (each.sum(1, keepdims=True) for each in evidence[:2])
    total = half_deviance + c.whole_penalty * freedom
    merit = c.fixed_prior * jnp.log1p(freedom) - c.fixed_temper * (total - total.min())
    log_weights = jnp.where(fits.active[:, None], merit, -jnp.inf) - evidence.obstacle
    plain = jnp.exp(jnp.maximum(log_weights - lax.stop_gradient(log_weights.max(0, keepdims=True)), -SURE))
    plain = jnp.where(log_weights > -jnp.inf, plain, 0)
    finer = plain * (1 + freedom) ** (c.undersmoothing / math.log(RATIO))
    return [each / each.sum(0, keepdims=True) for each in (plain, finer)]


def _one_finer(weights: Array, fits: Candidates, steps: Ladder, share: Array) -> Array:
    """Pass a share of each local candidate's weight to the next. Clear gains leave the odds no room to."""
    follows = fits.active & (steps.wider != np.arange(len(steps.kind)))
    moved = (
        jnp.where(follows[:, None], jnp.minimum(share, 1) * jnp.exp(-SUPPORT * fits.unsupported), 0)
        * weights[steps.wider]
    )
    return (weights + moved).at[steps.wider].add(-moved)


def _stick_breaking(odds: Array, shares: Array, steps: Ladder) -> Array:
    """Each candidate's weight, from the log odds of going on, (chains, levels, nodes)."""

    def level(left: Array, onward: Array) -> tuple[Array, Array]:
        return left * onward, left * (1 - onward)

    start = jnp.broadcast_to(shares[:, None], odds[:, 0].shape)
    weights = lax.scan(level, start, jax.nn.sigmoid(odds).swapaxes(0, 1))[1]
    if len(steps.chains) == 1:
        return jnp.pad(weights[:, 0], [(1, 0), (0, 0)])  # the constant is in no chain
    return jax.ops.segment_sum(
        weights.reshape(steps.chains.size, -1), steps.chains.T.ravel(), len(steps.kind)
    )
