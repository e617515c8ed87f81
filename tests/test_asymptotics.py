import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxllq import asymptotics, cell_probabilities


def normal(x):
    return jnp.exp(-0.5 * ((x - 0.5) / 0.2) ** 2)


def wave(x):
    return jnp.exp(jnp.sin(2 * jnp.pi * x + 1))


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"kernel": "epanechnikov"}, (1 / 5, 3 / 5)),
        ({"kernel": "epanechnikov", "degree": 3}, (-1 / 21, 5 / 4)),
        ({"kernel": "gaussian"}, (1, 0.5 / np.pi**0.5)),
        ({"kernel": "uniform", "lower": 0}, (-1 / 6, 4)),
        ({"kernel": "uniform", "degree": 2, "upper": 0}, (-1 / 20, 9)),
    ],
)
def test_moments(options, expected):
    assert_allclose(asymptotics.moments(**options), expected, rtol=1e-4)


def test_equivalent_kernel_at_a_boundary():
    z = np.array([-0.1, 0, 0.5, 0.9, 1.1])
    assert_allclose(
        asymptotics.equivalent_kernel(z, kernel="uniform", lower=0), [0, 4, 1, -1.4, 0], rtol=1e-4
    )


def test_worked_example():
    assert_allclose(asymptotics.roughness(normal), 903.49, rtol=1e-5)
    best = asymptotics.optimal_bandwidth(normal, 100, kernel="epanechnikov")
    assert_allclose(best, 0.175402, rtol=1e-5)
    assert (
        np.argmin(
            asymptotics.msse(normal, best * np.array([0.98, 1, 1.02]), n=100, k=50, kernel="epanechnikov")
        )
        == 1
    )
    assert asymptotics.optimal_bandwidth(jnp.exp, 100) > 10


@pytest.mark.parametrize("method", ["likelihood", "least_squares"])
def test_bias_and_variance_describe_the_estimator(method, float64):
    k, n, h, cells = 1000, 1e5, 0.02, np.array([0, 8, 100, 600])
    x = (np.arange(k) + 0.5) / k
    p = np.asarray(wave(x) / wave(x).sum())
    table = cell_probabilities(n * p, h, method=method, normalize=False, shrinkage=0)
    bias = asymptotics.bias(wave, x[cells], h, k=k, method=method)
    variance = asymptotics.variance(wave, x[cells], h, n=n, k=k, fixed_total=True)
    assert_allclose((table.probabilities - p)[cells], bias, rtol=0.2)
    assert_allclose(table.se[cells] ** 2, variance, rtol=0.05)
    assert_allclose(
        asymptotics.amse(wave, x[cells], h, n=n, k=k, method=method, fixed_total=True), bias**2 + variance
    )


def test_refusals():
    with pytest.raises(ValueError, match="`degree` must be odd"):
        asymptotics.roughness(normal, degree=2)
    with pytest.raises(ValueError, match="`x` is 30"):
        asymptotics.variance(normal, 30, 0.1, n=10, k=60)
