"""Sums over the nodes near each node, at a cost that is linear in the nodes at any bandwidth."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.inputs.arrays import take

SPACING = 0.4  # in bandwidths, of the stations at which the values are gathered
TAPS = 3  # stations on each side that a Gaussian weight reaches


def nearby(
    values: Array, place: Array, bandwidth: Any, cyclic: Sequence[bool], *, least: float, width: Any
) -> Array:
    """At each node, about Σ values × exp(-(distance / width)² / 2), one covariate at a time.

    Args:
        values: At the nodes of the grid, flattened.
        place: Of the nodes along each covariate, `(d, size)`, from 0 to 1.
        bandwidth: For each covariate.
        cyclic: Likewise.
        least: A static bound on the bandwidths.
        width: In units of `SPACING` bandwidths.
    """
    table, stations = values.reshape([place.shape[1]] * len(place)), int(1 / (SPACING * least)) + 3
    for j, turns in enumerate(cyclic):
        summed = _along(table, place[j], 1 / (SPACING * bandwidth[j]), stations, width, turns)
        table = jnp.moveaxis(summed, 0, -1)
    return table.ravel()


def _along(table: Array, place: Array, intervals: Any, stations: int, width: Any, cyclic: bool) -> Array:
    """Along the first axis."""
    intervals = jnp.ceil(intervals) if cyclic else intervals
    scaled = place * intervals
    left, along = jnp.floor(scaled).astype(jnp.int32), jnp.expand_dims(scaled % 1, range(1, table.ndim))
    around = [(left, 1 - along), (left + 1, along)]
    if cyclic:
        around = [(index % intervals.astype(jnp.int32), share) for index, share in around]

    gathered = jnp.zeros((stations + 2 * TAPS, *table.shape[1:]), table.dtype)
    for index, share in around:
        gathered = gathered.at[index + TAPS].add(
            share * table, mode="promise_in_bounds", wrap_negative_indices=False
        )
    if cyclic:
        steps = np.arange(-TAPS, stations + TAPS, dtype=np.int32)
        gathered = gathered[steps % intervals.astype(jnp.int32) + TAPS]
    taps = (
        jnp.exp(-0.5 * ((j - TAPS) / width) ** 2) * gathered[j : j + stations] for j in range(2 * TAPS + 1)
    )
    summed = functools.reduce(jnp.add, taps)
    return functools.reduce(jnp.add, (share * take(summed, index) for index, share in around))
