import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from jaxllq import Status, fit
from jaxllq.families import Quasi

X, AT = np.linspace(0, 1, 50), np.linspace(0.3, 1, 8)
RNG = np.random.default_rng(0)
PROPORTION = Quasi("logit", lambda mean: mean * (1 - mean))
TWEEDIE = Quasi("log", lambda mean: mean**1.5)


@pytest.mark.parametrize(
    "quasi, family, data",
    [
        (PROPORTION, "binomial", {"y": RNG.binomial(9, 0.1 + 0.85 * X), "trials": 9}),
        (Quasi("log", jnp.square), "gamma", {"y": RNG.gamma(4, 1e-4 * np.exp(3 * X))}),
    ],
)
def test_equals_the_likelihood_with_that_variance(quasi, family, data):
    a, b = (
        fit(X, at=AT, bandwidth=0.3, family=f, shrinkage=0, dispersion=1, **data) for f in (quasi, family)
    )
    assert_allclose([a.eta, a.se], [b.eta, b.se], rtol=1e-4, atol=1e-5)


def test_solves_the_estimating_equations_for_any_variance(float64):
    y = RNG.poisson(1 + 5 * X) * RNG.gamma(3, size=50)
    result = fit(X, y, 0.4, 0.3, family=TWEEDIE, shrinkage=0)
    z, kernel = np.stack([X**0, X - 0.4]), np.maximum(1 - np.abs((X - 0.4) / 0.3) ** 3, 0) ** 3
    mean = np.exp(np.asarray(result.coef) @ z)
    assert_allclose(z @ (kernel * (y - mean) / np.sqrt(mean)), 0, atol=1e-7)


@pytest.mark.parametrize("y, mean", [(0.0, 2.0), (3.0, 0.01), (0.5, 40.0)])
def test_value_is_the_integral(y, mean, float64):
    expected = integrate.quad(lambda t: (y - t) / t**1.5, y, mean)[0]
    assert_allclose(TWEEDIE.log_likelihood(jnp.log(mean), y), expected, rtol=1e-6)
    assert_allclose(jax.grad(TWEEDIE.log_likelihood, 1)(jnp.log(mean), 1.0), 2 - 2 / mean**0.5, rtol=1e-6)


def test_separation_does_not_pass_for_a_lack_of_noise():
    result = fit(X, X > 0.5, np.linspace(0, 1, 11), 0.2, family=PROPORTION)
    low, high = result.interval()
    assert np.all(np.diff(result.mean[3:8]) > 0) and high[0] > 0.05 and low[-1] < 0.95
    assert np.all(result.status != Status.NOT_CONVERGED)
