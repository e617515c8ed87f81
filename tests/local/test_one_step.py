import jax
import numpy as np
from numpy.testing import assert_allclose

from jaxllq import Status, fit, one_step

X = np.array([0.05, 0.15, 0.3, 0.4, 0.55, 0.6, 0.75, 0.9])
Y = np.array([0, 0, 1, 0, 1, 0, 1, 1])


def test_worked_example_and_thin_windows():
    result = one_step(X, Y, [0.5, 1.3, 2], 0.48, family="binomial", kernel="epanechnikov", shrinkage=0)
    assert_allclose(result.coef[0], [0.169556, 3.998527], atol=3e-6)
    assert np.all(np.isnan(result.mean[1:]))
    assert result.status.tolist() == [Status.OK, Status.SPARSE, Status.EMPTY]
    assert np.all(np.isfinite(one_step(X, Y, np.linspace(-1, 2, 20), 0.1, family="binomial").se))


def test_quadratic_poisson_step_with_an_offset(float64):
    y, exposure = np.array([3, 5, 4, 9, 7, 12, 9, 8]), np.linspace(1, 2, 8)
    z, kernel = (X - 0.5) ** np.arange(3)[:, None], (1 - np.abs((X - 0.5) / 0.6) ** 3) ** 3
    c = np.linalg.solve(z * kernel * exposure @ z.T, z * kernel @ y)
    start = np.array([np.log(c[0]), c[1] / c[0], c[2] / c[0] - (c[1] / c[0]) ** 2 / 2])
    mean = exposure * np.exp(start @ z)
    expected = start + np.linalg.solve(z * kernel * mean @ z.T, z * kernel @ (y - mean))
    result = one_step(X, y, 0.5, 0.6, family="poisson", degree=2, offset=np.log(exposure), shrinkage=0)
    assert_allclose(result.coef, expected, rtol=1e-9)


def test_close_to_the_full_fit_on_dense_data():
    rng = np.random.default_rng(0)
    x, at = rng.uniform(size=500), np.linspace(0, 1, 20)
    y = rng.uniform(size=500) < 0.3 + 0.4 * x
    step, full = (estimator(x, y, at, 0.3, family="binomial") for estimator in (one_step, fit))
    assert np.all(np.abs(step.eta - full.eta) < 0.05 * full.se) and np.all(step.status == Status.OK)


def test_is_differentiated_directly(float64):
    value = jax.jit(jax.value_and_grad(lambda h: one_step(X, Y, 0.2, h, family="binomial").mean))
    assert_allclose(value(0.4)[1], (value(0.400001)[0] - value(0.399999)[0]) / 2e-6, rtol=1e-6)
