"""The three promises of the default shrinkage, as properties."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from jaxllq import fit

N = 20
seeds = st.integers(0, 2**32 - 1)


def column(elements):
    return st.lists(elements, min_size=N, max_size=N).map(lambda values: np.array(values, float))


@st.composite
def awkward_data(draw, family):
    """Gaps, ties, separation, constant responses and absent rows."""
    x = draw(column(st.integers(0, 3) | st.integers(0, 1000).map(lambda k: k / 1000)))
    weights = draw(column(st.sampled_from([1, 1, 0, 2.5])))
    weights[0] = 1
    size = draw(st.sampled_from([1, 20, 10**6]))
    shape = draw(st.sampled_from([0 * x, 0 * x + 1, x > 0.5, x / 3]) | column(st.integers(0, 1)))
    y = np.round(1.0 * size * shape) + (family == "gamma")
    return np.where(weights > 0, x, np.nan), y, weights, np.full(N, float(size))


@functools.partial(jax.jit, static_argnums=(0, 1))
def values_and_gradients(family, degree, x, y, weights, size, at, bandwidth):
    def total(x, y, weights, at, bandwidth, shrinkage):
        trials = size if family == "binomial" else None
        result = fit(
            x,
            y,
            at,
            bandwidth,
            family=family,
            degree=degree,
            weights=weights,
            trials=trials,
            shrinkage=shrinkage,
        )
        return result.mean.sum() + result.se.sum(), result

    return jax.grad(total, range(6), has_aux=True)(x, y, weights, at, bandwidth, 1.0)


@pytest.mark.parametrize("family, degree", [("binomial", 3), ("poisson", 2), ("gaussian", 1), ("gamma", 1)])
@settings(max_examples=150)
@given(data=st.data(), bandwidth=st.sampled_from([1e-3, 0.05, 0.3, 1.0, 2.0, 1e4]))
def test_everything_is_finite(family, degree, data, bandwidth):
    x, y, weights, size = data.draw(awkward_data(family))
    at = np.r_[x[0], np.linspace(-1, 4, 11)]
    gradients, result = values_and_gradients(family, degree, x, y, weights, size, at, bandwidth)
    for values in (result.mean, result.se, result.dispersion, *gradients):
        assert np.all(np.isfinite(values))
    assert np.all(result.se > 0) and np.all(result.dispersion > 0)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("degree", range(4))
@given(
    seed=seeds,
    at=st.sampled_from([0.0, 1.0]) | st.floats(0, 1),
    bandwidth=st.floats(0.15, 2),
    slope=st.floats(-4, 4),
    size=st.integers(1, 12),
)
def test_prior_is_silent_where_data_speak(family, degree, seed, at, bandwidth, slope, size):
    rng = np.random.default_rng(seed)
    x = rng.beta(*rng.uniform(0.5, 2, 2), size=100)
    u = (x - at) / bandwidth
    eta = rng.normal() + np.clip(slope * u + rng.normal() * u**2, -5, 5)
    if family == "binomial":
        y, options = rng.binomial(size, special.expit(eta)), {"trials": size}
    else:
        y, options = rng.poisson(size * np.exp(eta)), {"exposure": size}
    kernel = np.maximum(1 - np.abs(u) ** 3, 0) ** 3
    assume(kernel @ y >= 25 and (family == "poisson" or kernel @ (size - y) >= 25))
    assume(np.cov(u, aweights=kernel, ddof=0) >= 0.1**2)
    textbook, default = (
        fit(x, y, at, bandwidth, family=family, degree=degree, shrinkage=s, **options) for s in (0, 1)
    )
    assume(np.all(np.abs(np.asarray(textbook.coef) * bandwidth ** np.arange(degree + 1))[1:] <= 4))
    assert abs(default.eta - textbook.eta) <= (0.2 if degree < 2 else 0.5) * textbook.se


@pytest.mark.parametrize("degree", [1, 3])
@settings(max_examples=30)
@given(seed=seeds, unit=st.sampled_from([1e-6, 1, 1e6]))
def test_gaussian_fit_returns_a_polynomial(degree, seed, unit, precision):
    rng = np.random.default_rng(seed)
    x, at = rng.uniform(size=100), np.linspace(0, 1, 11)
    polynomial = np.polynomial.Polynomial(unit * rng.normal(size=degree + 1))
    result = fit(x, polynomial(x), at, 0.4, family="gaussian", degree=degree)
    assert_allclose(result.mean, polynomial(at), atol=unit * (1e-7 if precision == "float64" else 1e-4))


def assert_same(a, b, precision):
    tolerance = 1e-8 if precision == "float64" else 1e-3
    assert_allclose(a.eta, b.eta, atol=tolerance, rtol=tolerance)
    assert_allclose(a.se, b.se, rtol=10 * tolerance)


AT = np.linspace(-0.1, 1.1, 13)
bandwidths = st.floats(0.05, 3)


def sample(seed):
    rng = np.random.default_rng(seed)
    x, trials = np.round(rng.beta(0.6, 0.6, 6), 2), rng.integers(1, 4, 6)
    return rng, x, rng.binomial(trials, x), trials


@given(
    seed=seeds,
    bandwidth=bandwidths,
    origin=st.floats(-1e4, 1e4),
    unit=st.floats(-12, 12).map(lambda e: 10**e),
)
def test_origin_unit_and_order_do_not_matter(seed, bandwidth, origin, unit, precision):
    rng, x, y, trials = sample(seed)
    rows, points = rng.permutation(len(x)), rng.permutation(len(AT))
    plain = fit(x, y, AT[points], bandwidth, family="binomial", trials=trials)
    moved = fit(
        unit * (origin + x[rows]), y[rows], unit * (origin + AT), unit * bandwidth,
        family="binomial", trials=trials[rows],
    )  # fmt: skip
    assert_same(jax.tree.map(lambda leaf: np.asarray(leaf)[points], moved), plain, precision)


@given(seed=seeds, bandwidth=bandwidths)
def test_grouping_weights_and_labels_do_not_matter(seed, bandwidth, precision):
    _, x, y, trials = sample(seed)
    grouped = fit(x, y, AT, bandwidth, family="binomial", trials=trials)
    xs, ys, counts = np.r_[x, x], np.repeat([1, 0], len(x)), np.r_[y, trials - y]
    assert_same(fit(xs, ys, AT, bandwidth, family="binomial", weights=counts), grouped, precision)
    binary = fit(xs.repeat(counts), ys.repeat(counts), AT, bandwidth, family="binomial")
    assert_same(binary, grouped, precision)
    swapped = fit(x, trials - y, AT, bandwidth, family="binomial", trials=trials)
    assert_allclose(swapped.mean, 1 - grouped.mean, atol=1e-9 if precision == "float64" else 1e-4)
    assert_allclose(swapped.se, grouped.se, rtol=1e-7 if precision == "float64" else 1e-2)


@given(seed=seeds, bandwidth=bandwidths, unit=st.floats(-9, 9).map(lambda e: 10**e))
def test_exposure_is_an_offset_in_any_unit(seed, bandwidth, unit, precision):
    rng, x, y, _ = sample(seed)
    exposure = rng.lognormal(size=len(x))
    scaled = fit(x, y, AT, bandwidth, family="poisson", exposure=unit * exposure)
    assert_same(fit(x, y, AT, bandwidth, family="poisson", offset=np.log(unit * exposure)), scaled, precision)
    plain = fit(x, y, AT, bandwidth, family="poisson", exposure=exposure)
    assert_allclose(np.asarray(scaled.mean) * unit, plain.mean, rtol=1e-8 if precision == "float64" else 1e-3)
    assert_allclose(scaled.se, plain.se, rtol=1e-7 if precision == "float64" else 1e-3)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@settings(max_examples=40)
@given(seed=seeds, bandwidth=bandwidths, unit=st.floats(-9, 9).map(lambda e: 10**e))
def test_unit_of_a_measurement_does_not_matter(family, seed, bandwidth, unit, float64):
    rng, x, _, counts = sample(seed)
    y = rng.gamma(3, np.exp(2 * x))
    plain = fit(x.repeat(counts), y.repeat(counts), AT, bandwidth, family=family)
    scaled = fit(x, unit * y, AT, bandwidth, family=family, weights=counts)
    assert_allclose(scaled.mean, unit * plain.mean, rtol=1e-6, atol=1e-6 * unit)
    assert_allclose(scaled.se, plain.se * (unit if family == "gaussian" else 1), rtol=1e-5)
