"""Bandwidths, traced rows, crowded points and first calls: python -m experiments.benchmarks.shortcuts

It needs R with locfit, and fastlowess from PyPI.
"""

import functools
import tempfile

import fastlowess
import jax
import numpy as np

import jaxllq
from experiments.benchmarks.large_samples import AT, draw
from experiments.measure import first_call, header, machine, row, run_r, timed

README = """(
    curve := jaxllq.smooth(d.x, d.y, trials=d.trials, family="binomial"),
    len(curve.summary()),
    curve.effective_dose(0.5),
)"""


def locfit(x, y, family, bandwidth, **more):
    with tempfile.NamedTemporaryFile() as file:
        np.r_[x, y].tofile(file.name)
        return run_r(
            "benchmarks/shortcuts.R", path=file.name, n=len(x), family=family, bandwidth=bandwidth, **more
        )


def report(work, call, peer, seconds, target):
    ours = timed(call, 3)[0]
    row(work, peer, f"{1e3 * ours:,.0f}", f"{1e3 * seconds:,.0f}", f"{seconds / ours:.1f}", target)


def beside_peers():
    header("work", "against", "ms", "peer, ms", "times as fast", "target")
    for n in (500, 3000, 100_000):
        x, y = draw(n)
        scan = locfit(x, y, "binomial", np.geomspace(0.03, 1, 20))
        select = functools.partial(jaxllq.select_bandwidth, x, y, family="binomial")
        report(f"`select_bandwidth`, n = {n:,}", select, "locfit's `lcvplot`, 20 bandwidths", scan, 2)

    x, y = draw(10**6)
    fit, held = functools.partial(jaxllq.fit, family="binomial"), jax.device_put((x, y, AT))
    for h in (0.05, 0.3):
        eager = timed(functools.partial(fit, x, y, AT, h))[0]
        report(
            f"`fit` under `jit`, n = 10⁶, h = {h}",
            functools.partial(jax.jit(fit), *held, h),
            "itself without",
            eager,
            0.5,
        )

    rng = np.random.default_rng(0)
    x = rng.gamma(2, size=800_000)
    y, at = 1.0 * rng.poisson(np.exp(1 + np.sin(x))), np.linspace(0, 10, 350)
    call = functools.partial(jaxllq.fit, x, y, at, 0.7, family="poisson")
    report("`fit`, 800,000 skewed counts", call, "locfit's default", locfit(x, y, "poisson", 0.7, at=at), 60)

    x = np.linspace(0, 1, 10**5)
    y = rng.normal(np.sin(6 * x), 0.3)

    def at_every_row():
        return jaxllq.fit(x, y, x, jaxllq.nearest_neighbor_bandwidth(x, x, 0.3), family="gaussian")

    lowess = timed(lambda: fastlowess.Lowess(fraction=0.3, iterations=0).fit(x, y).y)[0]
    report("`fit` at each of 10⁵ rows, span 0.3", at_every_row, "fastlowess, not robust", lowess, 0.5)


def growth():
    header("n", "`select_bandwidth`, s", "`cv_score` and its gradient under `jit`, s")
    score = jax.jit(jax.value_and_grad(lambda h, x, y: jaxllq.cv_score(x, y, h, family="binomial")))
    for n in (10**4, 10**5, 10**6):
        rows = draw(n)
        calls = (
            functools.partial(jaxllq.select_bandwidth, *rows, family="binomial"),
            functools.partial(score, 0.05, *rows),
        )
        row(f"{n:,}", *(f"{timed(call, 1)[0]:.2f}" for call in calls))


if __name__ == "__main__":
    print(machine(), "\n")
    beside_peers()
    print()
    growth()
    seconds = first_call("d = jaxllq.datasets.menarche()", README)
    print(f"\nThe README's fit, with a summary and a dose, in a new process: {seconds:.1f} s")
