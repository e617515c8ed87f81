"""Derivatives, contrasts, extremes, predictions and residuals."""

import pydoc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import xlogy

import jaxllq
from jaxllq import Status, smooth

X, AT = np.linspace(0, 1, 200), np.linspace(0, 1, 20)


def wave(seed=0, sd=0.02, x=X, **options):
    return smooth(x, np.random.default_rng(seed).normal(np.sin(6 * X), sd), family="gaussian", **options)


def holds(quantity, truth):
    return (np.asarray(quantity.lower) <= truth) & (truth <= np.asarray(quantity.upper))


def test_precise_data_give_the_true_answers():
    curve = wave(sd=0.002)
    assert_allclose(curve.derivative(AT).estimate, 6 * np.cos(6 * AT), atol=0.25)
    assert_allclose(curve.derivative(AT[1:-1], 2).estimate, -36 * np.sin(6 * AT[1:-1]), atol=5)
    assert_allclose(
        curve.contrast(AT[:, None], [0, 0.5]).estimate,
        curve(AT).eta[:, None] - curve([[0, 0.5]]).eta,
        atol=1e-6,
    )
    assert_allclose([curve.peak().estimate, curve.trough().estimate], [np.pi / 12, np.pi / 4], atol=0.004)
    same = curve.contrast(0.3, 0.3)
    assert (same.estimate, same.se, same.p_value) == (0, 0, 1) and curve.peak().p_value is None


def test_intervals_cover_and_are_not_wasteful(optimised):
    curves = [wave(seed, 0.3) for seed in range(100)]
    for ask, truth in [
        (lambda curve: curve.derivative(AT), 6 * np.cos(6 * AT)),
        (lambda curve: curve.contrast(AT, 0.51), np.sin(6 * AT) - np.sin(3.06)),
        (lambda curve: curve.contrast(AT[1:], AT[:-1]), np.diff(np.sin(6 * AT))),
        (lambda curve: curve.peak(), np.pi / 12),
    ]:
        answers = [*map(ask, curves)]
        assert np.mean([holds(answer, truth) for answer in answers]) > 0.9
        error = np.sqrt(np.mean([(np.asarray(answer.estimate) - truth) ** 2 for answer in answers], 0))
        assert np.median(np.median([answer.se for answer in answers], 0) / error) < 2.5
    slope = curves[0].derivative(AT, level=0.8)
    assert_array_equal(slope.p_value > 0.2, holds(slope, 0))


def test_the_units_of_x_are_kept():
    plain, doses = wave(), 10 ** (4 * X)
    on_log, dates = (
        wave(x=doses, x_scale="log"),
        np.datetime64("2024-01-01") + np.arange(0, 400, 2).astype("m8[D]"),
    )
    slope, bend, stretch = *(plain.derivative(0.5, order).estimate for order in (1, 2)), 400 * np.log(10)
    assert_allclose(on_log.derivative(100).estimate, slope / stretch, rtol=0.01)
    assert_allclose(
        on_log.derivative(100, 2).estimate, (bend - 4 * np.log(10) * slope) / stretch**2, rtol=0.05
    )
    assert_allclose(on_log.peak().estimate, 10 ** (4 * plain.peak().estimate), rtol=0.01)
    dated = wave(x=dates)
    assert_allclose(
        dated.derivative(dates[50]).estimate, plain.derivative(X[50]).estimate / 398, rtol=0.02, atol=1e-5
    )
    assert (
        abs((dated.peak().estimate - dates[0]) / np.timedelta64(1, "D") - 398 * plain.peak().estimate) < 0.1
    )
    assert_allclose(dated.contrast(dates[9], dates[0]).estimate, plain.contrast(X[9], 0).estimate, rtol=1e-3)
    assert_allclose(dated.prediction_interval(dates[9]), plain.prediction_interval(X[9]), rtol=1e-3)


def test_a_peak_at_the_cut_of_a_cycle():
    x = np.random.default_rng(0).uniform(0, 24, 200)
    curve = smooth(
        x, np.random.default_rng(1).normal(np.cos(np.pi * x / 12), 0.2), family="gaussian", period=24
    )
    peak, across = curve.peak(), curve.contrast(23.9, 0.1)
    assert holds(peak, np.array([0, 24])).any() and peak.upper - peak.lower < 4
    assert across.se < 0.3 * curve(0).se and holds(curve.derivative(0), 0)


def test_a_surface_has_a_gradient_and_a_hessian():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=(200, 2)) * [1, 10]
    curve = smooth(x, rng.normal(x[:, 0] * x[:, 1] + x[:, 0] ** 2, 0.01), family="gaussian")
    assert_allclose(curve.derivative([[0.5, 5]]).estimate, [[6, 0.5]], rtol=0.02)
    assert_allclose(curve.derivative([0.5, 5], 2).estimate, [[2, 1], [1, 0]], atol=0.3)
    assert len(curve.summary().split("95% interval")[1].strip().splitlines()) == 9
    with pytest.raises(ValueError, match="needs a curve in one covariate"):
        curve.peak()


