"""`smooth` on real kinds of noise, beside mgcv: python -m experiments.benchmarks.noise

Give part of a case's name to run those cases alone.
"""

import sys

import jax
import numpy as np

import jaxllq
from experiments.benchmarks import detail
from experiments.benchmarks.noise_cases import AT, CASES, independent, normal, samples, wave
from experiments.measure import header, kept_r, row
from jaxllq.smoothing import uneven

COMPARED, COVERED = 30, 150  # samples


def theirs(name):
    case = CASES[name]
    arguments = {"family": case.family, "model": case.model, "samples": samples(name, COMPARED), "at": AT}
    return np.array(kept_r("benchmarks/noise.R", **arguments), float)


def beside_mgcv(names):
    print("Targets: at most 1.1 times mgcv's squared error, and an average coverage of 92%.\n")
    header("case", "mgcv's model", "error over mgcv's", "coverage")
    ratios = []
    for name in names:
        case, truth = CASES[name], CASES[name].truth(AT)
        ours = [jaxllq.smooth(**rows, family=case.family)(AT).to_dict() for rows in samples(name, COVERED)]
        error = np.mean([(each["mean"] - truth) ** 2 for each in ours[:COMPARED]])
        covered = np.mean([(each["lower"] <= truth) & (truth <= each["upper"]) for each in ours])
        ratios.append(error / np.mean((theirs(name) - truth) ** 2))
        row(name, case.model, f"{ratios[-1]:.2f}", f"{covered:.1%}")
    row("**geometric mean**", "", f"**{detail.geometric(ratios):.2f}**", "")


def even_errors():
    """On even noise: for a gentle curve at three sizes, and for each of the curves with fine detail."""
    errors = []
    for n in (40, 200, 1000):
        rng, case = np.random.default_rng(n), independent("gaussian", "", wave, n, normal(lambda x: 0.4))
        means = [jaxllq.smooth(**case.draw(rng), family="gaussian")(AT).mean for _ in range(200)]
        errors.append(np.mean((np.array(means) - wave(AT)) ** 2))
    for name in detail.CURVES:
        drawn, truth = detail.draw(name, "gaussian", "uniform", 200, 40)
        errors.append(
            np.mean((np.array([detail.ours(rows, "gaussian").mean for rows in drawn]) - truth) ** 2)
        )
    return np.array(errors)


def cost_on_even_noise():
    errors, uneven.CLEAR = even_errors(), (1e20, 2e20)  # which no evidence reaches
    jax.clear_caches()
    ratios = errors / even_errors()
    print(
        f"\nOn even noise, the error over that with an even variance assumed: {detail.geometric(ratios):.3f}"
    )
    print(f"The best and worst of {len(ratios)} cells: {ratios.min():.4f}, {ratios.max():.4f}. Target: 1.03.")


if __name__ == "__main__":
    beside_mgcv([name for name in CASES if any(part in name for part in sys.argv[1:] or [""])])
    if not sys.argv[1:]:
        cost_on_even_noise()
