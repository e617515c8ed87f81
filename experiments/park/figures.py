"""Figures like Park's 1.1, 3.1 and 4.1, and MISE against n."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

import jaxllq
from experiments.park.protocol import CURVES, ESTIMATORS, GRID, LOCAL, PSEUDO, VANISHING, draw


def panels(rows, columns):
    figure = Figure(figsize=(3.4 * columns, 2.7 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def show_rows(axes, data, n):
    axes.plot(data.x[:n], data.y[:n], "o", color="0.3", fillstyle="none", markersize=4)
    axes.plot(data.x[n : n + data.count], data.y[n : n + data.count], "+", color="C3", markersize=8)


def gap():
    """Park's sample is not published. Of 200 like it, this is the one that a single added row helps most."""
    rng, at, candidates = np.random.default_rng(0), np.linspace(-0.5, 1.5, 200), []

    def truth(x):
        return expit(-4 + 8 * x + x**2)

    def error(*rows, **options):
        return np.mean((np.asarray(ESTIMATORS["textbook"](*rows, at, 0.83, **options).mean) - truth(at)) ** 2)

    while len(candidates) < 200:
        x = rng.uniform(-0.5, 1.5, 20)
        y = 1.0 * (rng.uniform(size=20) < truth(x))
        if (
            not np.any((x > 0.3) & (x < 0.6))
            and (data := jaxllq.pseudo_data(x, y, 0.83, bounds=(-0.5, 1.5))).count == 1
        ):
            candidates.append((error(x, y) - error(data.x, data.y, weights=data.weights), x, y, data))
    _, x, y, data = max(candidates, key=lambda candidate: candidate[0])
    figure = Figure(figsize=(6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(at, truth(at), "k", label="true curve")
    axes.plot(at, ESTIMATORS["textbook"](x, y, at, 0.83).mean, "--", label="fixed bandwidth")
    augmented = ESTIMATORS["textbook"](data.x, data.y, at, 0.83, weights=data.weights)
    axes.plot(at, augmented.mean, ":", color="C3", label="with one M1 row (+)")
    axes.plot(at, ESTIMATORS["default"](x, y, at, 0.83).mean, "-.", color="C2", label="default shrinkage")
    show_rows(axes, data, 20)
    axes.set(xlabel="x", ylabel="probability")
    axes.legend()
    return figure


def responses():
    options = {"bounds": (0, 1), "kernel": LOCAL["kernel"], "shrinkage": VANISHING}
    # The first sample in which the methods can differ: several added rows lie between a 0 and a 1.
    for x, y in zip(*draw("p1", 20, 1000), strict=True):
        if (
            np.sum(
                np.abs(jaxllq.pseudo_data(x, y, 0.3, method="linear", **options).y[20:] - 0.5) % 0.5 > 0.01
            )
            > 1
        ):
            break
    figure, axes = panels(2, 2)
    for panel, (label, method) in zip(axes, PSEUDO.items(), strict=False):
        data = jaxllq.pseudo_data(x, y, 0.3, method=method, **options)
        panel.plot(GRID, CURVES["p1"](GRID), "k", linewidth=0.8)
        panel.plot(GRID, ESTIMATORS["textbook"](data.x, data.y, GRID, 0.3, weights=data.weights).mean, "--")
        show_rows(panel, data, 20)
        panel.set_title(f"{label}: {method}")
    return figure


def true_curves():
    figure, axes = panels(2, 3)
    for panel, (name, curve) in zip(axes, CURVES.items(), strict=True):
        panel.plot(GRID, curve(GRID), "k")
        panel.set(title=name, ylim=(-0.03, 1.03))
    return figure


def mise_against_n(table):
    figure, axes = panels(2, 3)
    for panel, name in zip(axes, CURVES, strict=True):
        sizes = [n for curve, n in table if curve == name]
        for method in ("fixed", "nearest", "M1", "M3", "default", "one_step"):
            panel.plot(sizes, [table[name, n][method].mean() for n in sizes], ".-", label=method)
        panel.set(title=name, xlabel="n", ylabel="MISE", ylim=(0, None))
    axes[0].legend()
    return figure


def draw_all(table, folder):
    figures = {"gap": gap(), "responses": responses(), "curves": true_curves(), "mise": mise_against_n(table)}
    for name, figure in figures.items():
        figure.savefig(folder / f"park-{name}.png", dpi=90)
