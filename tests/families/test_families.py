"""Links, kernels and families, the user's own included."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from jaxllq import Kernel, Status, fit
from jaxllq.families import Binomial, Family, Link
from tests.families.own import NegativeBinomial

X = np.linspace(0, 1, 50)
COUNTS = np.random.default_rng(0).negative_binomial(3, 3 / (3 + np.exp(1 + 2 * X)))
WEIGHT = np.maximum(1 - np.abs((X - 0.4) / 0.3) ** 3, 0) ** 3


def maximise(log_likelihood):
    def loss(beta):
        return -WEIGHT @ log_likelihood(beta[0] + beta[1] * (X - 0.4))

    return optimize.minimize(loss, [1, 1], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14}).x


@pytest.mark.parametrize(
    "link, law", [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)]
)
def test_binomial_scores_hold_in_the_tails(link, law, precision):
    eta = np.array([-30, -12, -8.5, -7.5, -3.2, -3, -1, 0, 0.5, 2, 3.5] + [8.5, 30] * (link != "cloglog"))
    tolerance = 1e-6 if precision == "float64" else 1e-3

    def score(eta, y):
        return np.exp(law.logpdf(eta) - law.logcdf(eta)) if y else -np.exp(law.logpdf(eta) - law.logsf(eta))

    for y in (0.0, 1.0):
        slope, curvature = jax.vmap(Binomial(link).derivatives, (0, None))(jnp.asarray(eta), y)
        assert_allclose(slope, score(eta, y), rtol=tolerance, atol=1e-30)
        assert_allclose(
            curvature, (score(eta - 1e-5, y) - score(eta + 1e-5, y)) / 2e-5, rtol=tolerance, atol=1e-8
        )


def test_own_family_with_a_learnable_parameter(float64):
    def result(shape):
        return fit(X, COUNTS, 0.4, 0.3, family=NegativeBinomial(shape), shrinkage=0)

    expected = maximise(lambda eta: stats.nbinom.logpmf(COUNTS, 3, 3 / (3 + np.exp(eta))))
    assert_allclose(result(3).coef, expected, atol=1e-6)
    slopes = jax.vmap(jax.grad(lambda shape: result(shape).interval()[1]))(np.array([3.0, 9.0]))
    assert_allclose(slopes[0], (result(3.001).interval()[1] - result(2.999).interval()[1]) / 0.002, rtol=1e-5)
    with pytest.raises(AttributeError):
        NegativeBinomial(3).shape = 2


def test_own_link_with_a_likelihood_that_is_not_concave(float64):
    cauchit = Link(
        "cauchit", lambda p: jnp.tan(np.pi * (p - 0.5)), lambda e: 0.5 + jnp.arctan(e) / np.pi, (0, 1)
    )
    y = COUNTS > 4
    expected = maximise(lambda eta: special.xlogy(1, stats.cauchy.cdf(np.where(y, eta, -eta))))
    assert_allclose(fit(X, y, 0.4, 0.3, family=Binomial(cauchit), shrinkage=0).coef, expected, atol=1e-5)


def test_failure_to_converge_is_reported():
    class Unbounded(Family):
        link = "identity"

        def log_likelihood(self, eta, y):
            return y * eta + jnp.exp(eta)

    assert fit(X, X, 0.4, 0.3, family=Unbounded(), degree=0).status == Status.NOT_CONVERGED


def test_own_kernel_is_rescaled_and_keeps_its_support():
    wide = Kernel(lambda u: 7 * (1 - jnp.abs(u / 2) ** 3) ** 3, support=2)
    own, usual = (
        fit(X, COUNTS, X, h, family="poisson", kernel=k, shrinkage=0)
        for h, k in [(0.15, wide), (0.3, "tricube")]
    )
    assert_allclose([own.eta, own.se], [usual.eta, usual.se], rtol=1e-4)


@pytest.mark.parametrize("unit", [1, 0.1, 0.7, 1e-9])
def test_a_row_on_the_edge_counts_in_any_unit(unit, precision):
    x, y = unit * np.arange(10), np.arange(1.0, 11.0) ** 2
    result = fit(x, y, x[3:7], 3 * unit, family="poisson", kernel="uniform", degree=0, shrinkage=0)
    assert_allclose(result.mean, np.convolve(y, np.ones(7) / 7, "valid"), rtol=1e-5)


def test_every_status_has_its_own_message():
    assert len({status.message for status in Status}) == len(Status)
