import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import expit

from jaxllq import fit, smooth
from jaxllq.families import Binomial

DOSES = np.linspace(0, 10, 11)


def expected(mean, trials=200, **options):
    return smooth(DOSES, np.round(trials * mean), trials=trials, **{"family": "binomial"} | options)


def test_target_never_reached():
    dose = expected(0.35 * expit(2 * DOSES - 6)).effective_dose([0.2, 0.5])
    assert dose.reached.tolist() == [True, False] and dose.crossings.tolist() == [1, 0]
    assert np.isnan(dose.estimate[1]) and abs(dose.estimate[0] - 3.14) < 0.2


def test_falling_response():
    curve = expected(0.9 * expit(4 - DOSES))
    dose = curve.effective_dose(0.45, level=0.9)
    assert dose.lower < 4 < dose.upper and abs(dose.estimate - 4) < 0.1
    assert_allclose([curve.interval(dose.lower, 0.9)[0], curve.interval(dose.upper, 0.9)[1]], 0.45, atol=1e-3)
    slope = (curve(dose.estimate - 0.01).eta - curve(dose.estimate + 0.01).eta) / 0.02
    assert_allclose(dose.se, curve(dose.estimate).se / slope, rtol=0.01)
    extra = curve.effective_dose(0.1, relative_to=0)
    assert_allclose(curve(extra.estimate).mean, 0.9 * curve(0).mean, rtol=1e-4)


def test_several_crossings():
    dose = expected(0.8 * np.exp(-((DOSES - 5) ** 2) / 8)).effective_dose(0.5)
    assert dose.crossings == 2 and abs(dose.estimate - 3.06) < 0.15 and dose.upper < 5


def test_extra_risk_and_open_intervals():
    curve = expected(0.2 + 0.8 * expit(DOSES - 6))
    dose = curve.effective_dose(np.array([[0.1, 0.5]]), relative_to=0)
    control = float(curve(0).mean)
    assert_allclose(curve(dose.estimate).mean, control + np.array([[0.1, 0.5]]) * (1 - control), rtol=1e-4)
    weak = expected(0.4 + 0.02 * DOSES, trials=10).effective_dose(0.5)
    assert weak.reached and weak.lower == -np.inf and weak.upper == np.inf
    assert expected(0.4 + 0.02 * DOSES, trials=10, x_scale="log").effective_dose(0.45).lower == 0


def test_monotone_curves_do_not_depend_on_the_points_asked_for():
    mean, at = 0.1 + 0.075 * DOSES + 0.14 * np.sin(DOSES), np.linspace(-2, 12, 200)
    assert np.diff(expected(mean)(at).mean).min() < -1e-3
    for direction, sign, data in [("increasing", 1, mean), ("decreasing", -1, 1 - mean)]:
        curve = expected(data, monotone=direction)
        assert np.all(sign * np.diff(curve(at).mean) >= -1e-6)
        assert_allclose(curve(at[::37]).mean, curve(at).mean[::37], atol=1e-6)
        assert_allclose(curve(DOSES).mean, data, atol=0.12)


def test_doses_keep_a_large_origin():
    deaths = np.round(200 * expit(DOSES - 4.3))
    plain, moved = (
        smooth(o + DOSES, deaths, trials=200, family="binomial").effective_dose(0.5) for o in (0, 1.7e9)
    )
    assert_allclose(moved.estimate - 1.7e9, plain.estimate, atol=1e-5)


def test_guess_and_lapse_rates_maximise_their_likelihood(float64):
    y = np.random.default_rng(0).binomial(40, 0.5 + 0.47 * expit(DOSES - 5))
    kernel = (1 - np.abs((DOSES - 5) / 6) ** 3) ** 3

    def loss(beta):
        return -kernel @ stats.binom.logpmf(y, 40, 0.5 + 0.47 * expit(beta[0] + beta[1] * (DOSES - 5)))

    def result(lapse):
        return fit(DOSES, y, 5, 6, trials=40, family=Binomial(guess=0.5, lapse=lapse), shrinkage=0)

    best = optimize.minimize(loss, [0, 1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13})
    assert_allclose(result(0.03).coef, best.x, atol=1e-6)
    slopes = jax.vmap(jax.value_and_grad(lambda lapse: result(lapse).mean))(np.array([0.03, 0.6]))
    assert_allclose(slopes[1][0], (result(0.0301).mean - result(0.0299).mean) / 2e-4, rtol=1e-4)
    assert np.isnan(slopes[0][1])


def test_psychometric_curve_with_responses_below_chance():
    truth = 0.5 + 0.48 * expit(1.5 * (DOSES - 6))
    curve = expected(truth - 0.05 * (DOSES < 3), trials=40, family=Binomial(guess=0.5, lapse=0.02))
    low, high = curve.interval(DOSES)
    assert np.all(low >= 0.5) and np.all(high <= 0.98)
    assert_allclose(curve(DOSES).mean, truth, atol=0.05)
    assert_array_equal(curve.effective_dose([0.3, 0.74]).reached, [False, True])
    assert abs(curve.effective_dose(0.74).estimate - 6) < 0.3


def test_refusals():
    with pytest.raises(ValueError, match=r"`p` is 50.*between 0 and 1"):
        expected(expit(DOSES - 5)).effective_dose(50)
    with pytest.raises(ValueError, match="`relative_to` needs a mean that is a probability"):
        smooth(DOSES, DOSES, family="poisson").effective_dose(0.1, relative_to=0)
    with pytest.raises(ValueError, match="`guess` and `lapse` must"):
        Binomial(guess=0.6, lapse=0.5)
