"""Many small fits, beside locfit on the same samples: python -m experiments.benchmarks.small_fits

With --alone it times jaxllq only, and needs no R.
"""

import sys

import jax
import numpy as np
from scipy.special import expit

import jaxllq
from experiments.measure import first_call, header, machine, row, run_r, timed

AT, BANDWIDTHS = np.linspace(0, 1, 100), np.linspace(0.1, 0.9, 21)
CURVES = {
    "logistic": lambda x: expit(15 * x - 5),
    "sine": lambda x: expit(2 * np.sin(6 * x)),
    "peak": lambda x: expit(-1.5 + 3 * np.exp(-(((x - 0.5) / 0.12) ** 2))),
    "wave": lambda x: np.exp(1 + np.sin(7 * x)),
}
MAIN = {"n": 50, "curve": "logistic", "family": "binomial", "degree": 1, "dtype": "float64", "samples": 100}
CHANGES = [
    {},
    {"n": 10},
    {"n": 100},
    {"dtype": "float32"},
    {"family": "poisson", "curve": "wave"},
    {"degree": 2},
    {"curve": "sine", "n": 37},
    {"curve": "peak", "n": 230},
    {"samples": 10},
]


def draw(n, curve, family, samples, **_):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(samples, n))
    mean = CURVES[curve](x)
    return x, (rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)).astype(float)


def smoother(family, degree, **_):
    return lambda x, y, h: jaxllq.fit(
        x, y, AT, h[:, None], family=family, degree=degree, kernel="epanechnikov"
    )


def compare(case):
    x, y = draw(**case)
    fits, inputs = smoother(**case), [array.astype(case["dtype"]) for array in (x, y)]
    with jax.enable_x64(case["dtype"] == "float64"):
        means = jax.jit(jax.vmap(lambda x, y: fits(x, y, BANDWIDTHS).mean))
        seconds, cores = timed(lambda: means(*inputs))
        status = jax.jit(jax.vmap(lambda x, y: fits(x, y, BANDWIDTHS).status))(*inputs)
        assert not np.any(status == jaxllq.Status.NOT_CONVERGED)
    seconds /= len(x)
    if "--alone" in sys.argv:
        return [f"{1e6 * seconds / len(BANDWIDTHS):,.1f}", "", "", "", "", f"{cores:.1f}"]
    peer = run_r("benchmarks/small_fits.R", x=x, y=y, at=AT, bandwidths=BANDWIDTHS, **case)
    peers = [peer["direct"], peer["interpolated"]]
    return [
        *(f"{1e6 * s / len(BANDWIDTHS):,.0f}" for s in (seconds, *(p["seconds"] for p in peers))),
        *(f"{p['seconds'] / seconds:.1f}" for p in peers),
        f"{cores:.1f} / {peers[0]['cores']:.1f}",
    ]


def overheads():
    fits, data = smoother(**MAIN), draw(**MAIN)

    def total(h, x, y):
        return fits(x, y, h).mean.sum()

    programs = [jax.jit(jax.vmap(f, (None, 0, 0))) for f in (total, jax.grad(total))]
    value, gradient = (timed(lambda f=f: f(BANDWIDTHS, *data))[0] for f in programs)
    row("gradient in the bandwidths, over the value", f"{gradient / value:.1f}", "at most 3")

    setup = (
        "jax.config.update('jax_enable_x64', True); x = np.linspace(0, 1, 50); at = np.linspace(0, 1, 100)"
    )
    first = first_call(setup, "jaxllq.fit(x, x > 0.5, at, 0.3, family='binomial')")
    row("first call, n = 50, 100 points", f"{first:.2f} s", "under 1.5 s")
    batch = "jaxllq.fit(x, x > 0.5, at, at[10:31, None], family='binomial').mean"
    batch = first_call(setup, f"jax.jit(jax.vmap(lambda x: {batch}))(np.tile(x, (100, 1)))")
    row("first call of the batch above", f"{batch:.2f} s", "")

    for n, points in [(50, 100), (25, 30)]:
        x, y, at = data[0][0, :n], data[1][0, :n], np.linspace(0, 1, points)
        seconds, _ = timed(lambda: jaxllq.fit(x, y, at, 0.3, family="binomial"), 500)  # noqa: B023
        row(f"warm call without jit, n = {n}, {points} points", f"{1e3 * seconds:.2f} ms", "under 1 ms")

    groups = "(np.random.rand(n) for n in np.linspace(20, 500, 60).astype(int))"
    loop = first_call(setup, f"[jaxllq.fit(x, x > 0.5, x, 0.3, family='binomial') for x in {groups}]")
    row("60 groups of 20 to 500 rows, in first calls", f"{loop / first:.1f}", "at most 8")


if __name__ == "__main__":
    print(machine(), "\nTargets for the first row: 15 and 4 times; then 25 and 6.\n")
    header("case", "jaxllq", "locfit, direct", "locfit, default", "× direct", "× default", "cores")
    for change in CHANGES:
        row(", ".join(f"{k} = {v}" for k, v in change.items()) or "main", *compare(MAIN | change))
    print()
    header("cost", "measured", "target")
    with jax.enable_x64():
        overheads()
