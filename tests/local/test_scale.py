"""Large samples: sorted windows and bins against the fit from all rows."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxllq import fit, smooth

N = 50_000
RNG = np.random.default_rng(0)
X = RNG.uniform(size=N)
COUNTS = RNG.poisson(np.exp(1 + np.sin(7 * X)))
AT = np.linspace(0, 1, 50)


def from_all_rows(x, y, at, bandwidth, **options):
    """A few points at a time are too small a job to be planned."""
    pieces = [
        fit(x, y, a, h, **options)
        for a, h in zip(*np.reshape(np.broadcast_arrays(at, bandwidth), (2, -1, 10)), strict=True)
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *pieces)


def assert_near(result, exact, errors=0.05, share=0.02):
    assert np.all(np.abs(result.eta - exact.eta) <= errors * exact.se)
    assert_allclose(result.se, exact.se, rtol=share)


@pytest.mark.parametrize("design", ["uniform", "log-normal", "outlier", "timestamps", "ties"])
def test_the_default_is_near_the_exact_fit(design):
    x, at, bandwidth = {
        "uniform": (X, AT, np.geomspace(0.01, 0.5, 50)),
        "log-normal": (np.exp(2 * np.random.default_rng(1).normal(size=N)), np.geomspace(0.1, 3000, 50), 0.5),
        "outlier": (np.r_[X[1:], 1e9], AT, 0.05),
        "timestamps": (1.7e9 + 3600 * X, 1.7e9 + 3600 * AT, 200),
        "ties": (np.round(20 * X), 20 * AT, 1.5),
    }[design]
    assert_near(
        fit(x, COUNTS, at, bandwidth, family="poisson"),
        from_all_rows(x, COUNTS, at, bandwidth, family="poisson"),
    )


@pytest.mark.parametrize("noise", [1, 1e-5])
def test_bins_keep_the_dispersion_and_give_way_to_precise_data(noise, float64):
    y = 100 + np.sin(7 * X) + noise * np.random.default_rng(2).normal(size=N)
    options = {"family": "gaussian", "degree": 0 if noise == 1 else 3}
    assert_near(fit(X, y, AT, 0.02, **options), from_all_rows(X, y, AT, 0.02, **options))


def test_sorted_windows_are_exact_with_absent_rows_and_offsets():
    options = {"family": "poisson", "weights": np.arange(N) % 3, "offset": X / 3}
    x = np.where(options["weights"] > 0, X, np.nan)
    exact = from_all_rows(x, COUNTS, AT, 0.05, **options)
    assert_near(fit(x, COUNTS, AT, 0.05, bins=None, **options), exact, 0.002, 1e-4)
    assert_near(fit(x, COUNTS, AT, 0.05, **options), exact)


def test_tied_rows_on_the_edge_of_a_uniform_window():
    x, at = np.round(10 * X) * 0.1001, np.arange(50) % 10 * 0.1001
    options = {"family": "poisson", "kernel": "uniform"}
    assert_near(fit(x, COUNTS, at, 0.2002, **options), from_all_rows(x, COUNTS, at, 0.2002, **options))


def test_gradients_on_every_path():
    def loss(bandwidth, y, bins):
        return np.cos(7 * AT + 1.5) @ fit(X, y, AT, bandwidth, family="poisson", bins=bins).mean

    gradient, y = jax.grad(loss, (0, 1)), COUNTS * 1.0
    by_bandwidth, by_y = jax.jit(gradient, static_argnums=2)(0.1, y, None)
    for other in (
        gradient(0.1, y, "auto"),
        gradient(0.1, y, None),
        jax.jit(gradient, static_argnums=2)(0.1, y, 500),
    ):
        assert_allclose(other[0], by_bandwidth, rtol=0.01)
        assert_allclose(other[1], by_y, atol=0.01 * np.abs(by_y).max())


def test_a_narrow_window_at_every_one_of_many_rows():
    rng = np.random.default_rng(3)
    x = rng.integers(0, 3 * 10**9, 100_000)
    y = rng.uniform(size=len(x)) < 0.3
    result = fit(x, y, x, 3e9 / 5000, family="binomial")
    assert_near(
        jax.tree.map(lambda leaf: np.asarray(leaf)[:10], result),
        fit(x, y, x[:10], 3e9 / 5000, family="binomial"),
    )


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_smooth_pools_a_large_sample(family):
    mean = np.exp(1 + np.sin(7 * X))
    y = COUNTS if family == "poisson" else 1e4 + mean + np.random.default_rng(4).normal(size=N)
    curve = smooth(np.r_[X[1:], 1e9], np.r_[y[1:], y[0]], family=family)
    assert_allclose(curve(AT).mean - 1e4 * (family == "gaussian"), np.exp(1 + np.sin(7 * AT)), rtol=0.03)
    assert_allclose(curve.dispersion, 1, rtol=0.03)
    assert curve.rows == N


def test_refusals():
    with pytest.raises(MemoryError, match="1,000,000,000,000 points"):
        fit(X, COUNTS, np.zeros(10**6), np.ones((10**6, 1)), family="poisson")
    with pytest.raises(ValueError, match="`bins` must be"):
        fit(X, COUNTS, 0.5, 0.1, family="poisson", bins=True)
    with pytest.raises(ValueError, match="no offset"):
        fit(X, X, 0.5, 0.1, family="binomial", offset=X, bins=100)
