"""The coverage of what is asked of a curve: python -m experiments.benchmarks.questions"""

import numpy as np
from scipy.special import expit

import jaxllq
from experiments.benchmarks.noise_cases import CASES
from experiments.benchmarks.smooth_cases import bump
from experiments.measure import header, row

SAMPLES, AT, FINE = 150, np.linspace(0.02, 0.98, 48), np.linspace(0, 1, 20_001)
CURVES = {
    "wave": lambda x: np.sin(6 * x),
    "side peak": lambda x: 2 * bump(x, 0.3, 0.15) - 0.7,
    "rise to a plateau": lambda x: 2 * expit(15 * (x - 0.35)) - 1 - 2 * (x - 0.6) ** 2,
    "three cycles": lambda x: np.sin(19 * x) * (1.2 - 0.5 * x),
    "near a line": lambda x: 2 * x - 1 + 0.3 * x**2,
}
FAMILIES = {  # n, the mean, a draw, and the size of a row
    "gaussian": (200, lambda f: f, lambda rng, mean: rng.normal(mean, 0.3), {}),
    "binomial": (200, lambda f: expit(1.5 * f), lambda rng, mean: rng.binomial(5, mean), {"trials": 5}),
    "poisson": (1000, lambda f: np.exp(1 + f), lambda rng, mean: rng.poisson(mean), {}),
    "gamma": (50, lambda f: np.exp(f), lambda rng, mean: rng.gamma(20, mean / 20), {}),
}


def holds(quantity, truth):
    return np.mean((np.asarray(quantity.lower) <= truth) & (truth <= np.asarray(quantity.upper)))


def answers(curve, eta, mean):
    """Whether each interval holds the truth."""
    before, here, after = (mean(AT + step) for step in (-1e-4, 0, 1e-4))
    return [
        holds(curve.derivative(AT), (after - before) / 2e-4),
        holds(curve.derivative(AT, 2), (after - 2 * here + before) / 1e-8),
        holds(curve.contrast(AT, 0.5), eta(AT) - eta(np.array([0.5]))),
        holds(curve.contrast(AT[1:], AT[:-1]), np.diff(eta(AT))),
        holds(
            curve.peak(),
            np.clip(FINE[mean(FINE[::20]).argmax() * 20], *curve.grid(2) + np.array([1e-5, -1e-5])),
        ),
    ]


def thirds(curve, x, y, **size):
    """The share of new rows within the prediction interval, in each third of the range."""
    low, high = np.array(curve.prediction_interval(x, **size))
    third = np.minimum(3 * x, 2).astype(int)
    return np.bincount(third, (low <= y) & (y <= high), 3), np.bincount(third, minlength=3)


def report(name, results, predictions):
    inside, tried = np.sum(predictions, 0)
    row(
        name,
        *(f"{share:.0%}" for share in results),
        " / ".join(f"{100 * share:.1f}" for share in inside / tried),
    )


def plain(family, name):
    (n, link, noisy, size), rng = FAMILIES[family], np.random.default_rng([*CURVES].index(name))
    scale, results, predictions = 1.5 if family == "binomial" else 1, [], []
    for x, new in rng.uniform(size=(SAMPLES, 2, n)):
        curve = jaxllq.smooth(x, noisy(rng, link(CURVES[name](x))), family=family, **size)
        results.append(answers(curve, lambda x: scale * CURVES[name](x), lambda x: link(CURVES[name](x))))
        predictions.append(thirds(curve, new, noisy(rng, link(CURVES[name](new))), **size))
    return np.mean(results, 0), predictions


def noisy_case(name):
    case, rng, results, predictions = CASES[name], np.random.default_rng(0), [], []
    link = (lambda mean: mean) if case.family in ("gaussian", "student") else np.log
    for _ in range(SAMPLES):
        curve, new = jaxllq.smooth(**case.draw(rng), family=case.family), case.draw(rng)
        results.append(answers(curve, lambda x: link(case.truth(x)), case.truth))
        predictions.append(thirds(curve, new["x"], new["y"], exposure=new.get("exposure")))
    report(name, np.mean(results, 0), predictions)


if __name__ == "__main__":
    print("Nominal 95%. Targets: 90%; for predictions 93% in each third, and at most 97% for measurements.")
    print("For a family, each figure is that of its worst curve, and predictions are over all five.\n")
    header(
        "case",
        "slope",
        "curvature",
        "contrast with the middle",
        "with a neighbour",
        "peak",
        "prediction, by thirds",
    )
    for family, (n, *_) in FAMILIES.items():
        results, predictions = zip(*(plain(family, name) for name in CURVES), strict=True)
        report(f"{family}, n = {n:,}", np.min(results, 0), np.concatenate(predictions))
    for part in [
        "48 subj",
        "own slopes",
        "measured",
        "5 blocks",
        "13-fold",
        "n = 150",
        "stretch",
        "as Poisson",
        "shape 1",
        "3 df",
    ]:
        noisy_case(next(name for name in CASES if part in name))
