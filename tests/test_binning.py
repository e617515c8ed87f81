"""Pooled rows keep the likelihood and Pearson's statistic."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from jaxllq import Status, fit, smooth
from jaxllq.binning import linear_bins, pool, sparse_bins, without_offset
from jaxllq.families import Gamma, Gaussian, Poisson
from jaxllq.solver.problem import Position, Sample
from tests.families.own import InformedStudent

RNG = np.random.default_rng(0)
X, CELL = RNG.uniform(size=(300, 2)), RNG.choice([0, 1, 3], 300)
ROWS = Sample(Position(X), RNG.exponential(size=300), *RNG.uniform(size=(2, 300)), RNG.normal(size=300))


@pytest.mark.parametrize("family", [Poisson(), Gaussian(), Gamma()])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["concrete", "traced"])
def test_cells_are_sufficient(family, transform, float64):
    rows = without_offset(family, ROWS)
    cells = transform(functools.partial(pool, count=4, scatter=True))(rows, CELL)

    def sums(sample, eta):
        score = sample.weight * jax.vmap(family.derivatives)(eta, sample.y)[0]
        pearson = jax.vmap(family.pearson)(eta, sample.y, sample.weight, sample.scatter)
        return np.array([score, pearson, sample.frequency])

    eta = np.array([0.3, -1, 0, 2])
    assert_allclose(
        sums(cells, eta).T, [sums(ROWS, eta[CELL] + ROWS.offset)[:, j == CELL].sum(1) for j in range(4)]
    )
    assert_allclose(cells.x.high[3], np.average(X[CELL == 3], 0, rows.weight[CELL == 3]))
    assert np.all(cells.y > 0) or family == Gaussian()


def test_pooling_twice_is_pooling_once(float64):
    once = pool(ROWS, CELL // 2, 2, scatter=True)
    twice = pool(pool(ROWS, CELL, 4, scatter=True), np.arange(4) // 2, 2, scatter=True)
    jax.tree.map(assert_allclose, once, twice)


def test_pooled_working_responses_reach_the_maximum_of_any_family(float64):
    y, ones = 3 * CELL + np.random.default_rng(1).standard_t(4, 300), np.ones(300)
    rows, family = Sample(Position(X), y, ones, ones, None), InformedStudent(4.0, 1.0)
    advance = jax.jit(lambda eta: pool(rows.linearised(family, eta[CELL]), CELL, 4).y)
    eta = functools.reduce(lambda eta, _: advance(eta), range(30), pool(rows, CELL, 4).y)
    best = optimize.minimize_scalar(lambda centre: -stats.t.logpdf(y[CELL == 3], 4, centre).sum(), (8, 10))
    assert_allclose(eta[3], best.x, rtol=1e-6)


@pytest.mark.parametrize("levels", [(1000, 1000, 1000), (0, 1000, -3000)])
def test_crowded_bins_under_jit(levels, optimised):
    x = np.arange(10**6) % 3
    y = np.take(levels, x) + np.random.default_rng(2).normal(size=10**6)
    estimate = functools.partial(fit, at=np.arange(3), bandwidth=0.5, degree=0, bins=3, family="gaussian")
    for result in (jax.jit(estimate)(1.0 * x, y), estimate(x, y)):
        assert_allclose(result.mean, [y[x == j].mean() for j in range(3)], atol=5e-4, rtol=0)
        assert_allclose(result.se, (3 / 10**6) ** 0.5, rtol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_pooled_gamma_rows_stay_in_the_support(seed, optimised):
    rng, at = np.random.default_rng(seed), np.linspace(0.05, 0.95, 20)
    x = rng.uniform(size=20_000)
    y = rng.exponential(np.exp(np.sin(4 * x)))
    curve = smooth(x, y, family="gamma")
    assert np.all(curve(at).status == Status.OK)
    assert abs(curve.dispersion - 1) < 0.15  # three standard errors of the scatter between 900 cells
    assert_allclose(curve(at).eta, np.sin(4 * at), atol=0.07)
    binned, exact = (fit(x, y, at, 0.2, family="gamma", bins=bins) for bins in (400, None))
    assert_allclose([binned.mean, binned.se], [exact.mean, exact.se], rtol=2e-3)


@pytest.mark.parametrize("family", [Poisson(), Gaussian()])
def test_rows_binned_in_blocks_are_binned_as_one(family, float64):
    rng, count = np.random.default_rng(0), 300_000
    x, y = np.sort(rng.gamma(2, size=(count, 1)), 0), 1.0 * rng.poisson(3, count)
    weight = 1.0 * (np.arange(count) // 70_000 != 1) * rng.integers(1, 4, count)  # a whole block is absent
    x[70_000:140_000] = -50
    rows = Sample(Position(x), y, weight, weight, rng.normal(size=count) / 10)
    sparse, dense = sparse_bins(family, rows, rows, 0.125), linear_bins(family, rows, x[0, 0], 0.125, 200)
    sparse, dense = (jax.tree.map(lambda c, s=s: c[s.weight > 1e-6], s) for s in (sparse, dense))
    jax.tree.map(functools.partial(assert_allclose, rtol=1e-8, atol=1e-9), sparse, dense)
