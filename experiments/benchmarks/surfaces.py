"""`smooth` in two covariates, beside mgcv's te(): python -m experiments.benchmarks.surfaces"""

import numpy as np
from scipy.special import expit

import jaxllq
from experiments.benchmarks.detail import geometric
from experiments.measure import header, machine, row, run_r, timed

SHAPES = {
    "plane": lambda a, b: 2 * a - b - 0.5,
    "one wave": lambda a, b: np.sin(9 * a),
    "wave and slope": lambda a, b: np.sin(7 * b) + a - 0.5,
    "bump": lambda a, b: 2.5 * np.exp(-12 * ((a - 0.6) ** 2 + (b - 0.4) ** 2)) - 1,
    "ridge": lambda a, b: np.sin(4 * (a + b)),
}
FAMILIES = {  # the mean from eta, and a draw from the mean
    "gaussian": (lambda eta: eta, lambda rng, mean: rng.normal(mean, 0.4)),
    "binomial": (lambda eta: expit(1.5 * eta), lambda rng, mean: rng.binomial(1, mean)),
}
SIZES = {
    200: (6, 100),
    1000: (3, 30),
    100_000: (1, 2),
}  # rows, and the samples for the error and for coverage


def compare(shape, family, n, count, covering):
    """The squared error over mgcv's better basis, the coverage, and the seconds of each at its defaults."""
    rng, (mean, draw) = np.random.default_rng(n), FAMILIES[family]
    at = rng.uniform(0.03, 0.97, (200, 2))
    truth = mean(shape(*at.T))
    samples = [
        {"x": x, "y": draw(rng, mean(shape(*x.T)))}
        for number in (count, covering - count)
        for x in rng.uniform(size=(number, n, 2))
    ]
    ours = [jaxllq.smooth(**sample, family=family)(at) for sample in samples]
    seconds = timed(lambda: jaxllq.smooth(**samples[0], family=family)(at), 3)[0]
    theirs = run_r("benchmarks/surfaces.R", samples=samples[:count], at=at, family=family)
    peers = [[t[basis] for t in theirs] for basis in ("mean", "larger")]
    errors = np.mean((np.array([[e.mean for e in ours[:count]], *peers]) - truth) ** 2, (1, 2))
    covered = np.mean([(low <= truth) & (truth <= high) for low, high in (e.interval() for e in ours)])
    return errors[0] / errors[1:].min(), covered, seconds, np.median([t["seconds"] for t in theirs])


if __name__ == "__main__":
    print(machine(), "\n")
    header("family", "n", *SHAPES, "least coverage", "jaxllq, s", "mgcv, s")
    errors, speeds = [], []
    for family in FAMILIES:
        for n, counts in SIZES.items():
            ratio, covered, *seconds = np.transpose([compare(s, family, n, *counts) for s in SHAPES.values()])
            times = (f"{np.median(each):.3f}" for each in seconds)
            row(family, f"{n:,}", *(f"{r:.2f}" for r in ratio), f"{covered.min():.1%}", *times)
            errors.append(ratio), speeds.append(np.median(seconds[1]) / np.median(seconds[0]))
    print(f"\nGeometric means: {geometric(errors):.2f} of the error, {geometric(speeds):.1f} times as fast.")
