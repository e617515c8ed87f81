"""`smooth` beside mgcv, locfit and a GLM: python -m experiments.benchmarks.smooth_benchmark

Give any of accuracy, coverage and speed to run those parts alone.
"""

import itertools
import sys

import numpy as np
from scipy import optimize
from scipy.special import expit

import jaxllq
from experiments.benchmarks.smooth_cases import DESIGNS, GENTLE, draw, grid, peers
from experiments.measure import first_call, header, machine, row, run_r, timed

SIZES = (10, 30, 100, 1000)


def error_ratios(name, design, n):
    """Each method's MISE over mgcv's. A peer is judged only on the samples that it could fit."""
    (family, truth), (x, y), at = GENTLE[name], draw(name, design, n, 80), grid(design)
    estimates = peers(family, x, y, at)
    estimates["jaxllq"] = np.array(
        [jaxllq.smooth(*rows, family=family)(at).mean for rows in zip(x, y, strict=True)]
    )
    assert np.all(np.isfinite(estimates["jaxllq"]))
    with np.errstate(over="ignore"):
        mise = {method: np.nanmean((values - truth(at)) ** 2) for method, values in estimates.items()}
    return [mise[method] / mise["mgcv"] for method in ("jaxllq", "locfit", "glm")]


def accuracy():
    print("MISE over mgcv's, uniform / skewed. Targets: 0.44, 0.67, 0.91 and 1.04; no cell above 1.3.\n")
    header("curve", *(f"n = {n}" for n in SIZES))
    ratios = np.array([[[error_ratios(name, d, n) for d in DESIGNS] for n in SIZES] for name in GENTLE])
    for name, cells in zip(GENTLE, ratios[..., 0], strict=True):
        row(name, *(f"{uniform:.2f} / {skewed:.2f}" for uniform, skewed in cells))
    means = np.exp(np.log(np.maximum(ratios, 0.25)).mean((0, 2)))
    row("**geometric mean**", *(f"**{mean:.2f}**" for mean in means[:, 0]))
    row("worst cell", *(f"{worst:.2f}" for worst in ratios[..., 0].max((0, 2))))
    for method, column in [("locfit", 1), ("GLM", 2)]:
        row(f"{method}, geometric mean", *(f"{mean:.3g}" for mean in means[:, column]))


def dose_target(truth):
    """The level half way up the curve and the dose that gives it, if the curve is monotone."""
    at = np.linspace(0, 1, 200)
    if (
        not (np.all(np.diff(truth(at)) > -1e-12) or np.all(np.diff(truth(at)) < 1e-12))
        or np.ptp(truth(at)) == 0
    ):
        return None
    level = 0.4 * truth(at).max() + 0.6 * truth(at).min()
    return level, optimize.brentq(lambda x: truth(x) - level, 0, 1)


def coverage():
    print("Nominal 95%, n = 200, central 90% of the range. Targets: 92%, 84%, 1.3 times, 92% and 92%.\n")
    header(
        "curve", "average", "worst point", "width over mgcv's", "band", "dose", "mgcv: average", "mgcv: worst"
    )
    at = grid("uniform", 0.9)
    for name, (family, truth) in GENTLE.items():
        x, y = draw(name, "uniform", 200, 200)
        curves, mgcv = (
            [jaxllq.smooth(*rows, family=family) for rows in zip(x, y, strict=True)],
            peers(family, x, y, at),
        )
        intervals = np.array([curve.interval(at) for curve in curves]).swapaxes(0, 1)
        bands = np.array([curve.band(at) for curve in curves]).swapaxes(0, 1)
        ours, whole, theirs = (
            (low <= truth(at)) & (truth(at) <= high)
            for low, high in (intervals, bands, (mgcv["low"], mgcv["high"]))
        )
        doses = ""
        if target := dose_target(truth):
            found = [curve.effective_dose(target[0]) for curve in curves]
            doses = f"{np.mean([d.lower <= target[1] <= d.upper for d in found if d.reached]):.0%}"
        width = np.median(np.diff(intervals, axis=0).mean(-1)) / np.nanmedian(
            (mgcv["high"] - mgcv["low"]).mean(-1)
        )
        shares = [
            f"{share:.0%}"
            for share in (
                ours.mean(),
                ours.mean(0).min(),
                whole.all(1).mean(),
                theirs.mean(),
                theirs.mean(0).min(),
            )
        ]
        row(name, *shares[:2], f"{width:.2f}", shares[2], doses, *shares[3:])


def speed():
    import mgcv_rust

    print(machine(), "\nA fit and its values at 100 points. Target: twice mgcv-rust's speed in the mean.\n")
    header("family", "n", "jaxllq, ms", "mgcv-rust, ms", "ratio", "mgcv, ms", "ratio")
    at, rng, ratios = grid("uniform"), np.random.default_rng(0), []
    for family, n in itertools.product(["gaussian", "binomial"], [200, 5000, 100_000]):
        x = rng.uniform(size=(3, n))
        y = (
            rng.normal(np.sin(6 * x), 0.5)
            if family == "gaussian"
            else 1.0 * rng.binomial(1, expit(2 * np.sin(6 * x)))
        )

        def ours(family=family, x=x, y=y):
            return [jaxllq.smooth(*rows, family=family)(at) for rows in zip(x, y, strict=True)]

        def rust(family=family, x=x, y=y):
            return [
                mgcv_rust.Gam(family=family).fit(a[:, None], b).predict(at[:, None])
                for a, b in zip(x, y, strict=True)
            ]

        own, peer = (timed(function)[0] / len(x) for function in (ours, rust))
        in_r = run_r("benchmarks/smooth_speed.R", family=family, x=x, y=y, at=at)
        ratios.append((peer / own, in_r / own))
        row(
            family,
            f"{n:,}",
            f"{1e3 * own:.1f}",
            f"{1e3 * peer:.1f}",
            f"{peer / own:.2f}",
            f"{1e3 * in_r:.0f}",
            f"{in_r / own:.0f}",
        )
    rust_mean, r_mean = np.exp(np.log(ratios).mean(0))
    row("**geometric mean**", "", "", "", f"**{rust_mean:.2f}**", "", f"**{r_mean:.0f}**")
    first = first_call(
        "x = np.random.rand(200)", "jaxllq.smooth(x, x > np.random.rand(200), family='binomial')(x[:100])"
    )
    print(f"\nFirst call: {first:.1f} s")


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "coverage": coverage, "speed": speed}
    for part in sys.argv[1:] or parts:
        parts[part]()
        print()
