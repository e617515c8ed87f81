"""The scikit-learn estimators beside others at their defaults: python -m experiments.benchmarks.estimators"""

import numpy as np
from scipy.special import expit
from sklearn import datasets, ensemble, linear_model, neighbors
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.measure import header, machine, row
from jaxllq.sklearn import LocalLikelihoodClassifier, LocalLikelihoodRegressor

REGRESSORS = (
    LocalLikelihoodRegressor(),
    make_pipeline(StandardScaler(), linear_model.RidgeCV(np.geomspace(1e-3, 1e4))),
    make_pipeline(StandardScaler(), neighbors.KNeighborsRegressor()),
    ensemble.RandomForestRegressor(random_state=0),
    ensemble.HistGradientBoostingRegressor(random_state=0),
)
CLASSIFIERS = (
    LocalLikelihoodClassifier(),
    make_pipeline(StandardScaler(), linear_model.LogisticRegression(max_iter=1000)),
    make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier()),
    ensemble.RandomForestClassifier(random_state=0),
    ensemble.HistGradientBoostingClassifier(random_state=0),
)


def regressions():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(10_000, 10)), rng.normal(size=10_000)
    yield "a wave", x[:300, :1], (np.sin(2 * x[:, 0]) + 0.3 * noise)[:300]
    yield "a ridge", x[:300, :2], (np.sin(x[:, 0] + x[:, 1]) + 0.3 * noise)[:300]
    yield "a product", x[:500, :3], (np.tanh(x[:, :3]).prod(1) + 0.1 * noise)[:500]
    yield "one wave in three", x[:300, :3], (np.sin(3 * x[:, 0]) + 0.3 * noise)[:300]
    yield "Friedman 2", *datasets.make_friedman2(300, noise=100, random_state=0)
    yield "Friedman 3", *datasets.make_friedman3(300, noise=0.1, random_state=0)
    yield "Friedman 1", *datasets.make_friedman1(500, noise=1, random_state=0)
    yield "a single index", x[:500], (np.tanh(x.sum(1)) + 0.2 * noise)[:500]
    yield "diabetes", *datasets.load_diabetes(return_X_y=True)
    yield "a ridge", x[:, :2], np.sin(x[:, 0] + x[:, 1]) + 0.3 * noise
    yield "a product", x[:, :3], np.tanh(x[:, :3]).prod(1) + 0.1 * noise
    yield "Friedman 1", *datasets.make_friedman1(10_000, noise=1, random_state=0)


def classifications():
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(10_000, 10)), rng.uniform(size=10_000)
    y = u < expit(3 * x[:, 0] * x[:, 1] + x[:, 2] ** 2 - 1)
    yield "moons", *datasets.make_moons(300, noise=0.25, random_state=0)
    yield "iris", *datasets.load_iris(return_X_y=True)
    yield "an interaction", x[:500], y[:500]
    yield "wine", *datasets.load_wine(return_X_y=True)
    yield "breast cancer", *datasets.load_breast_cancer(return_X_y=True)
    yield "digits", *datasets.load_digits(return_X_y=True)
    yield "an interaction", x, y


def compare(cases, models, folds, scoring, sign):
    header("data", "rows × columns", "jaxllq", "linear", "neighbours", "forest", "boosting", "seconds")
    for name, x, y in cases:
        runs = [cross_validate(model, x, y, cv=folds, scoring=scoring) for model in models]
        scores = [sign * run["test_score"].mean() for run in runs]
        seconds = [f"{min(run['fit_time'] + run['score_time']):.2f}" for run in (runs[0], runs[3])]
        row(name, f"{len(x):,} × {x.shape[1]}", *(f"{score:.3f}" for score in scores), " / ".join(seconds))


if __name__ == "__main__":
    print(machine(), "\n\nR² over three folds; seconds for the fastest fold, jaxllq / forest\n")
    compare(regressions(), REGRESSORS, KFold(3, shuffle=True, random_state=0), "r2", 1)
    print("\nBrier score\n")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    compare(classifications(), CLASSIFIERS, folds, "neg_brier_score", -1)
