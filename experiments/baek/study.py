"""Sparse tables: Baek's theory, and the default call beside its rivals: python -m experiments.baek.study"""

import sys

import jax
import numpy as np
from scipy import stats

import jaxllq
from experiments.baek import theory
from experiments.baek.theory import centres, probabilities
from experiments.measure import HERE, kept_r, markdown

K, TOTALS, SAMPLES = 60, (30, 45, 120, 300), 200
normal = stats.norm.pdf

# The default's constants were chosen on other, random densities of similar kinds.
DENSITIES = {
    "wave": lambda x: np.exp(np.sin(2 * np.pi * x)),
    "bell": lambda x: normal(x, 0.5, 0.2),
    "decay": lambda x: np.exp(-4 * x),
    "uniform": lambda x: 1 + 0 * x,
    "skewed": stats.beta(2, 6).pdf,
    "U-shaped": lambda x: 0.3 + 8 * (x - 0.5) ** 2,
    "peak": lambda x: 0.4 + 0.6 * normal(x, 0.4, 0.06),
    "narrow bell": lambda x: normal(x, 0.6, 0.08) + 0.02,
    "two modes": lambda x: normal(x, 0.25, 0.09) + normal(x, 0.75, 0.09),
    "three modes": lambda x: normal(x, 0.15, 0.06) + 1.5 * normal(x, 0.5, 0.08) + normal(x, 0.85, 0.06),
}


def each_table(**options):
    smoother = jax.jit(
        lambda t: jax.lax.map(lambda c: jaxllq.cell_probabilities(c, **options).probabilities, t)
    )
    return lambda tables: np.asarray(smoother(tables))


def rivals():
    default, least_squares = each_table(), each_table(method="least_squares")
    lines, means = [], {}
    for n in TOTALS:
        ratios = []
        for i, (name, density) in enumerate(DENSITIES.items()):
            p = probabilities(density, K)
            tables = np.random.default_rng([i, n]).multinomial(n, p, SAMPLES).astype(np.float32)
            locfit = np.array(kept_r("baek/locfit.R", x=centres(K), tables=tables), float)
            estimates = (
                default(tables),
                tables / n,
                locfit / locfit.sum(1, keepdims=True),
                least_squares(tables),
            )
            ours, *others = (np.nanmean(np.sum((estimate - p) ** 2, 1)) for estimate in estimates)
            ratios.append([*(ours / np.array(others)), np.mean(estimates[-1].min(1) < 0)])
            if n == 45:
                lines.append([name, *(f"{r:.3f}" for r in ratios[-1][:3]), f"{ratios[-1][3]:.0%}"])
        means[n] = [*np.exp(np.log(np.array(ratios)[:, :3]).mean(0)), np.mean(ratios, 0)[3]]
    columns = ["over the frequencies'", "over locfit's", "over least squares'", "least squares goes negative"]
    overall = [[f"{n / K:g}", *(f"{r:.3f}" for r in row[:3]), f"{row[3]:.0%}"] for n, row in means.items()]
    return {
        "MSSE of the default call at k = 60, n = 45": markdown(["density", *columns], lines),
        "Geometric means over the densities": markdown(["n / k", *columns], overall),
    }


def check_theory(folder):
    with jax.enable_x64():
        return theory.report(SAMPLES, folder)


if __name__ == "__main__":
    output = HERE / "output" / "baek"
    output.mkdir(parents=True, exist_ok=True)
    parts = {"theory": lambda: check_theory(output), "rivals": rivals}
    for part in sys.argv[1:] or parts:
        for title, body in parts[part]().items():
            print(f"## {title}\n\n{body}\n", flush=True)
