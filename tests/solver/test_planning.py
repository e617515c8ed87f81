"""The accelerator's plan, run on whatever device is present and lowered for the others."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose

import jaxllq
from jaxllq.solver.planning import SHARE, as_accelerator, planned

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(8, 200))
Y = 1.0 * (RNG.uniform(size=X.shape) < X)
AT, BINARY = np.linspace(0, 1, 200), {"family": "binomial"}
CARD = 0.75 * 80e9 / SHARE  # the default budget on 80 GB, of which JAX takes three quarters


def means(x, y, h):
    return jaxllq.fit(x, y, AT, h, **BINARY).mean


@pytest.mark.parametrize(
    "call",
    [
        lambda: jax.vmap(means, (0, 0, None))(X, Y, 0.3),
        lambda: jax.grad(lambda h: jaxllq.cv_score(X[:2].T, Y[0], h, **BINARY))(0.6),
        lambda: jaxllq.fit(X[0], X[0] + Y[0], AT, 0.3, family="student").se,
        lambda: jaxllq.nearest_neighbor_bandwidth(X[:2].T, X[2:4].T, 0.3),
        lambda: jaxllq.local_mean(X.T, Y.T, X.T, 1.0, family="gaussian"),
        lambda: jaxllq.smooth(X[0], Y[0], monotone="increasing", **BINARY)(AT).mean,
    ],
)
def test_both_plans_give_the_same_answers(call):
    usual = call()
    with as_accelerator(True), jaxllq.memory_budget(1e6):
        assert_allclose(call(), usual, rtol=2e-4, atol=2e-5)


def scan_lengths(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name == "scan":
            yield equation.params["length"]
        for inner in jaxprs_in_params(equation.params):
            yield from scan_lengths(inner)


def shaped(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


@pytest.mark.parametrize(
    "call, x, y",
    [
        (lambda x, y: jaxllq.fit(x, y, np.arange(1000), 9, bins=None, **BINARY), [10**6], [10**6]),
        (lambda x, y: jaxllq.fit(x, y, np.arange(1000), 9, family="gaussian", degree=0), [10**6], [10**6]),
        (lambda x, y: jax.grad(lambda h: jaxllq.cv_score(x, y, h, **BINARY))(0.2), [10**5, 2], [10**5]),
        (lambda x, y: jaxllq.isotonic(y), [], [10**5]),
        (jax.vmap(lambda x, y: jaxllq.fit(x, y, x, 1.0, **BINARY).mean), [64, 2000, 8], [64, 2000]),
    ],
)
def test_large_calls_take_few_steps_in_turn_and_lower(call, x, y):
    with jaxllq.memory_budget(CARD):
        with as_accelerator(True):
            traced = jax.make_jaxpr(call)(shaped(*x), shaped(*y))
        exported = jax.export.export(jax.jit(call), platforms=["cuda", "tpu"])(shaped(*x), shaped(*y))
    assert max(scan_lengths(traced.jaxpr), default=1) <= 50
    assert "callback" not in exported.mlir_module()


def test_the_plan_follows_the_platform_that_is_lowered_for():
    def program(x):
        return planned(
            lambda target: target.on_cpu, lambda on_cpu, x: (jnp.sin if on_cpu else jnp.tanh)(x), x
        )

    for platforms, expected in [
        (["cpu"], {"sine"}),
        (["cuda"], {"tanh"}),
        (["tpu"], {"tanh"}),
        (["cpu", "cuda"], {"sine", "tanh"}),
    ]:
        module = jax.export.export(jax.jit(jax.vmap(program)), platforms=platforms)(shaped(3)).mlir_module()
        assert set(re.findall(r"stablehlo\.(sine|tanh)", module)) == expected


def test_the_plan_knows_every_vmap_in_values_and_derivatives():
    @jax.jit
    def scaled(x):
        return planned(lambda target: target.batch, lambda batch, x: batch * x**2, x)

    def twice(function):
        return jax.vmap(jax.vmap(function))

    x = jnp.ones((2, 3))
    assert_allclose(twice(scaled)(x), 6)
    assert_allclose(twice(jax.jit(jax.grad(scaled)))(x), 12)
    assert_allclose(jax.grad(lambda x: twice(scaled)(x).sum())(x), 12)
    assert_allclose(twice(jax.grad(jax.grad(scaled)))(x), 12)


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad])
def test_the_budget_bounds_memory_under_vmap(transform):
    def total(h, x, y):
        return jaxllq.fit(x, y, x[:400], h, **BINARY).mean.sum()

    def temporaries(budget):
        with as_accelerator(True), jaxllq.memory_budget(budget):
            mapped = jax.jit(jax.vmap(jax.jit(transform(total)), (None, 0, 0)))
            program = mapped.lower(1.0, shaped(16, 2000, 8), shaped(16, 2000)).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert temporaries(1e8) < 1e8 < temporaries(1e10)


def test_an_empty_batch():
    assert jax.vmap(means, (0, 0, None))(X[:0], Y[:0], 0.3).shape == (0, len(AT))


def test_lowering_keeps_the_precision_of_tracing():
    with jax.enable_x64():
        traced = jax.jit(jaxllq.isotonic).trace(X[0])
    assert "f64" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("size", [0, -1, np.inf, np.nan, "2 GB", True])
def test_a_budget_is_a_number_of_bytes(size):
    with pytest.raises(ValueError, match="number of bytes"):
        jaxllq.memory_budget(size)
