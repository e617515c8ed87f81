"""Putting the rows in order: ties, copies, and the quantiles of the design."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.definitions.families import Family
from jaxllq.estimators.automatic import spline
from jaxllq.solver.problem import Position, Sample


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
    index = jnp.cumsum(jnp.append(0, moves))
    return sample, Ties(index, index[-1] + 1)


def one_in_order(sample: Sample, covariate: int | Array) -> tuple[Position, Ties]:
    """One covariate, sorted as by `in_order`."""
    x = sample.x.map(lambda part: part[:, covariate, None])
    column, ties = in_order(Sample(x, sample.y, sample.weight, sample.weight, None))
    return column.x, ties


def in_cells(sample: Sample, cell: Array, size: int) -> Sample:
    """One row for each of `size` cells, at its centre of weight. An empty cell is absent."""
    columns = jnp.column_stack([jnp.ones_like(sample.y), sample.y, sample.x.high])
    sums = jax.ops.segment_sum(sample.weight[:, None] * columns, cell, size)
    weight = sums[:, 0]
    means = jnp.where(weight[:, None] > 0, sums / jnp.where(weight > 0, weight, 1)[:, None], columns[:1])
    return Sample(Position(means[:, 2:]), means[:, 1], weight, (weight > 0).astype(weight.dtype), None)


def without_copies(family: Family, sample: Sample, ties: Ties) -> Sample:
    """Divide out a few exact copies of every row, which would otherwise pass for strong evidence.

    Real replicates differ somewhere. Beyond five copies, the estimated dispersion has the same effect.
    """
    binary = family.size == "trials"
    whole = ((sample.y == 0) | (sample.y == 1)) & binary
    amount = jnp.where(jnp.all(whole), sample.weight, sample.frequency)
    totals = jax.ops.segment_sum(amount, ties.rank, len(amount), indices_are_sorted=True)
    copies = lax.stop_gradient(jnp.min(totals[ties.rank]))
    alike = jnp.all((jnp.diff(sample.y) == 0) | (jnp.diff(ties.rank) > 0))
    copies = jnp.where(alike & (ties.distinct >= 6) & (copies >= 2) & (copies <= 5), copies, 1)
    return sample._replace(weight=sample.weight / copies, frequency=sample.frequency / copies)


class Ranks(NamedTuple):
    """A smooth version of the rank, from 0 to 1, through at most nine of the distinct values."""

    knots: Array
    values: Array

    def __call__(self, at: Array) -> Array:
        return spline.interpolate(self.knots, self.values, at, spline.locate(self.knots, at), monotone=True)


def ranks(x: Array, ties: Ties) -> Ranks:
    """For sorted `x`."""
    steps = jnp.clip(ties.distinct - 1, 1, 8)
    level = np.arange(9)
    rank = lax.div(level * (ties.distinct - 1) + (steps >> 1), steps)
    beyond = jnp.maximum(level - jnp.minimum(ties.distinct - 1, 8), 0).astype(x.dtype)
    knots = distinct(x, ties, rank) + beyond * (x[-1] - x[0] + 1)
    values = jnp.minimum(rank, ties.distinct - 1).astype(x.dtype) / jnp.maximum(ties.distinct - 1, 1) + beyond
    return Ranks(knots, values)


def distinct(x: Array, ties: Ties, rank: Array) -> Array:
    """The distinct value of sorted `x` at each whole `rank`."""
    return x[spline.search(ties.rank, jnp.clip(rank, 0, ties.distinct - 1))]


def typical_range(x: Array, ties: Ties) -> Array:
    """The range of sorted `x`, or less if a few rows lie far out. It is 0 only if they are all tied."""
    tenth = lax.div(ties.distinct + 4, 10)
    low, inner_low, inner_high, high = distinct(
        x, ties, jnp.stack([0, tenth, ties.distinct - 1 - tenth, ties.distinct - 1])
    )
    return jnp.minimum(high - low, 2 * (inner_high - inner_low))
