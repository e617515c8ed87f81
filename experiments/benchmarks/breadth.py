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
    "local_mean": (
        lambda x, y, h: jaxllq.local_mean(x[:, None], y[:, None], AT[:, None], h, **BINARY),
        30_000,
    ),
    "cell_probabilities": (lambda x, y, h: jaxllq.cell_probabilities(y, h).probabilities, 100_000),
}

# Each is a function of a curve and its rows.
OTHERS = {
    "curve(at)": lambda curve, x, y: curve(AT),
    "curve(at).interval()": lambda curve, x, y: curve(AT).interval(),
    "curve.band(at)": lambda curve, x, y: curve.band(AT),
    "curve.effective_dose(0.5)": lambda curve, x, y: curve.effective_dose(0.5),
    "curve.derivative(at)": lambda curve, x, y: curve.derivative(AT),
    "curve.contrast(at, 0.5)": lambda curve, x, y: curve.contrast(AT, 0.5),
    "curve.peak()": lambda curve, x, y: curve.peak(),
    "curve.prediction_interval(at)": lambda curve, x, y: curve.prediction_interval(AT, trials=10),
    "curve.residuals()": lambda curve, x, y: curve.residuals(),
    "curve.summary()": lambda curve, x, y: len(curve.summary()),
    "replicate, 100 fits": lambda curve, x, y: jaxllq.replicate(
        resampled, jax.random.key(0), 100, args=(x, y), progress=False
    ),
}


def resampled(key, x, y):
    return jaxllq.fit(x, jax.random.permutation(key, y), AT[::10], 0.2, **BINARY).mean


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


def other_costs(name, call, fitted):
    jax.clear_caches()
    first = seconds(lambda: call(*fitted[0]))
    warm = (timed(lambda each=each: call(*each), 3)[0] for each in fitted)
    row(f"`{name}`", f"{first:.1f}", *(f"{1e3 * each:,.1f}" for each in warm))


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
    print()
    header("call", "first call, s", "n = 70, ms", "n = 30,000, ms")
    fitted = [(jaxllq.smooth(x, y, **BINARY), x, y) for x, y, _ in map(sample, (70, 30_000))]
    for name, call in OTHERS.items():
        other_costs(name, call, fitted)
