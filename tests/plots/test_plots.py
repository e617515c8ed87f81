"""What the plots draw, read back from their Axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose

import jaxllq
from jaxllq import smooth
from tests.smoothing.test_noise import R

plt.switch_backend("agg")
MENARCHE = jaxllq.datasets.menarche()


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")


def drawn(ax, label):
    handles, labels = ax.get_legend_handles_labels()
    return handles[labels.index(label)]


def extent(artist):
    corners = np.vstack([path.vertices for path in artist.get_paths()])
    return np.array([corners.min(0), corners.max(0)]).T


def test_a_curve_with_its_interval_data_and_doses(ax):
    curve = smooth(pd.Series(MENARCHE.x, name="age"), MENARCHE.y, trials=MENARCHE.trials, family="binomial")
    assert curve.plot(ax, level=0.8, label="girls") is ax and curve.plot() is not ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "probability")
    x, mean = drawn(ax, "girls").get_data()
    assert_allclose(mean, curve(x).mean)
    low, high = curve.interval(x, 0.8)
    assert_allclose(extent(drawn(ax, "80% interval"))[1], [low.min(), high.max()])
    dots = drawn(ax, "data")
    assert_allclose(dots.get_offsets(), np.c_[MENARCHE.x, MENARCHE.y / MENARCHE.trials], rtol=1e-6)
    assert np.corrcoef(dots.get_sizes(), MENARCHE.trials)[0, 1] > 0.999

    doses = curve.effective_dose([0.5, 1e-9])
    assert doses.plot(ax) is ax
    assert_allclose(drawn(ax, "effective dose").get_xydata(), [[doses.estimate[0], 0.5]])
    assert_allclose(drawn(ax, "not reached").get_ydata(), 1e-9, rtol=1e-6)


def test_binary_rows_are_pooled_and_a_gap_is_shaded(ax):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 0.3, 24), rng.uniform(0.7, 1, 24)]
    y = rng.uniform(size=48) < 0.2 + 0.6 * x
    smooth(x, y, family="binomial").plot(ax)
    dots = drawn(ax, "data, pooled")
    assert_allclose(np.average(dots.get_offsets(), 0, dots.get_sizes()), [x.mean(), y.mean()], rtol=1e-5)
    assert np.all(abs(dots.get_offsets()[:, 0] - 0.5) > 0.2)
    assert_allclose(np.sort(ax.lines[-1].get_xdata()), np.sort(x))  # the rug
    assert_allclose(extent(drawn(ax, "sparse data"))[0], [x[:24].max(), x[24:].min()], atol=0.01)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_are_drawn_as_dates(ax, zone):
    x = pd.date_range("2024-03-01", periods=18, freq="h", tz=zone)
    curve = smooth(x, np.arange(18) * 3, exposure=3, family="poisson")
    curve.effective_dose(8).plot(curve.plot(ax))
    assert_allclose(drawn(ax, "data").get_offsets(), np.c_[dates.date2num(x), np.arange(18)], atol=1e-5)
    ticks = dict(zip((label.get_text() for label in ax.get_xticklabels()), ax.get_xticks(), strict=True))
    assert ticks["12:00"] == pytest.approx(dates.date2num(x[12]), abs=1e-6)


def test_a_score(ax):
    spans = np.array([40, 10, 20, 5], "m8[D]")
    assert jaxllq.plot_score(spans, [3, 2, 1, np.inf], ax) is ax
    assert_allclose(ax.lines[0].get_xydata(), [[5, np.nan], [10, 2], [20, 1], [40, 3]])
    assert_allclose(drawn(ax, "lowest at 20 days").get_xydata(), [[20, 1]])
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "bandwidth (days)")
    with pytest.raises(ValueError, match="one value for each of the 4"):
        jaxllq.plot_score(spans, 1.0, ax)


def test_tables(ax):
    counts = np.array([0, 1, 0, 2, 3, 1, 0, 2, 0, 1, 4, 0])
    table = jaxllq.cell_probabilities(counts, 0.4)
    assert table.plot(ax, cells=10 * np.arange(12)) is ax
    assert_allclose(drawn(ax, "smoothed").get_xydata(), np.c_[10 * np.arange(12), table.probabilities])
    assert_allclose(extent(drawn(ax, "frequency")), [[-5, 115], [0, 4 / 14]], rtol=1e-6)

    table = jaxllq.cell_probabilities(pd.DataFrame(counts.reshape(3, 4)), 0.8, degree=0, normalize=False)
    ax = table.plot()
    assert_allclose(ax.images[0].get_array(), table.probabilities)
    assert_allclose(ax.collections[0].get_offsets(), np.argwhere(counts.reshape(3, 4))[:, ::-1], atol=1e-9)


def test_a_row_of_tiny_exposure_does_not_set_the_axis(ax):
    rows = R["flchain"]
    curve = smooth(**rows, family="poisson")
    curve.plot(ax)
    assert ax.get_ylim()[1] < 3 * curve(95).mean + 1 < max(np.divide(rows["y"], rows["exposure"]))
    assert len(drawn(ax, "above the picture").get_xdata())


def test_a_designed_experiment_is_not_shaded(ax):
    smooth(**R["rotifer"], family="binomial").plot(ax)
    assert "sparse data" not in ax.get_legend_handles_labels()[1]


def test_a_covariate_with_two_values_gives_two_curves(ax):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"treated": np.arange(200) % 2, "age": rng.uniform(size=200)})
    curve = smooth(frame, rng.normal(frame.age + frame.treated, 0.2), family="gaussian")
    curve.plot(ax)
    for value in (0, 1):
        age, mean = drawn(ax, f"treated = {value}").get_data()
        assert_allclose(mean, curve(np.c_[value + 0 * age, age]).mean)
    assert ax.get_xlabel() == "age" and curve.plot_residuals().get_xlabel() == "fitted mean"


def test_residuals(ax):
    curve = smooth(MENARCHE.x, MENARCHE.y, trials=MENARCHE.trials, family="binomial")
    assert curve.plot_residuals(ax, kind="pearson") is ax
    assert_allclose(ax.collections[0].get_offsets(), np.c_[MENARCHE.x, curve.residuals("pearson")], rtol=1e-6)
