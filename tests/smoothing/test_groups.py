"""Groups that are crossed with x, nested in it, or blocks along it."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from experiments.benchmarks.noise_cases import AT, CASES, samples
from jaxllq import smooth
from tests.smoothing.test_noise import AT as MGCV_AT
from tests.smoothing.test_noise import R

pytestmark = pytest.mark.usefixtures("optimised")


def curves(name, count):
    return [smooth(**rows, family=CASES[name].family) for rows in samples(name, count)]


def coverage(name, fitted):
    (low, high), truth = np.swapaxes([curve.interval(AT) for curve in fitted], 0, 1), CASES[name].truth(AT)
    return np.mean((low <= truth) & (truth <= high))


def test_a_bump_within_subjects_survives_their_levels():
    fitted = curves("48 subjects at 12 times", 60)
    bumps = [curve.contrast(5 / 11, 0) for curve in fitted]
    assert np.mean([bump.estimate for bump in bumps]) > 0.9 * np.exp(-((1 / 22 / 0.17) ** 2))
    assert coverage("48 subjects at 12 times", fitted) > 0.9
    # The levels widen the curve's interval, and cancel in a contrast.
    assert_allclose(np.mean([curve(0.5).se for curve in fitted]), 2 / np.sqrt(48), rtol=0.1)
    assert np.mean([bump.se for bump in bumps]) < 0.1
    assert_allclose(np.mean([curve.dispersion for curve in fitted]), 0.09, rtol=0.05)


def test_the_follicles_of_mares_as_with_a_random_intercept():
    ovary = R["ovary"]
    curve = smooth(ovary["x"], ovary["y"], groups=ovary["mare"], family="gaussian")
    assert_allclose(curve(MGCV_AT).mean, ovary["eta"], atol=0.5)
    assert_allclose(np.ptp(curve(MGCV_AT).mean), np.ptp(ovary["eta"]), rtol=0.1)
    assert 1 < np.mean(curve(MGCV_AT).se / np.float32(ovary["se"])) < 2  # mares differ in shape too
    assert "Levels of the groups" in curve.summary()


@pytest.mark.parametrize(
    "name",
    [
        "3 blocks along x",
        "5 blocks along x",
        pytest.param("60 blocks along x", marks=pytest.mark.slow),
        pytest.param("subjects with their own slopes", marks=pytest.mark.slow),
        pytest.param("binary rows of 40 subjects", marks=pytest.mark.slow),
        pytest.param("binary litters at 8 doses", marks=pytest.mark.slow),
    ],
)
def test_the_mean_over_groups_is_covered(name):
    assert coverage(name, curves(name, 60)) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["5 blocks along x", "60 blocks along x"])
def test_traced_groups_give_the_same_curve(name):
    def estimate(rows):
        return smooth(**rows, family="gaussian")(AT)

    rows = samples(name, 1)[0]
    eager, traced = estimate(rows), jax.jit(estimate)(rows)
    assert np.all(abs(traced.eta - eager.eta) < 0.05 * eager.se)
    assert_allclose(traced.se, eager.se, rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("covariates", [2, 4])
def test_levels_are_removed_from_a_surface(covariates):
    rng, groups = np.random.default_rng(0), np.arange(200) % 20
    x, levels = rng.uniform(size=(200, covariates)), rng.normal(0, 3, 20)
    curve = smooth(x, rng.normal(x[:, 0] + levels[groups], 0.1), groups=groups, family="gaussian")
    rise = curve.contrast([0.8] + [0.5] * (covariates - 1), [0.2] + [0.5] * (covariates - 1))
    assert abs(rise.estimate - 0.6) < 3 * rise.se < 0.3
    assert_allclose(curve([0.5] * covariates).se, levels.std() / np.sqrt(19), rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["subjects with their own slopes", "measured litters at 50 doses"])
def test_a_prediction_is_for_a_new_group(name):
    inside = []
    for curve, new in zip(curves(name, 60), samples(name, 120)[60:], strict=True):
        middle = abs(new["x"] - 0.5) < 1 / 6
        low, high = np.array(curve.prediction_interval(new["x"][middle]))
        inside.append(np.mean((low <= new["y"][middle]) & (new["y"][middle] <= high)))
    assert 0.93 < np.mean(inside) < 0.97


@pytest.mark.slow
def test_a_robust_prediction_is_for_a_new_litter():
    rng, litter = np.random.default_rng(0), np.repeat(np.arange(50), 8)
    ys = np.sin(litter / 8) + rng.normal(0, 0.4, (20, 50))[:, litter] + 0.25 * rng.standard_t(4, (20, 400))
    ends = [smooth(litter, y, groups=litter, family="student").prediction_interval(litter) for y in ys]
    (low, high), new = np.swapaxes(ends, 0, 1), np.roll(ys, 1, 0)
    assert 0.93 < np.mean((low <= new) & (new <= high)) < 0.97


@pytest.mark.slow
@pytest.mark.parametrize("nested", [False, True])
def test_groups_of_counts_in_many_covariates(nested):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    x, level = rng.uniform(size=(200, 4))[group if nested else slice(None)], rng.normal(0, 0.5, 50)
    curve = smooth(x, rng.poisson(np.exp(3 + x[:, 0] + level[group])), groups=group, family="poisson")
    assert curve.dispersion < 2  # it would be about 10 if the levels were taken for noise
    assert 0.7 < curve(np.full(4, 0.5)).se / (0.5 / np.sqrt(50)) < 2.5


def test_levels_far_beyond_the_noise():
    rng, groups = np.random.default_rng(1), np.arange(300) % 10
    x, levels = rng.uniform(size=300), rng.normal(0, 100, 10)
    curve = smooth(x, rng.normal(np.sin(6 * x) + levels[groups], 0.1), groups=groups, family="gaussian")
    assert_allclose(curve.contrast(AT, 0.5).estimate, np.sin(6 * AT) - np.sin(3), atol=0.1)
    assert_allclose(curve(0.5).se, levels.std() / 3 * 2.26 / 1.96, rtol=0.15)


def test_one_group_is_refused():
    with pytest.raises(ValueError, match="`groups` holds one label"):
        smooth([0, 1, 2], [1, 2, 3], groups=["a", "a", "b"], weights=[1, 1, 0], family="gaussian")
