"""What a family must give, and what follows from it."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxllq.families.counts import at_any_y
from jaxllq.families.links import LINKS, Link
from jaxllq.families.names import resolve
from jaxllq.families.noise import Estimated, Nominal

# These describe one log-likelihood, so a subclass that replaces it does not inherit them.
_CLAIMS = (
    "poolable",
    "quadratic",
    "absorb_offset",
    "information",
    "normaliser",
    "is_linear",
    "mixed",
    "mixture",
)
_PROBES = (-1e3, -7.0, -1.0, -0.3, 0.0, 0.01, 0.3, 0.5, 0.8, 1.0, 2.0, 3.5, 9.0, 60.0, 1e3)  # responses


@dataclass_transform(frozen_default=True)
class Family:
    """A distribution of the response. Subclass it to add your own.

    A subclass becomes a frozen dataclass and a pytree. Its numeric fields are leaves, so they can be
    traced and learned. It gives a `link` and `log_likelihood`, and may override the attributes below,
    `information` and `normaliser`.

    Attributes:
        link: A `Link`, or the name of one.
        mean_range: The ends of the mean's range. By default, those of the link.
        free_dispersion: Whether the dispersion is estimated. If not, it is 1.
        size: The argument of `fit` that gives each row's size: "trials", "exposure" or None.
        size_enters: "weight" if the size multiplies the log-likelihood of the response per unit of size.
            "offset" if its logarithm is added to eta, as for a negative binomial's exposure.
        quadratic: Whether the log-likelihood is quadratic in eta, so that one Newton step is enough.
        estimable: The name of a positive field that `smooth` estimates if it is None. The family then also
            needs `normaliser` and `estimable_range`.
        absorb_offset: None, or a method from arrays `(y, offset)` to the response and the multiple of its
            size that give the same likelihood with no offset. Rows with an offset can then be pooled.

    Examples:
        >>> class NegativeBinomial(Family):
        ...     shape: float
        ...     link = "log"
        ...
        ...     def log_likelihood(self, eta, y):
        ...         return y * eta - (y + self.shape) * jnp.logaddexp(eta, jnp.log(self.shape))
        >>> NegativeBinomial(2.0).mean_range, NegativeBinomial(2.0).poolable
        ((0.0, inf), True)
    """

    free_dispersion: ClassVar[bool] = False
    size: ClassVar[str | None] = None
    size_enters: ClassVar[Literal["weight", "offset"]] = "weight"
    quadratic: ClassVar[bool] = False
    estimable: ClassVar[str | None] = None
    absorb_offset: ClassVar[Callable[..., tuple[Any, Any]] | None] = None

    if TYPE_CHECKING:

        @property
        def link(self) -> Any: ...

    def __init_subclass__(cls) -> None:
        if "log_likelihood" in vars(cls) and super(cls, cls).log_likelihood is not Family.log_likelihood:  # type: ignore[misc]
            for name in {*_CLAIMS} - {*vars(cls)}:
                setattr(cls, name, vars(Family)[name])
        dataclasses.dataclass(frozen=True)(cls)
        jax.tree_util.register_pytree_with_keys_class(cls)

    def __post_init__(self) -> None:
        object.__setattr__(self, "link", resolve("link", getattr(self, "link", None), LINKS, Link))
        if self.size_enters != "weight" and (self.size_enters, self.link.name) != ("offset", "log"):
            raise ValueError(
                f"`size_enters` must be 'weight', or 'offset' with the log link, not {self.size_enters!r} "
                f"with the {self.link} link."
            )

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        """One row's log-likelihood per unit of size, at dispersion 1, up to terms free of `eta`.

        Both arguments are scalars, and `y` is the response per trial or per unit of exposure. If the size
        enters as an offset, `y` is the whole response and `eta` includes that offset.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_likelihood(eta, y).")

    def normaliser(self, y: Array, size: Array, dispersion: Array) -> Array:
        """The terms of `log_density` that `log_likelihood` leaves out, for a row's whole response `y`."""
        raise NotImplementedError(
            f"{type(self).__name__} has no density, as it does not define normaliser(y, size, dispersion)."
        )

    def log_density(
        self, eta: ArrayLike, y: ArrayLike, size: ArrayLike = 1.0, dispersion: ArrayLike = 1.0
    ) -> Array:
        """The log probability or log density of each response, from which a shape or a scale is estimated.

        The arguments broadcast. As in `fit`, `y` is the whole response and `size` its trials or exposure.
        """

        def one(eta: Array, y: Array, size: Array, dispersion: Array) -> Array:
            if self.size_enters == "offset":
                varying = self.log_likelihood(eta + jnp.log(jnp.where(size > 0, size, 1)), y)
            else:
                varying = size * at_any_y(self, eta, y / jnp.where(size > 0, size, 1))
            density = varying / dispersion + self.normaliser(y, size, dispersion)
            return jnp.where(size == 0, jnp.where(y == 0, 0, -jnp.inf), density)

        dtype = jnp.result_type(eta, 1.0)
        columns = (jnp.asarray(column, dtype) for column in (eta, y, size, dispersion))
        return jnp.vectorize(one)(*jnp.broadcast_arrays(*columns))

    def information(self, eta: Array) -> Array:
        """The Fisher information about a scalar `eta`, per unit of size.

        The default is the curvature at y = mean, which is right where the log-likelihood is linear in y.
        Any other family should override it. If it does not, its variances come from the residuals.
        """
        curvature = self.derivatives(self.link.cap(eta), self.mean(eta))[1]
        return jnp.where(jnp.isnan(curvature), 0 * eta, curvature)  # a formula in the mean fails at its ends

    @property
    def poolable(self) -> bool:
        """Whether the log-likelihood is linear in y, so that rows can be replaced by their mean.

        It is found by trying the formula, at fractional y too. Set it to False to prevent pooling.
        """
        return _is_linear(jax.tree.structure(self), tuple(map(jnp.shape, jax.tree.leaves(self))))

    @property
    def is_linear(self) -> bool:
        """Whether the log-likelihood is linear in y, even if pooling was switched off."""
        return self.poolable or vars(Family)["poolable"].fget(self)

    @property
    def is_robust(self) -> bool:
        """Whether it fits measurements by a likelihood that is not linear in y."""
        return not (self.event_ends or self.is_linear)

    @property
    def knows_information(self) -> bool:
        """Whether `information` is Fisher's, and not only a working weight."""
        # A free dispersion scales the variance of the score only where that is linear in y.
        return self.is_linear or (
            type(self).information is not Family.information and not self.free_dispersion
        )

    @property
    def knows_variance(self) -> bool:
        """Whether `information` gives the variance of the score with nothing left to estimate."""
        return self.knows_information and not self.free_dispersion

    @property
    def dispersion_rule(self) -> Estimated:
        """What the residuals have to do with the dispersion."""
        return Estimated() if self.free_dispersion else Nominal()

    @property
    def follows_units(self) -> bool:
        """Whether shifting and scaling y does just the same to the fit."""
        return self.quadratic and self.free_dispersion and self.link.name == "identity"

    @property
    def event_ends(self) -> list[tuple[float, int]]:
        """Each end of the response's range from which events are counted, and the direction inward.

        A measurement has none: its unit is arbitrary, so half an event or three of them mean nothing.
        """
        ends = zip(self.response_range, (1, -1), strict=True)
        reachable = [(end, inward) for end, inward in ends if math.isfinite(end) and end != math.ulp(0.0)]
        return [] if self.free_dispersion else reachable

    @property
    def unknown(self) -> str | None:
        """The name of the field that is still to be estimated."""
        return self.estimable if self.estimable and getattr(self, self.estimable) is None else None

    def estimable_range(self, residual: Any) -> tuple[Any, Any]:
        """Where to seek the `estimable` field, given the mean absolute residual."""
        raise NotImplementedError(f"{type(self).__name__} must define estimable_range(residual).")

    def completed(self, value: Array) -> "Family":
        """A copy with this value in the `estimable` field."""
        family = copy.copy(self)
        vars(family)[str(self.estimable)] = value
        return family

    def mixed(self, variance: Array) -> "Family":
        """The family of these responses if each has a random level of this `variance`, or else this one."""
        return self

    @property
    def mixture(self) -> tuple["Family", Any] | None:
        """The family and the variance of which this one is `mixed`, if it is."""
        return None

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
        formula = functools.partial(at_any_y, self)
        return jax.grad(formula)(eta, y), -jax.hessian(formula)(eta, y)

    def log_variance(self, eta: Array) -> Array:
        """Of one unit of the response at a scalar `eta` and a dispersion of 1, if `is_linear`."""
        slope = jax.grad(self.mean)(eta)
        return 2 * jnp.log(slope) - jnp.log(self.information(eta))

    def working(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """The working residual and weight: least squares on them is one step of Fisher scoring."""
        information = self.information(eta)
        score = self.derivatives(self.link.cap(eta), y)[0]
        return jnp.where(information == 0, 0, score) / jnp.where(information > 0, information, 1), information

    def pearson(self, eta: Array, y: Array, weight: Array, scatter: Array | None = None) -> Array:
        """A row's term of Pearson's statistic, or the sum over pooled rows whose variance is `scatter`."""
        residual, information = self.working(eta, y)
        term = (weight * information * residual) * residual  # in this order, a tiny weight prevents overflow
        if scatter is None:
            return term
        per_unit = jax.jvp(lambda y: self.working(eta, y)[0], (y,), (jnp.ones_like(y),))[1]
        return term + (weight * information * per_unit) * (scatter * per_unit)

    def deviance(self, eta: Array, y: Array) -> Array:
        """Twice what a scalar `eta` loses against the mean y, per unit of size."""
        saturated = self.eta(self.inside(y))
        exact = 2 * (at_any_y(self, saturated, y) - at_any_y(self, self.link.cap(eta), y))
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


@functools.cache
def _is_linear(structure: Any, shapes: tuple) -> bool:
    """Whether the score lies on a line in y, at the ends of y's range and at values of many sizes.

    Stand-ins replace the parameters, so that the answer is the same whether or not those are traced.
    """

    def scores(stand_in: Array) -> tuple[Array, Array]:
        leaves = [jnp.full(shape, stand_in * 0.9**j) for j, shape in enumerate(shapes)]
        family = jax.tree.unflatten(structure, leaves)
        low, high = family.response_range
        ys = jnp.clip(jnp.array(_PROBES), low + (low == math.ulp(0.0)) * 1e-3, high)
        slope = jax.vmap(jax.vmap(jax.grad(functools.partial(at_any_y, family)), (None, 0)), (0, None))
        return ys, slope(jnp.array([-1.3, 0.4, 2.1]), ys)

    with jax.core.eval_context():
        probed = jax.jit(jax.vmap(scores))(np.array([0.37, 2.7]))
    ys, values = (np.asarray(part, float) for part in probed)
    finite = np.isfinite(values).all((1, 2))
    y, values = ys[0], values[finite]
    first, last = np.abs(y).argmin(), np.abs(y).argmax()
    line = values[..., [first]] + (values[..., [last]] - values[..., [first]]) * (y - y[first]) / (
        y[last] - y[first]
    )
    return bool(finite.any() and np.all(abs(values - line) <= 1e-4 * (abs(line) + abs(values[..., [first]]))))
