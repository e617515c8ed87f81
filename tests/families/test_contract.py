"""What follows from a family's log-likelihood, and what it must say for itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from jaxllq import Status, fit, leave_one_out, smooth
from jaxllq.families import Binomial, Family, Gamma, Gaussian, Poisson, Quasi
from tests.families.own import CompleteNegativeBinomial, InformedStudent, NegativeBinomial, Student

ETA, Y, SIZE = np.array([-1.0, 0.3, 2.0]), np.array([1.0, 2.0, 7.0]), np.array([3.0, 2.0, 9.0])
MEAN = np.exp(ETA)


@pytest.mark.parametrize(
    "family, options, expected",
    [
        (Binomial(), {"size": SIZE}, stats.binom.logpmf(Y, SIZE, special.expit(ETA))),
        (Poisson(), {"size": SIZE}, stats.poisson.logpmf(Y, SIZE * MEAN)),
        (Gaussian(), {"dispersion": 4}, stats.norm.logpdf(Y, ETA, 2)),
        (Gamma(), {"dispersion": 0.25}, stats.gamma.logpdf(Y, 4, scale=MEAN / 4)),
        (CompleteNegativeBinomial(3.0), {"size": SIZE}, stats.nbinom.logpmf(Y, 3, 3 / (3 + SIZE * MEAN))),
    ],
)
def test_densities(family, options, expected, float64):
    assert_allclose(family.log_density(ETA, Y, **options), expected)


def test_a_family_without_normalising_terms_has_no_density():
    with pytest.raises(NotImplementedError, match="normaliser"):
        Quasi("log", jnp.sqrt).log_density(0.0, 1.0)


def test_a_negative_binomial_shape_is_estimated_and_its_exposure_is_an_offset():
    rng = np.random.default_rng(0)
    x, exposure = rng.uniform(size=1000), rng.lognormal(1, 1, 1000)
    y = rng.negative_binomial(3, 3 / (3 + exposure * np.exp(1 + x)))
    result = leave_one_out(x, y, 0.5, exposure=exposure, family=CompleteNegativeBinomial(1.0))
    same = leave_one_out(x, y, 0.5, offset=np.log(exposure), family=NegativeBinomial(1.0))
    assert_allclose([result.eta, result.se], [same.eta, same.se], rtol=1e-5)

    def loss(shape):
        return -CompleteNegativeBinomial(shape).log_density(result.eta, y, exposure).mean()

    assert abs(optimize.brentq(jax.jit(jax.grad(loss)), 0.1, 50) - 3) < 0.5  # about three standard errors


def test_linearity_is_read_from_the_formula_and_not_inherited():
    class Robust(Gaussian):
        def log_likelihood(self, eta, y):
            return -jnp.log(jnp.cosh(y - eta))

    class Unpooled(NegativeBinomial):
        poolable = False

    assert NegativeBinomial(2.0).poolable and Unpooled(2.0).knows_information
    for family in (Student(4.0, 1.0), Robust()):
        assert not family.poolable and not family.knows_information and family.absorb_offset is None
    assert InformedStudent(4.0, 1.0).knows_information
    with pytest.raises(ValueError, match="poolable"):
        fit(Y, Y, 1, 1, family=Robust(), bins=10)


@pytest.mark.parametrize(
    "link, formula, linear",
    [
        (
            "log",
            lambda eta, y: y * eta - jnp.exp(eta) + jnp.where(y == 0, jnp.logaddexp(0, jnp.exp(eta)), 0),
            False,
        ),
        ("log", lambda eta, y: jnp.where(y > 0, jnp.log(-jnp.expm1(-jnp.exp(eta))), -jnp.exp(eta)), False),
        ("identity", lambda eta, y: -abs(y - eta), False),
        ("log", lambda eta, y: jax.scipy.stats.nbinom.logpmf(y, 3, 3 / (3 + jnp.exp(eta))), True),
        ("logit", lambda eta, y: y * eta - jnp.logaddexp(0, eta), True),
    ],
    ids=["inflated zeros", "presence", "laplace", "from jax.scipy", "logistic"],
)
def test_a_branch_on_y_is_not_linear(link, formula, linear):
    own = type("Own", (Family,), {"link": link, "log_likelihood": staticmethod(formula)})
    assert own().poolable == linear


@pytest.mark.parametrize(
    "same, formula",
    [
        (Poisson(), lambda eta, y: jax.scipy.stats.poisson.logpmf(y, jnp.exp(eta))),
        (Binomial(), lambda eta, y: jax.scipy.stats.bernoulli.logpmf(y, jax.nn.sigmoid(eta))),
    ],
)
def test_a_mass_function_needs_no_whole_mean(same, formula):
    own = type("Own", (Family,), {"link": same.link, "log_likelihood": staticmethod(formula)})()
    x = np.linspace(0, 1, 40)
    y = np.random.default_rng(0).uniform(size=40) < x
    result, expected = (fit(x, y, [0.3, 0.7], 0.5, family=family) for family in (own, same))
    assert_allclose([result.mean, result.se], [expected.mean, expected.se], rtol=1e-3)
    result, expected = (smooth(x, y, family=family)([0.3, 0.7]) for family in (own, same))
    assert_allclose(result.mean, expected.mean, rtol=1e-2)


def test_a_density_that_starts_at_1_is_no_mass_function():
    class Pareto(Family):
        link, response_range = "log", (1.0, np.inf)

        def log_likelihood(self, eta, y):
            return jax.scipy.stats.pareto.logpdf(y, jnp.exp(eta))

        def information(self, eta):
            return jnp.ones_like(eta)

    y = 1 + np.random.default_rng(0).pareto(5, 50)
    result = fit(y, y, 1, 99, family=Pareto(), degree=0, kernel="uniform", shrinkage=0)
    assert_allclose(result.mean, 1 / np.log(y).mean(), rtol=1e-4)


def test_a_nan_is_never_ok():
    own = type("Own", (Family,), {"link": "log", "log_likelihood": lambda self, eta, y: jnp.nan * eta * y})()
    x = np.linspace(0, 1, 40)
    assert smooth(x, 1 + x, family=own)(0.5).status != Status.OK


def test_a_field_may_be_called_dispersion():
    class Known(Family):
        dispersion: float
        level: float
        link = "identity"

        def log_likelihood(self, eta, y):
            return -0.5 * (y - self.level - eta) ** 2 / self.dispersion

    result = fit([0, 1, 2], Y, 1, 1e3, degree=0, family=Known(3.0, 0.0), shrinkage=0)
    assert_allclose([result.mean, result.se], [Y.mean(), 1], rtol=1e-5)


def test_an_absent_row_has_a_density_of_one():
    assert Poisson().log_density(0.0, 0, 0) == Binomial().log_density(0.0, 0, 0) == 0


def test_students_t_ignores_gross_values():
    x, rng = np.linspace(0, 1, 200), np.random.default_rng(1)
    ys = np.vstack([rng.normal(size=(4, 200)), rng.standard_cauchy((996, 200))])
    ys[:4, 20] = 1e2, 1e4, -1e3, 1e6
    result = fit_each(x, ys + 30 * (x - 0.4), np.ones(200, bool), Student(2.0, 1.0))
    assert np.all(result.status == Status.OK) and np.all(abs(result.eta) < 0.8)


def test_a_scale_far_below_the_noise_is_not_ok():
    x, ys = np.linspace(0, 1, 200), np.random.default_rng(2).standard_t(4, (1000, 200))
    assert np.mean(fit_each(x, ys, np.ones(200, bool), Student(4.0, 0.03)).status == Status.OK) < 0.05


def test_an_exposure_is_an_offset_only_under_the_log_link():
    class Wrong(Family):
        link, size, size_enters = "identity", "exposure", "offset"

    with pytest.raises(ValueError, match="`size_enters` must be"):
        Wrong()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Student, InformedStudent])
@pytest.mark.parametrize("n, scale, slope", [(200, 1.0, 1), (200, 1e4, 1), (200, 1e-3, 1e3), (30, 1.0, 1)])
def test_standard_errors_for_students_t(kind, n, scale, slope):
    """The curvature at the mode would make them 24% too small."""
    x, count = np.linspace(0, 1, 200), 1000
    weights = np.isin(np.arange(200), np.linspace(0, 199, n).round())
    ys = scale * (slope * (x - 0.4) + np.random.default_rng(n).standard_t(4, (count, 200)))
    result = fit_each(x, ys, weights, kind(4.0, scale))
    assert np.mean(result.status == Status.OK) > 0.99
    assert_allclose(np.sqrt(np.mean(result.se**2)), np.std(result.eta), rtol=0.07 if n == 200 else 0.2)
    assert np.mean(abs(result.eta) < 1.96 * result.se) > (0.93 if n == 200 else 0.9)


@jax.jit
def fit_each(x, ys, weights, family):
    return jax.vmap(lambda y: fit(x, y, 0.4, 0.35, weights=weights, family=family))(ys)
