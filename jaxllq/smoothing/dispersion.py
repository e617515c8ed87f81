"""How much the rows scatter, judged from the candidates' residuals before any of them is chosen."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.families import Family
from jaxllq.inputs.arrays import namespace
from jaxllq.solver.problem import Sample
from jaxllq.solver.variance import noise_ratio


class Dispersion(NamedTuple):
    value: Array
    freedom: Array  # infinite where the family's own value of 1 stands
    pearson: Array  # each row's share of the statistic, which shows where the scatter is larger
    expected: Array  # and of its degrees of freedom


class _Scatter(NamedTuple):
    pearson: Array
    expected: Array

    @property
    def value(self) -> Array:
        return self.pearson.sum(-1) / jnp.maximum(self.expected.sum(-1), 1e-3)


def estimate(
    family: Family,
    sample: Sample,
    overall: Array,
    cluster: Array,
    eta: Array,
    variance: Array,
    leverage: Array,
) -> Dispersion:
    """The scatter of single rows, or of whole clusters of them if that is clearly larger.

    `overall` is the dispersion about a constant. `eta`, the score's `variance` and `leverage` have shape
    (candidates, rows). Counts keep a dispersion of 1 unless they refute it.
    """
    score = sample.weight[None] * jax.vmap(jax.vmap(family.derivatives), (0, None))(eta, sample.y)[0]
    within = jnp.zeros_like(score)
    if sample.scatter is not None:  # Pearson's sum inside each pooled row, about its own mean
        inside = jax.vmap(jax.vmap(family.pearson), (0, None, None, None))
        within = inside(eta, sample.y, sample.weight, sample.scatter) - inside(
            eta, sample.y, sample.weight, None
        )
    by_row = jnp.stack([score, variance, leverage, jnp.broadcast_to(sample.weight, score.shape)])
    by_cluster = jax.ops.segment_sum(by_row.T, cluster, len(cluster)).T
    copies = jnp.stack([sample.frequency, jnp.sign(by_cluster[3, 0])])
    score, variance, leverage, size = jnp.stack([by_row, by_cluster], 1)
    within = jnp.stack([within, 0 * within])
    both = jax.vmap(functools.partial(_least_scatter, family))(
        score, variance, leverage, size, copies, within
    )
    rows, clusters = (_Scatter(both.pearson[i], both.expected[i]) for i in range(2))

    value, freedom = jnp.ones((), eta.dtype), jnp.full((), jnp.inf, eta.dtype)
    tested: tuple[_Scatter, ...] = rows, clusters
    if family.free_dispersion:
        freedom, tested = rows.expected.sum(), (clusters,)
        value = overall * noise_ratio(rows.pearson.sum() / overall, freedom)
    # A few dozen settings of several covariates can hide an interaction in every residual.
    fewest = 2 if sample.x.high.shape[1] == 1 or sample.group is not None else 25
    for scatter in tested:
        trust = _refutation(scatter.value / value, scatter.expected.sum(), fewest)
        value += trust * (scatter.value - value)
        freedom = jnp.where(trust > 0.5, scatter.expected.sum(), freedom)
    return Dispersion(value, freedom, *rows)


def _least_scatter(
    family: Family, score: Array, variance: Array, leverage: Array, size: Array, copies: Array, within: Array
) -> _Scatter:
    """Pearson's statistic for the candidate that bounds it lowest, since lack of fit only adds to it."""
    share = jnp.ones_like(variance)
    if family.event_ends:
        # A residual says little where under one event is expected, and nothing for a single trial.
        each = jnp.where(copies > 0, copies, 1)[None]
        share = jnp.minimum(variance / each, 1)
        if family.size == "trials":
            share *= jnp.clip(size / each - 1, 0, 1)
    pearson = share * (score * (score / jnp.where(variance > 0, variance, 1)) + within)
    # Smoothers that are not projections use up about a quarter more than their leverage.
    scatter = _Scatter(pearson, share * jnp.maximum(copies[None] - leverage * (1.25 - 0.25 * leverage), 0))
    freedom = scatter.expected.sum(1)
    bound = jnp.log(scatter.value + 1e-30) + 2.5 * jnp.sqrt(2 / jnp.maximum(freedom, 1e-6))
    best = jnp.argmin(jnp.where(jnp.isnan(bound), jnp.inf, bound))
    return _Scatter(scatter.pearson[best], scatter.expected[best])


def _refutation(ratio: Array, freedom: Array, fewest: int) -> Array:
    """From 0 to 1 as a χ² test comes to reject a ratio of 1. A few residuals may only show lack of fit."""
    z = normal_deviate(jnp.maximum(ratio, 1), jnp.maximum(freedom, 1))
    return jnp.clip(z - 1.5, 0, 1) * jnp.clip((freedom - fewest) / (1 + fewest), 0, 1)


def normal_deviate(ratio: Any, freedom: Any) -> Any:
    """Wilson and Hilferty's, for the `ratio` of a χ² statistic to its degrees of freedom."""
    xp, spread = namespace(ratio, freedom), 2 / (9 * freedom)
    return (xp.cbrt(ratio) - 1 + spread) / xp.sqrt(spread)
