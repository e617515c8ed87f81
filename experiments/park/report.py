"""Park's table beside the printed values and the rerun with locfit, and the evidence on his claims."""

import csv
from pathlib import Path

import jax
import numpy as np

from experiments.measure import markdown
from experiments.park.protocol import CURVES, ESTIMATORS, GRID, MONOTONE, PARK, curves, draw

COLUMNS = (*PARK, "default", "one_step")


def reference(name):
    with open(Path(__file__).parent / "data" / f"park-table-{name}.csv") as file:
        return {(r["curve"], int(r["n"]), r.get("samples")): r for r in csv.DictReader(file)}


def mise(row, method, samples="all"):
    """The mean error and its Monte Carlo standard error."""
    errors = row[method] if samples == "all" else row[method][~row["separated"]]
    return errors.mean(), errors.std(ddof=1) / len(errors) ** 0.5


def full_table(table):
    printed, lines = reference("printed"), []
    for (curve, n), row in table.items():
        for samples, label in [
            ("all", "all"),
            ("not_separated", f"{np.sum(~row['separated'])} not separated"),
        ]:
            cells = ("{:.0f} ({:.0f})".format(*1e4 * np.array(mise(row, m, samples))) for m in COLUMNS)
            lines.append([curve, n, label, *cells])
        lines.append(
            [
                curve,
                n,
                "*printed*",
                *(f"*{1e4 * float(printed[curve, n, None][m]):.0f}*" for m in PARK),
                "",
                "",
            ]
        )
    return markdown(["curve", "n", "samples", *COLUMNS], lines)


def disagreements(table):
    """The cells further from the rerun than both 15% and three standard errors of the difference."""
    rerun, misses = reference("locfit"), []
    for (curve, n), row in table.items():
        for method in PARK:
            samples = "all" if method == "M1" else "not_separated"
            ours, se = mise(row, method, samples)
            theirs, their_se = (
                float(rerun[curve, n, samples][column]) for column in (method, f"{method}_se")
            )
            if abs(ours - theirs) > max(0.15 * theirs, 3 * np.hypot(se, their_se)):
                misses.append([curve, n, method, f"{ours:.4f}", f"{theirs:.4f}"])
    return misses


def against_fixed(table, samples, summary=np.mean, only=CURVES):
    """For each n, the geometric mean over curves of each method's error over the fixed bandwidth's."""
    lines = []
    for size in sorted({n for _, n in table}):
        rows = [row for (curve, n), row in table.items() if n == size and curve in only]
        kept = [~row["separated"] | (samples == "all") for row in rows]
        logs = [
            [np.log(summary(r[m][k]) / summary(r["fixed"][k])) for m in COLUMNS]
            for r, k in zip(rows, kept, strict=True)
        ]
        lines += [[size, *(f"{ratio:.2f}" for ratio in np.exp(np.mean(logs, 0)))]] if logs else []
    return markdown(["n", *COLUMNS], lines)


def quantiles(table):
    rows = [row for (curve, n), row in table.items() if n == min(n for _, n in table)]
    lines = [
        [f"{q:.0%}", *(f"{1e4 * np.mean([np.quantile(row[m], q) for row in rows]):.0f}" for m in COLUMNS)]
        for q in (0.1, 0.5, 0.9, 0.99)
    ]
    return markdown(["quantile", *COLUMNS], lines)


def one_step_in_a_gap(samples):
    """How far one step is from the full fit, on p5 with h = 0.2, without and with a gap in the design."""
    lines = []
    x, y = draw("p5", 100, samples)
    for label, weights in [
        ("dense", np.ones_like(x)),
        ("no rows in (0.35, 0.65)", 1.0 * (np.abs(x - 0.5) > 0.15)),
    ]:
        full = curves("default", x, y, weights, np.tile(GRID, (samples, 1)), np.full(samples, 0.2))
        for shrinkage in (0, 1):

            def one_step(x, y, weights, shrinkage=shrinkage):
                return ESTIMATORS["one_step"](x, y, GRID, 0.2, weights=weights, shrinkage=shrinkage).mean

            gap = np.abs(jax.jit(jax.vmap(one_step))(x, y, weights) - full)[:, 35:65].max(1)
            ends = np.nanquantile(gap, [0.5, 0.95])
            lines.append([label, shrinkage, *(f"{end:.3f}" for end in ends), f"{np.isnan(gap).mean():.1%}"])
    return markdown(["design", "shrinkage", "median", "95% quantile", "samples with NaN"], lines)


def report(table, samples):
    misses = disagreements(table)
    sections = {
        "MISE × 10⁴, with standard errors": full_table(table),
        f"{len(misses)} of {len(table) * len(PARK)} cells disagree with the rerun": markdown(
            ["curve", "n", "method", "jaxllq", "locfit"], misses
        ),
        "MISE over the fixed bandwidth's, all samples": against_fixed(table, "all"),
        "The same for p1 to p4, all samples": against_fixed(table, "all", only=MONOTONE),
        "The same for p1 to p4, not separated": against_fixed(table, "not_separated", only=MONOTONE),
        "Quantiles of the error × 10⁴ at the smallest n, averaged over curves": quantiles(table),
        "The largest distance from one step to the full fit, over (0.35, 0.65)": one_step_in_a_gap(samples),
    }
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in sections.items())
