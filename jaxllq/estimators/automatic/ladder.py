"""The candidate fits, and the constants that weigh them.

The constants minimise the mean log MISE, and then the shortfall in coverage at a bounded width, on the
"tuned" curves of experiments/smooth_cases.py. Those for tables minimise the mean log MSSE on random
mixtures, beta densities, decays and log-sinusoids, which are more often humped than monotone.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.definitions.basis import Basis

ADAPTATION = 0.3  # a bandwidth varies as this power of the design's sparseness
FLOOR = 1.3  # and reaches this far past the nearest rows that determine its polynomial
STRETCH = 6.0  # the standing that a candidate loses for each log unit by which the floor widens it
UNEVENNESS = 5.0  # how strongly an uneven design favours smoothing in ranks
REACH = 0.066  # of the local weights, as a share of the knots
CARRY = 0.24  # the most that eta goes on changing beyond the data


class Weighing(NamedTuple):
    """log weight = prior - temper × (loss + penalty × leverage), globally and nearby, - doubt × se."""

    temper: float
    local_temper: float
    local_penalty: float
    doubt: float
    penalty: float = 1.66


WARY = Weighing(temper=0.40, local_temper=2.9, local_penalty=1.0, doubt=-1.2)  # follows local features sooner


class Rungs(NamedTuple):
    """Candidates. Each is a local quadratic, and a further ridge can take it down to a line."""

    bandwidth: Array  # in units of the design's typical range
    slope: Array  # the further ridge on the slope
    curvature: Array  # and on the quadratic term
    prior: Array  # the log weight before the data are seen
    trend: Array  # its change with the logarithm of the data's information
    on_ranks: Array  # whether x is replaced by a smooth version of its rank


_LINE, _GLOBAL = 1e20, 30.0
_CURVES = (
    (_GLOBAL, 1.5, _LINE, -0.70, -0.03, 0),
    (_GLOBAL, 0.08, _LINE, 0.28, 0.34, 0),
    (_GLOBAL, 0, _LINE, 0.23, -0.98, 0),
    (1.2, 0, _LINE, 0.02, 0.44, 0),
    (0.7, 0.2, _LINE, -0.13, 0.31, 0),
    (0.22, 0.5, _LINE, 0.84, -0.37, 0),
    (1.0, 0, 0, -0.70, 0.59, 0),
    (0.5, 0, 0, -0.78, 0.38, 0),
    (0.4, 0.1, 0.15, 1.30, -0.29, 0),
    (0.36, 0.4, 0.4, 0.67, -0.40, 0),
    (0.26, 0, 0, 0.48, 0.01, 0),
    (0.19, 0, 0, 1.18, 0.20, 0),
    (0.2, 0.4, 1.0, -0.14, 0.03, 0),
    (0.13, 0, 0, -0.68, -0.14, 0),
    (0.085, 0, 0, -0.89, -0.09, 0),
    (_GLOBAL, 0, _LINE, -0.41, -0.08, 1),
    (0.6, 0, 0, 1.09, 0.08, 1),
    (0.25, 0, 0, -0.44, -0.18, 1),
)
_TABLES = (
    (_GLOBAL, 1.5, _LINE, 0.84, -0.14, 0),
    (_GLOBAL, 0.08, _LINE, -0.89, -0.05, 0),
    (1.2, 0, _LINE, -0.96, 0.00, 0),
    (0.35, 0.3, _LINE, 0.27, 0.04, 0),
    (_GLOBAL, 0, 0, -0.28, 0.19, 0),
    (1, 0, 0, -0.81, 0.00, 0),
    (0.7, 0, 0, -0.22, 0.23, 0),
    (0.5, 0, 0, -0.81, 0.02, 0),
    (0.4, 0, 0, 0.76, -0.11, 0),
    (0.4, 0.1, 0.15, 0.97, 0.38, 0),
    (0.32, 0.2, 0.1, 0.47, -0.17, 0),
    (0.26, 0, 0, 1.56, -0.02, 0),
    (0.24, 0.2, 0.3, -0.03, -0.17, 0),
    (0.19, 0, 0, -0.77, -0.05, 0),
    (0.16, 0.3, 0.5, -0.35, -0.05, 0),
    (0.13, 0, 0, -0.55, -0.08, 0),
    (0.085, 0, 0, -0.06, -0.01, 0),
)
_FINE = [(0.055, 0, 0, -1, 0, 0), (0.08, 0, 0, -1, 0, 1), (0.035, 0, 0, -1, 0, 0), (0.022, 0, 0, -1, 0, 0)]


class Recipe(NamedTuple):
    """For one covariate."""

    table: tuple
    weighing: Weighing

    def rungs(self, dtype: np.dtype, knots: int) -> Rungs:
        """All those whose windows reach about four knots."""
        return _as_rungs([*self.table, *(rung for rung in _FINE if rung[0] * knots > 4.1)], dtype)


CURVES = Recipe(_CURVES, Weighing(temper=0.70, local_temper=0.42, local_penalty=0.69, doubt=2.0))
TABLES = Recipe(_TABLES, Weighing(temper=0.83, local_temper=0.07, local_penalty=1.0, doubt=1.0, penalty=1.54))


def surface_rungs(dtype: np.dtype, basis: Basis) -> Rungs:
    """For several covariates, where a window must be wider to hold as many rows."""
    chosen = [_CURVES[i] for i in (0, 1, 2, 3, 4, 6, 7, 8, 10, 11, 13)]
    power = (2 / (basis.covariates + 1)) ** 0.5
    return _as_rungs([(h if h > 1 else h**power, *rest) for h, *rest in chosen], dtype)


def _as_rungs(rows: list, dtype: np.dtype) -> Rungs:
    bandwidth, slope, curvature, prior, trend, on_ranks = jnp.asarray(np.array(rows, dtype).T)
    return Rungs(bandwidth, slope, curvature, prior, trend, on_ranks > 0)


def precision(rung: Rungs, basis: Basis) -> Array:
    """One rung's further ridge on each coefficient."""
    by_order = jnp.zeros_like(rung.slope), rung.slope, rung.curvature
    return jnp.stack([by_order[len(term)] for term in basis.terms])
