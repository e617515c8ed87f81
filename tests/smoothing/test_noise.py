"""Noise that is uneven, overdispersed or heavy-tailed, and the two kinds of weights."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from experiments.benchmarks.noise_cases import rate, samples
from jaxllq import cv_score, fit, smooth
from jaxllq.families import NegativeBinomial, Student

pytestmark = pytest.mark.usefixtures("optimised")
R = json.loads((Path(__file__).parents[1] / "reference" / "noise.json").read_text())
DATA, MCYCLE = ({name: np.array(column) for name, column in R[key].items()} for key in ("data", "mcycle"))
AT = np.arange(1, 20) / 20


def repeated(draw, truth, at, count):
    """The mean squared error, and each point's coverage and mean width."""
    tables = [smooth(**draw(np.random.default_rng(seed)))(at).to_dict() for seed in range(count)]
    mean, low, high = (np.array([table[name] for table in tables]) for name in ("mean", "lower", "upper"))
    return np.mean((mean - truth) ** 2), np.mean((low <= truth) & (truth <= high), 0), np.mean(high - low, 0)


@pytest.mark.slow
def test_uneven_noise_is_covered_and_weighed():
    def draw(rng):
        x = rng.uniform(0, 10, 1000)
        return {"x": x, "y": rng.normal(x / 2, 4 / (x + 0.8)), "family": "gaussian"}

    def told(rng):
        rows = draw(rng)
        return rows | {"weights": (rows["x"] + 0.8) ** 2}

    at = np.r_[0.1, 10 * AT]
    error, covered, width = repeated(draw, at / 2, at, 100)
    assert covered.min() >= 0.9 and width[0] > 3 * width[-3]
    assert error < 1.25 * repeated(told, at / 2, at, 100)[0]


def test_exact_rows_beside_noisy_ones():
    x = np.linspace(0, 1, 1000)
    curve = smooth(x, np.random.default_rng(0).normal(2 * x, 0.3 * (x > 0.5)), family="gaussian")
    low, high = np.array(curve.interval(AT))
    assert_allclose(curve(AT[:8]).mean, 2 * AT[:8], atol=2e-3)
    assert np.mean((low <= 2 * AT) & (high >= 2 * AT)) > 0.9


def test_a_crash_is_quiet_before_the_impact():
    curve = smooth(**MCYCLE, family="gaussian")
    (low, high), (least, most) = curve.interval(5), curve.prediction_interval([5, 30])
    assert low < -2.2 < high < low + 6 and most[0] - least[0] < 15 and most[1] - least[1] > 80
    assert "along x" in curve.summary() and 400 < curve.dispersion < 650


def test_random_rates_with_uneven_exposures():
    def draw(rng):
        x, exposure = rng.uniform(size=200), rng.lognormal(0, 2, 200)
        y = rng.poisson(exposure * rng.gamma(4, np.exp(1 + np.sin(5 * x)) / 4))
        return {"x": x, "y": y, "exposure": exposure, "family": "poisson"}

    truth = np.exp(1 + np.sin(5 * AT))
    error, covered, _ = repeated(draw, truth, AT, 60)
    best = repeated(lambda rng: draw(rng) | {"family": NegativeBinomial(4)}, truth, AT, 60)[0]
    assert covered.mean() > 0.9 and error < 1.2 * best


@pytest.mark.parametrize("family, away", [("gaussian", 10), ("student", 0)])
def test_one_gross_value(family, away):
    x, errors = np.linspace(0, 10, 100), []
    for y in np.random.default_rng(0).normal(np.sin(x), 0.2, (20, 100)):
        means = [smooth(x, y + off * (x == x[40]), family=family)(x).mean for off in (0, 50)]
        errors.append((np.array(means) - np.sin(x))[:, abs(np.arange(100) - 40) >= away])
    clean, spoilt = np.sqrt(np.mean(np.square(errors), (0, 2)))
    assert spoilt < 1.5 * clean


