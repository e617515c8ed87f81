"""The automatic fit, at its defaults and in float32."""

import pickle

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import jaxllq
from jaxllq import Status, smooth

AT = np.linspace(0.05, 0.95, 50)


def draw(seed, n=200):
    rng = np.random.default_rng(seed)
    return rng, rng.uniform(size=n)


def wave(x):
    return np.exp(1 + np.sin(7 * x))


def test_menarche():
    data = jaxllq.datasets.menarche()
    curve = smooth(data.x, data.y, trials=data.trials, family="binomial")
    median = curve.effective_dose(0.5)
    assert abs(median.estimate - 13.007) < 0.05 and 0.15 < median.upper - median.lower < 0.3
    assert "95% interval" in curve.summary() and repr(curve).startswith("Curve(Binomial, rows=25, ")
    assert_array_equal(pickle.loads(pickle.dumps(curve))(13).mean, curve(13).mean)


def test_down_syndrome():
    data = jaxllq.datasets.down_syndrome()
    curve = smooth(data.x, data.y, trials=data.trials, family="binomial")
    assert_allclose(curve([20, 23, 26, 29, 45]).mean, [0.0009] * 4 + [0.03], rtol=0.25)


@pytest.mark.parametrize("copies, family", [(3, "binomial"), (3, "poisson"), (10, "poisson")])
def test_copied_rows(copies, family):
    rng, x = draw(0, 20 if copies > 5 else 50)
    y = rng.poisson(wave(x)) if family == "poisson" else rng.binomial(1, wave(x) / 8)
    once, copied = (
        smooth(x, y, family=family)(AT),
        smooth(x.repeat(copies), y.repeat(copies), family=family)(AT),
    )
    assert np.all(np.abs(copied.eta - once.eta) < once.se)


def test_few_doses_grouped_or_not():
    doses, deaths = np.arange(1.0, 6.0), np.array([1, 4, 9, 17, 19])
    grouped = smooth(doses, deaths, trials=20, family="binomial")(1 + 4 * AT)
    rows = smooth(doses.repeat(20), (np.arange(20) < deaths[:, None]).ravel(), family="binomial")(1 + 4 * AT)
    assert_allclose([rows.eta, rows.se], [grouped.eta, grouped.se], atol=1e-3)
    assert_allclose(grouped.mean, np.interp(1 + 4 * AT, doses, deaths / 20), atol=0.08)


def test_a_far_outlier():
    rng, x = draw(1, 199)
    y = rng.poisson(5 * wave(x))
    curve = smooth(np.r_[x, 1e6], np.r_[y, 3], family="poisson")
    assert_allclose(curve(AT).mean, 5 * wave(AT), rtol=0.25)
    assert curve.bandwidth < 1


@pytest.mark.parametrize("x_scale", ["linear", "log"])
def test_doses_over_decades(x_scale):
    doses, deaths = np.array([0, 0.01, 0.1, 1, 10, 100]), np.array([2, 8, 20, 35, 45, 49])
    curve = smooth(doses, deaths, trials=50, family="binomial", x_scale=x_scale)
    assert_allclose(curve(doses).mean, deaths / 50, atol=0.05)
    assert_allclose(curve.grid(5)[[0, -1]], [0, 100], rtol=1e-5, atol=1e-7 * (x_scale == "linear"))
    found = curve.effective_dose([0.1, 0.55])
    assert 0 < found.estimate[0] < 0.01 and 0.1 < found.estimate[1] < 1
    assert_allclose(curve(found.estimate).mean, [0.1, 0.55], atol=1e-4)


@pytest.mark.slow
def test_overdispersion():
    covered, dispersions, freedoms = [], [], []
    for seed in range(60):
        rng, x = draw(seed)
        curve = smooth(x, rng.negative_binomial(900 / 170, 30 / 200, 200), family="poisson")
        low, high = map(np.asarray, curve.interval(AT))
        covered.append((low < 30) & (high > 30))
        dispersions.append(curve.dispersion), freedoms.append(curve.effective_df)
    assert np.mean(covered) > 0.93 and np.median(freedoms) < 4
    assert_allclose(np.mean(dispersions), 200 / 30, rtol=0.1)


def test_litters_that_differ_widen_the_interval():
    rng, doses = np.random.default_rng(2), np.arange(5.0).repeat(10)
    deaths = rng.binomial(12, expit(doses - 2 + 1.5 * rng.normal(size=50)))
    litters = smooth(doses, deaths, trials=12, family="binomial")
    plain = smooth(doses, rng.binomial(12, expit(doses - 2)), trials=12, family="binomial")
    assert litters.dispersion > 2.5 and litters(2).se > 1.3 * plain(2).se


