"""The textbook estimate, against stored R output and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxllq
from jaxllq import Status, fit
from jaxllq.families import Binomial

R = json.loads((Path(__file__).parents[1] / "reference" / "r.json").read_text())
X = np.array([0.05, 0.15, 0.3, 0.4, 0.55, 0.6, 0.75, 0.9])
Y = np.array([0, 0, 1, 0, 1, 0, 1, 1])


def compare_with_locfit(case):
    options = {name: case[name] for name in ("at", "bandwidth", "degree", "kernel")}
    result = fit(**R["data"][case["data"]], **options, shrinkage=0, dispersion=1)
    assert np.all(result.status == Status.OK)
    assert_allclose(result.eta, case["eta"], rtol=0, atol=1e-4)
    assert np.any(result.se > np.array(case["global_se"])), "locfit's floor must not hide every value"
    assert_allclose(np.maximum(result.se, np.array(case["global_se"])), case["se"], rtol=2e-4)


@pytest.mark.parametrize("case", R["locfit"], ids=lambda c: f"{c['data']}-{c['degree']}-{c['kernel']}")
def test_agrees_with_locfit(case, float64):
    compare_with_locfit(case)


def test_agrees_with_locfit_in_float32():
    compare_with_locfit(R["locfit"][3])


@pytest.mark.parametrize("case", R["glm"], ids=lambda c: f"{c['data']}-{c['link']}")
def test_agrees_with_a_weighted_glm_in_float32(case):
    data = R["data"][case["data"]]
    family = Binomial(case["link"]) if data["family"] == "binomial" else data["family"]
    options = {name: case[name] for name in ("at", "bandwidth", "kernel")}
    result = fit(**data | {"family": family}, **options, shrinkage=0, dispersion=1)
    assert_allclose(result.coef, case["coef"], atol=2e-5)
    assert_allclose(result.covariance, case["covariance"], rtol=2e-4, atol=1e-7)


def test_worked_example(precision):
    result = fit(X, Y, 0.5, 0.48, family="binomial", kernel="epanechnikov", shrinkage=0)
    assert result.mean.shape == () and result.mean.dtype == precision
    assert_allclose([*result.coef, result.se], [0.170229, 4.013811, 0.862198], atol=3e-6)
    ends = special.expit(0.170229 + stats.norm.ppf([0.05, 0.95]) * 0.862198)
    assert_allclose(result.interval(0.9), ends, atol=1e-6)


@pytest.mark.parametrize("at", [0.0, 0.5, 0.9])
def test_default_maximises_the_documented_objective(at, float64):
    kernel = np.maximum(1 - np.abs((X - at) / 0.3) ** 3, 0) ** 3
    centre, scale = special.logit((Y.sum() + 0.5) / 9), (0.3**-2 + (2 * X.std()) ** -2) ** -0.5

    def loss(beta):
        eta = beta[0] + beta[1] * (X - at)
        prior = 0.25 * np.log(np.cosh((beta[0] - centre) / 2)) + 0.025 * (beta[1] * scale) ** 2
        return prior - np.sum(kernel * (Y * eta - np.logaddexp(0, eta)))

    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-15})
    assert_allclose(fit(X, Y, at, 0.3, family="binomial").coef, best.x, atol=1e-5)


@pytest.mark.parametrize("covariates, degree", [(2, 2), (3, 2)])
def test_several_covariates_are_weighted_least_squares(covariates, degree, float64):
    rng = np.random.default_rng(0)
    x, bandwidth = rng.normal(size=(200, covariates)), np.array([2.0, 3.0, 4.0][:covariates])
    y, at = np.sin(x.sum(1)) + rng.normal(size=200), np.full(covariates, 0.2)
    result = fit(x, y, at, bandwidth, family="gaussian", degree=degree, shrinkage=0)

    d = (x - at).T
    z = np.stack([y**0, *d, *(d[i] * d[j] for i in range(covariates) for j in range(i, covariates))])
    kernel = np.prod(np.maximum(1 - np.abs(d.T / bandwidth) ** 3, 0) ** 3, 1)
    smoother = np.linalg.solve(z * kernel @ z.T, z * kernel)
    coef = smoother @ y
    pearson = np.sum(kernel * (y - coef @ z) ** 2) / (kernel.sum() - np.trace(smoother * kernel @ z.T))
    assert_allclose(result.coef, coef, atol=1e-9)
    assert_allclose(result.dispersion, pearson, rtol=1e-3)
    assert_allclose(result.covariance, result.dispersion * (smoother @ smoother.T), atol=1e-10)
    assert_allclose(result.derivative(), coef[1 : covariates + 1], atol=1e-9)
    assert_allclose(result.derivative(2)[0, :2], coef[covariates + 1 : covariates + 3] * [2, 1], atol=1e-9)


def test_derivatives_of_the_curve(float64):
    data = jaxllq.datasets.menarche()
    result = fit(data.x, data.y, [12.0, 14.0], 3.0, trials=data.trials, family="binomial", degree=3)
    p, (_, a, b, c) = np.asarray(result.mean), np.asarray(result.coef).T
    v = p * (1 - p)
    assert_allclose(result.derivative(0), p)
    assert_allclose(result.derivative(), v * a)
    assert_allclose(result.derivative(2), v * (1 - 2 * p) * a**2 + 2 * v * b)
    assert_allclose(result.derivative(3, scale="link"), 6 * c)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_intervals_cover_with_an_estimated_dispersion(family):
    rng = np.random.default_rng(1)
    x, at = np.linspace(0, 1, 100), np.array([0.0, 0.5])
    covered = []
    for _ in range(400):
        y = 50 * x + rng.normal(size=100) if family == "gaussian" else rng.gamma(25, np.exp(4 * x) / 25)
        low, high = fit(x, y, at, 0.5, family=family).interval()
        truth = 50 * at if family == "gaussian" else np.exp(4 * at)
        covered.append((np.asarray(low) < truth) & (truth < np.asarray(high)))
    assert_allclose(np.mean(covered, 0), 0.945, atol=0.035)


@pytest.mark.parametrize("name", ["menarche", "down_syndrome"])
def test_datasets_are_those_in_r(name):
    data = getattr(jaxllq.datasets, name)()
    for column in ("x", "y", "trials"):
        assert np.array_equal(getattr(data, column), R["data"][name][column])
