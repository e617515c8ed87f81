"""What the estimators return."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxllq.basis import Basis
from jaxllq.families import Family
from jaxllq.inputs.arrays import as_scalar, cast, is_traced, keep, require
from jaxllq.inputs.padding import call_at_points
from jaxllq.inputs.placement import follows_data
from jaxllq.solver.compiling import compiled
from jaxllq.solver.status import Status

STATIC = {"static": True}  # marks a field that is part of a pytree's structure


def as_columns(result: Any, *names: str, **more: Any) -> dict[str, np.ndarray]:
    """The named fields of a `result`, and any `more`, each as a NumPy vector. None is left out."""
    columns = {name: getattr(result, name) for name in names} | more
    return {name: np.array(column).ravel() for name, column in columns.items() if column is not None}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Quantity:
    """Something that follows from a curve, with an interval. It is a pytree whose arrays have one shape.

    Attributes:
        estimate: Its value.
        se: Its standard error, which allows for smoothing bias.
        lower: The interval's lower end. The interval need not be symmetric.
        upper: Its upper end.
        p_value: Of the hypothesis that it is 0, at each point alone. None where 0 has no special meaning.
        status: The worst `Status` among the values of the curve that it rests on.
    """

    estimate: Array
    se: Array
    lower: Array
    upper: Array
    p_value: Array | None
    status: Array

    def to_dict(self) -> dict[str, np.ndarray]:
        """Its fields as flat NumPy columns, from which pandas or polars can make a frame."""
        return as_columns(self, *vars(self))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """A curve's values at some points. It is a pytree whose arrays all start with the points' shape.

    Attributes:
        mean: Per trial or per unit of exposure, at offset 0.
        eta: The same on the link scale.
        se: The standard error of `eta`.
        status: A `Status` code for each point.
        family: The family, with any parameters repeated for each point.
    """

    mean: Array
    eta: Array
    se: Array
    status: Array
    family: Family = dataclasses.field(repr=False)

    def interval(self, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """The pointwise interval `(low, high)` on the scale of the mean."""
        return self.within(normal_quantile(read_level(level, self.eta.dtype)))

    def to_dict(self, level: ArrayLike = 0.95) -> dict[str, np.ndarray]:
        """Flat NumPy columns for pandas or polars: mean, lower, upper, eta, se and status."""
        lower, upper = self.interval(level)
        return as_columns(self, "mean", lower=lower, upper=upper) | as_columns(self, "eta", "se", "status")

    def within(self, z: ArrayLike) -> tuple[Array, Array]:
        """The interval for the critical value `z`: for a `Fit`, the means at eta ± z se."""
        return self._between(_wald_margins, z)

    def _between(self, margins: Callable[..., Any], z: ArrayLike, *more: Array) -> tuple[Array, Array]:
        """`margins(family, eta, se, *more, z)` is how far one point's interval reaches below and above."""
        return self._at_each_point(functools.partial(_interval, margins=margins), z, self.eta, self.se, *more)

    @follows_data
    def _at_each_point(self, core: Callable[..., Any], options: Any, *arrays: Array) -> Any:
        shape = self.eta.shape

        def flatten(leaf: Any) -> Any:
            leaf = leaf if is_traced(leaf) else np.asarray(leaf)
            return leaf.reshape(math.prod(shape), *leaf.shape[len(shape) :])

        return call_at_points(core, options, None, jax.tree.map(flatten, (self.family, *arrays)), shape)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Fit(Estimate):
    """An `Estimate` with the local polynomial behind each value.

    Attributes:
        coef: Shape `(..., p)`. On the link scale, in powers of `x - at`, in the units of `x`.
        covariance: Of `coef`, shape `(..., p, p)`.
        dispersion: The one used at each point.
    """

    coef: Array
    covariance: Array
    dispersion: Array
    basis: Basis = dataclasses.field(repr=False, metadata=STATIC)
    has_axis: bool = dataclasses.field(repr=False, metadata=STATIC)

    def to_dict(self, level: ArrayLike = 0.95) -> dict[str, np.ndarray]:
        """The columns of an `Estimate`, and the dispersion."""
        return super().to_dict(level) | as_columns(self, "dispersion")

    def derivative(self, order: int = 1, *, scale: Literal["mean", "link"] = "mean") -> Array:
        """Differentiate each local polynomial at its point. This is not `jax.grad` in `at`.

        Args:
            order: From 0 to the degree of the fit.
            scale: "mean" for the derivative of the mean, or "link" for that of eta.

        Returns:
            The points' shape. If `x` was `(n, d)`, an axis of length d follows for each order: a gradient,
            a Hessian and so on.
        """
        require_scale(scale)
        if order not in range(self.basis.degree + 1):
            raise ValueError(
                f"`order` must be from 0 to the fit's degree, {self.basis.degree}, not {order!r}. "
                "Fit again with a higher `degree`."
            )
        core = functools.partial(_derivative, order=int(order), scale=scale, has_axis=self.has_axis)
        return self._at_each_point(core, self.basis, self.coef)


