"""What JAX's users expect of any function. The whole suite also runs with strict promotion."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxllq

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(50, 3))
Y = RNG.poisson(np.exp(1 + X[:, 0]))


def test_promotion_is_strict_here():
    with pytest.raises(jax.dtypes.TypePromotionError):
        jnp.ones(1) + jnp.ones(1, int)


def everything(x, y, size, labels, h):
    rows = {"family": "binomial", "trials": size, "weights": size}
    curve = jaxllq.smooth(x, y, groups=labels, monotone="increasing", x_scale="log", **rows)
    return (
        jaxllq.fit(x, y, x, h, bins=10, shrinkage=h, **rows).interval(),
        jaxllq.one_step(x, y, x, h, family="gaussian", offset=x).derivative(),
        (curve.band(x), curve.effective_dose(0.5, relative_to=0)),
        jaxllq.smooth(jnp.stack([x, x], 1), y, family="gaussian").interval(jnp.ones(2)),
        jaxllq.smooth(jnp.stack([x, x, x], 1), y, family="poisson", exposure=size)(jnp.ones(3)),
        jaxllq.select_bandwidth(x, y, groups=labels, **rows),
        jaxllq.nearest_neighbor_bandwidth(x, x, h),
        jaxllq.pseudo_data(x, y, h, bounds=(0, 1), min_bandwidth=0.1, method="linear"),
        jaxllq.isotonic(y, weights=size),
        [jaxllq.cell_probabilities(y, rule) for rule in (None, "cv", "plug_in", h)],
    )


@pytest.mark.parametrize("x64, floats", [(False, "float32"), (True, "float64"), (True, "float32")])
def test_traced_arguments_of_mixed_types_under_strict_promotion(x64, floats):
    with jax.enable_x64(x64):
        rows = [jax.ShapeDtypeStruct((400,), dtype) for dtype in (floats, bool, "int32", "int32")]
        results = jax.eval_shape(everything, *rows, jax.ShapeDtypeStruct((), floats))
    assert results[0][0].dtype == results[2][0][0].dtype == floats


@pytest.mark.parametrize("columns", [0, slice(2), slice(3)], ids=["one", "two", "three"])
def test_a_curve_exports_with_a_symbolic_batch(columns):
    x = X[:, columns].astype(np.float32)
    curve = jaxllq.smooth(x, Y, family="poisson")
    assert_exports(lambda at: (curve(at).mean, *curve.interval(at)), x)


def test_a_fit_exports_with_a_symbolic_batch():
    x = X[:, 0].astype(np.float32)
    assert_exports(lambda at: jaxllq.fit(x, Y, at, 0.3, family="poisson").interval(), x)


def assert_exports(function, at):
    shape = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *at.shape[1:]), at.dtype)
    exported = jax.export.export(jax.jit(function))(shape)
    assert_allclose(exported.call(at[:7]), function(at[:7]), rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_a_collapsed_embedding_is_finite_and_not_ok(family):
    @jax.jit
    def loss(x):
        result = jaxllq.leave_one_out(x, Y, 1.0, family=family)
        return jnp.sum((result.mean - 3) ** 2), result

    gradient, result = jax.grad(loss, has_aux=True)(jnp.ones((50, 2)))
    assert np.all(result.status == jaxllq.Status.EMPTY) and np.all(np.isfinite([*gradient.T, result.se]))
    assert_allclose(result.mean, Y.mean(), rtol=0.01)
