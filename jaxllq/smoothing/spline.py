"""Cubic interpolation between unevenly spaced knots."""

import jax.numpy as jnp
from jax import Array

from jaxllq.inputs.ordering import search


def locate(knots: Array, at: Array) -> Array:
    """The interval that holds each point, or the nearest one."""
    return search(knots[1:-1], at, "right")


def linear(knots: Array, values: Array, at: Array) -> Array:
    """Linear interpolation, where knots may be repeated."""
    i = locate(knots, at)
    return values[i] + (values[i + 1] - values[i]) * (
        (at - knots[i]) / jnp.maximum(knots[i + 1] - knots[i], 1e-30)
    )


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
