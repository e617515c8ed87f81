"""Distributions of the response."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.core import Tracer
from jax.scipy.special import betaln, gammaln, xlogy

from jaxllq.families.base import Family
from jaxllq.families.links import Link, log_logistic
from jaxllq.families.quasi import quasi_likelihood

__all__ = [
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "Link",
    "NegativeBinomial",
    "Poisson",
    "Quasi",
    "Student",
]


class Binomial(Family):
    """Successes out of `trials`, with mean = guess + (1 - guess - lapse) × the inverse link of eta.

    Attributes:
        link: "logit", "probit", "cloglog" or a `Link`.
        guess: The floor of the mean: chance in a forced choice, or natural mortality. None is 0.
        lapse: How far its ceiling lies below 1. None is 0.
    """

    link: Any = "logit"
    guess: Any = None
    lapse: Any = None
    size = "trials"
    response_range = (0.0, 1.0)
    poolable = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.link.mean_range != (0, 1):
            raise ValueError(
                f"`link` must map onto (0, 1), as 'logit', 'probit' and 'cloglog' do; {self.link} does not."
            )
        for name in ("guess", "lapse"):
            rate = getattr(self, name)
            if rate is not None and not isinstance(rate, Tracer):
                object.__setattr__(self, name, float(rate) or None)
        valid = self.is_valid()
        if not isinstance(valid, Tracer) and not valid:
            raise ValueError(
                f"`guess` and `lapse` must be at least 0 and sum to less than 1, "
                f"not {self.guess} and {self.lapse}."
            )

    def is_valid(self) -> Any:
        low, high = self.mean_range
        return (low >= 0) & (low < high) & (high <= 1)

    @property
    def mean_range(self) -> tuple[Any, Any]:
        return 0.0 if self.guess is None else self.guess, 1.0 if self.lapse is None else 1 - self.lapse

    def mean(self, eta: Array) -> Array:
        low, high = self.mean_range
        return low + (high - low) * self.link.mean(eta)

    def eta(self, mean: Array) -> Array:
        low, high = self.mean_range
        return self.link.eta((mean - low) / (high - low))

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        if self.link.log_probabilities is None:
            mean = self.inner_mean(eta)
            return y * jnp.log(mean) + (1 - y) * jnp.log1p(-mean)
        low, high = self.mean_range
        # A rate that is learned may reach 0, where the small constant keeps derivatives finite.
        log_p, log_q = (
            log if rate is None else jnp.log(rate + 1e-10 + (high - low) * jnp.exp(log))
            for log, rate in zip(self.link.log_probabilities(eta), (self.guess, self.lapse), strict=True)
        )
        return y * log_p + (1 - y) * log_q

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        return gammaln(size + 1) - gammaln(y + 1) - gammaln(size - y + 1)


class Poisson(Family):
    """Counts over an `exposure`, with the log link."""

    link = "log"
    size = "exposure"
    poolable = True

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return y * eta - jnp.exp(eta)

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        return xlogy(y, size) - gammaln(y + 1)

    def absorb_offset(self, y: Any, offset: Any) -> tuple[Any, Any]:
        exposure = offset.__array_namespace__().exp(offset)
        return y / exposure, exposure

    def mixed(self, variance: Array) -> Family:
        return NegativeBinomial().completed(1 / variance)


class NegativeBinomial(Family):
    """Counts over an `exposure`, with the log link and the variance mean + mean² / `shape`.

    Attributes:
        shape: Called theta in R. If it is None, `smooth` estimates it. Other functions need it.
    """

    shape: Any = None
    link = "log"
    size, size_enters, estimable = "exposure", "offset", "shape"
    poolable = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "shape")

    def is_valid(self) -> Any:
        return self.shape is None or self.shape > 0

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        log_p, log_q = log_logistic(eta - jnp.log(self.shape))
        return y * log_p + self.shape * log_q

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        return -jnp.log(y + self.shape) - betaln(self.shape, y + 1)

    def estimable_range(self, residual: Any) -> tuple[Any, Any]:
        return 1e-3, 1e4  # beyond which float32 cannot tell the counts from Poisson ones

    @property
    def mixture(self) -> tuple[Family, Any]:
        return Poisson(), 1 / (self.shape if self.shape is not None else math.inf)


class Gaussian(Family):
    """Measurements with a constant variance, with the identity link."""

    link = "identity"
    free_dispersion = poolable = quadratic = True

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return -0.5 * (y - eta) ** 2

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        return -0.5 * jnp.log(2 * math.pi * dispersion)

    def absorb_offset(self, y: Any, offset: Any) -> tuple[Any, Any]:
        return y - offset, 1


class KnownVariance(Gaussian):
    """Least squares on rows whose weights already give their variance."""

    free_dispersion = False


class Student(Family):
    """Measurements with heavy tails, so that a gross value has little effect, with the identity link.

    Attributes:
        df: The degrees of freedom. The fewer they are, the heavier are the tails.
        scale: In the units of y. If it is None, `smooth`, `fit` and `one_step` estimate it.
    """

    df: Any = 4.0
    scale: Any = None
    link = "identity"
    estimable = "scale"
    poolable = is_linear = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.df is None:
            raise ValueError("`df` is not estimated, so it must be a positive number. The default is 4.")
        _require_positive(self, "df", "scale")

    def is_valid(self) -> Any:
        return (self.df > 0) & (self.scale is None or self.scale > 0)

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return -(self.df + 1) / 2 * jnp.log1p(((y - eta) / self.scale) ** 2 / self.df)

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        return -jnp.log(self.scale * jnp.sqrt(self.df)) - betaln(self.df / 2, 0.5)

    def information(self, eta: Array) -> Array:
        return (self.df + 1) / (self.df + 3) / self.scale**2 * jnp.ones_like(eta)

    def estimable_range(self, residual: Any) -> tuple[Any, Any]:
        return 1e-6 * residual, 10 * residual

    def absorb_offset(self, y: Any, offset: Any) -> tuple[Any, Any]:
        return y - offset, 1


class Gamma(Family):
    """Positive measurements with a constant coefficient of variation, with the log link."""

    link = "log"
    free_dispersion = poolable = True
    response_range = (math.ulp(0.0), math.inf)

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return -y * jnp.exp(-eta) - eta

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        return jnp.log(y / dispersion) / dispersion - jnp.log(y) - gammaln(1 / dispersion)

    def absorb_offset(self, y: Any, offset: Any) -> tuple[Any, Any]:
        return y / offset.__array_namespace__().exp(offset), 1


class Quasi(Family):
    """A response known only by its link and its variance, dispersion × `variance(mean)` (Wedderburn 1974).

    The dispersion is estimated unless it is given. The family takes `trials` if the link is one of a
    probability, and `exposure` if it is the logarithm.

    Attributes:
        link: "identity", "log", "logit", "probit", "cloglog" or a `Link`.
        variance: An elementwise JAX function of the mean, positive inside the mean's range.

    Examples:
        >>> Quasi("log", lambda mean: mean**1.5).size
        'exposure'
    """

    link: Any = dataclasses.field()
    variance: Callable[[Array], Array] = dataclasses.field()
    free_dispersion = poolable = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.variance):
            raise TypeError(
                f"`variance` must be a function of the mean, such as lambda m: m, not {self.variance!r}."
            )
        object.__setattr__(self, "size", {(0, 1): "trials", (0, math.inf): "exposure"}.get(self.mean_range))

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return quasi_likelihood(self, eta, y)


def _require_positive(family: Family, *names: str) -> None:
    for name in names:
        value = getattr(family, name)
        if value is not None and not isinstance(value, Tracer):
            if not 0 < float(value) < math.inf:
                raise ValueError(f"`{name}` must be positive and finite, not {value}.")
            object.__setattr__(family, name, float(value))


FAMILIES: dict[str, Family] = {
    "binomial": Binomial(),
    "poisson": Poisson(),
    "gaussian": Gaussian(),
    "gamma": Gamma(),
    "negative_binomial": NegativeBinomial(),
    "student": Student(),
}
