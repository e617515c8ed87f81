"""The fast derivatives against the objective, and what a varying coefficient or a cycle adds to it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from jaxllq import Status
from jaxllq.basis import Basis
from jaxllq.families import Binomial, Gamma, Gaussian, Poisson, Quasi
from jaxllq.kernels import KERNELS
from jaxllq.solver import estimate, objective, prior, schedule
from jaxllq.solver.batching import fit_points
from jaxllq.solver.distance import Cycle, Line
from jaxllq.solver.problem import Model, Point, Position, Sample
from tests.families.own import NegativeBinomial, Student

pytestmark = pytest.mark.usefixtures("float64")

FAMILIES = {
    "logit": Binomial(),
    "probit with rates": Binomial("probit", 0.2, 0.05),
    "cloglog": Binomial("cloglog"),
    "poisson": Poisson(),
    "gaussian": Gaussian(),
    "gamma": Gamma(),
    "quasi": Quasi("log", lambda mean: mean**1.5),
    "negative binomial": NegativeBinomial(3.0),
    "student": Student(4.0, 0.3),
}


def model_of(family, covariates=1, degree=1, shrinkage=1.0, distances=None):
    basis = Basis(covariates, degree)
    return Model(family, KERNELS["tricube"], basis, np.array(shrinkage), None, None, distances=distances)


@jax.jit
def both_ways(model, sample, point, beta, summation):
    window, _ = estimate.open_window(model, sample, prior.overall(model, sample), point, 0.7, summation)

    def value(beta):
        return objective.objective(window, tuple(beta))

    fast = [objective.derivatives(window, tuple(beta), differentiable=flag) for flag in (True, False)]
    return [tuple(map(jnp.asarray, pair)) for pair in fast], (
        jax.grad(value)(beta),
        -jax.hessian(value)(beta),
    )


def assert_derivatives_agree(model, summation=schedule.sum_at_once):
    rng, covariates, terms = np.random.default_rng(0), model.basis.covariates, len(model.basis.terms)
    x, (y, weight, offset, multiplier) = rng.uniform(size=(30, covariates)), rng.uniform(0.3, 0.9, (4, 30))
    sample = Sample(Position(x), y, 3 * weight, weight, offset, multiplier=multiplier)
    at, bandwidth = np.full((2, covariates), [[0.4], [0.45]])
    point = Point(Position(at), bandwidth, rng.uniform(size=terms), added_score=-1.0)
    fast, (gradient, hessian) = both_ways(model, sample, point, rng.normal(0, 0.5, terms), summation)
    for first, second in fast:
        assert_allclose(first, gradient, rtol=1e-9, atol=1e-12)
        assert_allclose(second, hessian, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("family", FAMILIES)
def test_the_fast_derivatives_are_those_of_the_objective(family, degree):
    assert_derivatives_agree(model_of(FAMILIES[family], degree=degree))


@pytest.mark.parametrize(
    "degree, summation", [(1, schedule.sum_in_turn), (2, schedule.sum_together), (3, schedule.sum_at_once)]
)
def test_the_same_in_two_covariates_and_in_any_order_of_summing(degree, summation):
    assert_derivatives_agree(model_of(Poisson(), 2, degree, distances=(Line(), Cycle(0.8))), summation)


def test_the_objective_is_the_formula_of_the_manual():
    rng, (at, h) = np.random.default_rng(1), (0.4, 0.3)
    x, y, ones = rng.uniform(size=8), rng.binomial(1, 0.4, 8) * 1.0, np.ones(8)
    model, sample = model_of(Binomial()), Sample(Position(x[:, None]), y, ones, ones, None)
    point = Point(Position(np.array([at])), np.array([h]))
    window, _ = estimate.open_window(model, sample, prior.overall(model, sample), point, 1.0)
    centre, s = special.logit((y.sum() + 0.5) / 9), (h**-2 + (2 * x.std()) ** -2) ** -0.5

    def by_hand(level, slope):
        eta, kernel = level + slope * (x - at), np.maximum(1 - abs((x - at) / h) ** 3, 0) ** 3
        penalty = 0.25 * np.log(np.cosh((level - centre) / 2)) + 0.025 * (slope * s) ** 2
        return kernel @ (y * eta - np.logaddexp(0, eta)) - penalty

    values = [
        objective.objective(window, tuple(jnp.array([b - centre, c * s]))) for b, c in [(1, 2), (-2, 5)]
    ]
    assert_allclose(values[0] - values[1], by_hand(1, 2) - by_hand(-2, 5))


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_multiplier_gives_a_varying_coefficient(unit):
    rng, at, ones = np.random.default_rng(2), np.array([0.2, 0.7]), np.ones(400)
    x, m = rng.uniform(size=400), rng.normal(size=400)
    y = rng.poisson(np.exp(1 + m * np.sin(3 * x)))
    sample = Sample(Position(x[:, None]), 1.0 * y, ones, ones, ones, multiplier=unit * m)
    points = Point(Position(at[:, None]), np.full((2, 1), 0.2))
    fits = jax.jit(fit_points)(model_of(Poisson()), sample, points)
    for t, eta, se in zip(at, fits.eta, fits.se, strict=True):
        kernel, z = np.maximum(1 - abs((x - t) / 0.2) ** 3, 0) ** 3, np.c_[m, m * (x - t)]
        beta = np.zeros(2)
        for _ in range(50):
            mean = np.exp(1 + z @ beta)
            inverse = np.linalg.inv((kernel * mean * z.T) @ z)
            beta += inverse @ (kernel * (y - mean) @ z) / 2
        expected = np.sqrt((inverse @ (kernel**2 * mean * z.T) @ z @ inverse)[0, 0])
        assert_allclose([unit * eta, unit * se], [beta[0], expected], rtol=2e-3)
    assert np.all(fits.status == Status.OK)


def test_a_cycle_has_no_ends_and_no_cut():
    rng, ones = np.random.default_rng(3), np.ones(60)
    x, at = rng.uniform(0, 12, 60), np.array([0.0, 0.5, 11.9, 36.5])
    y = 1.0 * rng.poisson(np.exp(1 + np.sin(x * np.pi / 6)))

    def eta(x, at, distances, shrinkage):
        model, sample = (
            model_of(Poisson(), 1, 2, shrinkage, distances),
            Sample(Position(x[:, None]), y, ones, ones, None),
        )
        fits = jax.jit(fit_points)(model, sample, Point(Position(at[:, None]), np.full((4, 1), 3.0)))
        assert np.all(fits.status == Status.OK)
        return fits.eta

    cycle = (Cycle(12.0),)
    assert_allclose(eta(x, at, cycle, 1.0), eta((x + 5) % 12, at + 5, cycle, 1.0), rtol=1e-8)
    assert_allclose(eta(x, at, cycle, 1e-9), eta((x + 6) % 12, (at + 6) % 12, None, 1e-9), rtol=1e-6)
