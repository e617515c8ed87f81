"""Kernels: the weight of a row as a function of its distance in bandwidths."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

__all__ = ["Kernel"]

GAUSSIAN_REACH = 6.0  # standard deviations, at which the weight is 1.5e-8


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Kernel:
    """A non-negative weight function of u = (x - at) / bandwidth, rescaled so that K(0) = 1.

    Attributes:
        function: An elementwise JAX function, positive at 0. It is called only within the support.
        support: The largest |u| with any weight; `math.inf` if there is none.

    Examples:
        >>> cosine = Kernel(lambda u: 1 + jnp.cos(jnp.pi * u))
        >>> cosine(jnp.array([0.0, 2.0])).tolist()
        [1.0, 0.0]
    """

    function: Callable[[Array], Array]
    support: float = 1.0

    def __post_init__(self) -> None:
        if not self.support > 0:
            raise ValueError(f"`support` must be positive, or math.inf, not {self.support}.")

    @functools.cache  # noqa: B019 (compiled programs keep their kernels alive anyway)
    def check(self) -> None:
        """Refuse a function that cannot weigh a likelihood."""
        with jax.ensure_compile_time_eval():
            values = np.asarray(self.function(jnp.asarray(min(self.support, 10) * np.linspace(-1, 1, 101))))
        if values.shape != (101,) or not (values[50] > 0 and np.all(values >= -1e-6 * values[50])):
            raise ValueError(
                "`kernel` must be an elementwise function that is positive at 0 and never negative within "
                "its support. Correct the function or its `support`."
            )

    def __call__(self, u: Array) -> Array:
        # A row one bandwidth away is on the edge, whichever way its distance was rounded.
        slack = 1e-10 if u.dtype == jnp.float64 else 1e-6
        within = jnp.abs(u) < self.support * (1 - slack)
        peak = self.function(jnp.zeros((), u.dtype))
        weight = self.function(jnp.where(within, u, 0)) / peak
        if math.isinf(self.support):  # the tail ends before float32 underflows, in both precisions
            return jnp.where(within & (weight > 1e-30), weight, 0)
        edge = self.function(jnp.full((), self.support, u.dtype)) / peak
        return jnp.where(within, weight, jnp.where(jnp.abs(u) <= self.support * (1 + slack), edge, 0))

    @property
    def reach(self) -> float:
        """The |u| beyond which no weight matters beside that of a row within it."""
        return GAUSSIAN_REACH if self.function is gaussian and math.isinf(self.support) else self.support

    @property
    @functools.cache  # noqa: B019
    def is_continuous(self) -> bool:
        """Whether the weight falls to 0 at the edge. If not, bins could misplace rows that lie there."""
        if math.isinf(self.support):
            return True
        edge: Any = np.float32(self.support)  # on which the built-in kernels need no compiling
        with jax.ensure_compile_time_eval():
            return abs(float(self.function(edge))) < 1e-6

    def log(self, u: Array) -> Array:
        """-inf beyond the support. The Gaussian kernel's never underflows."""
        if self.function is gaussian and math.isinf(self.support):
            return -0.5 * u**2
        weight = self(u)
        return jnp.where(weight > 0, jnp.log(jnp.where(weight > 0, weight, 1)), -jnp.inf)


def tricube(u: Array) -> Array:
    return (1 - abs(u) ** 3) ** 3


def epanechnikov(u: Array) -> Array:
    return 1 - u**2


def biweight(u: Array) -> Array:
    return (1 - u**2) ** 2


def triweight(u: Array) -> Array:
    return (1 - u**2) ** 3


def triangular(u: Array) -> Array:
    return 1 - jnp.sign(u) * u  # unlike abs, this has the symmetric derivative, 0, at the peak


def uniform(u: Array) -> Array:
    return jnp.ones_like(u)


def gaussian(u: Array) -> Array:
    return jnp.exp(-0.5 * u**2)


KERNELS = {f.__name__: Kernel(f) for f in (tricube, epanechnikov, biweight, triweight, triangular, uniform)}
KERNELS["gaussian"] = Kernel(gaussian, math.inf)
