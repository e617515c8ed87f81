"""An encoder is trained with a local multinomial head, and with a linear one."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits

import jaxllq

images, labels = load_digits(return_X_y=True)
order = np.random.default_rng(0).permutation(len(labels))
images, labels = jnp.float32(images[order] / 16), jax.nn.one_hot(labels[order], 10)
train, test = slice(0, 1300), slice(1300, None)


def encode(weights, images):  # into three dimensions
    return jnp.tanh(images @ weights["hidden"]) @ weights["code"]


def local_head(weights, keys, values, queries, mask=None):
    keys, queries = encode(weights, keys), encode(weights, queries)
    return jaxllq.local_mean(keys, values, queries, 1.0, family="multinomial", ridge=0.1, mask=mask)


def linear_head(weights, keys, values, queries, mask=None):
    return jax.nn.softmax(encode(weights, queries) @ weights["linear"] + weights["bias"])


def held_out_accuracy(head, steps=200, size=64):
    rng, optimiser = np.random.default_rng(1), optax.adam(optax.cosine_decay_schedule(0.02, steps))
    shapes = {"hidden": (64, 64), "code": (64, 3), "linear": (3, 10), "bias": (10,)}
    weights = {name: jnp.float32(rng.normal(0, shape[0] ** -0.5, shape)) for name, shape in shapes.items()}

    def loss(weights, rows):  # each image is classified from the others in its minibatch
        fitted = head(weights, images[rows], labels[rows], images[rows], ~np.eye(size, dtype=bool))
        return -jnp.mean(jnp.log(jnp.sum(labels[rows] * fitted, 1) + 1e-3))

    def step(carry, rows):
        updates, state = optimiser.update(jax.grad(loss)(carry[0], rows), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    batches = np.array([rng.choice(1300, size, replace=False) for _ in range(steps)])
    weights = jax.lax.scan(step, (weights, optimiser.init(weights)), batches)[0][0]
    fitted = head(weights, images[train], labels[train], images[test])
    return float(np.mean(fitted.argmax(1) == labels[test].argmax(1)))


accuracy = {"local": held_out_accuracy(local_head), "linear": held_out_accuracy(linear_head)}
print(accuracy)
