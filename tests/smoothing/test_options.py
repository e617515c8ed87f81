"""Cycles, a least bandwidth, refuted constraints, derivatives in y, and rows that cannot be pooled."""

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import signal
from scipy.special import expit

from jaxllq import Status, smooth
from tests.families.own import CompleteNegativeBinomial, InformedStudent, Student

AT = np.linspace(0.02, 0.98, 50)


def covered(curve, at, truth):
    low, high = np.array(curve.interval(at))
    return (low <= truth) & (truth <= high)


def test_a_cycle_joins_up():
    rng = np.random.default_rng(0)
    x = rng.uniform(-24, 60, 200)
    curve = smooth(x, rng.poisson(np.exp(2 + np.sin(np.pi * x / 6))), family="poisson", period=12)
    assert np.all(
        abs(curve(12 * AT).eta - 2 - np.sin(2 * np.pi * AT)) < 3 * np.minimum(curve(12 * AT).se, 0.12)
    )
    assert_allclose(curve(12 * AT + 1.2e9).eta, curve(12 * AT).eta, atol=1e-4)
    before, at_the_cut, after = np.asarray(curve([11.98, 0, 0.02]).eta)
    assert_allclose([at_the_cut - before, after - at_the_cut], 0.02 * np.pi / 6, rtol=0.4)
    assert_allclose(curve(11.999).se, curve(0.001).se, rtol=0.01)
    assert_allclose(curve.effective_dose(np.exp(2.5)).estimate, -24 + 1, atol=0.3)
    assert np.ptp(curve.plot(Figure().subplots()).get_xlim()) < 14


def test_the_months_of_many_years_are_twelve_levels():
    rng, months = np.random.default_rng(1), np.arange(200)
    y = rng.normal(3.0 * (months % 12 == 11), 0.3)
    curve = smooth(1990 + months / 12, y, family="gaussian", period=1)
    assert_allclose(curve(np.arange(12) / 12).mean, 3.0 * (np.arange(12) == 11), atol=0.25)


def test_a_period_and_a_least_bandwidth_are_time_spans_for_dates():
    hours = np.arange(200) * 7
    dates, y = (
        np.datetime64("2024-03-01T00") + hours.astype("m8[h]"),
        np.random.default_rng(2).normal(np.sin(np.pi * hours / 12), 0.2),
    )
    spans = {"period": np.timedelta64(1, "D"), "min_bandwidth": np.timedelta64(4, "h")}
    plain = smooth(hours, y, family="gaussian", period=24, min_bandwidth=4)(hours[:50])
    assert_allclose(smooth(dates, y, family="gaussian", **spans)(dates[:50]).mean, plain.mean, atol=2e-3)


@pytest.mark.parametrize("covariates", [2, 4])
def test_one_cyclic_covariate_among_several(covariates):
    rng = np.random.default_rng(3)
    x, at = rng.uniform(size=(500, covariates)), rng.uniform(0.1, 0.9, (20, covariates))
    at[:, 0] *= 10

    def truth(x):
        return np.cos(2 * np.pi * x[:, 0]) + x[:, 1]

    curve = smooth(x, rng.normal(truth(x), 0.2), family="gaussian", period=[1] + [None] * (covariates - 1))
    assert_allclose(curve(at).mean, truth(at), atol=0.2)
    assert np.all(curve(at).status == Status.OK)


def test_twice_a_period_removes_that_cycle():
    t = np.arange(780.0)
    y = np.random.default_rng(4).normal(t / 400 + np.sin(2 * np.pi * t / 52), 0.2)
    curve = smooth(t, y, family="gaussian", min_bandwidth=104)
    assert_allclose(curve(780 * AT).mean, 780 * AT / 400, atol=0.2)
    assert curve.bandwidth >= 104 and np.all(curve(t).status == Status.OK)


@pytest.mark.slow
def test_correlated_noise_is_covered_given_a_least_bandwidth(optimised):
    t, shares = np.arange(1000.0), []
    for noise in np.random.default_rng(5).normal(size=(60, 1000)):
        y = np.sin(t / 200) + 0.3 * signal.lfilter([1], [1, -0.8], noise)
        shares.append(covered(smooth(t, y, family="gaussian", min_bandwidth=30), 1000 * AT, np.sin(5 * AT)))
    assert np.mean(shares) > 0.9


