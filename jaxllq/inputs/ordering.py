"""Rows in the order of x: their ties, and the quantiles of the design."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver.problem import Position, Sample
from jaxllq.solver.schedule import planned


class Ties(NamedTuple):
    """For sorted rows: which distinct x each has, and how many of those hold data."""

    rank: Array
    distinct: Array


def in_order(sample: Sample) -> tuple[Sample, Ties]:
    """The rows sorted by x, with the absent ones last and moved onto the last that is present."""
    keys = [column for part in reversed(jax.tree.leaves(sample.x)) for column in part.T[::-1]]
    keys[-1] = jnp.where(sample.weight > 0, keys[-1], jnp.inf)
    order = jnp.lexsort(lax.stop_gradient(keys))
    last = jnp.count_nonzero(sample.weight) - 1
    filled = order[jnp.minimum(jnp.arange(len(order)), last)]
    amounts = {"weight": sample.weight[order], "frequency": sample.frequency[order]}
    sample = jax.tree.map(lambda column: column[filled], sample)._replace(**amounts)
    moves = jnp.any(
        jnp.concatenate([jnp.diff(part, axis=0) for part in jax.tree.leaves(sample.x)], 1) != 0, 1
    )
    index = jnp.cumsum(jnp.append(False, moves))
    return sample, Ties(index, index[-1] + 1)


def one_in_order(sample: Sample, covariate: int | Array) -> tuple[Position, Ties]:
    """One covariate, sorted as by `in_order`."""
    x = sample.x.map(lambda part: part[:, covariate, None])
    column, ties = in_order(Sample(x, sample.y, sample.weight, sample.weight, None))
    return column.x, ties


def distinct(x: Array, ties: Ties, rank: Array) -> Array:
    """The distinct value of sorted `x` at each whole `rank`."""
    return x[search(ties.rank, jnp.clip(rank, 0, ties.distinct - 1))]


def typical_range(x: Array, ties: Ties) -> Array:
    """The range of sorted `x`, or less if a few rows lie far out. It is 0 only if they are all tied."""
    tenth = lax.div(ties.distinct + 4, 10)
    low, inner_low, inner_high, high = distinct(
        x, ties, jnp.stack([0, tenth, ties.distinct - 1 - tenth, ties.distinct - 1])
    )
    return jnp.minimum(high - low, 2 * (inner_high - inner_low))


def search(ordered: Array, values: Array, side: str = "left") -> Array:
    """`searchsorted`, by plain comparisons while those are few, since they compile faster."""
    few = ordered.size * planned(values.size) <= 2**18
    return jnp.searchsorted(ordered, values, side, method="compare_all" if few else "scan")
