"""Every public function on whatever device is present, without R: python -m experiments.benchmarks.breadth"""

import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxllq
from experiments.measure import header, machine, row, timed

AT, BINARY = np.linspace(0, 1, 100), {"family": "binomial"}
ROOM = {"bounds": (0, 1), "min_bandwidth": 0.05}

# Each is a function of (x, y, h), with the size of its large input.
CALLS = {
    "fit": (lambda x, y, h: jaxllq.fit(x, y, AT, h, **BINARY).mean, 30_000),
    "one_step": (lambda x, y, h: jaxllq.one_step(x, y, AT, h, **BINARY).mean, 30_000),
    "nearest_neighbor_bandwidth": (lambda x, y, h: jaxllq.nearest_neighbor_bandwidth(x, AT, h), 30_000),
    "pseudo_data": (lambda x, y, h: jaxllq.pseudo_data(x, y, h, method="linear", **ROOM).y, 30_000),
    "isotonic": (lambda x, y, h: jaxllq.isotonic(y), 300_000),
    "leave_one_out": (lambda x, y, h: jaxllq.leave_one_out(x, y, h, **BINARY).mean, 1000),
    "cv_score": (lambda x, y, h: jaxllq.cv_score(x, y, h, **BINARY), 1000),
    "select_bandwidth": (lambda x, y, h: jaxllq.select_bandwidth(x, y, **BINARY), 200),
    "smooth": (lambda x, y, h: jaxllq.smooth(x, y, **BINARY)(AT).mean, 30_000),
    "cell_probabilities": (lambda x, y, h: jaxllq.cell_probabilities(y, h).probabilities, 100_000),
}


def sample(n):
    rng = np.random.default_rng(n)
    x = rng.beta(2, 2, n)
    return x, 1.0 * (rng.uniform(size=n) < 0.2 + 0.6 * x**2), 0.2


def seconds(function):
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def costs(name, call, large):
    small = sample(70)
    jax.clear_caches()
    first = seconds(lambda: call(*small))
    loop = first + seconds(lambda: [call(*sample(n)) for n in np.linspace(20, 500, 60).astype(int)])
    jitted = jax.jit(call)
    gradient = jax.jit(jax.grad(lambda *inputs: jnp.sum(call(*inputs)), (1, 2)))
    programs = [call, jitted] + [gradient] * (name != "select_bandwidth")
    warm = [f"{1e3 * timed(lambda f=f: f(*small))[0]:.2f}" for f in programs] + [""] * (3 - len(programs))
    inputs = sample(large)
    big = f"{1e3 * timed(lambda: call(*inputs), 1)[0]:,.0f} (n = {large:,})"
    row(f"`{name}`", f"{first:.1f}", *warm, big, f"{loop / first:.1f}")


if __name__ == "__main__":
    print(machine(), "\n")
    header(
        "function",
        "first call, s",
        "warm, ms",
        "jit, ms",
        "gradient, ms",
        "large, ms",
        "60 lengths, in first calls",
    )
    for name, (call, large) in CALLS.items():
        costs(name, call, large)