def test_a_refuted_constraint_is_a_misfit():
    x = np.linspace(0, 1, 200)
    y = np.random.default_rng(6).normal(3 * x, 0.3)
    wrong, right = (smooth(x, y, family="gaussian", monotone=way) for way in ("decreasing", "increasing"))
    assert np.all(wrong(AT).status == Status.MISFIT) and "refute" in wrong.summary()
    assert covered(wrong, AT, 3 * AT).mean() > 0.9 and np.all(right(AT).status == Status.OK)
    assert "contradicted by the data" in wrong.plot(Figure().subplots()).get_legend_handles_labels()[1]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_derivatives_in_y(family, float64):
    rng = np.random.default_rng(7)
    x, direction = rng.uniform(size=(2, 40))
    y = 0.5 + rng.poisson(np.exp(1 + np.sin(7 * x)))

    def total(y):
        estimate = smooth(x, y, family=family)(AT)
        return estimate.mean @ AT + estimate.interval()[1].sum()

    both = jax.jit(jax.value_and_grad(total))
    difference = (both(y + 1e-5 * direction)[0] - both(y - 1e-5 * direction)[0]) / 2e-5
    assert_allclose(both(y)[1] @ direction, difference, rtol=1e-3)


@pytest.mark.parametrize("family", [Student(4.0, 0.2), InformedStudent(4.0, 0.2)])
def test_a_robust_family_ignores_a_gross_value(family):
    rng = np.random.default_rng(8)
    x = rng.uniform(size=200)
    y = 5 * np.sin(7 * x) + 0.2 * rng.standard_t(4, 200) + 1000 * (np.arange(200) == 0)
    curve = smooth(x, y, family=family)
    assert_allclose(curve(AT).mean, 5 * np.sin(7 * AT), atol=0.3)
    assert covered(curve, AT, 5 * np.sin(7 * AT)).mean() > 0.85 and 0.6 < curve.dispersion < 1.5


def test_offsets_that_no_size_can_absorb():
    rng = np.random.default_rng(9)
    x, offset = rng.uniform(size=5000), rng.normal(0, 1.5, 5000)
    binary = smooth(x, rng.binomial(1, expit(offset + 2 * np.sin(7 * x))), offset=offset, family="binomial")
    y = rng.negative_binomial(3, 3 / (3 + np.exp(offset + 2 * np.sin(7 * x))))
    counts = smooth(x, y, exposure=np.exp(offset), family=CompleteNegativeBinomial(3.0))
    for curve in (binary, counts):
        assert np.sqrt(np.mean((curve(AT).eta - 2 * np.sin(7 * AT)) ** 2)) < 0.15
        assert covered(curve, AT, curve.family.mean(np.float32(2 * np.sin(7 * AT)))).mean() > 0.85


def test_a_frequency_table_is_its_rows():
    rng = np.random.default_rng(10)
    age = rng.integers(20, 60, 2000)
    rating = np.clip(np.round(rng.normal(2 + np.sin(age / 8))), 1, 5)
    table, counts = np.unique(np.c_[age, rating], axis=0, return_counts=True)
    rows, weighted = (
        smooth(*columns, weights=weights, family="gaussian")(20 + 39 * AT)
        for columns, weights in [((age, rating), None), (table.T, counts)]
    )
    assert_allclose([weighted.eta, weighted.se], [rows.eta, rows.se], rtol=1e-3)


def test_group_means_with_their_sizes_are_not_interpolated():
    rng = np.random.default_rng(11)
    x, sizes = rng.uniform(size=70), rng.integers(5, 50, 70)
    curve = smooth(x, rng.normal(np.sin(5 * x), sizes**-0.5), weights=sizes, family="gaussian")
    assert curve.effective_df < 12 and 0.6 < curve.dispersion < 1.5


@pytest.mark.parametrize(
    "options, message",
    [
        ({"period": 0}, "`period` is 0, but must be positive"),
        ({"min_bandwidth": np.nan}, "`min_bandwidth` is NaN"),
        ({"period": [1, 2]}, "`period` has 2 values, but `x` has 1 column"),
        ({"period": 2, "monotone": "increasing"}, "A cyclic `x` has no direction"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        smooth([0, 1, 2], [0, 1, 1], family="binomial", **options)
