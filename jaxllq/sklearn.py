"""scikit-learn's interface."""

from typing import Any, Literal, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxllq.families import FAMILIES, Family
from jaxllq.inputs.arrays import Values, as_numbers
from jaxllq.inputs.options import read_family
from jaxllq.inputs.padding import call_at_points
from jaxllq.inputs.rows import read_amount, read_sample
from jaxllq.inputs.weight_kinds import WeightKind, read_weight_kind
from jaxllq.kernels import Kernel
from jaxllq.local.results import means
from jaxllq.models.backfitting import Additive, fit_additive
from jaxllq.models.terms import Smoother, Training

_FLOAT = np.dtype(float)


class _LocalLikelihood(BaseEstimator):
    def __init__(
        self,
        *,
        bandwidth: Values | Literal["cv"] | None = None,
        degree: int | None = None,
        kernel: str | Kernel = "tricube",
        shrinkage: float = 1.0,
        monotone: Literal["increasing", "decreasing"] | None = None,
        max_covariates: int = 3,
    ) -> None:
        self.bandwidth = bandwidth
        self.degree = degree
        self.kernel = kernel
        self.shrinkage = shrinkage
        self.monotone = monotone
        self.max_covariates = max_covariates

    def _fit(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, family: Family) -> Additive:
        if not isinstance(self.max_covariates, int | np.integer) or self.max_covariates < 1:
            raise ValueError(f"`max_covariates` must be a positive integer, not {self.max_covariates!r}.")
        options = {"degree": self.degree, "kernel": self.kernel, "shrinkage": self.shrinkage}
        smoother = Smoother(family, self._read_bandwidth(), self.monotone, options)
        rows = _distinct_rows(X, y, weights, relative=is_classifier(self) or family.size is None)
        return fit_additive(smoother, rows, self.max_covariates)

    def _read_bandwidth(self) -> Any:
        plain = self.degree is None and self.kernel == "tricube" and self.shrinkage == 1
        if self.monotone is not None and not (plain and self.bandwidth is None and self.n_features_in_ == 1):
            raise ValueError("`monotone` needs one covariate and the automatic fit. Set no other option.")
        if self.bandwidth is None:
            return None if plain else "cv"
        if isinstance(self.bandwidth, str):
            if self.bandwidth != "cv":
                raise ValueError(f"`bandwidth` must be numbers, 'cv' or None, not {self.bandwidth!r}.")
            return "cv"
        bandwidth = as_numbers("bandwidth", self.bandwidth, _FLOAT)
        if bandwidth.shape not in ((), (self.n_features_in_,)) or not np.all(bandwidth > 0):
            raise ValueError(
                f"`bandwidth` must be a positive number, or one for each of {self.n_features_in_} columns, "
                f"not {self.bandwidth!r}."
            )
        return np.broadcast_to(bandwidth, self.n_features_in_)

    def _read_points(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float)