def test_a_robust_fit_follows_the_unit_of_y():
    x = np.linspace(0, 10, 100)
    y = np.sin(x) + 0.2 * np.random.default_rng(0).standard_t(4, 100)
    means = [smooth(x, unit * y, family="student")(x).mean / unit for unit in (1, 1e-9, 1e9)]
    assert_allclose(means[1:], means[:1] * 2, atol=1e-3)


def test_skewed_measurements_get_their_whole_dispersion():
    x, rng = np.linspace(0, 1, 1000), np.random.default_rng(0)
    found = [
        smooth(x, y, family="gamma").dispersion for y in rng.exponential(np.exp(np.sin(5 * x)), (20, 1000))
    ]
    assert_allclose(np.mean(found), 1, rtol=0.12)


def test_relative_weights_have_no_scale():
    plain = smooth(**MCYCLE, family="gaussian")
    assert_allclose(smooth(**MCYCLE, weights=0.05, family="gaussian")(20).mean, plain(20).mean, rtol=1e-3)
    precision = np.where(MCYCLE["x"] < 14, 1.5, 30) ** -2.0
    small, whole = (
        smooth(**MCYCLE, weights=weights, weight_kind=kind, family="gaussian")
        for weights, kind in [(precision, "auto"), (np.round(900 * precision), "relative")]
    )
    assert_allclose(small([5, 20]).interval(), whole([5, 20]).interval(), rtol=2e-3)
    assert -135 < small(20).mean < -95 and "relative" in small.summary()
    assert "frequencies" in smooth(**MCYCLE, weights=2, family="gaussian").summary()
    with pytest.raises(ValueError, match="`weight_kind` must be"):
        smooth(**MCYCLE, weight_kind="survey", family="gaussian")


@pytest.mark.slow
def test_survey_weights_get_a_sandwich():
    """Their effective number of rows is a quarter of the rows."""

    def draw(rng, spread=1.2):
        x = rng.uniform(size=1000)
        y = rng.uniform(size=1000) < expit(2 * np.sin(5 * x))
        return {"x": x, "y": y, "weights": rng.lognormal(-1, spread, 1000), "family": "binomial"}

    truth = expit(2 * np.sin(5 * AT))
    (_, covered, width), even = (
        repeated(draw, truth, AT, 60),
        repeated(lambda rng: draw(rng, 0), truth, AT, 60),
    )
    assert covered.mean() > 0.9 and 1.5 < width.mean() / even[2].mean() < 2.4


@pytest.mark.parametrize(
    "name, family, rows",
    [
        ("student", Student(4, 0.4), {"y": DATA["y"]}),
        ("negative_binomial", NegativeBinomial(3), {"y": DATA["count"], "exposure": DATA["exposure"]}),
    ],
)
def test_the_new_families_agree_with_mgcv(name, family, rows):
    cubic = fit(DATA["x"], at=AT, bandwidth=100, degree=3, family=family, shrinkage=0, **rows)
    assert_allclose(cubic.eta, R[name]["cubic"]["eta"], atol=1e-3)
    assert_allclose(cubic.se, R[name]["cubic"]["se"], rtol=0.02)

    curve, theirs = smooth(DATA["x"], family=name, **rows), R[name]["smooth"]
    assert np.all(abs(curve(AT).eta - np.float32(theirs["eta"])) < 1.5 * np.array(theirs["se"]))
    assert 0.9 < np.mean(curve(AT).se / np.float32(theirs["se"])) < 1.5
    if name == "student":
        local = fit(DATA["x"], at=0.5, bandwidth=0.1, family=name, **rows)
        assert_allclose([curve.family.scale, local.family.scale], R[name]["parameters"][1], rtol=0.1)
    else:
        assert_allclose(curve.family.shape, R[name]["shape"], rtol=0.03)


