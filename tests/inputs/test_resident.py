"""Eager calls on rows that an accelerator holds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxllq
from jaxllq.inputs import containers
from jaxllq.solver.planning import as_accelerator

RNG = np.random.default_rng(0)
X = RNG.uniform(size=10_000).astype(np.float32)
Y = np.float32(RNG.uniform(size=len(X)) < X)
AT, BINARY = np.linspace(0, 1, 20), {"family": "binomial"}


@pytest.fixture
def no_copies(monkeypatch):
    """JAX's own guard sees no copy where the host is the device, so the reader is watched too."""
    read = containers.as_array

    def watched(name, value):
        assert isinstance(value, jax.core.Tracer) or np.size(value) < len(X), f"{name} was read on the host"
        return read(name, value)

    return lambda: monkeypatch.setattr(containers, "as_array", watched)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: jaxllq.fit(x, y, AT, 0.2, **BINARY).mean,
        lambda x, y: jaxllq.cv_score(x=x, y=y, bandwidth=0.2, **BINARY),
        lambda x, y: jaxllq.nearest_neighbor_bandwidth(x, AT, 0.3),
        lambda x, y: jaxllq.isotonic(y, weights=x),
        lambda x, y: jaxllq.smooth(x, y, **BINARY).effective_df,
    ],
)
def test_rows_stay_on_the_device(call, no_copies):
    expected, x, y = call(X, Y), jnp.asarray(X), jnp.asarray(Y)
    no_copies()
    with as_accelerator(True), jax.transfer_guard_device_to_host("disallow"):
        result = call(x, y)
    assert_allclose(result, expected, rtol=2e-3, atol=1e-5)


def test_faults_are_still_named_and_new_values_do_not_compile(compilations):
    x, y = jnp.asarray(X), jnp.asarray(Y)
    with as_accelerator(True):
        jaxllq.fit(x, y, AT, 0.2, **BINARY)
        compilations.clear()
        jaxllq.fit(x, y, AT / 2, 0.3, **BINARY)
        assert not compilations
        with pytest.raises(ValueError, match="`y` is 2 at row 7"):
            jaxllq.fit(x, y.at[7].set(2), AT, 0.2, **BINARY)
        with pytest.raises(ValueError, match="`bandwidth` is -1"):
            jaxllq.fit(x, y, AT, -1.0, **BINARY)
        with pytest.raises(ValueError, match="`y` has shape"):
            jaxllq.fit(x, y[1:], AT, 0.2, **BINARY)


def test_columns_from_the_host_keep_their_digits():
    with as_accelerator(True), pytest.raises(ValueError, match="float32 cannot hold"):
        jaxllq.fit(jnp.asarray(X), 1e9 + Y.astype(float), AT, 0.2, family="gaussian")


@pytest.mark.parametrize(
    "message, call",
    [
        ("needs a label", lambda x, y: jaxllq.cv_score(x, y, 0.2, groups=jnp.log(x - 0.1), **BINARY)),
        (
            "one row or less",
            lambda x, y: jaxllq.smooth(x, y, weights=x / 1e4, weight_kind="frequency", **BINARY),
        ),
        ("has one value", lambda x, y: jaxllq.cv_score(0 * x, y, 0.2, **BINARY)),
        ("cannot hold", lambda x, y: jaxllq.fit(x, 1e-25 * y, AT, 0.2, family="gaussian")),
    ],
)
def test_what_the_host_refuses_is_refused(message, call):
    with as_accelerator(True), pytest.raises(ValueError, match=message):
        call(jnp.asarray(X), jnp.asarray(Y))


def test_points_keep_their_digits(no_copies):
    steps, at = np.arange(len(X)) % 200, 2**30 + np.array([12850.0, 12860.0])
    rows = jnp.float32(2**30 + 128 * steps), jnp.float32(1.28 * steps)
    no_copies()
    with as_accelerator(True):
        assert_allclose(jaxllq.fit(*rows, at, 2000, family="gaussian").mean, [128.5, 128.6], atol=1e-2)