def test_groups_of_near_copies():
    rng, x = draw(3, 40)
    y = rng.poisson(wave(x))
    near = x.repeat(5) + 1e-4 * rng.normal(size=200)
    curve = smooth(near, y.repeat(5), groups=np.arange(200) // 5, family="poisson")
    assert curve.effective_df < smooth(x, y, family="poisson").effective_df + 2 and curve.dispersion > 3


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_tiny_samples(family, n):
    estimate = smooth([0.2, 0.5, 0.9][:n], [1, 0, 1][:n], family=family)([0.2, 0.5, 100])
    low, high = estimate.interval()
    assert (
        np.all(np.isfinite(estimate.mean))
        and np.all(high - low > 0.5)
        and estimate.status[2] == Status.SPARSE
    )


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_measurements_in_any_unit(family):
    rng, x = draw(4)
    y = wave(x) + 0.3 * rng.normal(size=200) if family == "gaussian" else rng.gamma(1 / 0.09, 0.09 * wave(x))
    curve, scaled = smooth(x, y, family=family), smooth(1.7e9 + 3600 * x, 1e6 * y, family=family)
    assert_allclose(curve(AT).mean, wave(AT), rtol=0.2)
    assert_allclose(curve.dispersion, 0.09, rtol=0.25)
    assert_allclose(scaled.interval(1.7e9 + 3600 * AT), 1e6 * np.array(curve.interval(AT)), rtol=2e-3)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_no_events_bound_the_mean_by_a_few_of_them(family):
    high = smooth(draw(8, 50)[1], np.zeros(50), family=family).interval(AT)[1]
    assert np.all((high > 3 / 50) & (high < 15 / 50))


def test_an_offset_is_an_exposure():
    rng, x = draw(5, 50)
    exposure = rng.lognormal(size=50)
    y = rng.poisson(exposure * wave(x))
    a, b = (
        smooth(x, y, family="poisson", **k)(AT)
        for k in ({"exposure": exposure}, {"offset": np.log(exposure)})
    )
    assert np.all(np.abs(a.eta - b.eta) < 0.01 * a.se)


def test_under_jit_vmap_and_grad():
    rng, x = draw(6, 50)
    ys = rng.poisson(wave(x), (3, 50)) * np.array([1, 1, -1])[:, None]

    @jax.jit
    @jax.vmap
    def run(y):
        curve = smooth(x, y, family="poisson")
        return (
            curve(AT),
            jax.vmap(jax.grad(lambda at: curve(at).mean))(AT),
            curve.effective_dose(3.0).estimate,
        )

    estimates, slopes, doses = run(ys)
    curve = smooth(x, ys[1], family="poisson")
    assert_allclose(estimates.mean[1], curve(AT).mean, rtol=1e-4)
    with jax.enable_x64():  # a step that float32 could take would reach across close rows
        exact = smooth(x, ys[1], family="poisson")
        differences = np.asarray(exact(AT + 1e-7).mean - exact(AT - 1e-7).mean) / 2e-7
    assert_allclose(slopes[1], differences, rtol=0.02, atol=0.02)
    assert_allclose(doses[1], curve.effective_dose(3).estimate, rtol=1e-4)
    assert np.all(estimates.status[2] == Status.INVALID_INPUT) and np.isnan(doses[2])


@pytest.mark.slow
def test_intervals_and_bands_cover_a_peak():
    truth = lambda x: expit(-1.5 + 3 * np.exp(-(((x - 0.5) / 0.12) ** 2)))  # noqa: E731
    pointwise, whole = [], []
    for seed in range(300):
        rng, x = draw(seed)
        curve = smooth(x, rng.binomial(1, truth(x)), family="binomial")
        for results, (low, high) in [(pointwise, curve.interval(AT)), (whole, curve.band(AT))]:
            results.append((np.asarray(low) < truth(AT)) & (truth(AT) < np.asarray(high)))
    assert np.mean(pointwise) >= 0.93 and np.mean(pointwise, 0).min() >= 0.84
    assert np.mean(np.all(whole, 1)) >= 0.92


def test_two_covariates():
    rng = np.random.default_rng(7)
    x, at = rng.uniform(size=(200, 2)) * [1, 50], rng.uniform(0.1, 0.9, (20, 2)) * [1, 50]

    def truth(x):
        return np.exp(2 + np.sin(4 * x[:, 0]) + x[:, 1] / 50)

    curve = smooth(x, rng.poisson(truth(x)), family="poisson")
    assert_allclose(curve(at).mean, truth(at), rtol=0.2)
    assert curve.bandwidth.shape == (2,)
    far = curve([[0.5, 80], [1e6, -1e6]])
    assert np.all(far.status == Status.SPARSE) and np.all(far.se > 0.5) and np.all(np.isfinite(far.mean))
    filled = curve.plot(Figure().subplots()).collections[0]
    assert_allclose([filled.zmin, filled.zmax], [truth(x).min(), truth(x).max()], rtol=0.4)

    curve = smooth(x, rng.poisson(10 * wave(x[:, 0])), family="poisson")
    assert curve.bandwidth[1] / 50 > 5 * curve.bandwidth[0]


@pytest.mark.parametrize("design", ["outlier", "skewed", "constant", "factorial"])
def test_awkward_designs_in_two_covariates(design):
    rng = np.random.default_rng(10)
    u = rng.uniform(size=(200, 2))
    x, truth = u.copy(), 20 * wave(u[:, 0])
    if design == "outlier":
        x[0, 0] = -9999
    elif design == "skewed":
        x = np.exp(8 * u)
    elif design == "constant":
        x[:, 1] = 3
    else:
        x = (3 * u).astype(int)
        truth = np.array([[20.0, 90, 10], [50, 10, 70], [10, 50, 20]])[*x.T]
    covered = []
    for y in rng.poisson(truth, (10, 200)):
        curve = smooth(x, y, family="poisson")
        low, high = curve.interval(x[1:])
        assert np.mean(abs(curve(x[1:]).mean / truth[1:] - 1)) < 0.06 and curve.dispersion < 1.5
        covered.append((low < truth[1:]) & (truth[1:] < high))
    assert np.mean(covered) > 0.85


def test_pooled_boxes_keep_the_dispersion(optimised):
    rng = np.random.default_rng(11)
    x = rng.integers(0, 2, (30_000, 2))
    curve = smooth(x, rng.normal(3.0 * (x[:, 0] != x[:, 1])), family="gaussian")
    assert_allclose(curve.dispersion, 1, rtol=0.05)
    assert_allclose(curve([[0, 0], [0, 1], [1, 0], [1, 1]]).mean, [0, 3, 3, 0], atol=0.05)


def test_intervals_for_noise_stay_among_the_data():
    x = np.linspace(0, 1, 200)
    for y in np.random.default_rng(12).normal(size=(100, 200)):
        low, high = smooth(x, y, family="gaussian").interval(AT)
        assert y.min() < low.min() and high.max() < y.max()


def test_three_covariates_with_many_rows(optimised):
    rng = np.random.default_rng(8)
    x, at = rng.uniform(size=(50_000, 3)), rng.uniform(0.1, 0.9, (20, 3))

    def truth(x):
        return wave(x[:, 0]) * np.exp(x[:, 1] - 2)

    curve = smooth(x, rng.poisson(truth(x)), family="poisson")
    assert_allclose(curve(at).mean, truth(at), rtol=0.1)
    assert curve.rows == 50_000 and curve.dispersion < 1.2


def test_many_rows_keep_their_control_and_their_low_doses():
    rng = np.random.default_rng(9)
    x = np.r_[np.zeros(20), rng.lognormal(0, 3, 20_000)]
    curve = smooth(
        x, rng.binomial(50, 0.05 + 0.9 * x / (x + 1e-3)), trials=50, family="binomial", x_scale="log"
    )
    assert_allclose(curve([0, 1e-4, 1e-3]).mean, [0.05, 0.05 + 0.9 / 11, 0.5], atol=0.03)
    ax = curve.plot(Figure().subplots())
    assert ax.get_xscale() == "symlog" and ax.lines[0].get_xdata()[0] == 0


@pytest.mark.parametrize(
    "change, message",
    [
        ({"weights": [0.3, 0.3, 0.4], "weight_kind": "frequency"}, "`weights` are frequencies"),
        ({"monotone": True}, "`monotone` must be"),
        ({"x_scale": "log10"}, "`x_scale` must be"),
        ({"x_scale": "log"}, '`x` is -1 at row 0.*x_scale="log"'),
        ({"x": np.eye(3), "monotone": "increasing"}, "one covariate"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        smooth(**{"x": [-1, 0, 1], "y": [0, 1, 1], "family": "binomial"} | change)
