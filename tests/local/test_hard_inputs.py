"""Inputs that break smoothers, at the default settings and in float32."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxllq import Status, fit

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(size=50))
Y = (RNG.uniform(size=50) < X) * 1.0
AT = np.linspace(0, 1, 20)


def test_separation():
    x, y = np.arange(1, 11), np.repeat([0, 1], 5)
    mean = np.asarray(fit(x, y, x, 3, family="binomial").mean)
    assert np.all((mean > 0) & (mean < 1)) and np.all(np.diff(mean[2:8]) > 0)
    assert_allclose(mean[[0, 1, 8, 9]], [0, 0, 1, 1], atol=0.1)


def test_textbook_estimate_is_nan_exactly_where_none_exists(precision):
    rng = np.random.default_rng(2)
    for _ in range(60):
        x = rng.integers(0, 12, 15) / 11 if rng.integers(2) else rng.uniform(size=15)
        y = rng.uniform(size=15) < 1 / (1 + np.exp(4 - 8 * x))
        result = fit(x, y, AT, 0.31, family="binomial", kernel="epanechnikov", shrinkage=0)
        for at, mean, status in zip(AT, np.asarray(result.mean), np.asarray(result.status), strict=True):
            near = np.abs(x - at) < 0.31
            ones, zeros = x[near & y], x[near & ~y]
            exists = len(ones) and len(zeros) and ones.min() < zeros.max() and zeros.min() < ones.max()
            assert np.isfinite(mean) == bool(exists)
            assert exists or status == (Status.SPARSE if near.any() else Status.EMPTY)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("n, bandwidth", [(5, 0.6), (50, 0.2), (100_000, 0.2), (100_000, 1e-4)])
def test_constant_response(family, n, bandwidth):
    x = np.linspace(0, 1, n)
    result = fit(x, np.zeros(n), 0.5, bandwidth, family=family)
    count = np.sum(np.maximum(1 - np.abs((x - 0.5) / bandwidth) ** 3, 0) ** 3)
    assert 0 < result.mean < 0.2 / count and result.status == Status.SPARSE
    assert result.interval()[1] >= 0.999 * (3 / count if family == "poisson" else -np.expm1(-3 / count))


def test_all_successes_mirror_all_failures():
    ones, zeros = (fit(X, np.full(50, value), AT, 0.2, family="binomial") for value in (1, 0))
    assert_allclose(ones.interval()[0], 1 - zeros.interval()[1], atol=1e-5)


def test_empty_window():
    result = fit([0, 0.1, 0.2, 0.9, 1], [0, 0, 0, 1, 1], 0.55, 0.1, family="binomial")
    low, high = result.interval()
    assert result.status == Status.EMPTY and low < 0.01 and high > 0.99
    assert_allclose(result.mean, 2.5 / 6, rtol=1e-5)


def test_edge_of_a_gap():
    x = np.r_[np.linspace(0, 0.3, 24), 0.5, 0.501, np.linspace(0.75, 1, 24)]
    y = np.random.default_rng(3).poisson(20, 50)
    y[24:26] = 14, 27
    mean = fit(x, y, np.linspace(0.402, 0.599, 20), 0.1, family="poisson").mean
    assert np.all((mean > 10) & (mean < 40))


def test_ties():
    result = fit(np.full(40, 2), np.arange(40) < 10, 2, 1, family="binomial", degree=2)
    assert_allclose(result.mean, 0.25, atol=0.005)
    assert_allclose(result.se, (40 * 0.25 * 0.75) ** -0.5, rtol=0.02)


@pytest.mark.parametrize("origin, unit", [(1.7e9, 3600), (1e-9, 9e-9), (0, 1e-25), (-4e20, 1e20)])
def test_origin_and_unit(origin, unit):
    plain = fit(X, Y, AT, 1 / 6, family="binomial")
    moved = fit(origin + unit * X, Y, origin + unit * AT, unit / 6, family="binomial")
    assert_allclose(moved.mean, plain.mean, atol=2e-5)
    assert_allclose(moved.se, plain.se, rtol=2e-4)


def test_narrow_window_on_a_long_record():
    """Seconds matter in rows that span years, and at either end of them."""
    x, y = np.r_[1.5e9 + 100 * X[::2], 1.7e9 + 100 * X[::2]], np.tile(Y[::2], 2)
    early, late = (fit(x, y, start + 100 * AT, 30, family="binomial").mean for start in (1.5e9, 1.7e9))
    assert_allclose(early, late, atol=1e-5)
    assert_allclose(late, fit(np.r_[X[::2], 1e4 + X[::2]], y, AT, 0.3, family="binomial").mean, atol=1e-5)


def test_large_origin_with_traced_points():
    x, at = 1.7e9 + 3600 * X, 1_700_000_000 + np.arange(0, 3600, 180)
    traced = jax.jit(lambda at: fit(x, Y, at, 600, family="binomial").mean)(at)
    assert_allclose(traced, fit(x, Y, at, 600, family="binomial").mean, atol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_huge_counts(family):
    rng = np.random.default_rng(4)
    if family == "poisson":
        options = {"y": rng.poisson(1e7 * np.exp(np.sin(5 * X)))}
    else:
        options = {"y": rng.binomial(10**8, 0.5 + 0.4 * np.sin(5 * X)), "trials": 10**8}
    single = fit(X, at=AT, bandwidth=0.2, family=family, **options)
    with jax.enable_x64():
        double = fit(X, at=AT, bandwidth=0.2, family=family, **options)
    assert np.all(single.status == Status.OK)
    assert_allclose(single.mean, double.mean, rtol=1e-5)
    assert_allclose(single.se, double.se, rtol=1e-3)


def test_rare_events():
    y = np.isin(np.arange(50), [10, 25, 40])
    result = fit(np.linspace(0, 1, 50), y, 0.5, 2, trials=1000, family="binomial")
    assert_allclose(result.mean, 6e-5, rtol=0.03)


def test_hot_spot():
    y = np.zeros(1000)
    y[493:508] = [1, 1, 2, 3, 5, 6, 8, 8, 8, 6, 5, 3, 2, 1, 1]
    default, textbook = (fit(np.arange(1000), y, 500, 6, family="poisson", shrinkage=s).mean for s in (1, 0))
    assert_allclose(default, textbook, rtol=0.03)


def test_exposure():
    result = fit([0, 1, 2], [2, 20, 200], [0, 1, 2], 3, exposure=[1, 10, 100], family="poisson")
    assert_allclose(result.mean, 2, rtol=0.005)
    padded = fit([0, 1, 2, 9], [2, 20, 200, 0], [0, 1, 2], 3, exposure=[1, 10, 100, 0], family="poisson")
    assert_array_equal(padded.mean, result.mean)


@pytest.mark.parametrize("family, kernel", [("binomial", "tricube"), ("poisson", "gaussian")])
def test_far_outside_the_data(family, kernel):
    at, bandwidth = np.array([100, -100, 1e7]), np.array([0.2, 50, 300, 1e8])[:, None]
    result = fit(
        X,
        np.round(1000 * X),
        at,
        bandwidth,
        family=family,
        kernel=kernel,
        degree=3,
        **({"trials": 1000} if family == "binomial" else {}),
    )
    assert np.all(np.isfinite([result.mean, result.se, *result.interval()]))
    assert np.all(result.status != Status.OK)


def test_ordinary_containers():
    x = np.arange(50)
    clean = fit(x * 1.0, Y, [10.0, 30.0], 20.0, family="binomial")
    for xs, ys in [
        (x, Y.astype(bool)),
        (x.astype(np.uint8), Y.astype(np.int8)),
        (list(x), tuple(Y)),
        (range(50), Y[:, None]),
        (jax.numpy.asarray(x), Y.astype(object)),
        (x.astype(np.float16), np.ma.masked_array(Y)),
    ]:
        assert_array_equal(fit(xs, ys, (10, 30), 20, family="binomial").mean, clean.mean)


def test_absent_rows_may_hold_anything():
    junk = np.array([np.nan, np.inf, -5])
    padded = fit(
        np.r_[junk, X[:47]], np.r_[junk, Y[:47]], AT, 0.3,
        family="binomial", trials=np.r_[junk, np.ones(47)], weights=np.arange(50) > 2,
    )  # fmt: skip
    assert_allclose(padded.mean, fit(X[:47], Y[:47], AT, 0.3, family="binomial").mean, atol=1e-6)


def test_shapes():
    hs = np.array([0.2, 0.4])
    grid = fit(X, Y, AT[:10], hs[:, None], family="binomial")
    assert grid.mean.shape == grid.interval()[0].shape == grid.derivative().shape == (2, 10)
    assert grid.covariance.shape == (2, 10, 2, 2)
    assert_allclose(grid.mean[1], fit(X, Y, AT[:10], 0.4, family="binomial").mean, atol=1e-6)
    column = fit(X[:, None], Y, AT[:10, None], hs[:, None, None], family="binomial")
    assert_allclose(column.mean, grid.mean, atol=1e-6)
    assert column.derivative().shape == (2, 10, 1)
    assert fit(X, Y, [], 0.4, family="binomial").coef.shape == (0, 2)
