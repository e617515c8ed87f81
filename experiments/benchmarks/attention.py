"""`local_mean` beside plain jax.numpy, with its gradient: python -m experiments.benchmarks.attention

The target is to be as fast, in no more memory.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jaxllq
from experiments.measure import header, machine, row, timed

SHAPES = [(8, 64, 32, 16, 16), (2, 256, 256, 8, 32), (32, 20, 20, 2, 1), (4, 128, 64, 64, 64)]


def plain(x, y, at, bandwidth, degree):
    u = (x[:, None] - at[:, :, None]) / bandwidth
    w = jax.nn.softmax(-0.5 * jnp.sum(u**2, -1))
    if degree == 0:
        return w @ y
    z = jnp.concatenate([jnp.ones_like(u[..., :1]), u], -1)
    ridge = jnp.diag(jnp.full(z.shape[-1], 0.01).at[0].set(0))[None, None]
    left, right = jnp.einsum("bmn,bmnp,bmnq->bmpq", w, z, z), jnp.einsum("bmn,bmnp,bnk->bmpk", w, z, y)
    return jnp.linalg.solve(left + ridge, right)[:, :, 0]


def compiled(layer, inputs):
    gradient = jax.value_and_grad(lambda *inputs: jnp.sum(layer(*inputs) ** 2), (0, 1, 2, 3))
    return jax.jit(gradient).lower(*inputs).compile()


if __name__ == "__main__":
    print(machine(), "\n")
    header(
        "contexts, keys, queries, covariates, outputs", "degree", "ms", "times as fast", "share of the memory"
    )
    for b, n, m, d, k in SHAPES:
        rng = np.random.default_rng(0)
        inputs = [jnp.float32(rng.normal(size=(b, *shape))) for shape in ((n, d), (n, k), (m, d))]
        inputs.append(jnp.float32(d**0.5 / 2))
        for degree in (0, 1):
            layers = functools.partial(jaxllq.local_mean, family="gaussian"), plain
            programs = [compiled(functools.partial(layer, degree=degree), inputs) for layer in layers]
            np.testing.assert_allclose(*(program(*inputs)[0] for program in programs), rtol=1e-3)
            rounds = [[timed(functools.partial(each, *inputs), 9)[0] for each in programs] for _ in range(5)]
            ours, theirs = np.median(rounds, 0)
            memory = np.divide(*(each.memory_analysis().temp_size_in_bytes for each in programs))
            row(
                f"{b}, {n}, {m}, {d}, {k}",
                degree,
                f"{1e3 * ours:.2f}",
                f"{theirs / ours:.1f}",
                f"{memory:.2f}",
            )
