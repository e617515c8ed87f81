"""Where a new observation will fall."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.families.counts import at_any_y

HALVINGS = 32
FURTHEST = 30.0  # from eta, on a log or logit scale, that an end is sought
MOST_SKEW = 2.0  # beyond which its first-order correction would overshoot
_SPREAD = (
    np.sinh(np.linspace(-14, 14, 1401)) / 10
)  # in standard errors: fine at the centre, and far in the tails


def prediction_interval(
    family: Family, z: Array, sharing: Array, eta: Array, se: Array, dispersion: Array, size: Array
) -> tuple[Array, Array]:
    """For one point's whole response, given its trials or exposure in `size`."""
    if family.size_enters == "offset":
        eta, size = eta + jnp.log(size), jnp.ones_like(size)
    information = size * family.information(eta)
    if family.is_robust:
        reach = jnp.sqrt(dispersion * _quantiles(family, eta, z) ** 2 + z**2 * (sharing + se**2))
        return family.mean(eta - reach[0]), family.mean(eta + reach[1])

    # The doubt about eta, and a new group's own level, act as further dispersion.
    dispersion = dispersion + information * (sharing + se**2)
    low, high = (size * _by_deviance(family, eta, dispersion / size, side * z) for side in (-1, 1))
    return (jnp.floor(low + 0.5), jnp.ceil(high - 0.5) + 0.0) if family.event_ends else (low, high)


def _by_deviance(family: Family, eta: Array, dispersion: Array, z: Array) -> Array:
    """The y at the normal deviate z. The deviance's signed root is nearly normal, with mean -skew / 6."""

    sd = jnp.sqrt(dispersion / family.information(eta))
    target = z - jnp.clip(jnp.nan_to_num(sd * jax.grad(family.log_variance)(eta)), -MOST_SKEW, MOST_SKEW) / 6
    if family.quadratic:
        return family.mean(eta + target * sd)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        short = family.deviance(eta, family.mean(middle)) < dispersion * target**2
        return jnp.where(short, middle, ends[0]), jnp.where(short, ends[1], middle)

    furthest = 40 * sd if family.link.name == "identity" else jnp.minimum(40 * sd, FURTHEST)
    return family.mean(lax.fori_loop(0, HALVINGS, halve, (eta, eta + jnp.sign(target) * furthest))[0])


def _quantiles(family: Family, eta: Array, z: Array) -> Array:
    """Of the noise, on the scale of eta, by integrating the likelihood over y."""
    steps = _SPREAD.astype(eta.dtype) * lax.rsqrt(family.information(eta))
    mass = jax.nn.softmax(
        jax.vmap(lambda step: at_any_y(family, eta, family.mean(eta + step)))(steps)
        + np.log(np.gradient(_SPREAD)).astype(eta.dtype)
    )
    return jnp.interp(jax.scipy.special.ndtr(jnp.stack([-z, z])), jnp.cumsum(mass) - mass / 2, steps)
