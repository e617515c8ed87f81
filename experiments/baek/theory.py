"""Baek's large-sample theory against simulation, for the paper's estimator and local least squares."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import jaxllq
from experiments.measure import markdown
from jaxllq import asymptotics

KERNEL = "epanechnikov"
METHODS = ("likelihood", "least_squares")


def density(x):
    return jnp.exp(jnp.sin(2 * jnp.pi * x))


def centres(k):
    return (np.arange(k) + 0.5) / k


def probabilities(density, k):
    p = np.asarray(density(centres(20 * k))).reshape(k, 20).sum(1)
    return p / p.sum()


@functools.partial(jax.jit, static_argnums=(2, 3))
def estimates(tables, bandwidth, degree=1, method="likelihood"):
    options = {"degree": degree, "kernel": KERNEL, "method": method, "normalize": False, "shrinkage": 0}
    return jax.lax.map(
        lambda t: jaxllq.cell_probabilities(t, bandwidth, **options).probabilities, tables, batch_size=10
    )


def simulate(k, n, samples):
    p = probabilities(density, k)
    return p, np.random.default_rng([k, n]).multinomial(n, p, samples).astype(float)


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def normality(samples, axes):
    k, n, h, lines = 200, 10**4, 0.1, []
    p, tables = simulate(k, n, 5 * samples)
    errors = np.asarray(estimates(tables, h)) - p
    for label, cell in [("interior, x = 0.25", 50), ("boundary, first cell", 0)]:
        theory = {"density": density, "x": centres(k)[cell], "bandwidth": h, "k": k, "kernel": KERNEL}
        centred = errors[:, cell] - float(asymptotics.bias(**theory))
        z, poisson = (
            centred / float(asymptotics.variance(**theory, n=n, fixed_total=f)) ** 0.5 for f in (True, False)
        )
        lines.append([label, *(f"{v:.2f}" for v in (z.mean(), z.std(), stats.skew(z), poisson.std()))])
        axes.plot(stats.norm.ppf(centres(len(z))), np.sort(z), ".", markersize=3, label=label)
    axes.axline((0, 0), slope=1, color="k", linewidth=0.8)
    axes.set(title="Theorem 1", xlabel="normal quantile", ylabel="standardised error")
    axes.legend()
    return markdown(["cell", "mean", "sd", "skewness", "sd if the total is taken as free"], lines)


def rates(samples, axes):
    k, sizes, lines = 200, [10**3, 10**4, 10**5, 10**6], []
    for degree in (1, 3):
        theory = {"degree": degree, "kernel": KERNEL}
        best = np.asarray(asymptotics.optimal_bandwidth(density, np.array(sizes), **theory))
        formula = np.asarray(
            asymptotics.msse(density, best, n=np.array(sizes), k=k, fixed_total=True, **theory)
        )
        whole, inner = [], []
        for n, h in zip(sizes, best, strict=True):
            p, tables = simulate(k, n, samples)
            squared = np.mean((np.asarray(estimates(tables, h, degree)) - p) ** 2, 0)
            cells = (centres(k) > h) & (centres(k) < 1 - h)
            pointwise = asymptotics.amse(density, centres(k)[cells], h, n=n, k=k, fixed_total=True, **theory)
            whole.append(squared.sum()), inner.append(squared[cells].sum() / pointwise.sum())
        ratios = (" ".join(f"{r:.2f}" for r in values) for values in (whole / formula, inner))
        expected = f"{-(2 * degree + 2) / (2 * degree + 3):.3f}"
        lines.append([degree, f"{2 * best[-1] * k:.0f}", *ratios, f"{slope(sizes, whole):.3f}", expected])
        axes.loglog(sizes, whole, "o", color=f"C{degree}", label=f"t = {degree}")
        axes.loglog(sizes, formula, color=f"C{degree}")
    axes.set(title="MSSE and its formula", xlabel="n", ylabel="MSSE")
    axes.legend()
    titles = [
        "t",
        "fewest cells in a window",
        "MSSE / formula, n = 10³ to 10⁶",
        "the same, interior cells",
        "slope",
        "limit",
    ]
    return markdown(titles, lines)


def sparse_limit(samples, axes):
    lengths, lines = [100, 300, 1000, 3000], []
    for k in lengths:
        p, tables = simulate(k, 2 * k, samples // 5)
        smoothed = np.asarray(estimates(tables, asymptotics.optimal_bandwidth(density, 2 * k, kernel=KERNEL)))
        lines.append([np.mean(np.abs(estimate / p - 1).max(1)) for estimate in (smoothed, tables / (2 * k))])
    axes.loglog(lengths, lines, "o-", label=["smoother", "frequencies"])
    axes.set(title="n = 2k", xlabel="k", ylabel="largest relative error")
    axes.legend()

    h, errors = asymptotics.optimal_bandwidth(density, 1000, kernel=KERNEL), []
    for k in lengths:
        p, tables = simulate(k, 1000, samples // 5)
        errors.append(np.mean(np.sum((np.asarray(estimates(tables, h)) - p) ** 2, 1)))
    rows = [
        [k, *(f"{v:.2f}" for v in line), f"{1e3 * k * e:.1f}"]
        for k, line, e in zip(lengths, lines, errors, strict=True)
    ]
    titles = ["k", "largest relative error, n = 2k", "the same for frequencies", "1000 k MSSE, n = 1000"]
    return markdown(titles, rows) + f"\n\nThe slope of MSSE in k is {slope(lengths, errors):.2f}."


def two_methods(samples, axes):
    k, n, h, lines = 200, 10**5, 0.1, []
    (p, tables), x, inner = simulate(k, n, samples), centres(k), slice(20, 180)
    variance = np.asarray(asymptotics.variance(density, x, h, n=n, k=k, kernel=KERNEL, fixed_total=True))
    for colour, method in enumerate(METHODS):
        errors = np.asarray(estimates(tables, h, 1, method)) - p
        bias = np.asarray(asymptotics.bias(density, x, h, k=k, kernel=KERNEL, method=method))
        axes.plot(x[::4], k * errors.mean(0)[::4], ".", color=f"C{colour}", label=method)
        axes.plot(x, k * bias, color=f"C{colour}")
        ratios = (
            errors.var(0)[inner].sum() / variance[inner].sum(),
            np.sum(errors.mean(0)[inner] ** 2) / np.sum(bias[inner] ** 2),
        )
        lines.append([method, *(f"{ratio:.2f}" for ratio in ratios)])
    axes.set(title="Bias and its formulas", xlabel="x", ylabel="k × bias")
    axes.legend()
    return markdown(["method", "variance / the shared formula", "squared bias / its own formula"], lines)


def report(samples, folder):
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    parts = {"Theorem 1": normality, "Rates": rates, "Sparse limit": sparse_limit, "Two methods": two_methods}
    panels = figure.subplots(2, 2).ravel()
    sections = {title: part(samples, axes) for (title, part), axes in zip(parts.items(), panels, strict=True)}
    figure.savefig(folder / "baek-theory.png", dpi=90)
    return sections
