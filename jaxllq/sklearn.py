"""Estimators for scikit-learn, which must be installed."""

from jaxllq.edges.learning.estimators import LocalLikelihoodClassifier, LocalLikelihoodRegressor

__all__ = ["LocalLikelihoodClassifier", "LocalLikelihoodRegressor"]