def test_rounding_does_not_move_a_curve():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=100)
        y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 3 * x)))
        weights = np.where(x > 0.5, 0.7, 0.2)
        fits = [smooth(x, y * (1 + k * 2e-7), weights=weights, family="gaussian")(AT) for k in range(8)]
        assert np.all(np.ptp([each.mean for each in fits], 0) < 0.01 * np.asarray(fits[0].se))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "student"])
def test_what_is_learned_of_the_noise_survives_transformations(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=100).astype(np.float32)
    ys = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 3 * np.stack([x, 0 * x])))).astype(np.float32)

    def means(y):
        return smooth(x, y, weights=np.where(x > 0.5, 0.7, 0.2), family=family)(AT).mean

    assert_allclose(jax.jit(jax.vmap(means))(ys), [*map(means, ys)], rtol=2e-3)
    assert np.all(np.isfinite(jax.jit(jax.grad(lambda y: means(y).sum()))(ys[0] + 0.5)))


@pytest.mark.slow
def test_a_scale_is_estimated_in_many_covariates():
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(200, 4))
    curve = smooth(x, x.sum(1) + 0.1 * rng.standard_t(4, 200) + 100 * (x[:, 0] == x[0, 0]), family="student")
    assert_allclose(curve.family.scale, 0.1, rtol=0.25)
    assert_allclose(curve.derivative(np.full((1, 4), 0.5)).estimate, 1, atol=0.2)


@pytest.mark.slow
def test_uneven_noise_in_many_covariates():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(200, 4))
    curve = smooth(x, rng.normal(x[:, 0], 0.1 + x[:, 2]), family="gaussian")
    low, high = curve.prediction_interval([[0.5, 0.5, 0.15, 0.5], [0.5, 0.5, 0.85, 0.5]])
    assert_allclose(high - low, [3.92 * 0.25, 3.92 * 0.95], rtol=0.3)


def test_skewed_counts_of_one_exposure_are_not_taken_for_spikes():
    def errors(family):
        fitted = [smooth(**rows, family=family) for rows in samples("shape 1, as Poisson", 40)]
        return np.mean([(curve(AT).mean - rate(AT)) ** 2 for curve in fitted])

    assert errors("poisson") < 1.25 * errors("negative_binomial")


def test_early_deaths_are_not_overdispersion():
    rng = np.random.default_rng(0)
    age = rng.integers(50, 100, 5000)
    life = rng.exponential(np.exp(-(age - 110) / 10))
    died, years = life < 12, np.minimum(life, 12)
    by_row = smooth(age, died, exposure=years, family="poisson")
    deaths, at_risk = (np.bincount(age - 50, column) for column in (died, years))
    by_age = smooth(np.arange(50, 100), deaths, exposure=at_risk, family="poisson")
    assert by_row.dispersion < 1.2
    assert_allclose(by_row(75).se, by_age(75).se, rtol=0.15)


def test_refusals():
    frame = pd.DataFrame({"x": [3.0, 1, 2], "y": [1, 0, 1], "dose": [1, None, 2]})
    with pytest.raises(ValueError, match="`x` and `y` have the same index labels in different orders"):
        smooth(frame.x.sort_values(), frame.y, family="binomial")
    with pytest.raises(ValueError, match="NaN at row 1, in the column dose"):
        smooth(frame[["x", "dose"]], frame.y, family="binomial")
    with pytest.raises(ValueError, match="finds overdispersion itself, so use family='poisson'"):
        smooth(frame.x, frame.y, family="quasipoisson")
    with pytest.raises(ValueError, match=r"needs its shape here.*NegativeBinomial\(shape="):
        fit(frame.x, frame.y, 2, 1, family="negative_binomial")
    with pytest.raises(ValueError, match="needs its scale here"):
        cv_score(frame.x, frame.y, 1, family="student")
    with pytest.raises(ValueError, match="`shape` must be positive"):
        NegativeBinomial(0)
