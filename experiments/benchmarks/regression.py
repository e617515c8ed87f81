"""This tree's speed over that of a commit: python -m experiments.benchmarks.regression COMMIT [CASE ...]

The two take turns, each in a new process. The target is at most 1.05 in both geometric means.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

ROUNDS = 3


def cases():
    import jax

    import jaxllq

    rng, at = np.random.default_rng(0), np.linspace(0, 1, 100)
    x, u = rng.uniform(size=(2, 10**6))
    y = {"binomial": 1.0 * (u < x), "gaussian": np.sin(6 * x) + u, "poisson": np.floor(5 * u * x)}

    def call(function, n, family, *more):
        return lambda: function(x[:n], y[family][:n], *more, family=family)

    def curve(*rows, family):
        return jaxllq.smooth(*rows, family=family)(at)

    def means(x, y):
        return jaxllq.fit(x, y, at, at[10:31, None], family="binomial").mean

    def loss(h):
        return jaxllq.fit(x[:200], y["poisson"][:200], at, h, family="poisson").mean.sum()

    batch, gradient = jax.jit(jax.vmap(means)), jax.jit(jax.grad(loss))
    return {
        "fit": call(jaxllq.fit, 50, "binomial", at, 0.3),
        "gaussian": call(jaxllq.fit, 1000, "gaussian", at, 0.2),
        "batch": lambda: batch(*(column[:2500].reshape(50, 50) for column in (x, y["binomial"]))),
        "gradient": lambda: gradient(0.2),
        "large": call(jaxllq.fit, 10**6, "binomial", at, 0.05),
        "large-gaussian": call(jaxllq.fit, 10**6, "gaussian", at, 0.05),
        "one_step": call(jaxllq.one_step, 70, "poisson", at, 0.3),
        "cv_score": call(jaxllq.cv_score, 200, "binomial", 0.3),
        "smooth": call(curve, 200, "binomial"),
        "large-smooth": call(curve, 10**5, "gaussian"),
        "table": lambda: jaxllq.cell_probabilities(y["poisson"][:60], 0.2),
    }


def measure(name):
    """The seconds of a first call, and the median of a second's worth of warm ones."""
    import jax

    function, seconds = cases()[name], []
    while len(seconds) < 8 or sum(seconds[1:]) < 1:
        start = time.perf_counter()
        jax.block_until_ready(function())
        seconds.append(time.perf_counter() - start)
    return seconds[0], np.median(seconds[1:])


def in_new_process(tree, name):
    command = [sys.executable, __file__, "--measure", name]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree)}))


def compare(commit, names):
    from experiments.measure import HERE, header, machine, row

    print(machine(), "\n")
    header("case", "first call, s", "over the commit's", "warm, ms", "over the commit's")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "jaxllq"], cwd=HERE.parent)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        for name in names or cases():
            runs = [[in_new_process(tree, name) for tree in (folder, HERE.parent)] for _ in range(ROUNDS)]
            before, (first, warm) = np.exp(np.log(runs).mean(0))
            ratios.append((first, warm) / before)
            row(name, f"{first:.2f}", f"{ratios[-1][0]:.2f}", f"{1e3 * warm:.2f}", f"{ratios[-1][1]:.2f}")
    first, warm = np.exp(np.log(ratios).mean(0))
    row("geometric mean", "", f"{first:.3f}", "", f"{warm:.3f}")


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        print(json.dumps(measure(sys.argv[2])))
    else:
        compare(sys.argv[1], sys.argv[2:])
