"""Large calls on arrays that the device holds: python -m experiments.benchmarks.accelerator"""

import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxllq
from experiments.measure import header, machine, row, timed

AT, BINARY = np.linspace(0, 1, 1000), {"family": "binomial"}


def rows(*shape, covariates=None):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(*shape, covariates or 1))
    y = rng.uniform(size=shape) < 0.2 + 0.6 * x[..., 0] ** 2
    return jnp.float32(x if covariates else x[..., 0]), jnp.float32(y)


def in_context():
    rng = np.random.default_rng(0)
    return [jnp.float32(rng.normal(size=(32, 512, 16))) for _ in range(3)]


# Each is a function, and what makes its arguments.
CALLS = {
    "`fit`, 10⁶ rows × 1,000 points, exact": (
        lambda x, y: jaxllq.fit(x, y, AT, 0.1, bins=None, **BINARY),
        lambda: rows(10**6),
    ),
    "the same, with bins": (lambda x, y: jaxllq.fit(x, y, AT, 0.1, **BINARY), lambda: rows(10**6)),
    "the same, exact, Gaussian, degree 0": (
        lambda x, y: jaxllq.fit(x, y, AT, 0.1, bins=None, family="gaussian", degree=0),
        lambda: rows(10**6),
    ),
    "gradient of `cv_score`, 10⁵ rows × 2 covariates": (
        lambda x, y: jax.grad(lambda h: jaxllq.cv_score(x, y, h, **BINARY))(0.2),
        lambda: rows(10**5, covariates=2),
    ),
    "gradient of `cv_score`, 10⁶ rows": (
        lambda x, y: jax.grad(lambda h: jaxllq.cv_score(x, y, h, **BINARY))(0.2),
        lambda: rows(10**6),
    ),
    "`fit` at each of 2,000 rows × 8 covariates, 64 samples": (
        jax.vmap(lambda x, y: jaxllq.fit(x, y, x, 1.0, **BINARY).mean),
        lambda: rows(64, 2000, covariates=8),
    ),
    "`isotonic`, 10⁵ rows": (lambda x, y: jaxllq.isotonic(y + jnp.sort(x)), lambda: rows(10**5)),
    "`select_bandwidth`, 10⁵ rows": (
        lambda x, y: jaxllq.select_bandwidth(x, y, **BINARY),
        lambda: rows(10**5),
    ),
    "`smooth`, 10⁷ rows": (lambda x, y: jaxllq.smooth(x, y, **BINARY)(AT), lambda: rows(10**7)),
    "`smooth`, 1,000 samples of 200 rows": (
        jax.vmap(lambda x, y: jaxllq.smooth(x, y, **BINARY)(AT[::10]).mean),
        lambda: rows(1000, 200),
    ),
    "gradient of `local_mean`, 32 × 512 × 512 × 16": (
        jax.grad(
            lambda x, y, at: jnp.sum(jaxllq.local_mean(x, y, at, 4.0, family="gaussian") ** 2), (0, 1, 2)
        ),
        in_context,
    ),
}

if __name__ == "__main__":
    print(machine(), "\n")
    header("call, under `jit`", "compiling, s", "warm, ms", "temporaries, GB")
    for name, (call, arguments) in CALLS.items():
        inputs, start = arguments(), time.perf_counter()
        program = jax.jit(call).lower(*inputs).compile()
        compiling = time.perf_counter() - start
        seconds, _ = timed(lambda: program(*inputs), 3)  # noqa: B023
        memory = program.memory_analysis().temp_size_in_bytes
        row(name, f"{compiling:.1f}", f"{1e3 * seconds:,.1f}", f"{memory / 1e9:.2f}")
