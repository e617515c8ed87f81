"""Copied rows, and smooth ranks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.inputs.ordering import Ties, distinct
from jaxllq.smoothing import spline
from jaxllq.solver.problem import Sample


def without_copies(family: Family, sample: Sample, ties: Ties) -> Sample:
    """Divide out a few exact copies of every row, which would otherwise pass for strong evidence.

    Real replicates differ somewhere. Beyond five copies, the estimated dispersion has the same effect.
    """
    if sample.scatter is not None:  # pooled rows were not alike
        return sample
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
    steps_between = jnp.maximum(ties.distinct - 1, 1).astype(x.dtype)
    values = jnp.minimum(rank, ties.distinct - 1).astype(x.dtype) / steps_between + beyond
    return Ranks(knots, values)
