"""The large-sample theory of the estimators of cell probabilities."""

from jaxllq.estimators.asymptotics import *  # noqa: F403
from jaxllq.estimators.asymptotics import __all__ as __all__
