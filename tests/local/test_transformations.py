"""jit, vmap, scan, compilation and lowering."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxllq import Status, fit

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(4, 50))
Y = (RNG.uniform(size=X.shape) < 1 / (1 + np.exp(5 - 15 * X))) * 1.0
AT, BANDWIDTHS = np.linspace(0, 1, 100), np.linspace(0.05, 0.9, 21)


def test_a_large_batch_equals_separate_calls(precision):
    """Large batches sum rows in another order and, in float64, take their first steps in float32."""

    def curves(x, y):
        return jax.vmap(lambda h: fit(x, y, AT, h, family="binomial"))(BANDWIDTHS)

    batch = jax.jit(jax.vmap(curves))(X, Y)
    assert batch.mean.dtype == precision and np.all(batch.status != Status.NOT_CONVERGED)
    tolerance = 1e-8 if precision == "float64" else 1e-4
    for i, j in [(0, 0), (1, 3), (2, 10), (3, 20)]:
        single = fit(X[i], Y[i], AT, BANDWIDTHS[j], family="binomial")
        assert_allclose(batch.eta[i, j], single.eta, atol=tolerance)
        assert_allclose(batch.interval()[1][i, j], single.interval()[1], atol=tolerance)


def test_a_rough_start_does_not_limit_the_range_of_float64(float64):
    at, y = np.linspace(0, 1, 2000), np.round(20 * X[0])
    extreme = fit(1e60 * X[0], y, 1e60 * at, 3e59, family="poisson", exposure=1e-50)
    assert_allclose(extreme.mean[::20], 1e50 * fit(X[0], y, at[::20], 0.3, family="poisson").mean, rtol=1e-8)


def test_scan_with_concrete_and_traced_arguments():
    def step(bandwidth, y):
        fixed = fit(X[0], Y[0], 0.3, 0.5, family="binomial").mean
        return bandwidth * 2, (fit(X[0], y, 0.3, bandwidth, family="binomial").mean, fixed)

    means, fixed = jax.lax.scan(step, 0.125, np.stack([Y[0]] * 3))[1]
    expected = fit(X[0], Y[0], 0.3, [0.125, 0.25, 0.5], family="binomial").mean
    assert_allclose(means, expected, atol=1e-6)
    assert_allclose(fixed, expected[2], atol=1e-6)


def test_new_values_and_lengths_do_not_compile(compilations):
    def use(n, bandwidth):
        x = RNG.uniform(size=n)
        result = fit(x, x > 0.5, x, bandwidth, family="binomial", shrinkage=bandwidth)
        return result.interval(1 - bandwidth), result.derivative()

    jax.clear_caches()
    use(20, 0.3)
    first = len(compilations)
    for n in np.linspace(20, 500, 60).astype(int):
        use(n, 0.1 + n / 1000)
    assert first > 0 and len(compilations) <= 5 * first


def test_float32_arrays_stay_float32(float64):
    assert fit(jnp.float32(X[0]), Y[0] > 0, 0.5, 0.3, family="binomial").mean.dtype == np.float32


@pytest.mark.parametrize("family", ["binomial", "gamma"])
def test_lowers_for_accelerators(family):
    def loss(bandwidth, x, y):
        result = fit(x, y, AT, bandwidth, family=family)
        return jnp.sum(result.mean + result.se)

    program = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
    module = jax.export.export(program, platforms=["cuda", "tpu"])(0.3, X, Y).mlir_module()
    assert "stablehlo.while" in module and "callback" not in module and "f64" not in module


def test_import_changes_no_setting():
    script = "import jax; before = dict(jax.config.values); import jaxllq; assert jax.config.values == before"
    subprocess.run([sys.executable, "-c", script], check=True)