@pytest.mark.parametrize(
    "family, law, size",
    [
        ("gaussian", stats.norm(3, 2), {}),
        ("gamma", stats.gamma(1.5), {}),
        ("poisson", stats.poisson(6), {"exposure": 4}),
        ("binomial", stats.binom(30, 0.1), {"trials": 30}),
        (jaxllq.families.NegativeBinomial(2), stats.nbinom(2, 0.1), {}),
        (jaxllq.families.Student(3, 2), stats.t(3, 1, 2), {}),
    ],
)
def test_predictions_match_the_quantiles_of_the_noise(family, law, size):
    x = (np.arange(1000) + 0.5) / 1000
    y = law.ppf(np.random.default_rng(3).permutation(x))
    low, high = np.array(smooth(x, y, family=family, **size).prediction_interval(AT[4:-4], 0.9, **size))
    whole = isinstance(law.dist, stats.rv_discrete)
    assert np.all(law.cdf(low - whole).mean() < 0.06) and law.sf(high).mean() < 0.06
    assert law.cdf(low).mean() > 0.025 and law.sf(high - whole).mean() > 0.025
    assert not whole or np.all(np.r_[low, high] % 1 == 0)


def test_residuals_follow_the_rows_as_given():
    rng = np.random.default_rng(4)
    x, exposure, weights = rng.uniform(size=190), rng.uniform(1, 3, 190), np.arange(190) % 3
    y = rng.poisson(exposure * np.exp(2 * x))
    curve = smooth(x, y, exposure=exposure, weights=weights, family="poisson")
    mean = exposure * np.asarray(curve(x).mean)
    deviances = 2 * weights * (xlogy(y, y / mean) - y + mean)
    assert_allclose(curve.residuals("response"), np.sign(weights) * (y - mean), atol=1e-4)
    assert_allclose(curve.residuals("pearson"), (y - mean) * np.sqrt(weights / mean), atol=1e-4)
    assert_allclose(curve.residuals(), np.sign(y - mean) * np.sqrt(deviances), atol=1e-3)
    assert_allclose(curve.deviance, deviances.sum(), rtol=1e-4)
    null = 2 * weights @ xlogy(y, y / exposure * (weights @ exposure) / (weights @ y))
    assert f"{1 - deviances.sum() / null:.1%}" in curve.summary()
    of_mean, of_eta = (curve.derivative(AT, scale=scale) for scale in ("mean", "link"))
    assert np.all(abs(of_mean.estimate - curve(AT).mean * of_eta.estimate) < 0.2 * of_mean.se)


def test_answers_are_jitted_and_mapped():
    def answers(curve, at):
        quantities = curve.derivative(at), curve.contrast(at, 0.5), curve.peak()
        return [q.upper for q in quantities], curve.prediction_interval(at), curve.residuals(), curve.deviance

    curves = [wave(0, 0.3), wave(1, 0.3)]
    mapped = jax.jit(jax.vmap(answers, (0, None)))(jax.tree.map(lambda *each: np.stack(each), *curves), AT)
    for together, alone in zip(*map(jax.tree.leaves, (mapped, answers(curves[1], AT))), strict=True):
        assert_allclose(together[1], alone, rtol=2e-3, atol=1e-3)
    invalid = jax.jit(curves[0].derivative)(np.nan)
    assert np.isnan(invalid.estimate) and invalid.status == Status.INVALID_INPUT


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_every_result_makes_a_frame(frame):
    curve, y = wave(), X > 0.5
    for result, rows, column in [
        (curve(AT.reshape(4, 5)), 20, "upper"),
        (curve.derivative(AT), 20, "p_value"),
        (curve.peak(), 1, "lower"),
        (curve.effective_dose([0, 5]), 2, "reached"),
        (jaxllq.fit(X, y, AT, 0.2, family="binomial"), 20, "dispersion"),
        (jaxllq.cell_probabilities(np.ones((3, 4)), 0.8, degree=0, normalize=False), 12, "column"),
    ]:
        assert frame(result.to_dict())[column].shape == (rows,)
    assert_allclose(frame(curve(AT).to_dict(0.5))["lower"], curve.interval(AT, 0.5)[0])


def test_help_is_short_and_whole():
    text = pydoc.render_doc(smooth, renderer=pydoc.plaintext)
    assert "numpy." not in text and "as in `fit`" not in text


def test_refusals():
    for ask, message in [
        (lambda curve: curve.derivative(0.5, 3), "`order` must be 1 or 2"),
        (lambda curve: curve.contrast(AT, [0, 1]), "`reference` is given for points of shape"),
        (lambda curve: curve.prediction_interval(0.5, trials=3), "`trials` does not apply"),
        (lambda curve: curve.residuals("working"), "`kind` must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask(wave())
