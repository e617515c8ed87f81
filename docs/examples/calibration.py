"""Calibrate a classifier's scores on 200 rows, beside scikit-learn's isotonic and sigmoid methods."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.svm import LinearSVC

from jaxllq.sklearn import LocalLikelihoodClassifier

rng = np.random.default_rng(0)


def draw(n):
    """A probability that rises with the sum of the features, but not as a logistic curve does."""
    x = rng.normal(size=(n, 4))
    p = 0.1 + 0.85 / (1 + np.exp(3 - 3 * x.sum(1)))
    return x, rng.uniform(size=n) < p, p


classifier = LinearSVC().fit(*draw(5000)[:2])
new, _, truth = draw(200)


def scores(x):
    return classifier.decision_function(x)[:, None]


errors = {"local likelihood": [], "isotonic": [], "sigmoid": []}
for _ in range(30):
    x, y, _ = draw(200)
    local = LocalLikelihoodClassifier(monotone="increasing").fit(scores(x), y)
    errors["local likelihood"].append(local.predict_proba(scores(new))[:, 1] - truth)
    for method in ("isotonic", "sigmoid"):
        calibrated = CalibratedClassifierCV(FrozenEstimator(classifier), method=method).fit(x, y)
        errors[method].append(calibrated.predict_proba(new)[:, 1] - truth)

rmse = {method: np.sqrt(np.mean(np.square(error))) for method, error in errors.items()}
print(", ".join(f"{method} {error:.3f}" for method, error in rmse.items()))
