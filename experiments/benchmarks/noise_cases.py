"""Samples whose noise is grouped, uneven, overdispersed or heavy-tailed. No constant was fitted to them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from experiments.benchmarks.smooth_cases import bump

AT = np.linspace(0.02, 0.98, 49)
NORMAL = ndtri((np.arange(2000) + 0.5) / 2000)


class Case(NamedTuple):
    family: str
    model: str  # in mgcv
    truth: Callable  # the mean over all groups
    draw: Callable  # from a generator to the arguments of `smooth`


def wave(x):
    return np.sin(6 * x)


def hill(x):
    return bump(x, 0.5, 0.17)


def grouped(family, curve, sd, design, *, slopes=0.0):
    """`design` gives x and the groups. Each group has a normal level in eta, and perhaps a slope."""
    mean = {"gaussian": lambda eta: eta, "poisson": np.exp, "binomial": expit}[family]

    def draw(rng):
        x, groups = design(rng)
        level, slope = rng.normal(size=(2, groups.max() + 1))[:, groups]
        expected = mean(curve(x) + sd * level + slopes * slope * (x - 0.5))
        if family == "gaussian":
            return {"x": x, "y": rng.normal(expected, 0.3), "groups": groups}
        y = rng.poisson(expected) if family == "poisson" else rng.binomial(1, expected)
        return {"x": x, "y": y, "groups": groups}

    return Case(family, "re", lambda x: mean(curve(x)[:, None] + sd * NORMAL[None]).mean(1), draw)


def visits(subjects, times):
    return lambda rng: (np.tile(np.linspace(0, 1, times), subjects), np.repeat(np.arange(subjects), times))


def scattered(subjects, each, span=1.0):
    """Each subject is seen at random times, within its own stretch of x."""

    def design(rng):
        starts = rng.permutation(np.linspace(0, 1 - span, subjects))
        x = starts[:, None] + span * rng.uniform(size=(subjects, each))
        return x.ravel(), np.repeat(np.arange(subjects), each)

    return design


def litters(doses, count):
    def design(rng):
        groups = np.repeat(np.arange(count), rng.integers(2, 15, count))
        return groups % doses / (doses - 1), groups

    return design


def blocks(count):
    x = (np.arange(300) + 0.5) / 300
    return lambda rng: (x, (x * count).astype(int))


def independent(family, model, curve, n, noisy):
    def draw(rng):
        x = rng.uniform(size=n)
        return {"x": x} | noisy(rng, x, curve(x))

    return Case(family, model, curve, draw)


def normal(sd):
    return lambda rng, x, mean: {"y": rng.normal(mean, sd(x))}


def random_rates(shape, spread):
    def noisy(rng, x, rate):
        exposure = rng.lognormal(0, spread, len(x))
        return {"y": rng.poisson(exposure * rng.gamma(shape, rate / shape)), "exposure": exposure}

    return noisy


def rate(x):
    return np.exp(1.5 + 0.8 * wave(x))


def heavy(rng, x, mean):
    return {"y": mean + 0.2 * rng.standard_t(3, len(x))}


def mistyped(rng, x, mean):
    return {"y": rng.normal(mean, 0.2) + 20 * (np.arange(len(x)) % 40 == 0)}


CASES = {
    "48 subjects at 12 times": grouped("gaussian", hill, 2, visits(48, 12)),
    "6 subjects at 30 times": grouped("gaussian", hill, 1, visits(6, 30)),
    "60 subjects at 3 random times": grouped("gaussian", wave, 1, scattered(60, 3)),
    "cohorts that each span a quarter": grouped("gaussian", wave, 1, scattered(40, 8, 0.25)),
    "subjects with their own slopes": grouped("gaussian", hill, 1, visits(40, 12), slopes=2),
    "counts of 40 subjects": grouped("poisson", lambda x: 1 + hill(x), 0.6, visits(40, 12)),
    "binary rows of 40 subjects": grouped("binomial", lambda x: 2 * hill(x) - 1, 1, visits(40, 12)),
    "binary litters at 8 doses": grouped("binomial", lambda x: 4 * x - 2, 1, litters(8, 56)),
    "measured litters at 50 doses": grouped("gaussian", wave, 0.4, litters(50, 50)),
    "3 blocks along x": grouped("gaussian", wave, 0.7, blocks(3)),
    "5 blocks along x": grouped("gaussian", wave, 0.7, blocks(5)),
    "20 blocks along x": grouped("gaussian", wave, 0.4, blocks(20)),
    "60 blocks along x": grouped("gaussian", wave, 0.4, blocks(60)),
    "noise that falls 13-fold": independent(
        "gaussian", "gaulss", wave, 1000, normal(lambda x: 0.4 / (x + 0.08))
    ),
    "noise that grows, n = 150": independent(
        "gaussian", "gaulss", wave, 150, normal(lambda x: 0.1 + 0.6 * x)
    ),
    "a noisy stretch": independent(
        "gaussian", "gaulss", wave, 400, normal(lambda x: 0.15 + bump(x, 0.6, 0.15))
    ),
    "random rates, as Poisson": independent("poisson", "nb", rate, 300, random_rates(4, 2)),
    "random rates, as negative binomial": independent(
        "negative_binomial", "nb", rate, 300, random_rates(4, 2)
    ),
    "negative binomial, shape 1": independent("negative_binomial", "nb", rate, 200, random_rates(1, 0)),
    "Student's t on 3 df": independent("student", "scat", wave, 200, heavy),
    "five mistyped values": independent("student", "scat", wave, 200, mistyped),
    "shape 1, as Poisson": independent("poisson", "nb", rate, 200, random_rates(1, 0)),
}


def samples(name, count):
    rng = np.random.default_rng([13, [*CASES].index(name)])
    return [CASES[name].draw(rng) for _ in range(count)]
