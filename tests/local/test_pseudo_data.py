import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxllq import Status, fit, nearest_neighbor_bandwidth, pseudo_data

X, Y = np.array([0.1, 0.35, 0.7, 0.75]), np.array([0, 1, 0, 1])
ADDED = np.array([0.05, 0.1625, 0.225, 0.2875, 0.35 + 0.35 / 3, 0.35 + 0.7 / 3, 0.8125, 0.875, 0.9375])


def added(data, n=4):
    return (np.asarray(column)[n : n + data.count] for column in (data.x, data.y))


@pytest.mark.parametrize("method", ["constant", "midpoint", "linear", "nearest_pilot", "fixed_pilot"])
def test_worked_example(method):
    data = pseudo_data(X, Y, 0.2, method=method, bounds=(0, 1))
    expected = {
        "constant": lambda: 0.5,
        "midpoint": lambda: [0, 0.5, 0.5, 0.5, 0.5, 0.5, 1, 1, 1],
        "linear": lambda: np.interp(ADDED, X, Y),
        "nearest_pilot": lambda: (
            fit(X, Y, ADDED, nearest_neighbor_bandwidth(X, ADDED, 0.2), family="binomial").mean
        ),
        "fixed_pilot": lambda: fit(X, Y, ADDED, 0.2, family="binomial").mean,
    }
    x, y = added(data)
    assert_allclose(x, ADDED, atol=1e-6)
    assert_allclose(y, expected[method](), atol=1e-5)
    assert_array_equal([data.x[:4], data.y[:4]], [X, Y])
    assert_array_equal(data.weights, np.arange(20) < 13)


@given(
    x=st.lists(st.floats(0, 1) | st.integers(0, 10).map(lambda k: k / 10), min_size=1, max_size=20),
    bandwidth=st.floats(0.11, 1) | st.sampled_from([0.15, 0.2, 0.3]),
    r=st.floats(1, 5) | st.integers(1, 5),
)
def test_every_window_holds_r_rows(x, bandwidth, r, float64):
    data = pseudo_data(x, np.zeros(len(x)), bandwidth, r=r, bounds=(0, 1))
    rows = data.x[data.weights > 0]
    # The count changes only where a row enters or leaves.
    at = np.clip(np.r_[0, 1, rows - bandwidth, rows + bandwidth], 0, 1)
    assert np.all(np.sum(np.abs(rows - at[:, None]) < bandwidth - 1e-14, 1) >= int(r))


def test_order_ties_grouping_padding_and_origin_do_not_matter():
    options = {"bandwidth": 0.2, "method": "linear"}
    x, y = added(pseudo_data(X, [1, 2, 0, 1], trials=[4, 2, 1, 3], **options))
    assert_allclose(y, np.interp(x, X, [0.25, 1, 0, 1 / 3]), atol=1e-6)
    rows = 1.7e9 + np.array([0.75, 0.1, 0.5, 0.35, 0.1, np.nan, 0.7, 0.75])
    loose = pseudo_data(rows, [1, 0, 1, 1, 1, np.nan, 0, 0], weights=[1, 3, 0, 2, 1, 0, 1, 2], **options)
    loose_x, loose_y = added(loose, 8)
    assert_allclose([loose_x - 1.7e9, loose_y], [x, y], atol=1e-5)


def test_traced_bandwidth():
    def curve(x, bandwidth):
        data = pseudo_data(x, Y, bandwidth, method="fixed_pilot", bounds=(0, 1), min_bandwidth=0.2)
        result = fit(
            data.x, data.y, 0.5, bandwidth, trials=data.trials, weights=data.weights, family="binomial"
        )
        return result.mean, (data.count, result.status)

    xs, bandwidths = np.array([X, X, X, X + 0.5]), np.array([0.2, 0.32, 0.05, 0.3])
    (means, (counts, status)), slopes = jax.jit(jax.vmap(jax.value_and_grad(curve, 1, has_aux=True)))(
        xs, bandwidths
    )
    assert_array_equal(counts, [9, 7, -1, -1])
    assert_allclose(means[:2], [curve(X, h)[0] for h in (0.2, 0.32)], atol=1e-6)
    assert_allclose(slopes[1], (curve(X, 0.321)[0] - curve(X, 0.319)[0]) / 0.002, rtol=0.01)
    assert np.all(np.isnan(means[2:])) and np.all(status[2:] == Status.INVALID_INPUT)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"bounds": (0.2, 1)}, "`x` is 0.1 at row 0.*Widen"),
        ({"bounds": (1, 0)}, "`bounds` must be two finite numbers"),
        ({"min_bandwidth": 0.5}, "Lower `min_bandwidth`"),
        ({"method": "M1"}, "`method` must be one of 'constant'"),
        ({"r": 0}, "`r` is 0"),
        ({"bandwidth": [0.1, 0.2]}, "`bandwidth` must be one number"),
        ({"bandwidth": 1e-12}, "Check its unit"),
        ({"x": np.eye(4)}, "one covariate"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        pseudo_data(**{"x": X, "y": Y, "bandwidth": 0.2} | change)


def test_static_arguments_are_required_when_traced():
    with pytest.raises(ValueError, match="`min_bandwidth` is required"):
        jax.jit(lambda h: pseudo_data(X, Y, h))(0.2)
    with pytest.raises(ValueError, match="Pass bounds"):
        jax.jit(lambda x: pseudo_data(x, Y, 0.2))(X)