class LocalLikelihoodRegressor(RegressorMixin, _LocalLikelihood):
    """Local likelihood regression, with nothing to tune by default.

    One or two columns are smoothed jointly, or up to `max_covariates` at a given bandwidth. Beyond that, eta
    is a ridge regression on all columns, plus local fits where score tests show a need: in single columns,
    in pairs or triples, or in the linear predictor.

    Args:
        family: As in `fit`. For "binomial" or "poisson", `y` is a proportion or a rate, and
            `sample_weight` is its trials or exposure.
        bandwidth: None is `smooth`. A number, or one for each column, is `fit` in the units of `X`.
            "cv" is `select_bandwidth`, and so is None if `degree`, `kernel` or `shrinkage` is set.
        degree: As in `fit`, where None is 1.
        kernel: As in `fit`.
        shrinkage: As in `fit`.
        monotone: As in `smooth`, for one column.
        max_covariates: The most columns in one local fit. More than 3 is seldom sensible.

    Attributes:
        terms_: The columns of each local fit. () stands for the linear predictor.
    """

    def __init__(
        self,
        family: str | Family = "gaussian",
        *,
        bandwidth: Values | Literal["cv"] | None = None,
        degree: int | None = None,
        kernel: str | Kernel = "tricube",
        shrinkage: float = 1.0,
        monotone: Literal["increasing", "decreasing"] | None = None,
        max_covariates: int = 3,
    ) -> None:
        self.family = family
        options: dict[str, Any] = {"degree": degree, "kernel": kernel, "shrinkage": shrinkage}
        super().__init__(bandwidth=bandwidth, monotone=monotone, max_covariates=max_covariates, **options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A `sample_weight` of 2 is the row written twice."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        family, weights = read_family(self.family), _read_weights(sample_weight, len(y))
        read_sample(X, y, family, _FLOAT, trials=None, weights=weights)  # names a bad row in the user's order
        self._family, self._level, self._scale = family, 0.0, 1.0
        if family.follows_units:  # JAX's float32 would lose the digits of a response far from 0
            values = np.unique(y[weights > 0]).astype(float)
            self._level, self._scale = np.median(values), np.ptp(values) or 1e-30
        self._model = self._fit(X, (y - self._level) / self._scale, weights, family)
        self.terms_ = [*self._model.terms]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags, family = (
            super().__sklearn_tags__(),
            FAMILIES.get(self.family) if isinstance(self.family, str) else self.family,
        )
        tags.target_tags.positive_only = isinstance(family, Family) and family.response_range[0] >= 0
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """The mean at each row."""
        X = self._read_points(X)
        mean = call_at_points(means, self._family, None, self._model(X), (len(X),))
        return self._level + self._scale * np.asarray(mean, float)


class LocalLikelihoodClassifier(ClassifierMixin, _LocalLikelihood):
    """Local logistic regression, with nothing to tune by default.

    It takes the options of `LocalLikelihoodRegressor`, less `family`. Of three or more classes, each is
    fitted against the rest, and their probabilities are scaled to sum to 1.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        terms_: The columns of each local fit, for any class. () stands for the linear predictor.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A `sample_weight` of 2 is the row written twice."""
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        weights = _read_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weights > 0])
        if len(self.classes_) < 2:
            raise ValueError(f"`y` holds one class, {self.classes_[0]}, but at least two are needed.")
        if len(self.classes_) > 2 and self.monotone is not None:
            raise ValueError("`monotone` needs two classes, as not every probability can rise.")
        targets = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        self._models = [self._fit(X, y == label, weights, FAMILIES["binomial"]) for label in targets]
        self.terms_ = [*dict.fromkeys(columns for model in self._models for columns in model.terms)]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape `(n, classes)`."""
        X = self._read_points(X)
        eta = np.stack([model(X) for model in self._models], 1)
        return softmax(log_expit(np.c_[-eta, eta] if len(self._models) == 1 else eta), 1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class at each row."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


def _read_weights(sample_weight: Any, count: int) -> np.ndarray:
    weights = read_amount("sample_weight", sample_weight, count, _FLOAT, against="y")[0]
    if not weights.any():
        raise ValueError("Every `sample_weight` is zero. At least one must be positive.")
    return weights


def _distinct_rows(X: np.ndarray, y: np.ndarray, weights: np.ndarray, *, relative: bool) -> Training:
    """Copies become weights and the order is fixed, so that neither can change the result."""
    table, copy = np.unique(np.c_[X, y][weights > 0], axis=0, return_inverse=True)
    x, weight = table[:, :-1], np.bincount(copy.ravel(), weights[weights > 0])
    kind: WeightKind = "frequency"
    if relative and read_weight_kind(weights, "auto").relative:
        weight, kind = weight * read_weight_kind(weights, "relative").factor, "relative"
    elif relative and len(x) >= 20 and np.all(np.any(x[1:] != x[:-1], 1)):
        # Real replicates would differ somewhere, so these are not further evidence.
        weight, kind = weight * read_weight_kind(weight, "relative").factor, "relative"
    return Training(x, table[:, -1], weight, kind if np.ptp(weight) > 1e-9 or weight[0] != 1 else "frequency")
