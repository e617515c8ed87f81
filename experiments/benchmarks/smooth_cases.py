"""The curves and designs on which `smooth` is measured, and its peers' answers."""

import hashlib
import pickle

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr

from experiments.measure import HERE, run_r


def bump(x, centre, width):
    return np.exp(-(((x - centre) / width) ** 2))


# The constants of `smooth` were fitted on the first set, and never on the second.
TUNED = {
    "p1": ("binomial", lambda x: expit(15 * x - 5)),
    "p3": ("binomial", lambda x: (ndtr((x - 0.3) / 0.05) + ndtr((x - 0.7) / 0.05)) / 2),
    "p6": ("binomial", lambda x: 1 - np.exp(-0.5 - 3.15 * (x - 0.5) - 5 * (x - 0.5) ** 2)),
    "sine": ("binomial", lambda x: expit(2 * np.sin(6 * x))),
    "peak": ("binomial", lambda x: expit(-1.5 + 3 * bump(x, 0.5, 0.12))),
    "gentle line": ("binomial", lambda x: expit(2 * x - 0.7)),
    "rare": ("binomial", lambda x: expit(-4 + 2 * x)),
    "wave": ("poisson", lambda x: np.exp(1 + np.sin(7 * x))),
    "decay": ("poisson", lambda x: 1 + 25 * np.exp(-4 * x)),
    "large line": ("poisson", lambda x: np.exp(3 + 1.5 * x)),
    "large swell": ("poisson", lambda x: 80 + 40 * np.sin(4 * x + 1)),
    "small peak": ("poisson", lambda x: 0.5 + 4 * bump(x, 0.35, 0.15)),
}
UNTUNED = {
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
CURVES = TUNED | UNTUNED
DESIGNS = {"uniform": stats.uniform(), "skewed": stats.beta(1.5, 3)}


def grid(design, central=0.98):
    return np.linspace(*DESIGNS[design].interval(central), 100)


def draw(name, design, n, samples):
    rng = np.random.default_rng([list(CURVES).index(name), list(DESIGNS).index(design), n])
    x = DESIGNS[design].ppf(rng.uniform(size=(samples, n)))
    family, curve = CURVES[name]
    return x, 1.0 * (rng.poisson(curve(x)) if family == "poisson" else rng.binomial(1, curve(x)))


def peers(family, x, y, at):
    """mgcv, locfit and a GLM on each sample, with NaN where one fails. The answers are kept on disk."""
    key = hashlib.sha256(pickle.dumps((family, x.tobytes(), y.tobytes(), at.tobytes()))).hexdigest()[:20]
    path = HERE / "output" / "peers" / f"{key}.npz"
    if not path.exists():
        answers = run_r("benchmarks/smooth_peers.R", family=family, x=x, y=y, at=at)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **{name: np.array(values, float) for name, values in answers.items()})
    with np.load(path) as saved:
        return dict(saved)
