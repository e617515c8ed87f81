"""Links between a mean and the linear predictor eta."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import special


@dataclasses.dataclass(frozen=True, repr=False)
class Link:
    """An increasing map from the mean to the linear predictor, with its inverse.

    Attributes:
        name: Shown in a family's repr.
        eta: The link g, from the mean to eta.
        mean: Its inverse.
        mean_range: The ends of the interval that `mean` covers.
        log_probabilities: For a link of a probability p, `(log p, log(1 - p))` from eta. Give it to
            keep precision in the tails; without it, `Binomial` takes logarithms of `mean`.
        overflows: Whether `mean` grows exponentially, so that eta must be capped before it.
    """

    name: str
    eta: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    mean_range: tuple[float, float] = (-math.inf, math.inf)
    log_probabilities: Callable[[Array], tuple[Array, Array]] | None = None
    overflows: bool = False

    def cap(self, eta: Array) -> Array:
        """Stop eta early enough that the mean and its derivatives stay finite and positive."""
        limit = 0.7 * math.log(jnp.finfo(eta.dtype).max)
        return jnp.clip(eta, -limit, limit) if self.overflows else eta

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (_named, (self.name,)) if LINKS.get(self.name) is self else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.name)


@jax.custom_jvp
def _logistic(eta: Array) -> tuple[Array, Array]:
    """p and 1 - p, each accurate in its own tail, from one exponential."""
    smaller = 1 / (1 + lax.exp(lax.abs(eta)))
    larger, negative = 1 - smaller, eta < 0
    return lax.select(negative, smaller, larger), lax.select(negative, larger, smaller)


@_logistic.defjvp
def _logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    p, q = _logistic(*primals)
    change = p * q * tangents[0]
    return (p, q), (change, -change)


@jax.custom_jvp
def log_logistic(eta: Array) -> tuple[Array, Array]:
    """log p and log(1 - p) for the logit link, with derivatives that are exact at 0 and in the tails."""
    size = lax.abs(eta)
    shared = lax.log1p(lax.exp(-size))
    return (eta - size) / 2 - shared, -(eta + size) / 2 - shared


@log_logistic.defjvp
def _log_logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    p, q = _logistic(*primals)
    return log_logistic(*primals), (q * tangents[0], -p * tangents[0])


def _hazard_excess(hazard: Array, z: Array) -> Array:
    """The normal hazard less z. In the tail that cancels, so Laplace's continued fraction takes over."""
    reciprocal = 1 / jnp.maximum(z, 7.0)
    above = below = jnp.ones_like(z)
    for k in range(14, 1, -1):
        above, below = above + k * reciprocal**2 * below, above
    return jnp.where(z > 8, reciprocal * below / above, hazard - z)


@jax.custom_jvp
def _normal_hazards(eta: Array) -> tuple[Array, Array]:
    """The normal density over p, and over 1 - p."""
    size = jnp.abs(eta)
    density, smaller = jnp.exp(-(size**2) / 2) / math.sqrt(2 * math.pi), special.erfc(size / math.sqrt(2)) / 2
    tail, bulk = (
        size + _hazard_excess(density / jnp.where(size > 8, 1, smaller), size),
        density / (1 - smaller),
    )
    return jnp.where(eta < 0, tail, bulk), jnp.where(eta < 0, bulk, tail)


@_normal_hazards.defjvp
def _normal_hazards_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    (eta,), (change,) = primals, tangents
    lower, upper = _normal_hazards(eta)
    slopes = -lower * _hazard_excess(lower, -eta), upper * _hazard_excess(upper, eta)
    return (lower, upper), (slopes[0] * change, slopes[1] * change)


@jax.custom_jvp
def _log_normal(eta: Array) -> tuple[Array, Array]:
    return special.log_ndtr(eta), special.log_ndtr(-eta)


@_log_normal.defjvp
def _log_normal_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    lower, upper = _normal_hazards(*primals)
    return _log_normal(*primals), (lower * tangents[0], -upper * tangents[0])


def _log_gumbel(eta: Array) -> tuple[Array, Array]:
    hazard = jnp.exp(jnp.minimum(eta, 40.0))
    # Each branch sees only values at which its own derivatives are finite and do not cancel.
    small, large = jnp.minimum(hazard, 0.05), jnp.clip(hazard, 0.04, 1e3)
    series = eta - small / 2 + small**2 / 24 - small**4 / 2880 + small**6 / 181440
    log_p = jnp.where(hazard < 0.045, series, jnp.log1p(-jnp.exp(-large)))
    return log_p, -hazard * (1 + jnp.maximum(eta - 40, 0))


def _named(name: str) -> Link:
    return LINKS[name]


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mean: mean, lambda eta: eta),
        Link("log", jnp.log, jnp.exp, (0.0, math.inf), overflows=True),
        Link("logit", special.logit, lambda eta: _logistic(eta)[0], (0.0, 1.0), log_logistic),
        Link("probit", special.ndtri, special.ndtr, (0.0, 1.0), _log_normal),
        Link(
            "cloglog",
            lambda p: jnp.log(-jnp.log1p(-p)),
            lambda eta: -jnp.expm1(-jnp.exp(jnp.minimum(eta, 5.0))),
            (0.0, 1.0),
            _log_gumbel,
        ),
    )
}
