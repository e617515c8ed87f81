"""The curves and designs on which `smooth` is measured, and its peers' answers."""

import numpy as np
from scipy import stats
from scipy.special import expit

from experiments.measure import kept_r


def bump(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


GENTLE = {
    "p2": ("binomial", lambda x: 1 - np.exp(-np.exp(8 * x - 5))),
    "p4": ("binomial", lambda x: 1 - np.exp(-np.sqrt(15 * x))),
    "p5": ("binomial", lambda x: expit(2 * (x - 0.5) - 40 * (x - 0.5) ** 3)),
    "plateau": ("binomial", lambda x: 0.1 + 0.6 * expit(20 * (x - 0.3))),
    "side peak": ("binomial", lambda x: 0.15 + 0.6 * bump(x, 0.3, 0.15)),
    "falling line": ("binomial", lambda x: expit(2 - 5 * x)),
    "rare rise": ("binomial", lambda x: 0.02 + 0.15 * x**3),
    "small line": ("poisson", lambda x: np.exp(-1 + 2 * x)),
    "two peaks": ("poisson", lambda x: 2 + 8 * bump(x, 0.25, 0.1) + 5 * bump(x, 0.65, 0.15)),
    "saturating": ("poisson", lambda x: 5 + 60 * x / (0.2 + x)),
    "large hump": ("poisson", lambda x: 50 + 150 * bump(x, 0.55, 0.25)),
    "flat": ("poisson", lambda x: 4 + 0 * x),
}
DESIGNS = {"uniform": stats.uniform(), "skewed": stats.beta(1.5, 3)}


def grid(design, central=0.98):
    return np.linspace(*DESIGNS[design].interval(central), 100)


def draw(name, design, n, samples):
    rng = np.random.default_rng([12 + list(GENTLE).index(name), list(DESIGNS).index(design), n])
    x = DESIGNS[design].ppf(rng.uniform(size=(samples, n)))
    family, curve = GENTLE[name]
    return x, 1.0 * (rng.poisson(curve(x)) if family == "poisson" else rng.binomial(1, curve(x)))


def peers(family, x, y, at):
    """mgcv, locfit and a GLM on each sample, with NaN where one fails. The answers are kept on disk."""
    answers = kept_r("benchmarks/smooth_peers.R", family=family, x=x, y=y, at=at)
    return {name: np.array(values, float) for name, values in answers.items()}
