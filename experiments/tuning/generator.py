"""Random problems, from which the constants of `smooth` are fitted. No benchmark uses them."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit

POINTS = 256  # at which a fit is judged
FINE = np.linspace(0, 1, 4001)


class Case(NamedTuple):
    samples: list[dict]  # each holds arguments of `smooth`
    at: np.ndarray
    truth: np.ndarray


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def gentle(rng):
    """A line, a sigmoid, a decay, one or two humps, or a slow random wave."""
    kind = rng.choice(6, p=[0.16, 0.2, 0.1, 0.24, 0.2, 0.1])
    x = FINE[:: rng.choice([1, -1])]
    if kind == 0:
        return x
    if kind == 1:
        return expit((x - rng.uniform(0.1, 0.9)) * log_uniform(rng, 4, 30))
    if kind == 2:
        return np.exp(-x * log_uniform(rng, 1, 12)) if rng.uniform() < 0.5 else x ** log_uniform(rng, 0.4, 4)
    if kind == 3:
        humps = [(rng.uniform(0.1, 0.9), log_uniform(rng, 0.06, 0.3)) for _ in range(rng.integers(1, 3))]
        return sum(rng.uniform(0.4, 1) * np.exp(-0.5 * ((x - c) / w) ** 2) for c, w in humps)
    if kind == 4:
        return waves(rng, log_uniform(rng, 2, 9))
    return np.polynomial.legendre.legval(2 * x - 1, rng.normal(size=4) * [0, 1, 0.5, 0.2])


def waves(rng, frequency, tails=np.inf):
    """A stationary random curve. Its spectrum has Student's tails, and so it is rough if `tails` is small."""
    count = 6 if np.isinf(tails) else 60
    rates = frequency * stats.t.ppf(rng.uniform(size=(count, 1)), min(tails, 1e3))
    return np.sum(np.cos(rates * FINE[None] + rng.uniform(0, 2 * np.pi, (count, 1))), 0)


def detailed(rng, n):
    """A gentle curve plus cycles, a chirp, spikes, steps or roughness, no finer than n rows could show."""
    most, kind = np.clip(n / 8, 2, 150), rng.choice(6)
    if kind == 0:
        phase = 2 * np.pi * (log_uniform(rng, 1.5, most) * FINE + rng.uniform())
        detail = np.sin(phase) + rng.uniform(0, 0.4) * np.sin(2 * phase + 1)
    elif kind == 1:
        power = rng.uniform(1.5, 4)
        detail = np.sin(2 * np.pi * log_uniform(rng, 1.5, most) / power * FINE**power) * np.exp(
            rng.normal() * FINE
        )
    elif kind == 2:
        spikes = [(rng.uniform(), log_uniform(rng, 0.15 / most, 0.08)) for _ in range(rng.integers(1, 5))]
        sides = rng.choice([1, 2])
        detail = sum(rng.uniform(0.4, 1) * np.exp(-(abs((FINE - c) / w) ** sides) / sides) for c, w in spikes)
    elif kind == 3:
        steps = [(rng.uniform(0.1, 0.9), log_uniform(rng, 1e-4, 0.03)) for _ in range(rng.integers(1, 4))]
        detail = sum(rng.normal() * expit((FINE - c) / w) for c, w in steps)
    elif kind == 4:
        detail = waves(rng, log_uniform(rng, 3, 2 * most), rng.choice([3, 5, np.inf]))
    else:
        envelope = np.exp(-(((FINE - rng.uniform()) / log_uniform(rng, 0.08, 0.4)) ** 2))
        detail = envelope * np.sin(2 * np.pi * log_uniform(rng, 2, most + 0.1) * FINE)
    return standardised(detail)[:: rng.choice([1, -1])] + rng.uniform(0, 1.2) * standardised(gentle(rng))


def standardised(curve):
    return (curve - curve.mean()) / curve.std()


