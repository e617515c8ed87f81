"""Local likelihood smoothing in JAX."""

from jaxllq import datasets, families
from jaxllq.definitions.kernels import Kernel
from jaxllq.estimators.fit import fit, one_step
from jaxllq.edges.replicate import replicate
from jaxllq.estimators.isotonic import isotonic
from jaxllq.estimators.pseudo_data import PseudoData, pseudo_data
from jaxllq.estimators.neighbors import nearest_neighbor_bandwidth
from jaxllq.estimators.results import Estimate, Fit
from jaxllq.solver.status import Status

__all__ = [
    "Estimate",
    "Fit",
    "Kernel",
    "Status",
    "datasets",
    "families",
    "fit",
    "PseudoData",
    "isotonic",
    "one_step",
    "pseudo_data",
    "replicate",
    "nearest_neighbor_bandwidth",
]