def require_scale(scale: str) -> None:
    if scale not in ("mean", "link"):
        raise ValueError(f"`scale` must be 'mean' or 'link', not {scale!r}.")


def masked(defined: Array, values: Array) -> Array:
    """NaN at each point that is not `defined`."""
    return jnp.where(defined.reshape(-1, *[1] * (values.ndim - 1)), values, jnp.nan)


def as_estimate(
    family: Family, eta: Array, se: Array, status: Array, valid: Array, defined: Array
) -> Estimate:
    """Results for a vector of points, with NaN where they are not `defined`."""
    status = jnp.where(jnp.isnan(eta + se) & (status == int(Status.OK)), int(Status.NOT_CONVERGED), status)
    return Estimate(
        mean=masked(defined, jax.vmap(family.inner_mean)(eta)),
        eta=masked(defined, eta),
        se=masked(defined, se),
        status=jnp.where(valid, status, int(Status.INVALID_INPUT)),
        family=jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, valid.shape + leaf.shape), family),
    )


def read_level(level: ArrayLike, dtype: np.dtype) -> Any:
    """The probability in each tail of an interval. A traced level that is not allowed gives NaN."""
    level = as_scalar("level", level, dtype)
    ok = require((level > 0) & (level < 1), "level", level, "must lie between 0 and 1, such as 0.95")
    return cast(keep(ok, (1 - level) / 2, np.nan), dtype)


def _where_defined(function: Callable[..., Any], family: Family, *arrays: Array) -> Any:
    """Apply `function` to one point's results, so that NaN in them cannot reach any other's gradient."""
    defined = ~jnp.isnan(arrays[0].ravel()[0])
    results = function(family, *(jnp.where(defined, array, 0) for array in arrays))
    return jax.tree.map(lambda result: jnp.where(defined, result, jnp.nan), results)


@compiled()
def means(family: Family, _: None, eta: Array) -> Array:
    return jax.vmap(family.inner_mean)(eta)


@compiled()
def normal_quantile(tail: Array) -> Array:
    return -jax.scipy.special.ndtri(tail)


def _wald_margins(family: Family, eta: Array, se: Array, z: Array) -> tuple[Array, Array]:
    return z * se, z * se


@compiled("margins")
def _interval(z: Array, _: None, points: tuple, *, margins: Callable[..., Any]) -> tuple[Array, Array]:
    def ends(family: Family, eta: Array, *more: Array) -> tuple[Array, Array]:
        below, above = margins(family, eta, *more, z)
        return family.inner_mean(eta - below), family.inner_mean(eta + above)

    return jax.vmap(functools.partial(_where_defined, ends))(*points)


@compiled("order", "scale", "has_axis")
def _derivative(basis: Basis, _: None, points: tuple, *, order: int, scale: str, has_axis: bool) -> Array:
    def differentiate(family: Family, coef: Array) -> Array:
        def curve(step: Array) -> Array:
            monomials = zip(basis.terms, coef, basis(jnp.atleast_1d(step)), strict=True)
            eta = functools.reduce(jnp.add, (b * z for term, b, z in monomials if len(term) <= order))
            return family.inner_mean(eta) if scale == "mean" else eta

        for _ in range(order):
            curve = jax.jacfwd(curve)
        return curve(jnp.zeros((basis.covariates,) if has_axis else (), coef.dtype))

    return jax.vmap(functools.partial(_where_defined, differentiate))(*points)
