"""Learn a bandwidth for each covariate with optax. The third has no effect, and is switched off."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxllq


def rate(x):
    return np.exp(1.5 + np.sin(6 * x[:, 0]) + np.cos(3 * x[:, 1]))


rng = np.random.default_rng(0)
x, new = rng.uniform(size=(2, 200, 3))
y = rng.poisson(rate(x))
options = {"family": "poisson", "degree": 0, "kernel": "gaussian"}
optimiser = optax.adam(0.1)


@jax.jit
def step(log_h, state):
    gradient = jax.grad(lambda log_h: jaxllq.cv_score(x, y, jnp.exp(log_h), **options))(log_h)
    update, state = optimiser.update(gradient, state)
    return log_h + update, state


log_h = start = jnp.log(jnp.full(3, 0.1))
state = optimiser.init(log_h)
for _ in range(300):
    log_h, state = step(log_h, state)

bandwidths = np.exp(log_h)
before, after = (
    np.mean((jaxllq.fit(x, y, new, h, **options).mean - rate(new)) ** 2) for h in (np.exp(start), bandwidths)
)
print(f"bandwidths {bandwidths.round(2)}, squared error from {before:.2f} to {after:.2f}")
