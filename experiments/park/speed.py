"""Park's seven columns beside the same protocol in R: python -m experiments.park.speed"""

import time

import jax

from experiments.measure import header, machine, row, run_r
from experiments.park.protocol import BANDWIDTHS, CURVES, GRID, MONOTONE, draw, errors

ROWS = [("p5", 10), ("p1", 20), ("p3", 30)]

if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(machine(), "\nCompilation is included. Target: 2 times, then 4.\n")
    header("row", "jaxllq, s", "R, s", "ratio", "M1, jaxllq", "M1, R")
    ours = theirs = 0
    for curve, n in ROWS:
        start = time.perf_counter()
        x, y = draw(curve, n, 1000)
        mise = errors(curve, x, y)["M1"].mean()
        seconds = time.perf_counter() - start
        design = {"grid": GRID, "truth": CURVES[curve](GRID), "bandwidths": BANDWIDTHS}
        peer = run_r("park/speed.R", x=x, y=y, monotone=curve in MONOTONE, **design)
        ours, theirs = ours + seconds, theirs + peer["seconds"]
        times = (f"{value:.1f}" for value in (seconds, peer["seconds"], peer["seconds"] / seconds))
        row(f"{curve}, n = {n}", *times, f"{mise:.4f}", f"{peer['mise'][0]:.4f}")
    row("all", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}", "", "")
