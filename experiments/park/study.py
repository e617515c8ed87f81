"""Park's (2007) Table 4.1, its figures and its claims: python -m experiments.park.study

Each finished row is saved, so an interrupted run carries on where it stopped.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from tqdm.auto import tqdm

from experiments.measure import HERE
from experiments.park import figures, report
from experiments.park.protocol import CURVES, SIZES, draw, errors, is_separated


def table_row(curve, n, samples, folder):
    path = folder / f"{curve}-n{n}-{samples}.npz"
    if not path.exists():
        x, y = draw(curve, n, samples)
        unfinished = path.with_suffix(".part.npz")
        np.savez(unfinished, separated=is_separated(x, y), **errors(curve, x, y, ("default", "one_step")))
        unfinished.replace(path)
    with np.load(path) as saved:
        return dict(saved)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--curves", nargs="+", choices=CURVES, default=list(CURVES))
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=SIZES)
    parser.add_argument("--output", type=Path, default=HERE / "output" / "park")
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    rows = [(curve, n) for curve in options.curves for n in options.sizes]
    with jax.enable_x64():
        table = {row: table_row(*row, options.samples, options.output) for row in tqdm(rows, unit="row")}
        figures.draw_all(table, options.output)
        text = report.report(table, options.samples)
    (options.output / "report.md").write_text(text)
    print(text, f"\nThe report and the figures are in {options.output}.")
    return table


if __name__ == "__main__":
    main()
