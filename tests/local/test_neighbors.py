import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxllq import nearest_neighbor_bandwidth


def by_definition(distance, weight, span):
    candidates = np.unique(distance[weight > 0])
    smallest = next(d for d in candidates if weight[distance <= d].sum() >= span * weight.sum() - 1e-9)
    return smallest or (candidates[1] if len(candidates) > 1 else 1)


@given(seed=st.integers(0, 2**32 - 1), n=st.integers(1, 20), origin=st.sampled_from([0, 1.7e9]))
def test_one_covariate(seed, n, origin, precision):
    rng = np.random.default_rng(seed)
    x, weights, trials = rng.integers(0, 12, n), rng.integers(0, 3, n), rng.integers(1, 4, n)
    weights[0] = 1
    at, spans = np.array([-3, x[0], 4, 6.5, 20]), np.array([0.01, 0.3, 0.7, 1])
    padded = np.where(weights > 0, origin + x, np.nan)
    found = nearest_neighbor_bandwidth(padded, origin + at, spans[:, None], weights=weights, trials=trials)
    assert_allclose(
        found, [[by_definition(abs(x - t), weights * trials, s) for t in at] for s in spans], rtol=1e-6
    )


@given(seed=st.integers(0, 2**32 - 1), span=st.floats(0.01, 1))
def test_several_covariates(seed, span, float64):
    x = np.random.default_rng(seed).normal(size=(15, 2)) * [1, 1000]
    radii = [by_definition(np.abs((x - t) / x.std(0)).max(1), np.ones(15), span) for t in x[:3]]
    assert_allclose(nearest_neighbor_bandwidth(x, x[:3], span), np.outer(radii, x.std(0)))


def test_traced():
    x = np.array([0.0, 1, 2, 10])
    gradient = jax.grad(lambda x: nearest_neighbor_bandwidth(x, 10, 0.5))(x)
    assert_allclose(gradient, [0, 0, -1, 0])
    assert_allclose(jax.vmap(lambda s: nearest_neighbor_bandwidth(x, 0, s))(np.array([0.5, 2])), [1, np.nan])


def test_a_count_is_not_a_span():
    with pytest.raises(ValueError, match=r"`span` is 5.*fraction"):
        nearest_neighbor_bandwidth([0, 1, 2], 1, 5)