def design(rng, n):
    """A function from uniform numbers to x, and whether x is evenly spaced in them."""
    kind = rng.choice(5, p=[0.36, 0.16, 0.3, 0.08, 0.1])
    if kind < 2:
        return (lambda u: u), kind == 1
    if kind == 2:
        values = stats.beta.ppf(
            FINE[::20], *log_uniform(rng, 0.8, 2) * rng.permutation([1, rng.uniform(1.3, 3)])
        )
        return (lambda u: np.interp(u, FINE[::20], values)), False
    if kind == 3:
        start, width = rng.uniform(0.2, 0.8), rng.uniform(0.1, 0.5)
        return (lambda u: (1 - width) * u + width * (u > start)), False
    levels = int(log_uniform(rng, 4, max(5, min(n / 2, 40))))
    return (lambda u: np.minimum(np.floor(u * levels), levels - 1) / (levels - 1)), True


def response(rng, family, curve, n):
    """The true mean along `FINE`, and a function from the means at the rows to the arguments that hold y."""
    if family == "gaussian":
        sd, freedom = (
            log_uniform(rng, *((0.15, 3) if rng.uniform() < 0.8 else (0.005, 0.15))),
            rng.choice([5, 1e3, 1e3, 1e3]),
        )
        return curve, lambda mean: {"y": mean + sd * rng.standard_t(freedom, n)}
    if family == "binomial":
        trials = 1 if rng.uniform() < 0.75 else int(log_uniform(rng, 2, 100))
        if rng.uniform() < 0.4:  # a shape on the scale of the mean
            low, high = np.sort(rng.beta(0.7, 0.7, 2)) * 0.98 + 0.01
            mean = low + (high - low) * (curve - curve.min()) / np.ptp(curve)
        else:
            mean = expit(rng.normal(-0.3, 1.2) + log_uniform(rng, 0.3, 3.5) * curve)
        return mean, lambda mean: {"y": rng.binomial(trials, mean), "trials": trials}
    amplitude = log_uniform(rng, 0.1, 1.2) / max(1, curve.max() / 3)
    shape = np.exp(amplitude * curve)
    if rng.uniform() < 0.4:
        shape = 1 + np.expm1(3 * amplitude) * (curve - curve.min()) / np.ptp(curve)
    if family == "gamma":
        k = log_uniform(rng, 1, 100)
        return shape, lambda mean: {"y": rng.gamma(k, mean / k) + 1e-12}
    level, excess = log_uniform(rng, 0.3, 150), log_uniform(rng, 0.5, 5) * (rng.uniform() < 0.1 and n > 20)
    return level * shape / shape.mean(), lambda mean: {
        "y": rng.poisson(rng.gamma(mean / excess, excess) if excess else mean)
    }


