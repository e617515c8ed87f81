"""Dates and time spans are days."""

import datetime
import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxllq
from jaxllq import fit, smooth

RNG = np.random.default_rng(0)
START, DAY = np.datetime64("2024-02-01"), np.timedelta64(1, "D")
DAYS = np.r_[0, RNG.integers(0, 120, 17)]
DATES, Y = START + DAYS * DAY, RNG.poisson(2 + DAYS / 6)
COUNTS = {"family": "poisson"}
TIMES = {
    "numpy": lambda v: v,
    "nanoseconds": lambda v: v.astype("M8[ns]"),
    "dates": lambda v: v.tolist(),
    "datetimes": lambda v: v.astype("M8[s]").tolist(),
    "pandas": pd.Series,
    "timestamps": lambda v: list(pd.DatetimeIndex(v)),
    "periods": lambda v: pd.DatetimeIndex(v).to_period("D"),
    "zone": lambda v: pd.Series(v).dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
    "arrow": lambda v: pd.Series(v.tolist(), dtype="date32[pyarrow]"),
    "polars": pl.Series,
    "polars zone": lambda v: pl.Series(v).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Asia/Tokyo"),
    "spans": lambda v: pd.Series(v - START),
    "polars spans": lambda v: pl.Series((v - START).astype("m8[ms]")),
}


@pytest.mark.parametrize("convert", TIMES.values(), ids=TIMES)
def test_the_same_as_days(convert):
    expected, x = fit(DAYS, Y, DAYS[3:6], 42, **COUNTS), convert(DATES)
    for span in (42 * DAY, np.timedelta64(6, "W"), datetime.timedelta(42), pd.Timedelta(hours=1008)):
        result = fit(x, Y, convert(DATES[3:6]), span, **COUNTS)
        assert_array_equal([result.mean, result.derivative()], [expected.mean, expected.derivative()])
    assert fit(x, Y, next(iter(convert(DATES[3:]))), span, **COUNTS).mean == expected.mean[0]
    with pytest.raises(ValueError, match="`x` is NaN at row 4"):
        fit(convert(np.where(np.arange(18) == 4, np.datetime64("NaT", "D"), DATES)), Y, x, span, **COUNTS)


