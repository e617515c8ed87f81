"""The weighted average of the candidates, and an interval that allows for its bias."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.families import Family
from jaxllq.smoothing.constants import TUNED, Constants
from jaxllq.solver.status import Status

LEAST_SIDE = 0.3  # of its margin that an interval keeps on each side of the estimate, however it is shifted


class Average(NamedTuple):
    eta: Array
    se: Array
    shift: Array  # of the interval's centre from eta, against the bias
    status: Array


def average(
    family: Family, eta: Array, se: Array, weights: Array, undersmoothed: Array, c: Constants
) -> tuple[Array, Array, Array]:
    """eta, its standard error and the interval's shift, from arrays of shape (candidates, points).

    The undersmoothed average has less bias. The interval moves towards it, and widens with the spread of
    the candidates.
    """
    plain = jnp.sum(weights * eta, 0)
    estimate = _on_the_mean(family, eta, weights, plain)
    bias = jnp.sum((undersmoothed - weights) * (eta - plain[None]), 0)
    between = jnp.sum(undersmoothed * (eta - (plain + bias)[None]) ** 2, 0)
    sampling = jnp.sum(undersmoothed * se, 0)
    variance = c.sampling_variance * sampling**2 + c.between_variance * between
    return estimate, jnp.sqrt(variance + jnp.finfo(eta.dtype).tiny), c.bias_shift * bias


def _on_the_mean(family: Family, eta: Array, weights: Array, plain: Array) -> Array:
    """Rates of events are averaged as such: on the link scale, a candidate near an end would dominate."""
    if not family.event_ends:
        return plain
    mean, (low, high) = jnp.sum(weights * jax.vmap(jax.vmap(family.mean))(eta), 0), family.mean_range
    # Next to an end that is not 0, the mean has lost the digits that eta still has.
    room = [
        jnp.abs(mean - end) / (jnp.abs(end) + 1e-20)
        for end, limit in zip((low, high), family.response_range, strict=True)
        if math.isfinite(limit)
    ]
    digits = jnp.clip(jnp.minimum(jnp.stack(room), 1).min(0) / (1e4 * jnp.finfo(eta.dtype).eps) - 1, 0, 1)
    return plain + digits * (family.eta(family.inside(mean)) - plain)


def status_of(weights: Array, sparse: Array, failed: Array) -> Array:
    """That of the candidates which hold most of the weight."""
    status = jnp.where(jnp.sum(weights * sparse, 0) > 0.5, int(Status.SPARSE), int(Status.OK))
    return jnp.where(jnp.sum(weights * failed, 0) > 0.5, int(Status.NOT_CONVERGED), status).astype(jnp.int32)


def margins(
    family: Family, eta: Array, se: Array, shift: Array, z: Array, c: Constants = TUNED
) -> tuple[Array, Array]:
    """How far an interval reaches below and above a scalar `eta`.

    Few events bound a mean far better from above than from below. The interval is therefore symmetric in a
    power of the mean's distance from the nearer end, and not in its logarithm, and so can reach that end.
    """
    margin, (low, high) = z * se, family.mean_range
    has_low, has_high = (direction in dict(family.event_ends).values() for direction in (1, -1))
    side = 1 - 2 * (family.mean(eta) - low) / (high - low) if has_low and has_high else has_low - has_high

    def reach(direction: int) -> Array:
        plain = jnp.maximum(margin + direction * shift, LEAST_SIDE * margin)
        if not family.event_ends:
            return plain
        power = direction * side * jnp.where(direction * side > 0, c.power_away, c.power_towards)
        power = jnp.where(jnp.abs(power) < 1e-3, 1e-3, power)
        return jnp.log1p(jnp.maximum(power * plain, -1 + 1e-6)) / power

    return reach(-1), reach(1)
