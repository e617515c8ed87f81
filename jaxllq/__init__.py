"""Local likelihood smoothing in JAX."""

from jaxllq import datasets, families
from jaxllq.definitions.kernels import Kernel
from jaxllq.estimators.fit import fit
from jaxllq.estimators.neighbors import nearest_neighbor_bandwidth
from jaxllq.estimators.results import Estimate, Fit
from jaxllq.solver.status import Status

__all__ = ["Estimate", "Fit", "Kernel", "Status", "datasets", "families", "fit", "nearest_neighbor_bandwidth"]
