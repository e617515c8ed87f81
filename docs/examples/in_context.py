"""Causal attention at degrees 0 and 1, on regression in context."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxllq

LENGTH, INPUTS = 32, 4
EARLIER = np.tri(LENGTH, k=-1, dtype=bool)  # a token sees only those before it


def tasks(key, count):  # each sequence has a function of its own
    first, second, third = jax.random.split(key, 3)
    x = jax.random.normal(first, (count, LENGTH, INPUTS))
    index = x @ jax.random.normal(second, (count, INPUTS, 1)) / INPUTS**0.5
    return x, index + 0.3 * jnp.sin(2 * index) + 0.1 * jax.random.normal(third, index.shape)


def loss(weights, x, y, degree):
    keys, ridge = x @ weights["projection"], jnp.exp(weights["log_ridge"])
    fitted = jaxllq.local_mean(
        keys, y, keys, 1.0, family="gaussian", degree=degree, ridge=ridge, mask=EARLIER
    )
    return jnp.mean((fitted - y)[:, LENGTH // 2 :] ** 2)


def held_out_error(degree, steps=150):
    weights, optimiser = {"projection": jnp.eye(INPUTS), "log_ridge": jnp.float32(-4)}, optax.adam(0.03)

    def step(carry, key):
        updates, state = optimiser.update(jax.grad(loss)(carry[0], *tasks(key, 16), degree), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    keys = jax.random.split(jax.random.key(0), steps)
    weights = jax.lax.scan(step, (weights, optimiser.init(weights)), keys)[0][0]
    return float(loss(weights, *tasks(jax.random.key(1), 500), degree))


errors = {degree: held_out_error(degree) for degree in (0, 1)}
print(errors)