def draw(rng, family, sizes, replicates):
    """Several samples from one random problem, with n between the two `sizes`."""
    n = int(log_uniform(rng, *sizes))
    fine = rng.uniform() < np.interp(np.log(n), np.log([15, 300]), [0.1, 0.55])
    curve = rng.choice([1, -1]) * standardised(detailed(rng, n) if fine else gentle(rng))
    (place, even), (mean, noisy) = design(rng, n), response(rng, family, curve, n)
    xs = (place((np.arange(n) + 0.5) / n if even else rng.uniform(size=n)) for _ in range(replicates))
    samples = [{"x": x} | noisy(np.interp(x, FINE, mean)) for x in xs]
    at = place(np.linspace(0.005, 0.995, POINTS))
    if np.diff(at).max() < 0.05:  # half of the points go by distance, so that thin tails count too
        at[::2] = np.linspace(at[0], at[-1], POINTS // 2)
    return Case(samples, at, np.interp(at, FINE, mean))


def uneven(rng, sizes, replicates):
    """Measurements whose standard deviation is even in half of the problems, and otherwise a gentle curve."""
    n, spread = int(log_uniform(rng, *sizes)), rng.uniform(0, 0.8) * (rng.uniform() < 0.5)
    curve = standardised(detailed(rng, n) if rng.uniform() < 0.3 else gentle(rng))
    sd = log_uniform(rng, 0.1, 2) * np.exp(spread * np.clip(standardised(gentle(rng)), -2.5, 2.5))
    xs, at = rng.uniform(size=(replicates, n)), np.linspace(0.01, 0.99, POINTS)
    samples = [{"x": x, "y": rng.normal(*(np.interp(x, FINE, each) for each in (curve, sd)))} for x in xs]
    return Case(samples, at, np.interp(at, FINE, curve))


def differentiable(rng, family, sizes, replicates):
    """The truth is the slope and the curvature of a gentle mean, or of one with a few waves."""
    n, at = int(log_uniform(rng, *sizes)), np.linspace(0.03, 0.97, POINTS)
    curve = gentle(rng) if rng.uniform() < 0.7 else waves(rng, log_uniform(rng, 8, 25))
    mean, noisy = response(rng, family, standardised(curve), n)
    samples = [{"x": x} | noisy(np.interp(x, FINE, mean)) for x in rng.uniform(size=(replicates, n))]
    slope = np.gradient(mean, FINE)
    return Case(
        samples, at, np.array([np.interp(at, FINE, each) for each in (slope, np.gradient(slope, FINE))])
    )


def table(rng, sizes, replicates):
    """Several sparse tables from one random density: a mixture of normals, a beta, a decay or a log wave."""
    kind, cells = rng.choice(4, p=[0.45, 0.2, 0.15, 0.2]), int(log_uniform(rng, *sizes))
    x = (np.arange(cells) + 0.5) / cells
    if kind == 0:
        parts = [(rng.uniform(0.1, 0.9), log_uniform(rng, 0.04, 0.3)) for _ in range(rng.integers(1, 4))]
        density = sum(rng.uniform(0.4, 1) * stats.norm.pdf(x, *part) for part in parts) + log_uniform(
            rng, 1e-3, 1
        )
    elif kind == 1:
        density = stats.beta.pdf(x, log_uniform(rng, 0.6, 8), log_uniform(rng, 0.6, 8))
    elif kind == 2:
        density = np.exp(-rng.uniform(0, 7) * x ** log_uniform(rng, 0.6, 2))
    else:
        density = np.exp(
            rng.uniform(0, 1.2) * np.interp(x, FINE, standardised(waves(rng, log_uniform(rng, 3, 12))))
        )
    means = density / density.mean() * log_uniform(rng, 0.3, 6)
    total, at = int(means.sum()) + 5, np.interp(np.linspace(0, 1, POINTS), x, x)
    samples = [{"x": x, "y": rng.multinomial(total, means / means.sum())} for _ in range(replicates)]
    return Case(samples, at, np.interp(at, x, means * total / means.sum()) + 1e-9)


def surface(rng, family, sizes, replicates):
    """The same in two covariates: a sum of two curves, one alone, a product, a ridge or a sum of bumps."""
    n, kind = int(log_uniform(rng, *sizes)), rng.choice(5)
    first, second = (functools.partial(np.interp, xp=FINE, fp=standardised(gentle(rng))) for _ in range(2))
    share, bumps = (
        rng.uniform(),
        [(rng.uniform(size=2), log_uniform(rng, 0.1, 0.4), rng.normal()) for _ in range(3)],
    )
    shape = [
        lambda a, b: first(a) + share * second(b),
        lambda a, b: first(a),
        lambda a, b: (1 + first(a)) * (share + second(b)),
        lambda a, b: first(share * a + (1 - share) * b),
        lambda a, b: sum(
            size * np.exp(-((a - c[0]) ** 2 + (b - c[1]) ** 2) / (2 * w**2)) for c, w, size in bumps
        ),
    ][kind]
    places = [design(rng, n)[0] if rng.uniform() < 0.4 else (lambda u: u) for _ in range(2)]
    x = np.stack([place(rng.uniform(size=replicates * n + POINTS)) for place in places], 1)
    mean, noisy = response(rng, family, standardised(shape(*x.T) + 1e-6 * x[:, 0]), n)
    samples = [{"x": x[rows]} | noisy(mean[rows]) for rows in np.arange(replicates * n).reshape(-1, n)]
    return Case(samples, x[-POINTS:], mean[-POINTS:])
