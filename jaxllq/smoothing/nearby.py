"""Sums over the cells near each point, at a cost that is linear in the cells at any bandwidth."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.smoothing.lattice import corners

SPACING = 0.4  # in bandwidths, of the nodes on which the values are gathered
TAPS = 3  # nodes on each side that a Gaussian weight reaches


def capacity(bandwidths: np.ndarray) -> int:
    """The most nodes that any of these bandwidths, (d, k), needs."""
    return int(np.prod(np.floor(1 / (SPACING * bandwidths)) + 3 + TAPS, 0).max())


def nearby(values: Array, place: Array, bandwidth: Array, size: int, width: Any) -> Array:
    """At each point, about Σ values × exp(-(distance / width)² / 2), with the width in spacings.

    `place` is (d, points), from 0 to 1, and the `values` belong to its first points.
    """
    scaled = [along / (SPACING * h) for along, h in zip(place, bandwidth, strict=True)]
    left = [jnp.floor(along).astype(jnp.int32) for along in scaled]
    lengths = (1 / (SPACING * bandwidth)).astype(jnp.int32) + 2 + TAPS  # the margin keeps lines apart
    strides = [math.prod(lengths[j + 1 :]) for j in range(len(place))]
    along = [whole - jnp.floor(whole) for whole in scaled]
    around = list(corners(0, strides, left, along))  # type: ignore[arg-type]

    count, gathered = len(values), jnp.zeros(size, values.dtype)
    for index, share in around:
        gathered = gathered.at[index[:count]].add(share[:count] * values, mode="promise_in_bounds")
    for stride in strides:
        margin = TAPS * (stride if isinstance(stride, int) else size // (2 + TAPS))
        padded, taps = jnp.pad(gathered, margin), range(-TAPS, TAPS + 1)
        shifted = [lax.dynamic_slice_in_dim(padded, margin + j * stride, size) for j in taps]
        gathered = functools.reduce(
            jnp.add, (jnp.exp(-0.5 * (j / width) ** 2) * each for j, each in zip(taps, shifted, strict=True))
        )
    return functools.reduce(
        jnp.add, (share * gathered.at[index].get(mode="promise_in_bounds") for index, share in around)
    )


def nearby_on_cycles(values: Array, place: Array, cyclic: tuple[bool, ...], *more: Any) -> Array:
    """`nearby`, with no seam where a cycle was cut: there it passes over to sums that are cut elsewhere."""
    if not any(cyclic):
        return nearby(values, place, *more)
    turned = jnp.stack(
        [(along + 0.5) % 1 if turns else along for along, turns in zip(place, cyclic, strict=True)]
    )
    inside = jnp.prod(jnp.sin(np.pi * place[np.flatnonzero(cyclic)]) ** 2, 0)
    return inside * nearby(values, place, *more) + (1 - inside) * nearby(values, turned, *more)
