import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from jaxllq import cv_score, fit, leave_one_out, select_bandwidth

RNG = np.random.default_rng(0)
X = np.round(RNG.uniform(size=18), 1)
EXPOSURE = RNG.uniform(1, 3, 18)
Y = RNG.poisson(EXPOSURE * np.exp(1 + np.sin(5 * X)))
DATA = {"family": "poisson", "offset": np.log(EXPOSURE)}


@pytest.mark.parametrize(
    "groups", [None, np.arange(18), np.array(list("abc") * 6)], ids=["ties", "rows", "text"]
)
def test_equals_refitting_without_the_group(groups):
    labels = X if groups is None else groups
    result = leave_one_out(X, Y, np.array([[0.25], [0.6]]), groups=groups, **DATA)
    for i in range(18):
        refit = fit(X, Y, X[i], [0.25, 0.6], weights=labels != labels[i], **DATA)
        assert_allclose(
            np.array([result.eta, result.se])[..., i], [refit.eta, refit.se], rtol=1e-4, atol=1e-5
        )


def test_score_is_the_deviance_per_unit_of_weight():
    weights = np.r_[0, 2, np.ones(16)]
    mean = EXPOSURE * np.asarray(leave_one_out(X, Y, 0.4, weights=weights, **DATA).mean)
    expected = np.average(2 * (special.xlogy(Y, Y / mean) - Y + mean), weights=weights)
    scores = cv_score(np.r_[np.nan, X[1:]], Y, np.array([[0.4], [0.8]]), weights=weights, **DATA)
    assert scores.shape == (2,)
    assert_allclose(scores[0], expected, rtol=1e-5)


def test_score_under_jit_vmap_and_grad(float64):
    def score(bandwidth, groups):
        return cv_score(X, Y, bandwidth, groups=groups, family="poisson")

    bandwidths, groups = 0.43 + np.array([0, 1e-6, -1e-6, -1]), np.arange(18) // 2 * 100
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(score), (0, None)))(bandwidths, groups)
    assert_allclose(slopes[0], (values[1] - values[2]) / 2e-6, rtol=1e-6)
    assert np.isnan(values[3])


def test_selection_finds_the_global_minimum():
    """A fast ripple on a trend gives the score two minima, and the outlier must not set the grid."""
    rng = np.random.default_rng(1)
    x = np.r_[rng.uniform(size=99), 1e5]
    ys = np.stack([rng.poisson(np.exp(2 + x % 2 + size * np.sin(40 * x))) for size in (0.5, 0.15, 0)])
    chosen = jax.jit(jax.vmap(lambda y: select_bandwidth(x, y, family="poisson", degree=0)))(ys)
    grid = np.geomspace(0.01, 10, 150)
    for y, bandwidth in zip(ys, np.asarray(chosen), strict=True):
        scores = cv_score(x, y, np.r_[bandwidth, grid][:, None], family="poisson", degree=0)
        assert scores[0] <= 1.001 * np.min(scores[1:])
    assert chosen[0] < 0.08 < chosen[2]


def test_selection_switches_off_an_irrelevant_covariate():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=(100, 2)) * [1, 1000]
    bandwidth = select_bandwidth(x, rng.poisson(np.exp(2 + np.sin(7 * x[:, 0]))), family="poisson", degree=0)
    assert bandwidth[0] < 0.2 and bandwidth[1] > 500


def test_a_period_is_the_data_written_out_on_both_sides():
    x, at, options = (
        1e6 + X + np.arange(18) % 3,
        np.array([0.02, 0.5, 7.95]),
        {"family": "poisson", "shrinkage": 0},
    )
    cyclic = fit(x, Y, at, 0.4, period=1, **options)
    unrolled = fit(np.r_[X - 1, X, X + 1], np.tile(Y, 3), at % 1, 0.4, **options)
    assert_allclose([cyclic.eta, cyclic.se], [unrolled.eta, unrolled.se], rtol=1e-4)
    refit = fit(x, Y, X[0], 0.4, weights=X[0] != X, period=1, **options)
    assert_allclose(leave_one_out(x, Y, 0.4, period=1, **options).eta[0], refit.eta, rtol=1e-4)
    assert_allclose(
        *(cv_score(each, Y, 0.4, period=1, family="poisson") for each in (x, X + 0.25)), rtol=1e-4
    )


def test_refusals():
    with pytest.raises(ValueError, match="`x` has one value"):
        cv_score(np.ones(18), Y, 1, family="poisson")
    with pytest.raises(ValueError, match="`groups` has shape"):
        leave_one_out(X, Y, 1, groups=[1, 2], family="poisson")
    with pytest.raises(ValueError, match="`groups` is NaN at row 17"):
        leave_one_out(X, Y, 1, groups=[*"ab" * 8, "c", None], family="poisson")
    with pytest.raises(ValueError, match=r"bandwidth\[:, None\]"):
        cv_score(X, Y, [0.1, 0.2], family="poisson")
