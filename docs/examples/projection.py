"""A Flax model learns the one direction of six on which a probability depends, through `leave_one_out`."""

import flax.linen as nn
import jax
import numpy as np
import optax

import jaxllq

rng = np.random.default_rng(0)
direction = np.array([2, -2, 1, 0, 0, 0]) / 3
x = rng.normal(size=(400, 6))
y = rng.uniform(size=400) < 1 - 0.95 * np.exp(-((x @ direction) ** 2))  # no linear trend at all


class SingleIndex(nn.Module):
    @nn.compact
    def __call__(self, x, y):
        index = nn.Dense(1, use_bias=False, name="project")(x)  # its length sets the smoothing
        return jaxllq.leave_one_out(index, y, 1.0, family="binomial", degree=0, kernel="gaussian")


model, optimiser = SingleIndex(), optax.adam(0.1)


def loss(params):
    return optax.sigmoid_binary_cross_entropy(model.apply(params, x, y).eta, y).mean()


@jax.jit
def step(params, state):
    value, gradient = jax.value_and_grad(loss)(params)
    update, state = optimiser.update(gradient, state)
    return optax.apply_updates(params, update), state, value


params = jax.jit(model.init)(jax.random.key(0), x, y)
state = optimiser.init(params)
for _ in range(150):
    params, state, value = step(params, state)

learned = np.ravel(params["params"]["project"]["kernel"])
cosine = abs(learned @ direction) / np.linalg.norm(learned)
print(f"loss {value:.3f}, where guessing has 0.69; cosine with the true direction {cosine:.3f}")
