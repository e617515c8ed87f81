"""Distributions of the response, and their links."""

from jaxllq.definitions.families import *  # noqa: F403
from jaxllq.definitions.families import __all__ as __all__
