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
from jaxllq.smoothing import nearby
from jaxllq.smoothing.candidates import Candidates
from jaxllq.smoothing.constants import Constants
from jaxllq.smoothing.ladder import LOCAL, RATIO, Ladder
from jaxllq.solver.problem import Sample

SURE = 40.0  # log odds beyond which nothing changes
SUPPORT = 4.0  # the log odds lost for each log unit by which a finer candidate is extrapolating


def extrapolated(fits: Candidates, steps: Ladder, share: Array) -> Candidates:
    """Move each local quadratic away from the next wider one, which cancels part of its bias."""
    eta, influence, se = (v + share * (v - v[steps.wider]) for v in (fits.eta, fits.influence, fits.se))
    return fits._replace(
        eta=eta, influence=jnp.maximum(influence, fits.influence), se=jnp.maximum(se, fits.se)
    )


def losses(
    family: Family, sample: Sample, eta: Array, influence: Array, dispersion: Array, c: Constants
) -> tuple[Array, Array]:
    """Each candidate's half deviance and leverage at each cell, given its `eta` there."""
    eta = family.link.cap(eta if sample.offset is None else eta + sample.offset[None])
    residual, information = jax.vmap(jax.vmap(family.working), (0, None))(eta, sample.y)
    information = sample.weight[None] * information
    deviance = (
        sample.weight[None] * jax.vmap(jax.vmap(family.deviance), (0, None))(eta, sample.y) / dispersion
    )
    leverage = jnp.minimum(information * influence, 1)
    # To first order, this is what the loss would gain if the cell were left out.
    surprise = jnp.minimum(information * residual**2 / dispersion, 10) * leverage
    return jnp.where(deviance < 1e20, deviance, 1e20) / 2 + c.score_penalty * surprise, leverage


class _Evidence(NamedTuple):
    """(candidates, cells), except for the last, which is at all points."""

    half_deviance: Array
    leverage: Array
    obstacle: Array  # the log odds against a candidate for its variance, or for having failed


def weigh(
    family: Family,
    sample: Sample,
    fits: Candidates,
    steps: Ladder,
    dispersion: Array,
    c: Constants,
) -> tuple[Array, Array, Array]:
    """The weights of the estimate and of an undersmoothed one, (candidates, points), and the effective df."""
    count, unsound = len(sample.y), SUPPORT * fits.unsupported + SURE * fits.failed
    evidence = _Evidence(
        *losses(family, sample, fits.eta[:, :count], fits.influence[:, :count], dispersion, c),
        obstacle=unsound + c.variance_weight * jnp.log1p(fits.influence * dispersion / fits.unit**2),
    )
    information = jnp.clip(jnp.log1p(fits.information / dispersion) - 3, -3, 5)  # 0 for about 80 binary rows
    prior = _prior_log_odds(steps, information, c)
    loss = evidence.half_deviance + c.penalty * evidence.leverage
    varying, varying_loss = _varying(fits, steps, loss, evidence.obstacle, prior, c)
    fixed = _fixed(fits, evidence, c)

    freedom = [jnp.sum(each[0][:, :count] * evidence.leverage) for each in (varying, fixed)]
    gain = jnp.sum(fixed[0][:, :count] * loss) - varying_loss - c.fixed_optimism * freedom[0]
    share = jax.nn.sigmoid(c.fixed_odds - c.fixed_weight * gain)
    # Far from the rows, only the varying weights can fall back on a wider candidate.
    share *= jnp.sum(fixed[0] * jnp.exp(-unsound), 0, keepdims=True)
    weights, undersmoothed = (share * a + (1 - share) * b for a, b in zip(fixed, varying, strict=True))
    if len(steps.bandwidth) > 1:
        undersmoothed = _one_finer(undersmoothed, fits, steps, c.surface_finer)
    return weights, undersmoothed, jnp.sum(weights[:, :count] * evidence.leverage)


def _varying(
    fits: Candidates, steps: Ladder, loss: Array, obstacle: Array, prior: Array, c: Constants
) -> tuple[list[Array], Array]:
    """Both sets of weights from the recursion along each chain, and the total loss that they reach."""
    on_knots = steps.on_knots().bandwidth
    size = nearby.capacity(on_knots.clip(max=0.5))

    def coarser(finer: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        mixed, next_one = finer
        active, bandwidth = (
            (k >= 0) & fits.active[k],
            jnp.maximum(fits.bandwidth[:, k], on_knots.min().item()),
        )
        gain = nearby.nearby_on_cycles(
            jnp.clip(loss[k] - mixed, -1e4, 1e4),
            fits.place[:, k],
            steps.cyclic,
            bandwidth,
            size,
            c.near_width,
        )
        odds = jnp.clip(
            jnp.minimum(c.near_weight * gain + prior[k], SURE / 2) - obstacle[next_one], -SURE, SURE
        )
        odds = jnp.where(active, jnp.where(next_one < 0, -jnp.inf, odds), jnp.inf)
        onward = jax.nn.sigmoid(odds[: len(mixed)])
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
    log_weights = (
        jnp.where(fits.active[:, None], -c.fixed_temper * (total - total.min()), -jnp.inf) - evidence.obstacle
    )
    levels = jnp.log1p(freedom) / math.log(RATIO)
    return [jax.nn.softmax(log_weights + extra * levels, 0) for extra in (0, c.undersmoothing)]


def _prior_log_odds(steps: Ladder, information: Array, c: Constants) -> Array:
    """Of going on past each candidate, before the gains are seen."""
    past = jnp.array(
        [c.past_constant, c.past_shrunken, c.past_line, c.past_quadratic, c.past_local, 0], information.dtype
    )
    return past[steps.kind] + jnp.where(steps.kind < LOCAL, c.global_per_information * information, 0)


def _one_finer(weights: Array, fits: Candidates, steps: Ladder, share: Array) -> Array:
    """Pass a share of each local candidate's weight to the next. Clear gains leave the odds no room to."""
    follows = fits.active & (steps.wider != np.arange(len(steps.kind)))
    moved = (
        jnp.where(follows[:, None], jnp.minimum(share, 1) * jnp.exp(-SUPPORT * fits.unsupported), 0)
        * weights[steps.wider]
    )
    return (weights + moved).at[steps.wider].add(-moved)


def _stick_breaking(odds: Array, shares: Array, steps: Ladder) -> Array:
    """Each candidate's weight, from the log odds of going on, (chains, levels, points)."""

    def level(left: Array, onward: Array) -> tuple[Array, Array]:
        return left * onward, left * (1 - onward)

    start = jnp.broadcast_to(shares[:, None], odds[:, 0].shape)
    weights = lax.scan(level, start, jax.nn.sigmoid(odds).swapaxes(0, 1))[1]
    if len(steps.chains) == 1:
        return weights[:, 0]
    return jax.ops.segment_sum(
        weights.reshape(steps.chains.size, -1), steps.chains.T.ravel(), len(steps.kind)
    )
