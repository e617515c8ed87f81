"""Distributions of the response."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import Tracer

from jaxllq.definitions.links import LINKS, Link
from jaxllq.definitions.names import resolve
from jaxllq.definitions.quasi import quasi_likelihood

__all__ = ["Binomial", "Family", "Gamma", "Gaussian", "Link", "Poisson", "Quasi"]


@dataclass_transform(frozen_default=True)
class Family:
    """A distribution of the response. Subclass it to add your own.

    A subclass becomes a frozen dataclass and a pytree. Its numeric fields are leaves, so they can be
    traced and learned. It gives a `link` and `log_likelihood`, and may override the attributes below.

    Attributes:
        link: A `Link`, or the name of one.
        mean_range: The ends of the mean's range. By default, those of the link.
        free_dispersion: Whether the dispersion is estimated. If not, it is 1.
        size: The argument of `fit` that gives each row's size: "trials", "exposure" or None.
        poolable: Whether the log-likelihood is linear in y, so that rows can be averaged for speed.

    Examples:
        >>> class NegativeBinomial(Family):
        ...     shape: float
        ...     link = "log"
        ...
        ...     def log_likelihood(self, eta, y):
        ...         return y * eta - (y + self.shape) * jnp.logaddexp(eta, jnp.log(self.shape))
        >>> NegativeBinomial(2.0).mean_range
        (0.0, inf)
    """

    free_dispersion: ClassVar[bool] = False
    size: ClassVar[str | None] = None
    poolable: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def link(self) -> Any: ...

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        jax.tree_util.register_pytree_with_keys_class(cls)

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", resolve("link", getattr(self, "link", None), LINKS, Link))

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        """One row's log-likelihood per unit of size, at dispersion 1, up to terms free of `eta`.

        Both arguments are scalars, and `y` is the response per trial or per unit of exposure.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_likelihood(eta, y).")

    def is_valid(self) -> Any:
        """Whether the parameters are allowed. Traced ones that are not give `INVALID_INPUT`."""
        return True

    @property
    def mean_range(self) -> tuple[Any, Any]:
        return self.link.mean_range

    @property
    def response_range(self) -> tuple[float, float]:
        """The smallest and largest response per unit of size."""
        return self.mean_range

    def mean(self, eta: Array) -> Array:
        """The mean at `eta`."""
        return self.link.mean(self.link.cap(eta))

    def inner_mean(self, eta: Array) -> Array:
        """The mean, kept strictly inside its range where it would round to an end."""
        return self.inside(self.mean(eta))

    def inside(self, mean: Array, margin: Array | float = 0.0) -> Array:
        """Move `mean` strictly inside its range and, if that is bounded, by a share `margin` of it."""
        low, high = self.mean_range
        has_low, has_high = map(math.isfinite, self.response_range)
        limits = jnp.finfo(mean.dtype)
        margin = margin * (high - low) if has_low and has_high else 0.0
        if has_low:
            mean = jnp.maximum(mean, low + jnp.maximum(margin, limits.eps * abs(low) + limits.tiny))
        if has_high:
            mean = jnp.minimum(mean, high - jnp.maximum(margin, limits.eps * abs(high) + limits.tiny))
        return mean

    def eta(self, mean: Array) -> Array:
        """The linear predictor at `mean`."""
        return self.link.eta(mean)

    @jax.jit  # traced once, for the many places that need it
    def derivatives(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """The slope of `log_likelihood` in a scalar `eta`, and its curvature with the sign reversed."""
        return jax.grad(self.log_likelihood)(eta, y), -jax.hessian(self.log_likelihood)(eta, y)

    def information(self, eta: Array) -> Array:
        """The Fisher information about a scalar `eta`, per unit of size."""
        return self.derivatives(self.link.cap(eta), self.mean(eta))[1]

    def deviance(self, eta: Array, y: Array) -> Array:
        """Twice what a scalar `eta` loses against the mean y, per unit of size."""
        saturated = self.eta(self.inside(y))
        exact = 2 * (self.log_likelihood(saturated, y) - self.log_likelihood(self.link.cap(eta), y))
        # Nearby, that difference is lost to rounding, and Simpson's rule on the slope is exact to it.
        near = jnp.abs(eta - saturated) < 0.02
        step = jnp.where(near, saturated - eta, 0)
        slopes = [self.derivatives(saturated - share * step, y)[0] for share in (0, 0.5, 1)]
        return jnp.where(near, step * (slopes[0] + 4 * slopes[1] + slopes[2]) / 3, exact)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], tuple]:
        fields = sorted(vars(self).items())
        static = {k: v for k, v in fields if isinstance(v, str | bool | tuple | Link | None) or callable(v)}
        leaves = {k: v for k, v in fields if k not in static}
        keyed = [(jax.tree_util.GetAttrKey(k), v) for k, v in leaves.items()]
        return keyed, (tuple(leaves), tuple(static.items()))

    @classmethod
    def tree_unflatten(cls, structure: tuple, leaves: Any) -> "Family":
        # JAX rebuilds pytrees from placeholders, which a constructor's checks would refuse.
        family = object.__new__(cls)
        names, static = structure
        vars(family).update(zip(names, leaves, strict=True), **dict(static))
        return family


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


class Poisson(Family):
    """Counts over an `exposure`, with the log link."""

    link = "log"
    size = "exposure"
    poolable = True

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return y * eta - jnp.exp(eta)


class Gaussian(Family):
    """Measurements with a constant variance, with the identity link."""

    link = "identity"
    free_dispersion = poolable = True

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return -0.5 * (y - eta) ** 2


class Gamma(Family):
    """Positive measurements with a constant coefficient of variation, with the log link."""

    link = "log"
    free_dispersion = poolable = True
    response_range = (math.ulp(0.0), math.inf)

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        return -y * jnp.exp(-eta) - eta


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


FAMILIES: dict[str, Family] = {
    "binomial": Binomial(),
    "poisson": Poisson(),
    "gaussian": Gaussian(),
    "gamma": Gamma(),
}
