"""The large-sample theory of Baek's estimator and of local least squares.

A table has k cells on [0, 1] and a total of n. Its `density` is a JAX function of a scalar, positive on
[0, 1]; it need not integrate to 1. The formulas hold for odd degrees t, as k h³ → ∞ and n h → ∞, and
describe the estimate before it is normalised.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxllq.inputs.arrays import as_numbers, is_positive, keep, precision, require
from jaxllq.inputs.options import read_kernel
from jaxllq.kernels import Kernel
from jaxllq.local.equivalent import Moments, balancing_bandwidth, equivalent, quadrature, read_method

__all__ = [
    "Moments",
    "amse",
    "bias",
    "equivalent_kernel",
    "moments",
    "msse",
    "optimal_bandwidth",
    "roughness",
    "variance",
]

Density = Callable[[Array], Array]


def equivalent_kernel(
    z: ArrayLike,
    *,
    kernel: str | Kernel = "tricube",
    degree: int = 1,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
) -> Array:
    """K_t(z): the weight that a local polynomial gives to a dense, even design, z bandwidths away.

    `lower` and `upper` are the scalar ends of the data, in bandwidths from the point: `lower=0` is the
    left boundary.
    """
    z = jnp.asarray(z, float)
    return equivalent(read_kernel(kernel), _degree(degree), *_ends(lower, upper), z.ravel())[0].reshape(
        z.shape
    )


def moments(
    *,
    kernel: str | Kernel = "tricube",
    degree: int = 1,
    lower: ArrayLike = -math.inf,
    upper: ArrayLike = math.inf,
) -> Moments:
    """The moments of `equivalent_kernel`.

    Examples:
        >>> [round(float(value), 4) for value in moments(kernel="epanechnikov")]
        [0.2, 0.6]
    """
    return equivalent(read_kernel(kernel), _degree(degree), *_ends(lower, upper), jnp.zeros(0))[1]


def roughness(density: Density, *, degree: int = 1, method: str = "likelihood") -> Array:
    """∫ S², where S is f (log f)^(t+1) for the likelihood and f^(t+1) for least squares."""
    return _integral(lambda x: _curvature(density, degree, method)(x) ** 2)


def bias(
    density: Density,
    x: ArrayLike,
    bandwidth: ArrayLike,
    *,
    k: ArrayLike,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    method: str = "likelihood",
) -> Array:
    """m S(x) h^(t+1) / ((t+1)! k), for the cell centred at `x`. Near an end, m is that of the cut window."""
    h, k, curvature = (
        _positive("bandwidth", bandwidth),
        _positive("k", k),
        _curvature(density, degree, method),
    )

    def at(x: Array, h: Array, k: Array) -> Array:
        m = moments(kernel=kernel, degree=degree, lower=-x / h, upper=(1 - x) / h).m
        return m * curvature(x) * h ** (degree + 1) / (math.factorial(degree + 1) * k)

    return jnp.vectorize(at)(*jnp.broadcast_arrays(_place(x), h, k))


def variance(
    density: Density,
    x: ArrayLike,
    bandwidth: ArrayLike,
    *,
    n: ArrayLike,
    k: ArrayLike,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    fixed_total: bool = False,
) -> Array:
    """R f(x) / (n k² h), for either method. A `fixed_total`, as in a multinomial, subtracts f² / (n k²)."""
    f = _normalised(density)

    def at(x: Array, h: Array, n: Array, k: Array) -> Array:
        spread = moments(kernel=kernel, degree=degree, lower=-x / h, upper=(1 - x) / h).R
        return f(x) * (spread / h - float(fixed_total) * f(x)) / (n * k**2)

    sizes = _positive("bandwidth", bandwidth), _positive("n", n), _positive("k", k)
    return jnp.vectorize(at)(*jnp.broadcast_arrays(_place(x), *sizes))


def amse(
    density: Density,
    x: ArrayLike,
    bandwidth: ArrayLike,
    *,
    n: ArrayLike,
    k: ArrayLike,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    method: str = "likelihood",
    fixed_total: bool = False,
) -> Array:
    """The mean squared error at one cell: `bias` squared plus `variance`."""
    shared: dict[str, Any] = {"k": k, "degree": degree, "kernel": kernel}
    squared = bias(density, x, bandwidth, method=method, **shared) ** 2
    return jnp.vectorize(jnp.add)(
        squared, variance(density, x, bandwidth, n=n, fixed_total=fixed_total, **shared)
    )


def msse(
    density: Density,
    bandwidth: ArrayLike,
    *,
    n: ArrayLike,
    k: ArrayLike,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    method: str = "likelihood",
    fixed_total: bool = False,
) -> Array:
    """The mean sum of squared errors over the table: h^(2t+2) m² ∫S² / ((t+1)!² k) + R / (n k h).

    A `fixed_total` subtracts ∫f² / (n k). The boundaries, whose share vanishes with h, are not allowed for.
    """
    h, n, k = jnp.broadcast_arrays(_positive("bandwidth", bandwidth), _positive("n", n), _positive("k", k))
    m, spread = moments(kernel=kernel, degree=degree)
    squared = (m * h ** (degree + 1) / math.factorial(degree + 1)) ** 2 * roughness(
        density, degree=degree, method=method
    )
    f = _normalised(density)
    return (squared + (spread / h - float(fixed_total) * _integral(lambda x: f(x) ** 2)) / n) / k


def optimal_bandwidth(
    density: Density,
    n: ArrayLike,
    *,
    degree: int = 1,
    kernel: str | Kernel = "tricube",
    method: str = "likelihood",
) -> Array:
    """The minimiser of `msse`. It is infinite where S is 0, as when log f is a polynomial of degree t."""
    return balancing_bandwidth(
        roughness(density, degree=degree, method=method),
        _positive("n", n),
        _degree(degree),
        read_kernel(kernel),
    )


def _degree(degree: int) -> int:
    if not isinstance(degree, int | np.integer) or degree < 0:
        raise ValueError(f"`degree` must be a whole number, not {degree!r}.")
    return int(degree)


def _positive(name: str, value: ArrayLike) -> Array:
    values = as_numbers(name, value, precision())
    ok = is_positive(values, precision())
    require(ok, name, values, "must be positive and finite", unit="index")
    return jnp.asarray(keep(ok, values, np.nan))


def _place(x: ArrayLike) -> Array:
    values = as_numbers("x", x, precision())
    ok = (values >= 0) & (values <= 1)
    require(ok, "x", values, "must be a fraction of the table's length, from 0 to 1", unit="index")
    return jnp.asarray(keep(ok, values, np.nan))


def _ends(lower: ArrayLike, upper: ArrayLike) -> tuple[Array, Array]:
    lower, upper = as_numbers("lower", lower, precision()), as_numbers("upper", upper, precision())
    require(lower < upper, "lower", lower, "must be less than `upper`")
    return jnp.asarray(lower), jnp.asarray(upper)


def _integral(function: Callable[[Array], Array]) -> Array:
    x, weights = quadrature(jnp.linspace(0, 1, 17))
    return jnp.sum(weights * jax.vmap(function)(x))


def _normalised(density: Density) -> Density:
    total = _integral(density)
    return lambda x: density(x) / total


def _curvature(density: Density, degree: int, method: str) -> Density:
    if _degree(degree) % 2 == 0:
        raise ValueError(
            f"`degree` must be odd, not {degree}: at even degrees this term of the bias vanishes."
        )
    f, on_logs = _normalised(density), read_method(method) == "likelihood"
    derivative: Density = (lambda x: jnp.log(density(x))) if on_logs else f
    for _ in range(degree + 1):
        derivative = jax.grad(derivative)
    return jax.jit(lambda x: derivative(x) * (f(x) if on_logs else 1))
