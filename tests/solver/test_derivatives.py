"""Derivatives of a fit, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

from jaxllq import fit

# A gap, ties, a separated stretch and two padded rows. Two of the points are also rows; one window is empty.
PADDING = np.array([np.nan, np.nan])
INPUTS = {
    "x": np.r_[0.0, 0.1, 0.1, 0.1, 0.22, 0.3, 0.8, 0.85, 0.93, 1.0, PADDING],
    "y": np.r_[0.1, 0.9, 0.2, 0.7, 0.1, 0.9, 0.01, 0.01, 0.99, 0.99, PADDING],
    "at": np.array([0.1, 0.17, 0.55, 0.7, 0.85]),
    "bandwidth": np.array([0.25, 0.3, 0.2, 0.22, 0.24]),
    "weights": np.r_[1, 2, 1, 1, 0.5, 1, 1, 1, 3, 1, 0, 0],
    "offset": np.r_[np.linspace(-0.2, 0.3, 10), PADDING],
    "shrinkage": np.array(0.7),
}


def directions(rng):
    """One for each argument alone, and one for all together."""
    every = {name: rng.normal(size=value.shape) for name, value in INPUTS.items()}
    every["weights"][-2:] = 0
    alone = [{name: value * (name == chosen) for name, value in every.items()} for chosen in every]
    return [ravel_pytree(direction)[0] for direction in [*alone, every]]


@pytest.mark.parametrize("family, degree", [("binomial", 1), ("gamma", 0)])
def test_first_and_second_derivatives_in_every_argument(family, degree, float64):
    flat, unravel = ravel_pytree(INPUTS)

    def loss(flat):
        result = fit(**unravel(flat), family=family, degree=degree)
        return jnp.arange(1.0, 6.0) @ (result.mean + result.se)

    @jax.jit
    def derivatives(flat, direction):
        return jax.jvp(jax.value_and_grad(loss), (flat,), (direction,))

    for direction in directions(np.random.default_rng(0)):
        (_, gradient), (forward, curvature) = derivatives(flat, direction)
        (up, up_gradient), (down, down_gradient) = (
            derivatives(flat + step * direction, direction)[0] for step in (1e-6, -1e-6)
        )
        assert np.all(np.isfinite(curvature)) and abs(forward) > 1e-3
        assert_allclose([forward, gradient @ direction], (up - down) / 2e-6, rtol=1e-5)
        assert_allclose(curvature, (up_gradient - down_gradient) / 2e-6, rtol=1e-3, atol=1e-3)


def test_every_composition_of_modes_and_both_precisions():
    def mean(bandwidth):
        y = np.round(INPUTS["y"])
        return fit(**INPUTS | {"y": y, "at": 0.85, "bandwidth": bandwidth}, family="binomial").mean

    with jax.enable_x64():
        down, here, up = (float(mean(0.24 + step)) for step in (-1e-4, 0, 1e-4))
    for outer, inner in [(jax.jacfwd, jax.jacfwd), (jax.grad, jax.grad), (jax.grad, jax.jacfwd)]:
        assert_allclose(jax.jit(outer(inner(mean)))(0.24), (up - 2 * here + down) / 1e-8, rtol=1e-3)


def test_a_failed_point_does_not_spoil_a_gradient(float64):
    x, y = np.linspace(0, 1, 20), np.r_[np.zeros(8), np.tile([1, 0], 6)]

    def used(bandwidths, at):
        result = fit(x, y, at, bandwidths[0] * np.array([1.0, 1, 1, -1]), family="binomial", shrinkage=0)
        return result.mean[0] + result.interval()[1][0] + result.derivative()[0]

    at = np.array([0.7, 0.1, 9.0, 0.7])  # then separated, empty and invalid
    value_and_gradient = jax.jit(jax.value_and_grad(used))
    up, down = (value_and_gradient(np.array([0.22 + step]), at)[0] for step in (1e-6, -1e-6))
    assert_allclose(value_and_gradient(np.array([0.22]), at)[1], (up - down) / 2e-6, rtol=1e-5)


def test_reverse_mode_holds_no_array_of_rows_by_points():
    x = np.linspace(0, 1, 4000)

    def loss(bandwidth):
        return fit(x, np.round(x), x, bandwidth, family="binomial").mean.sum()

    memory = jax.jit(jax.grad(loss)).lower(0.1).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 4 * len(x) ** 2 / 2


def test_second_derivatives_through_tiles_and_a_scan(float64):
    """The bandwidth also crosses the range in which the prior fades."""
    x, at = np.linspace(0, 1, 20), np.linspace(0, 1, 200)
    y = np.random.default_rng(0).poisson(1 + 3 * x)

    def loss(bandwidth):
        def step(total, scale):
            return total + fit(x, y, at, scale * bandwidth, family="poisson", degree=0).mean.sum(), None

        return jax.lax.scan(step, 0.0, np.array([1.0, 2.0]))[0]

    derivatives = jax.jit(lambda h: jax.jvp(jax.value_and_grad(loss), (h,), (1.0,)))
    up, down = (np.array(derivatives(0.123 + step)[0]) for step in (1e-6, -1e-6))
    assert_allclose(derivatives(0.123)[1], (up - down) / 2e-6, rtol=1e-5)
