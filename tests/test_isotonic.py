import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from jaxllq import isotonic
from jaxllq.solver.planning import as_accelerator


@pytest.fixture(autouse=True, params=["usual", "accelerator"])
def plan(request):
    with as_accelerator(request.param == "accelerator"):
        yield


@given(
    rows=st.lists(
        st.tuples(st.floats(-9, 9) | st.integers(0, 2), st.floats(0.01, 9)), min_size=1, max_size=20
    ),
    increasing=st.booleans(),
)
def test_equals_scipy(rows, increasing, precision):
    y, weights = np.array(rows).T
    expected = isotonic_regression(y, weights=weights, increasing=increasing).x
    result = np.asarray(isotonic(y, weights=weights, increasing=increasing))
    assert_allclose(result, expected, atol=1e-5 if precision == "float32" else 1e-13)
    assert np.all(np.diff(result if increasing else -result) >= 0)


def test_a_million_rows_under_vmap(optimised):
    """The second sequence pools one row at a time, which takes naive methods quadratic time."""
    ramp = np.linspace(0, 1, 10**6)
    ys = np.stack([ramp + np.random.default_rng(0).normal(size=10**6), np.r_[ramp[1:], -1e5]])
    assert_allclose(jax.jit(jax.vmap(isotonic))(ys), [isotonic_regression(y).x for y in ys], atol=1e-3)


def test_gradient_averages_within_blocks():
    y, weights = np.array([1.0, 4, 2, 5]), np.array([1.0, 1, 3, 1])
    by_y, by_weight = jax.grad(lambda y, w: isotonic(y, weights=w)[1], (0, 1))(y, weights)
    assert_allclose(by_y, [0, 0.25, 0.75, 0])
    assert_allclose(by_weight, [0, 1.5 / 4, -0.5 / 4, 0])


def test_absent_rows_and_bad_input():
    y = np.array([np.nan, 3, np.nan, 1, 5, -np.inf])
    assert_allclose(isotonic(y, weights=np.isfinite(y)), [2, 2, 2, 2, 5, 5])
    assert np.all(np.isnan(jax.jit(isotonic)(y)))
    for arguments, message in [
        ({"y": y}, "`y` is NaN at row 0"),
        ({"y": [1, 2], "weights": [1, -1]}, "`weights` is -1 at row 1"),
        ({"y": [1, 2], "weights": 0}, "positive weight"),
        ({"y": np.eye(2)}, "jax.vmap"),
    ]:
        with pytest.raises(ValueError, match=message):
            isotonic(**arguments)
