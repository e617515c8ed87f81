"""Small real data sets, with their sources."""

from jaxllq.edges.datasets import *  # noqa: F403
from jaxllq.edges.datasets import __all__ as __all__
