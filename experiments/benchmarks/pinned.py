"""Store the errors of mgcv that the tests hold `smooth` to: python -m experiments.benchmarks.pinned"""

import json

import numpy as np
from scipy import stats

from experiments.benchmarks.smooth_cases import DESIGNS, GENTLE, grid, peers
from experiments.measure import HERE

STORED = HERE.parent / "tests" / "reference" / "mgcv.json"
SIZES, SAMPLES = (10, 30, 100, 1000), 8


def cells(n):
    """The name, family, samples, points and true means of each curve on each design."""
    rng = np.random.RandomState(n)  # NumPy promises never to change this generator's stream
    for name, (family, curve) in GENTLE.items():
        for design, law in DESIGNS.items():
            x, u = law.ppf(rng.uniform(size=(SAMPLES, n))), rng.uniform(size=(SAMPLES, n))
            y = stats.poisson.ppf(u, curve(x)) if family == "poisson" else 1.0 * (u < curve(x))
            yield f"{name}, {design}, {n}", family, x, y, grid(design), curve(grid(design))


if __name__ == "__main__":
    errors = {
        name: float(f"{np.nanmean((peers(family, x, y, at)['mgcv'] - truth) ** 2):.6g}")
        for n in SIZES
        for name, family, x, y, at, truth in cells(n)
    }
    STORED.write_text(json.dumps(errors, indent=0) + "\n")
