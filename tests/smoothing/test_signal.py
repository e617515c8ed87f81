"""Signal at every scale and on any design is followed, and is not taken for noise."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxllq import Status, datasets, families, smooth

pytestmark = pytest.mark.usefixtures("optimised")
REAL = json.loads((Path(__file__).parents[1] / "reference" / "signal.json").read_text())
AT = np.linspace(0.005, 0.995, 500)


def judged(truth, design, sd, at=AT, samples=1):
    """The root mean squared error, whether each interval covered, and the last curve."""
    errors, covered = [], []
    for seed in range(samples):
        rng = np.random.default_rng(seed)
        x = design(rng)
        curve = smooth(x, rng.normal(truth(x), sd), family="gaussian")
        mean, low, high = np.array([curve(at).mean, *curve.interval(at)])
        errors.append(mean - truth(at)), covered.append((low <= truth(at)) & (truth(at) <= high))
    return np.sqrt(np.mean(np.square(errors))), np.array(covered), curve


def uniform(*shape):
    return lambda rng: rng.uniform(size=shape)


def test_many_cycles():
    weeks = np.arange(780.0)
    error, covered, curve = judged(lambda t: np.sin(2 * np.pi * t / 52), lambda _: weeks, 0.2, 779 * AT, 3)
    assert error < 0.09 and covered.mean() > 0.9
    assert "min_bandwidth" in curve.summary()


@pytest.mark.parametrize("name, family", [("sunspots", families.Gaussian()), ("lynx", families.Gamma())])
def test_real_cycles(name, family):
    x, y, fold = (np.array(REAL[name][column]) for column in ("x", "y", "fold"))
    eta = np.zeros(len(x), np.float32)
    for k in range(5):
        eta[fold == k] = smooth(x, y, weights=fold != k, family=family)(x[fold == k]).eta
    assert jax.vmap(family.deviance)(eta, y.astype(np.float32)).sum() < 1.1 * REAL[name]["mgcv"]


def test_more_rows_help():
    results = [judged(lambda x: np.sin(40 * np.pi * x), uniform(n), 0.3) for n in (10**3, 10**4, 10**5)]
    errors = [error for error, _, _ in results]
    assert errors[0] > 2 * errors[1] > 4 * errors[2] and errors[2] < 0.015
    for _, covered, curve in results:
        assert covered.mean() > 0.9 and abs(curve.dispersion / 0.09 - 1) < 0.15


@pytest.mark.parametrize("sd", [1e-2, 1e-4])
def test_little_noise(sd):
    _, covered, curve = judged(lambda x: np.sin(6 * np.pi * x), uniform(10**4), sd)
    assert covered.mean() > 0.9 and np.all(curve(AT).status == Status.OK)


def test_an_exact_line():
    estimate = smooth(AT, 2 * AT, family="gaussian")(AT)
    assert_allclose(estimate.mean, 2 * AT, atol=1e-4)
    assert np.all(estimate.status == Status.OK)


def test_no_noise():
    doses = np.geomspace(1e-9, 1e-5, 9)
    found = smooth(doses, 100 / (1 + (1.7e-7 / doses) ** 2), family="gaussian", x_scale="log").effective_dose(
        90
    )
    assert abs(found.estimate / 5.1e-7 - 1) < 0.25 and 0 < found.lower < found.upper < np.inf


@pytest.mark.parametrize("deaths", [[0, 0, 0, 1, 19, 20, 20, 20], [0, 0, 0, 0, 20, 20, 20, 20]])
def test_a_steep_assay(deaths):
    curve = smooth(np.arange(1, 9), deaths, trials=20, family="binomial")
    median = curve.effective_dose(0.5)
    assert curve.dispersion == 1 and curve.interval(1)[1] < 0.15 and 3.5 < median.lower < median.upper < 5.5


def test_few_trials():
    x = np.arange(8)
    means = np.array([smooth(x, m * (x > 3), trials=m, family="binomial")([3, 4]).mean for m in range(1, 6)])
    assert np.all(np.diff(means[:, 1] - means[:, 0]) > 0)


def test_few_levels():
    x = np.arange(10**5) % 7
    y = np.random.default_rng(0).normal(2 * (x >= 5))
    curve = smooth(x, y, family="gaussian")
    assert_allclose(curve(np.arange(7)).mean, np.bincount(x, y) / np.bincount(x), atol=0.025)
    assert_allclose(curve.dispersion, 1, rtol=0.02)


def test_a_life_table():
    hazard = np.array(REAL["hazard"])
    years = 2e6 * np.exp(hazard - np.cumsum(hazard)) * -np.expm1(-hazard) / hazard
    deaths = np.random.default_rng(0).poisson(years * hazard)
    curve = smooth(np.arange(len(years)), deaths, exposure=years, family="poisson")
    assert_allclose(curve([0, 1]).mean, hazard[:2], rtol=0.1)
    assert curve.dispersion < 1.5


def test_two_campaigns():
    """The error is near that of mgcv on other samples of the kind."""
    at = np.r_[AT[::2], 10 + AT[::2]]
    design = lambda rng: rng.uniform(size=200) + 10 * (np.arange(200) % 2)  # noqa: E731
    error, covered, curve = judged(lambda x: np.sin(6 * (x % 10)), design, 0.3, at, 50)
    assert error < 1.1 * REAL["campaigns"] and covered.mean() > 0.9
    assert curve(5.5).status == Status.SPARSE and curve(5.5).se > 0.5


def test_one_far_row_leaves_the_bulk_alone():
    def truth(x):
        return np.where(x < 2, np.sin(7 * x), 3)

    clean = judged(truth, uniform(199), 0.3, samples=40)
    far = judged(truth, lambda rng: np.r_[rng.uniform(size=199), 1000], 0.3, samples=40)
    assert far[0] < 1.1 * clean[0] and far[1].mean() > 0.9 and far[1].mean(0).min() > 0.75


def test_a_long_tail():
    deciles = np.exp(2 * np.array([-1.28, -0.84, -0.52, -0.25, 0, 0.25, 0.52, 0.84, 1.28]))
    _, covered, _ = judged(np.log, lambda rng: rng.lognormal(0, 2, 200), 0.3, deciles, 100)
    assert covered.mean(0).min() >= 0.9


def test_a_tight_cluster_at_the_end():
    x, y = (np.array(column) for column in REAL["theophylline"].values())
    last = np.asarray(smooth(x, y, family="gaussian")(x[x > 20]).mean)
    assert np.all((last > 1) & (last < 2))


@pytest.mark.parametrize("n", [2000, 10_000])
def test_one_more_row_changes_little(n):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=n + 1)
    y = rng.normal(np.sin(20 * x), 0.3)
    before, after = (smooth(x[:rows], y[:rows], family="gaussian")(AT) for rows in (n, n + 1))
    assert np.sqrt(np.mean(((before.eta - after.eta) / after.se) ** 2)) < 0.2
    assert_allclose(before.se.mean(), after.se.mean(), rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(30,), (10**5,), (3000, 2)])
def test_jit_and_padding_change_nothing(shape):
    rng = np.random.default_rng(2)
    x, at = (rng.uniform(size=(n, *shape[1:])).astype(np.float32) for n in (shape[0], 100))
    y = rng.poisson(np.exp(1 + np.sin(9 * x.reshape(len(x), -1).sum(1))))

    def estimate(x, y, weights=None):
        return smooth(x, y, weights=weights, family="poisson")(at)

    eager, weights = estimate(x, y), np.arange(3 * len(y)) < len(y)
    padded = estimate(np.concatenate([x, x + np.nan, x + 5]), np.tile(y, 3), weights)
    for other in (jax.jit(estimate)(x, y), padded):
        assert np.all(abs(other.eta - eager.eta) < 0.05 * eager.se)
        assert_allclose(other.se, eager.se, rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    "covariates, truth",
    [
        (2, lambda x: np.sin(4 * np.pi * x[:, 0]) * np.cos(4 * np.pi * x[:, 1])),
        (3, lambda x: np.sin(4 * np.pi * x[:, 0]) + x[:, 1] + x[:, 2]),
    ],
)
def test_fine_surfaces(covariates, truth):
    at = np.random.default_rng(9).uniform(0.02, 0.98, (500, covariates))
    fewer, more = (judged(truth, uniform(n, covariates), 0.3, at) for n in (10_000, 200_000))
    assert more[0] < fewer[0] / 2 and min(fewer[1].mean(), more[1].mean()) > 0.9


def test_a_thousandth_of_the_range_is_resolved():
    def truth(x):
        return 2 * np.exp(-0.5 * ((x - 0.6) / 0.001) ** 2)

    at = np.linspace(0.595, 0.605, 500)
    error, _, _ = judged(truth, lambda rng: np.r_[rng.uniform(size=99_999), 1e6], 0.3, at)
    assert error < 0.07


@pytest.mark.parametrize(
    "design", [uniform(10**5), lambda _: np.linspace(0, 1, 10**5)], ids=["random", "even"]
)
def test_detail_finer_than_the_cells_is_a_misfit(design):
    _, covered, curve = judged(lambda x: np.sin(30_000 * x) * (x > 0.5), design, 0.3)
    status = np.asarray(curve(AT).status)
    assert np.all(status[AT > 0.52] == Status.MISFIT) and np.all(status[AT < 0.4] == Status.OK)
    assert covered.mean() > 0.9 and "MISFIT" in curve.summary()


def test_waves_of_a_few_cells_are_signal():
    error, covered, curve = judged(lambda x: np.sin(2500 * x), uniform(10**5), 0.3)
    assert error < 0.08 and covered.mean() > 0.9 and curve.dispersion < 0.25


@pytest.mark.slow
@pytest.mark.parametrize("frequency", [120, 170, 200])
def test_waves_near_the_cells_of_a_surface_are_covered(frequency):
    at = np.random.default_rng(9).uniform(0.02, 0.98, (500, 2))
    assert judged(lambda x: np.sin(frequency * x[:, 1]), uniform(200_000, 2), 0.3, at)[1].mean() > 0.9


@pytest.mark.slow
def test_detail_finer_than_a_surface_is_a_misfit():
    at = np.random.default_rng(9).uniform(0.02, 0.98, (500, 2))
    _, covered, curve = judged(
        lambda x: np.sin(300 * x[:, 1]) * (x[:, 0] > 0.5), uniform(200_000, 2), 0.3, at
    )
    status = np.asarray(curve(at).status)
    assert np.all(status[at[:, 0] > 0.55] == Status.MISFIT) and np.all(status[at[:, 0] < 0.1] == Status.OK)
    assert covered.mean() > 0.9


def test_the_ends_of_a_long_series_of_counts_are_not_sparse():
    data = datasets.coal_mine_explosions()
    assert np.all(smooth(data.x, data.y, family="poisson")(data.x[:50]).status == Status.OK)
