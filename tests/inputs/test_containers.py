"""Columns and frames of pandas and polars give what plain arrays give."""

import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import jaxllq
from jaxllq import fit

RNG = np.random.default_rng(0)
X, Z, Y = RNG.integers(0, 30, 18), RNG.normal(size=18), RNG.uniform(size=18) < 0.5
BINARY = {"family": "binomial"}
COLUMNS = {
    "any index": lambda v: pd.Series(v, index=RNG.choice(10**6, len(v), replace=False)),
    "nullable": lambda v: pd.Series(v).convert_dtypes(),
    "arrow": lambda v: pd.Series(v).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda v: pd.Series(v, dtype="category"),
    "objects": lambda v: pd.Series(v, dtype=object),
    "polars": pl.Series,
    "decimal": lambda v: pl.Series([None if item is None else decimal.Decimal(int(item)) for item in v]),
}
CALLS = {
    "fit": lambda x, y, w: fit(x, y, x, 9, weights=w, **BINARY).mean,
    "one_step": lambda x, y, w: jaxllq.one_step(x, y, x, 9, trials=w, **BINARY).mean,
    "leave_one_out": lambda x, y, w: jaxllq.leave_one_out(x, y, 9, groups=w, **BINARY).mean,
    "neighbors": lambda x, y, w: jaxllq.nearest_neighbor_bandwidth(x, x, 0.5, weights=w),
    "pseudo_data": lambda x, y, w: jaxllq.pseudo_data(x, y, 3, method="linear", trials=w).y,
    "isotonic": lambda x, y, w: jaxllq.isotonic(y, weights=w),
    "table": lambda x, y, w: jaxllq.cell_probabilities(x, 0.3).probabilities,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_columns(call):
    arrays = X, Y, 1 + X % 3
    for column in COLUMNS.values():
        assert_array_equal(call(*map(column, arrays)), call(*arrays))


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_missing_value_is_refused_by_row_unless_it_has_no_weight(column):
    good = {"x": [0, 1, 2, 3], "y": [True, False, True, True], "groups": [5, 5, 6, 7]}
    for name, values in good.items():
        holed = good | {name: column([*values[:2], None, values[3]]), "bandwidth": 9} | BINARY
        with pytest.raises(ValueError, match=f"`{name}` is NaN at row 2"):
            jaxllq.leave_one_out(**holed)
        holed, whole = (jaxllq.leave_one_out(**data, weights=[1, 1, 0, 1]) for data in (holed, holed | good))
        assert_array_equal(holed.mean, whole.mean)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    x, array = frame({"dose": X, "age": Z}), np.c_[X, Z]
    expected = fit(array, Y, array, [20, 2], degree=0, **BINARY).mean
    for at in (x, array, frame({"note": ["a"] * 18, "age": Z, "dose": X})):
        for bandwidth in ([20, 2], pd.Series({"age": 2, "dose": 20})):
            assert_array_equal(fit(x, frame({"y": Y}), at, bandwidth, degree=0, **BINARY).mean, expected)
    with pytest.raises(ValueError, match="`at` needs one column named 'age'"):
        fit(x, Y, frame({"dose": X, "years": Z}), 2, **BINARY)
    with pytest.raises(ValueError, match="`at` is a frame of 2"):
        fit(x["dose"], Y, x, 2, **BINARY)
    with pytest.raises(TypeError, match=r"`x\['site'\]`.*holds text"):
        fit(frame({"dose": X, "site": ["a"] * 18}), Y, [0, 0], 2, **BINARY)
    with pytest.raises(ValueError, match="`x` is NaN at row 1"):
        fit(frame({"dose": [1, 2], "old": [True, None]}), [0, 1], [0, 0], 2, **BINARY)


@pytest.mark.parametrize("column", [pd.Series, pd.Categorical, pl.Series])
def test_digits_in_text_are_not_read_as_numbers(column):
    with pytest.raises(TypeError, match="`y` must hold real numbers, but holds text"):
        fit([0, 1], column(["0", "1"]), 0, 1, **BINARY)


def test_a_column_keeps_its_precision(float64):
    assert fit(np.float32(X), pd.Series(1.0 * Y), 3, 9, degree=0, **BINARY).mean.dtype == np.float64


def test_a_tally_is_not_taken_for_a_table():
    tally = pd.Series([0, 1, 1, 4, 4, 4, 5]).value_counts()
    for counts in (tally, tally.sort_index()):
        with pytest.raises(ValueError, match="value_counts"):
            jaxllq.cell_probabilities(counts)
    table = jaxllq.cell_probabilities(tally.reindex(range(6), fill_value=0), 0.3)
    np.testing.assert_allclose(table.frequencies, np.array([1, 2, 0, 0, 3, 1]) / 7, rtol=1e-6)


def test_importing_needs_no_extra():
    script = "import sys, jaxllq; print({'matplotlib', 'pandas', 'polars', 'sklearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
