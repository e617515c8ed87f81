"""One large sample, beside locfit, locpoly and bam: python -m experiments.benchmarks.large_samples"""

import subprocess
import sys
import tempfile

import jax
import numpy as np
from scipy.special import expit

import jaxllq
from experiments.measure import header, machine, row, run_r, timed

AT, BANDWIDTH = np.linspace(0, 1, 400), 0.05
PEAK = """
import resource, jax, numpy as np, jaxllq
jax.config.update("jax_enable_x64", True)
x = np.random.rand(10**7)
y = np.random.rand(10**7) < x
jax.block_until_ready(jaxllq.{}(x, y, {}family="binomial"))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def truth(x):
    return expit(2 * np.sin(6 * x))


def draw(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    return x, 1.0 * (rng.uniform(size=n) < truth(x))


def growth(n):
    x, y = draw(n)

    def means(at, bandwidth, **options):
        return jaxllq.fit(x, y, at, bandwidth, family="binomial", **options).mean

    calls = [
        lambda: jax.grad(lambda bandwidth: means(AT, bandwidth).sum())(BANDWIDTH),
        lambda: means(AT, BANDWIDTH, bins=None),
        lambda: means(x, BANDWIDTH),
        lambda: means(x, 200 / n),
    ]
    row(f"{n:,}", *(f"{timed(call, 1)[0]:.2f}" for call in calls))


def compare(n):
    x, y = draw(n)
    with tempfile.NamedTemporaryFile() as file:
        np.r_[x, y].tofile(file.name)
        peers = run_r("benchmarks/large_samples.R", path=file.name, n=n, at=AT, bandwidth=BANDWIDTH)
    calls = {
        "locfit": lambda: jaxllq.fit(x, y, AT, BANDWIDTH, family="binomial"),
        "bam": lambda: jaxllq.smooth(x, y, family="binomial")(AT),
    }
    for (peer, call), name in zip(calls.items(), ("fit", "smooth"), strict=True):
        ours, theirs = timed(call)[0], peers[peer]["seconds"]
        errors = [np.mean((np.asarray(mean) - truth(AT)) ** 2) for mean in (call().mean, peers[peer]["mean"])]
        floor = f"{1e3 * peers['locpoly']['seconds']:.0f}" if name == "fit" else ""
        times = (f"{1e3 * seconds:,.0f}" for seconds in (ours, theirs))
        row(
            f"{n:,}",
            f"`{name}`, {peer}",
            *times,
            f"{theirs / ours:.0f}",
            floor,
            f"{errors[0] / errors[1]:.2f}",
        )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(
        machine(), "\nTargets: 50 times locfit at a million rows, then 100; 5 times bam; 2 GB at 10⁷ rows.\n"
    )
    # This comes first, as a child process starts with its parent's peak.
    for name, arguments in [("fit", "np.linspace(0, 1, 400), 0.05, "), ("smooth", "")]:
        peak = float(subprocess.check_output([sys.executable, "-c", PEAK.format(name, arguments)]))
        print(f"Peak memory of the whole process, `{name}` on 10⁷ rows: {peak:.2f} GB\n")
    header("n", "against", "jaxllq, ms", "peer, ms", "ratio", "locpoly, ms", "squared error over the peer's")
    for n in (10**5, 10**6):
        compare(n)
    print("\nSeconds:\n")
    header("n", "gradient in the bandwidth", "exact", "at every row", "at every row, windows of 400 rows")
    for n in (10**5, 10**6):
        growth(n)