def test_nanoseconds_and_times_of_day_keep_their_digits():
    expected, tick = fit(DAYS, Y, DAYS, 42, **COUNTS).mean, np.timedelta64(1, "ns")
    x = np.datetime64("2024-02-01T17:31:05.123456789") + DAYS * tick
    assert_allclose(fit(x, Y, x, 42 * tick, **COUNTS).mean, expected, rtol=1e-5)
    x = [datetime.time(9 + minute // 60, minute % 60) for minute in DAYS]
    assert_allclose(fit(x, Y, x, np.timedelta64(42, "m"), **COUNTS).mean, expected, rtol=1e-5)


def test_bandwidths_come_back_as_time_spans():
    for call in (
        lambda x: jaxllq.nearest_neighbor_bandwidth(x, x, 0.4),
        lambda x: jaxllq.select_bandwidth(x, Y, degree=0, **COUNTS),
    ):
        assert_allclose(call(DATES) / DAY, call(DAYS), rtol=1e-6)
    spans = np.array([[30], [60]])
    scores = jaxllq.cv_score(DATES, Y, spans * DAY, **COUNTS)
    assert_array_equal(scores, jaxllq.cv_score(DAYS, Y, spans, **COUNTS))


def test_pseudo_data_are_dates():
    dated = jaxllq.pseudo_data(DATES, Y > 9, 9 * DAY, bounds=(START - 5 * DAY, datetime.date(2024, 6, 1)))
    plain = jaxllq.pseudo_data(DAYS, Y > 9, 9, bounds=(-5, 121))
    assert dated.count == plain.count > 0
    assert_array_equal(dated.x[:18], DATES)
    assert_allclose((dated.x - START) / DAY, plain.x, atol=1e-9)


def test_a_curve_answers_in_dates(compilations):
    plain = smooth(DAYS, Y, **COUNTS)
    means, doses = plain(DAYS).mean, plain.effective_dose([10, 3, 500])
    compilations.clear()
    curve = pickle.loads(pickle.dumps(smooth(pd.Series(DATES, name="day"), pl.Series("n", Y), **COUNTS)))
    assert_array_equal(curve(DATES).mean, means)
    dated = curve.effective_dose([10, 3, 500])
    assert not compilations
    for name in ("estimate", "lower", "upper"):
        expected = np.where(np.isinf(getattr(doses, name)), np.nan, getattr(doses, name))
        assert_allclose((getattr(dated, name) - START) / DAY, expected, atol=1e-9)
    assert np.isnat(dated.estimate[2]) and not dated.reached[2]
    assert_allclose(np.r_[dated.se, curve.bandwidth] / DAY, np.r_[doses.se, plain.bandwidth], rtol=1e-6)
    assert abs(curve.grid()[0] - START) < np.timedelta64(1, "s") and "2024-02-01" in curve.summary()
    assert_allclose(jax.jit(lambda curve: curve(DATES).mean)(curve), means, rtol=1e-6)
    other = smooth(pd.Series(DATES + 5 * DAY, name="later"), pl.Series("m", Y), **COUNTS)
    assert jax.tree.structure(other) == jax.tree.structure(curve)  # so they stack, and share programs
    zoned = smooth(pd.DatetimeIndex(DATES).tz_localize("Asia/Tokyo"), Y, **COUNTS)
    assert "2024-02-01" in zoned.summary()
    with pytest.raises(TypeError, match="date or a time span, which JAX cannot trace"):
        jax.eval_shape(lambda curve: curve.bandwidth, curve)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_date_beside_a_number(frame):
    other = np.arange(18) % 5
    x, array = frame({"day": DATES, "other": other}), np.c_[DAYS, other]
    expected = fit(array, Y, array, [50, 3], degree=0, **COUNTS).mean
    assert_array_equal(fit(x, Y, x, [50 * DAY, 3], degree=0, **COUNTS).mean, expected)
    assert fit(x, Y, (DATES[2], 2), (50 * DAY, 3), degree=0, **COUNTS).mean == expected[2]
    widths, plain = (jaxllq.nearest_neighbor_bandwidth(v, v, 0.6) for v in (x, array))
    assert_allclose(*(fit(v, Y, v, h, degree=0, **COUNTS).mean for v, h in ((x, widths), (array, plain))))
    for bandwidth in (3, [50, 3], 50 * DAY):
        with pytest.raises(TypeError, match="so `bandwidth` must be"):
            fit(x, Y, x, bandwidth, **COUNTS)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"bandwidth": 30}, "`x` holds dates, so `bandwidth` must be a time span"),
        ({"bandwidth": -DAY}, "`bandwidth` is -1.*positive"),
        ({"bandwidth": "30D"}, "`bandwidth`.*text"),
        ({"bandwidth": [20 * DAY, 20]}, "`bandwidth` mixes"),
        ({"at": 3}, "`at` must be dates"),
        ({"at": DAY}, "`at` must be dates.*not time spans"),
        ({"x": DAYS}, "`x` holds numbers, so `at` must be numbers"),
        ({"x": [START, 3.5] * 9}, "`x` mixes"),
        ({"exposure": DAYS * DAY}, "`exposure`.*time spans. Convert"),
        ({"x": TIMES["zone"](DATES), "at": datetime.datetime(2024, 3, 1)}, "Only one.*time zone"),
        ({"x": pl.Series(DATES), "at": TIMES["polars zone"](DATES)}, "Only one.*time zone"),
    ],
)
def test_refusals(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**{"x": DATES, "y": Y, "at": START, "bandwidth": 30 * DAY} | COUNTS | change)


def test_dates_have_no_logarithm():
    with pytest.raises(ValueError, match="Subtract a starting date"):
        smooth(DATES, Y, x_scale="log", **COUNTS)
