"""Local likelihood smoothing in JAX."""

from jaxllq import asymptotics, datasets, families
from jaxllq.definitions.kernels import Kernel
from jaxllq.estimators.automatic.curve import Curve
from jaxllq.estimators.automatic.dose import EffectiveDose
from jaxllq.estimators.automatic.smooth import smooth
from jaxllq.estimators.cross_validation import cv_score, leave_one_out, select_bandwidth
from jaxllq.estimators.tables import CellProbabilities, cell_probabilities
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
    "CellProbabilities",
    "cell_probabilities",
    "asymptotics",
    "Curve",
    "EffectiveDose",
    "smooth",
    "cv_score",
    "leave_one_out",
    "select_bandwidth",
    "PseudoData",
    "isotonic",
    "one_step",
    "pseudo_data",
    "replicate",
    "nearest_neighbor_bandwidth",
]
