"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import datasets
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_regressors_train, parametrize_with_checks

import jaxllq
from jaxllq.sklearn import LocalLikelihoodClassifier, LocalLikelihoodRegressor

pytestmark = pytest.mark.usefixtures("optimised")


@parametrize_with_checks([LocalLikelihoodRegressor(), LocalLikelihoodClassifier()])
def test_the_standard_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_positive_family_says_so_in_its_tags(family):
    check_regressors_train("regressor", LocalLikelihoodRegressor(family))


def draw(columns, rows=200):
    rng = np.random.default_rng(columns)
    return rng, rng.uniform(size=(rows, columns)), rng.uniform(size=(200, columns))


def test_one_column_is_smooth_at_any_level():
    rng, x, new = draw(1)
    y = rng.normal(np.sin(6 * x[:, 0]), 0.3)
    model = pickle.loads(pickle.dumps(LocalLikelihoodRegressor().fit(x, y + 1e9)))
    assert_allclose(model.predict(new) - 1e9, jaxllq.smooth(x, y, family="gaussian")(new).mean, atol=1e-3)


def test_a_grid_search_over_a_pipeline():
    rng, x, new = draw(1)
    y = rng.poisson(np.exp(2 + np.sin(9 * x[:, 0])))
    pipeline = make_pipeline(StandardScaler(), LocalLikelihoodRegressor("poisson"))
    search = GridSearchCV(pipeline, {"locallikelihoodregressor__bandwidth": [0.01, 0.4, 10]})
    search.fit(pd.DataFrame({"age": x[:, 0]}), y)
    expected = jaxllq.fit(x, y, new, 0.4 * x.std(), family="poisson").mean
    assert_allclose(search.predict(pd.DataFrame({"age": new[:, 0]})), expected, rtol=1e-4)


def test_ten_columns_of_which_three_are_curved():
    x, y = datasets.make_friedman1(200, noise=0.5, random_state=0)
    model = LocalLikelihoodRegressor().fit(x, y)
    assert {(0, 1), (2,)} <= {*model.terms_}
    assert model.score(*datasets.make_friedman1(200, random_state=1)) > 0.95  # a line gets about 0.75


def test_an_interaction_among_many_rows_and_columns():
    rng, x, new = draw(8, 6000)

    def truth(x):
        return expit(20 * (x[:, 1] - 0.5) * (x[:, 4] - 0.5) + 2 * x[:, 0] - 1)

    model = LocalLikelihoodClassifier().fit(x, np.where(rng.uniform(size=6000) < truth(x), "yes", "no"))
    assert np.abs(model.predict_proba(new)[:, 1] - truth(new)).mean() < 0.025


@pytest.mark.slow
@pytest.mark.parametrize("family", ["student", "negative_binomial"])
def test_a_shape_or_a_scale_is_estimated(family):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 4))
    mean = np.exp(2 + np.sin(6 * X[:, 0]) + X[:, 1])
    y = mean + rng.standard_cauchy(200) if family == "student" else rng.poisson(rng.gamma(10, mean / 10))
    assert LocalLikelihoodRegressor(family).fit(X, y).score(X, mean) > 0.9


def test_relative_weights_have_no_scale():
    rng, x, new = draw(1)
    y, weights = rng.uniform(size=200) < x[:, 0], rng.uniform(0.5, 2, 200)
    fits = [LocalLikelihoodClassifier().fit(x, y, weights * scale) for scale in (1, 1 / 256)]
    assert_array_equal(*(model.predict_proba(new) for model in fits))


def test_population_weights_are_not_taken_for_evidence():
    rng, x, _ = draw(5)
    model = LocalLikelihoodRegressor().fit(x, rng.normal(x.sum(1)), rng.integers(50, 500, 200))
    assert len(model.terms_) <= 1
    assert abs(model.predict([[1e9, 0, 0, 0, 0]])[0]) < 5


@pytest.mark.parametrize(
    "options, message",
    [
        ({"bandwidth": "auto"}, "`bandwidth` must be numbers"),
        ({"bandwidth": [1, 2, 3]}, "one for each of 2"),
        ({"monotone": "increasing"}, "`monotone` needs one covariate"),
        ({"max_covariates": 0}, "`max_covariates`"),
        ({"family": "poisson"}, "`y` is -1 at row 2"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        LocalLikelihoodRegressor(**options).fit([[3, 1], [2, 2], [1, 0]], [1, 2, -1])
