"""Bad input gets an error that names the argument and the remedy."""

import jax
import numpy as np
import pytest

from jaxllq import Kernel, Status, fit
from jaxllq.families import Binomial

GOOD = {"x": [0.0, 1.0, 2.0], "y": [0, 1, 1], "at": 1.0, "bandwidth": 2.0, "family": "binomial"}
NAN = float("nan")
TWO = {"x": np.eye(3)[:, :2], "at": [0, 0]}

BAD_VALUES = [
    ({"x": [0, NAN, 2]}, "`x` is NaN at row 1.*Drop that row, or give it weight 0"),
    ({"y": [0, 1, NAN]}, "`y` is NaN at row 2.*Drop that row, or give it weight 0"),
    ({"offset": [0, np.inf, 0]}, "`offset` is inf at row 1"),
    ({"at": NAN}, "`at` is NaN.*finite"),
    ({"bandwidth": 0}, "`bandwidth` is 0.*positive"),
    ({"bandwidth": -1}, "`bandwidth` is -1.*positive"),
    ({"y": [0, 3, 1], "trials": 2}, "`y` is 3 at row 1.*from 0 to `trials`"),
    ({"y": [-1, 1, 1]}, "`y` is -1 at row 0.*labels as 0 and 1"),
    ({"y": [0.2, 0.5, 0.9], "trials": 10}, r"`y` is 0.2 at row 0.*counts successes.*y \* trials"),
    ({"weights": [1, -1, 1]}, "`weights` is -1 at row 1.*at least 0"),
    ({"weights": 0}, "No rows are left: `weights`"),
    ({"trials": [1, -2, 1]}, "`trials` is -2 at row 1"),
    ({"shrinkage": -1}, "`shrinkage` is -1.*at least 0"),
    ({"dispersion": 0}, "`dispersion` is 0.*positive"),
]
BAD_CALLS = [
    ({"y": [0, None, 1]}, "`y` is NaN at row 1"),
    ({"y": np.ma.masked_array([0, 1, 1], [0, 0, 1])}, "`y` is NaN at row 2"),
    ({"y": [0, -2, 1], "family": "poisson"}, "`y` is -2 at row 1.*at least 0"),
    ({"family": "gaussian", "y": 1e9 + np.array([1, 20, 3])}, "`y` varies by 19.*Subtract its level"),
    ({"family": "gaussian", "y": [0, 1e20, 0]}, "float32 cannot hold"),
    ({"family": "gamma"}, "`y` is 0 at row 0.*positive"),
    ({"family": "poisson", "exposure": [1, 0, 1]}, "`y` is 1 at row 1.*`exposure` is 0"),
    ({"y": [0, 1]}, r"`y` has shape \(2,\), but `x` has length 3"),
    ({"y": np.ones((3, 2))}, "jax.vmap over `y`"),
    ({"x": [], "y": []}, "`x` is empty"),
    ({"x": [[0], [1, 2], [3]]}, "`x` is ragged"),
    ({"family": "logistic"}, "`family` must be one of 'binomial', 'poisson'"),
    ({"kernel": "box"}, "`kernel` must be one of 'tricube'"),
    ({"degree": 4}, "`degree` must be 0, 1, 2 or 3"),
    ({"degree": 1.5}, "`degree` must be 0, 1, 2 or 3"),
    ({"family": "poisson", "trials": 2}, "`trials` does not apply to the Poisson family. Use `exposure`"),
    ({"exposure": 2}, "`exposure` does not apply to the Binomial family. Use `trials`"),
    ({"at": [0, 1, 2], "bandwidth": [1, 2]}, r"bandwidth\[:, None\]"),
    ({"shrinkage": [1, 2]}, "`shrinkage` must be one number"),
    (TWO | {"at": [0, 0, 0]}, r"at.reshape\(-1, 2\)"),
    (TWO | {"bandwidth": [[1], [2]]}, "`bandwidth` has shape.*last axis must have length 2"),
    ({"x": [[0], [1], [2]], "at": [0, 1]}, r"at.reshape\(-1, 1\)"),
]


@pytest.mark.parametrize("change, message", BAD_VALUES + BAD_CALLS)
def test_bad_values(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**GOOD | change)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"y": ["no", "yes", "yes"]}, "`y` must hold real numbers, but holds text"),
        ({"x": np.array(["1", 2, 3], object)}, "`x` must hold real numbers, but holds text"),
        ({"x": [1j, 2, 3]}, "`x` must hold real numbers"),
        ({"bandwidth": None}, "`bandwidth` must hold real numbers"),
        ({"family": Binomial}, "`family` must be one of.*instance"),
        ({"kernel": np.cos}, "or a Kernel instance"),
    ],
)
def test_bad_kinds(change, message):
    with pytest.raises(TypeError, match=message):
        fit(**GOOD | change)


def test_concrete_arguments_are_checked_under_a_transformation():
    with pytest.raises(ValueError, match="`y` is NaN at row 2"):
        jax.grad(lambda h: fit(**GOOD | {"y": [0, 1, NAN], "bandwidth": h}).mean)(1.0)
    with pytest.raises(ValueError, match="`bandwidth` is -1"):
        jax.jit(lambda y: fit(**GOOD | {"y": y, "bandwidth": -1}).mean)(np.ones(3))


def test_traced_bad_values_give_nan_and_spare_their_neighbours():
    good = {name: GOOD[name] for name in ("x", "y", "at", "bandwidth")}
    good |= dict.fromkeys(("trials", "weights", "offset"), np.ones(3)) | {"shrinkage": 1, "dispersion": 1}
    cases = [good] + [good | change for change, _ in BAD_VALUES]
    stacked = {k: np.array([np.broadcast_to(c[k], np.shape(good[k])) for c in cases], float) for k in good}
    result = jax.jit(jax.vmap(lambda arguments: fit(**arguments, family="binomial")))(stacked)
    assert np.all(result.status[1:] == Status.INVALID_INPUT)
    assert np.all(
        np.isnan([result.mean[1:], result.se[1:], result.interval()[0][1:], result.derivative()[1:]])
    )
    np.testing.assert_allclose(result.mean[0], fit(**good, family="binomial").mean, rtol=1e-5)


def test_methods_and_constructors():
    result = fit(**GOOD)
    for call, message in [
        (lambda: result.interval(95), "`level` is 95.*0.95"),
        (lambda: result.derivative(2), "`order`.*higher `degree`"),
        (lambda: result.derivative(scale="response"), "`scale` must be 'mean' or 'link'"),
        (lambda: Binomial("log"), "`link` must map onto"),
        (lambda: Binomial("logistic"), "`link` must be one of"),
        (lambda: Kernel(np.cos, support=0), "`support` must be positive"),
        (lambda: fit(**GOOD, kernel=Kernel(lambda u: u**2)), "positive at 0"),
        (lambda: fit(**GOOD, kernel=Kernel(lambda u: 1 - u**2, support=2)), "never negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
