"""Links between a mean and the linear predictor eta."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special


@dataclasses.dataclass(frozen=True, repr=False)
class Link:
    """A monotone map from the mean to the linear predictor, with its inverse.

    Attributes:
        name: Shown in a family's repr.
        eta: The link g, from the mean to eta.
        mean: Its inverse.
        mean_range: The ends of the interval that `mean` covers.
        log_probabilities: For a link of a probability p, `(log p, log(1 - p))` from eta. Give it to
            keep precision in the tails; without it, `Binomial` takes logarithms of `mean`.
    """

    name: str
    eta: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    mean_range: tuple[float, float] = (-math.inf, math.inf)
    log_probabilities: Callable[[Array], tuple[Array, Array]] | None = None

    def __repr__(self) -> str:
        return repr(self.name)


@jax.custom_jvp
def _logistic(eta: Array) -> tuple[Array, Array]:
    """p and 1 - p, each accurate in its own tail, from one exponential."""
    smaller = 1 / (1 + jnp.exp(jnp.abs(eta)))
    return jnp.where(eta < 0, smaller, 1 - smaller), jnp.where(eta < 0, 1 - smaller, smaller)


@_logistic.defjvp
def _logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    p, q = _logistic(*primals)
    change = p * q * tangents[0]
    return (p, q), (change, -change)


@jax.custom_jvp
def log_logistic(eta: Array) -> tuple[Array, Array]:
    """log p and log(1 - p) for the logit link, with derivatives that are exact at 0 and in the tails."""
    return jax.nn.log_sigmoid(eta), jax.nn.log_sigmoid(-eta)


@log_logistic.defjvp
def _log_logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    p, q = _logistic(*primals)
    return log_logistic(*primals), (q * tangents[0], -p * tangents[0])


@jax.custom_jvp
def _normal_hazards(eta: Array) -> tuple[Array, Array]:
    """The normal density over p, and over 1 - p."""
    size = jnp.abs(eta)
    tail = math.sqrt(2 / math.pi) / special.erfcx(size / math.sqrt(2))
    density = jax.scipy.stats.norm.pdf(size)
    bulk = density / (1 - density / tail)
    return jnp.where(eta < 0, tail, bulk), jnp.where(eta < 0, bulk, tail)


@_normal_hazards.defjvp
def _normal_hazards_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    (eta,), (change,) = primals, tangents
    lower, upper = _normal_hazards(eta)

    def excess(hazard: Array, z: Array) -> Array:
        # hazard - z cancels in the far tail, where its continued fraction converges at once.
        far = jnp.maximum(z, 30.0)
        return jnp.where(z > 30, 1 / (far + 2 / (far + 3 / (far + 4 / (far + 5 / far)))), hazard - z)

    return (lower, upper), (-lower * excess(lower, -eta) * change, upper * excess(upper, eta) * change)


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


def _capped_exp(eta: Array) -> Array:
    """The exponential, stopped early enough that it and its derivatives stay finite and positive."""
    limit = 0.7 * math.log(jnp.finfo(jnp.result_type(eta, float)).max)
    return jnp.exp(jnp.clip(eta, -limit, limit))


def _probability_link(
    name: str,
    eta: Callable[[Array], Array],
    mean: Callable[[Array], Array],
    log_probabilities: Callable[[Array], tuple[Array, Array]],
) -> Link:
    def strictly_inside(value: Array) -> Array:
        p = mean(value)
        return jnp.clip(p, jnp.finfo(p.dtype).tiny, 1 - jnp.finfo(p.dtype).epsneg)

    return Link(name, eta, strictly_inside, (0.0, 1.0), log_probabilities)


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mean: mean, lambda eta: eta),
        Link("log", jnp.log, _capped_exp, (0.0, math.inf)),
        _probability_link("logit", special.logit, lambda eta: _logistic(eta)[0], log_logistic),
        _probability_link("probit", special.ndtri, special.ndtr, _log_normal),
        _probability_link(
            "cloglog",
            lambda p: jnp.log(-jnp.log1p(-p)),
            lambda eta: -jnp.expm1(-_capped_exp(eta)),
            _log_gumbel,
        ),
    )
}
