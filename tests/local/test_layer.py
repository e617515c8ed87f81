"""`local_mean` against its objective maximised by SciPy, and on inputs that break attention."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from jaxllq import families, local_mean

RNG = np.random.default_rng(0)
X, AT, H = RNG.normal(size=(2, 30, 3)), RNG.normal(size=(2, 4, 3)), RNG.uniform(0.8, 2, (4, 3))
MASK = RNG.uniform(size=(2, 4, 30)) < 0.8
LABELS = np.eye(3)[np.argmax(X + RNG.normal(size=X.shape), -1)]
CASES = {  # the response, what is fitted to, the log-likelihood, and the mean
    "gaussian": (X**2, X**2, lambda eta, y: -((y - eta) ** 2) / 2, lambda eta: eta),
    "poisson": (3 * LABELS, 3 * LABELS + 1e-6, lambda eta, y: y * eta - np.exp(eta), np.exp),
    "binomial": (
        LABELS,
        LABELS + 1e-6 * (0.5 - LABELS),
        lambda eta, y: y * eta - np.logaddexp(0, eta),
        expit,
    ),
    "multinomial": (
        LABELS,
        LABELS + 1e-6 * (1 / 3 - LABELS),
        lambda eta, y: y * log_softmax(eta, 1),
        softmax,
    ),
}


def by_scipy(family, degree, context, point):
    _, y, log_likelihood, mean = CASES[family]
    u = (X[context] - AT[context, point]) / H[point]
    weight = softmax(np.where(MASK[context, point], -np.sum(u**2, 1) / 2, -np.inf))
    z = np.c_[np.ones(30), u][:, : 1 + 3 * degree]

    def loss(beta):
        beta = beta.reshape(-1, 3)
        return 0.01 * np.sum(beta[1:] ** 2) / 2 - weight @ log_likelihood(z @ beta, y[context]).sum(1)

    return mean(minimize(loss, np.zeros(3 * z.shape[1]), jac="3-point", tol=1e-9).x[:3])


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("family", CASES)
def test_it_maximises_its_objective(family, degree):
    expected = [[by_scipy(family, degree, *each) for each in np.ndindex(2, 4)]]
    fitted = local_mean(X, CASES[family][0], AT, H, family=family, degree=degree, mask=MASK)
    assert_allclose(fitted, np.reshape(expected, (2, 4, 3)), rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("family", ["gaussian", pytest.param("multinomial", marks=pytest.mark.slow)])
def test_derivatives(family, float64):
    def layer(x, y, at, h, ridge):
        return local_mean(x, softmax_of(y), at, h, family=family, ridge=ridge, mask=MASK[0])

    softmax_of = functools.partial(jax.nn.softmax, axis=-1)
    check_grads(jax.jit(layer), (X[0], LABELS[0], AT[0], H, 0.05), 2, atol=1e-4, rtol=1e-4, eps=1e-5)


@pytest.mark.parametrize(
    "family, d", [("gaussian", 64), ("multinomial", 8), pytest.param("binomial", 64, marks=pytest.mark.slow)]
)
def test_finite_where_the_rows_say_little(family, d):
    x = np.random.default_rng(1).normal(size=(20, d))
    y = np.eye(2)[1 * (x[:, 0] > 0)]  # separated

    @jax.jit
    def gradient(x, at, h, mask):
        def first(*inputs):
            means = local_mean(*inputs, family=family, mask=mask)
            return means[:, 0].sum(), means

        return jax.grad(first, (0, 1, 2, 3), has_aux=True)(x, y, at, h)

    seen = np.ones((3, 20), bool)
    for h in (1e-25, 1e-6, 0.01, 1.0, 1e6):
        for rows, at in [
            (x, x[:3]),
            (x, x[:3] + 0.3),
            (x, x[:3] + 1e4),
            (0 * x, 0 * x[:3]),
            (np.round(x), 0 * x[:3]),
        ]:
            assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(rows, at, h, seen))), h
    assert_allclose(gradient(x, x[:3] + 0.01, 1e-6, seen)[1], y[:3], atol=1e-4)
    assert_allclose(gradient(0 * x, 0 * x[:3], 1.0, seen)[1], np.tile(y.mean(0), (3, 1)), atol=1e-4)
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradient(x, x[:3], 1.0, ~seen)))


def test_hidden_rows_have_no_effect_and_bad_ones_do():
    hidden = MASK & (np.arange(30) > 0)
    spoilt = np.where(np.arange(30)[:, None] > 0, X, np.nan)
    layer = functools.partial(local_mean, at=AT, bandwidth=H, family="gaussian")
    assert_allclose(layer(spoilt, spoilt**2, mask=hidden), layer(X, X**2, mask=hidden), atol=0)
    traced = jax.jit(layer)(spoilt, X**2, mask=MASK)
    assert np.array_equal(np.isnan(traced).any(-1), MASK[..., 0]) and not MASK[..., 0].all()
    with pytest.raises(ValueError, match="`x` is NaN at index 0, 0, 0"):
        layer(spoilt, X**2, mask=MASK)


def test_broadcasting_precisions_and_origins():
    layer = functools.partial(local_mean, family="gaussian")
    fitted = layer(X[:, None], X[0] ** 2, AT, 1.5)
    assert fitted.shape == (2, 2, 4, 3)
    assert_allclose(fitted[1, 0], layer(X[1] + 1.7e9, X[0] ** 2, AT[0] + 1.7e9, 1.5), atol=1e-4)
    short = layer(*(jnp.bfloat16(each) for each in (X[1], X[0] ** 2, AT[0], 1.5)))
    assert short.dtype == jnp.bfloat16
    assert_allclose(np.float32(short), fitted[1, 0], atol=0.03)


def test_timestamps_keep_their_seconds():
    y = np.arange(20.0)[:, None]
    x = np.stack([y, 1.7e9 + y])
    for rows in (x, jnp.int32(x.astype(int))):
        assert_allclose(
            local_mean(rows, y, rows[:, 5::5], 2, family="gaussian")[:, :2, 0], [[5, 10]] * 2, atol=0.01
        )


def test_a_compact_kernel_and_a_robust_family():
    x = np.linspace(0, 1, 30)[:, None]
    y = np.where(np.arange(30)[:, None] == 14, 50, 2 * x)
    fitted = local_mean(x, y, [[0.5], [3]], 0.4, family=families.Student(scale=0.1), kernel="tricube")
    assert_allclose(fitted, [[1], [0]], atol=0.01)


@pytest.mark.parametrize("family, degree", [("gaussian", 1), ("multinomial", 0), ("poisson", 0)])
def test_a_closed_form_has_no_loop(family, degree):
    layer = functools.partial(local_mean, family=family, degree=degree)
    assert "while" not in str(jax.make_jaxpr(layer)(X, LABELS, AT, H))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"y": 2 * LABELS}, "sum to 1"),
        ({"y": LABELS - 1, "family": "poisson"}, "`y` is -1"),
        ({"bandwidth": 0 * H}, "`bandwidth` is 0"),
        ({"bandwidth": np.ones(4)}, "`bandwidth` has shape"),
        ({"x": X[0, 0]}, "`x` has shape"),
        ({"at": np.zeros((5, 4, 3))}, "do not broadcast"),
        ({"ridge": -1}, "`ridge` is -1"),
        ({"degree": 2}, "`degree` must be 0 or 1"),
        ({"mask": 1.0 * MASK}, "`mask` must be boolean"),
        ({"family": "student"}, "needs its scale"),
    ],
)
def test_refusals(changes, message):
    usual = {
        "x": X,
        "y": LABELS,
        "at": AT,
        "bandwidth": H,
        "family": "multinomial",
        "degree": 0,
        "mask": MASK,
    }
    with pytest.raises((ValueError, TypeError), match=message):
        local_mean(**usual | changes)


@pytest.mark.parametrize("shift", [0, 4, 1024])
def test_attention_is_the_same_near_the_origin_and_far_from_it(shift):
    rng = np.random.default_rng(0)
    x, at = (np.round(64 * rng.normal(size=(count, 3))) / 64 for count in (40, 10))  # exact when shifted
    y = rng.normal(size=(40, 2))

    def ours(x, at, bandwidth):
        return jnp.sum(local_mean(x + shift, y, at + shift, bandwidth, family="gaussian", degree=0) ** 2)

    def plain(x, at, bandwidth):
        return jnp.sum(
            (jax.nn.softmax(-0.5 * jnp.sum(((x[None] - at[:, None]) / bandwidth) ** 2, -1)) @ y) ** 2
        )

    results = (jax.jit(jax.value_and_grad(f, (0, 1, 2)))(x, at, 0.8) for f in (ours, plain))
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-4, atol=1e-4), *results)
