"""Cubic interpolation between unevenly spaced knots."""

import jax.numpy as jnp
from jax import Array


def locate(knots: Array, at: Array) -> Array:
    """The interval that holds each point, or the nearest one."""
    method = "compare_all" if knots.size * at.size <= 2**18 else "scan"
    return jnp.clip(jnp.searchsorted(knots, at, side="right", method=method) - 1, 0, len(knots) - 2)


def interpolate(knots: Array, values: Array, at: Array, interval: Array, *, monotone: bool = False) -> Array:
    """Hermite interpolation, with each knot's slope from the parabola through it and its neighbours.

    With `monotone`, the slopes are limited so that the curve rises or falls only where the values do.
    """
    width = jnp.maximum(jnp.diff(knots), 1e-30)
    secant = jnp.diff(values) / width
    slope = (width[1:] * secant[:-1] + width[:-1] * secant[1:]) / (width[:-1] + width[1:])
    if monotone:
        limit = 3 * jnp.minimum(jnp.abs(secant[:-1]), jnp.abs(secant[1:]))
        slope = jnp.where(jnp.sign(secant[:-1]) == jnp.sign(secant[1:]), jnp.clip(slope, -limit, limit), 0)
    # A slope measured over a short interval is not carried across a long one.
    ratio = width[:-1] / width[1:]
    start = (slope - secant[1:]) * jnp.minimum(4 * ratio, 1)
    stop = (slope - secant[:-1]) * jnp.minimum(4 / ratio, 1)
    start, stop = jnp.append(-stop[0] / 2, start), jnp.append(stop, -start[-1] / 2)

    left, span, base, line, start, stop = jnp.stack([knots[:-1], width, values[:-1], secant, start, stop])[
        :, interval
    ]
    t = (at - left) / span
    return base + span * t * (line + (1 - t) * ((1 - t) * start - t * stop))
