"""Local likelihood smoothing in JAX."""

import importlib
from types import ModuleType

from jaxllq import asymptotics, datasets, families
from jaxllq.isotonic import isotonic
from jaxllq.kernels import Kernel
from jaxllq.local.cross_validation import cv_score, leave_one_out, select_bandwidth
from jaxllq.local.fit import fit, one_step
from jaxllq.local.layer import local_mean
from jaxllq.local.neighbors import nearest_neighbor_bandwidth
from jaxllq.local.pseudo_data import PseudoData, pseudo_data
from jaxllq.local.results import Estimate, Fit, Quantity
from jaxllq.models.tables import CellProbabilities, cell_probabilities
from jaxllq.plots.scores import plot_score
from jaxllq.replicate import replicate
from jaxllq.smoothing.curve import Curve
from jaxllq.smoothing.dose import EffectiveDose
from jaxllq.smoothing.smooth import smooth
from jaxllq.solver.planning import memory_budget
from jaxllq.solver.status import Status

__all__ = [
    "CellProbabilities",
    "Curve",
    "EffectiveDose",
    "Estimate",
    "Fit",
    "Kernel",
    "PseudoData",
    "Quantity",
    "Status",
    "asymptotics",
    "cell_probabilities",
    "cv_score",
    "datasets",
    "families",
    "fit",
    "isotonic",
    "leave_one_out",
    "local_mean",
    "memory_budget",
    "nearest_neighbor_bandwidth",
    "one_step",
    "plot_score",
    "pseudo_data",
    "replicate",
    "select_bandwidth",
    "smooth",
]


def __getattr__(name: str) -> ModuleType:
    if name == "sklearn":  # an extra, and so imported on demand
        return importlib.import_module("jaxllq.sklearn")
    raise AttributeError(f"module 'jaxllq' has no attribute {name!r}")
