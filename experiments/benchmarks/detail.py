"""`smooth` on fine detail and on real data, beside mgcv: python -m experiments.benchmarks.detail

Give any of curves, coverage and real to run those parts alone. No constant was fitted to these cases.
"""

import functools
import sys

import jax
import numpy as np
from scipy.special import expit, ndtr

import jaxllq
from experiments.benchmarks.smooth_cases import DESIGNS, bump, grid
from experiments.measure import header, kept_r, row, run_r

CURVES = {
    "four cycles": lambda x: np.sin(8 * np.pi * x),
    "twelve cycles": lambda x: np.sin(24 * np.pi * x) + 2 * x,
    "spike": lambda x: np.sin(4 * x - 2) + 3 * bump(x, 0.4, 0.02),
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.1)),
    "step": lambda x: (x > 0.45) + 0.5 * np.sin(3 * x),
    "spectrum": lambda x: (
        np.exp(-2 * x) + bump(x, 0.2, 0.008) + 0.6 * bump(x, 0.47, 0.012) + 0.3 * bump(x, 0.65, 0.04)
    ),
    "crash": lambda x: -np.sin((x - 0.25) * 17) * np.exp((0.25 - x) * 5) * ndtr((x - 0.3) / 0.025),
    "heavisine": lambda x: 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x),
    "blocks": lambda x: 1.0 * (x > 0.15) - 2 * (x > 0.3) + 1.5 * (x > 0.4) - (x > 0.65),
    "cusp": lambda x: np.sqrt(abs(x - 0.35)),
    "burst": lambda x: x + np.sin(70 * x) * bump(x, 0.3, 0.1),
    "onset": lambda x: np.exp(-40 * x) + 0.5 * x**2,
}
FAMILIES = {  # the mean from a curve with a standard deviation of 1, and a draw from the mean
    "gaussian": (lambda f: f, lambda rng, mean: rng.normal(mean, 0.4)),
    "binomial": (lambda f: expit(1.5 * f), lambda rng, mean: rng.binomial(1, mean)),
    "poisson": (lambda f: np.exp(1.5 + 0.6 * f), lambda rng, mean: rng.poisson(mean)),
    "gamma": (lambda f: np.exp(0.6 * f), lambda rng, mean: rng.gamma(8, mean / 8)),
}
SIZES = {200: 6, 2000: 2, 10_000: 1}  # rows, and the number of samples


def cells(n):
    """Each curve in two families, which take turns, and on both designs."""
    for i, name in enumerate(CURVES):
        for j, design in enumerate(DESIGNS):
            yield name, list(FAMILIES)[(i + 2 * j + i // 4 + len(str(n))) % 4], design


def draw(name, family, design, n, count):
    """The samples, and the true means at the points where they are judged."""
    rng = np.random.default_rng([list(CURVES).index(name), list(DESIGNS).index(design), n])
    (mean, noisy), whole = FAMILIES[family], CURVES[name](np.linspace(0, 1, 2000))
    at = np.linspace(*grid(design)[[0, -1]], 500)

    def truth(x):
        return mean((CURVES[name](x) - whole.mean()) / whole.std())

    xs = (DESIGNS[design].ppf(rng.uniform(size=n)) for _ in range(count))
    return [{"x": x, "y": noisy(rng, truth(x)), "at": at} for x in xs], truth(at)


def ours(sample, family):
    return jaxllq.smooth(sample["x"], sample["y"], family=family)(sample["at"])


def theirs(samples, family):
    """For each sample, the means from mgcv's default, a large k and bs = "ad"."""
    return [
        np.array(means, float)
        for means in kept_r("benchmarks/detail_peers.R", family=family, samples=samples)
    ]


def geometric(ratios):
    return np.exp(np.mean(np.log(ratios)))


def curves():
    print("Squared error over mgcv's. Targets: 0.7 of a large k, 0.9 of the best, and no cell above 2.\n")
    header("n", "over a large k", "over the best", "worst cell")
    for n, count in SIZES.items():
        ratios = {}
        for name, family, design in cells(n):
            samples, truth = draw(name, family, design, n, count)
            error = np.mean([(np.asarray(ours(sample, family).mean) - truth) ** 2 for sample in samples])
            peers = np.mean((np.array(theirs(samples, family)) - truth) ** 2, (0, 2))
            ratios[f"{name}, {family}"] = error / peers[1], error / np.nanmin(peers)
        large, best = np.transpose([*ratios.values()])
        row(
            f"{n:,}",
            f"{geometric(large):.2f}",
            f"{geometric(best):.2f}",
            f"{best.max():.2f} ({[*ratios][best.argmax()]})",
        )


def coverage():
    print("Average coverage of 95% intervals. Target: 92% in every cell.\n")
    header("n", "mean over the cells", "worst cell")
    for n, count in {200: 40, 2000: 20, 10_000: 10, 100_000: 5}.items():
        shares = {}
        for name, family, design in cells(n):
            samples, truth = draw(name, family, design, n, count)
            low, high = np.array([ours(sample, family).interval() for sample in samples]).swapaxes(0, 1)
            shares[f"{name}, {family}"] = np.mean((low <= truth) & (truth <= high))
        worst = min(shares, key=shares.get)
        row(f"{n:,}", f"{np.mean([*shares.values()]):.1%}", f"{shares[worst]:.1%} ({worst})")


def deviance(family, y, mean):
    family = jaxllq.families.FAMILIES[family]
    with jax.enable_x64():
        return float(
            jax.vmap(family.deviance)(family.eta(family.inside(jax.numpy.asarray(mean, float))), y).sum()
        )


def folds(data):
    x, y = np.array(data["x"], float), np.array(data["y"], float)
    fold = np.random.default_rng(0).permutation(len(x)) % 5
    return [
        {"x": x[fold != k], "y": y[fold != k], "at": x[fold == k], "held": y[fold == k]} for k in range(5)
    ]


def real():
    print(
        "Five-fold held-out deviance over the best of mgcv's settings. Targets: 0.95, and none above 1.2.\n"
    )
    header("data", "family", "rows", "over a large k", "over the best")
    ratios = []
    for name, data in run_r("benchmarks/real_data.R").items():
        samples, family = folds(data), data["family"]
        score = functools.partial(deviance, family, np.concatenate([sample["held"] for sample in samples]))
        error = score(np.concatenate([ours(sample, family).mean for sample in samples]))
        peers = [score(means) for means in np.concatenate(theirs(samples, family), 1)]
        ratios.append((error / peers[1], error / np.nanmin(peers)))
        row(name, family, len(data["x"]), *(f"{ratio:.2f}" for ratio in ratios[-1]))
    row("**geometric mean**", "", "", *(f"**{geometric(each):.2f}**" for each in np.transpose(ratios)))


if __name__ == "__main__":
    parts = {"curves": curves, "coverage": coverage, "real": real}
    for part in sys.argv[1:] or parts:
        parts[part]()
        print()
