"""The scikit-learn estimators, and the additive model that carries them beyond a few covariates."""
