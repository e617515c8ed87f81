"""A Flax model learns the one direction of six on which a probability depends, through `leave_one_out`."""

import numpy as np
import optax
from flax import nnx

import jaxllq

rng = np.random.default_rng(0)
direction = np.array([2, -2, 1, 0, 0, 0]) / 3
x = rng.normal(size=(400, 6))
y = rng.uniform(size=400) < 1 - 0.95 * np.exp(-((x @ direction) ** 2))  # no linear trend at all


class SingleIndex(nnx.Module):
    def __init__(self, rngs):
        self.project = nnx.Linear(6, 1, use_bias=False, rngs=rngs)  # its length sets the smoothing

    def __call__(self, x, y):
        return jaxllq.leave_one_out(self.project(x), y, 1.0, family="binomial", degree=0, kernel="gaussian")


@nnx.jit
def step(model, optimiser):
    loss, gradient = nnx.value_and_grad(lambda m: optax.sigmoid_binary_cross_entropy(m(x, y).eta, y).mean())(
        model
    )
    optimiser.update(model, gradient)
    return loss


model = SingleIndex(nnx.Rngs(0))
optimiser = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
losses = [step(model, optimiser) for _ in range(150)]

learned = np.ravel(model.project.kernel[...])
cosine = abs(learned @ direction) / np.linalg.norm(learned)
print(f"loss from {losses[0]:.3f} to {losses[-1]:.3f}; cosine with the true direction {cosine:.3f}")
