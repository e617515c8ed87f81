"""The candidate fits, and the constants that weigh them.

The constants for curves minimise the mean log MISE, and then the shortfall in coverage at a bounded width,
on the "tuned" curves of experiments/smooth_cases.py and on random sums of bumps. Those for tables minimise
the mean log MSSE on random mixtures, beta densities, decays and log-sinusoids.
"""

import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.basis import Basis

ADAPTATION = 0.3  # a bandwidth varies as this power of the design's sparseness
FLOOR = 1.3  # and reaches this far past the nearest rows that determine its polynomial
STRETCH = 6.0  # the standing that a candidate loses for each log unit by which the floor widens it
UNEVENNESS = 5.0  # how strongly an uneven design favours smoothing in ranks
REACH = 0.066  # of the local weights, as a share of the knots
SHARPEN = 0.4  # how far a sharpened candidate is extrapolated, in differences between its pair
CARRY = 0.2  # the most that eta goes on changing beyond the data


class Weighing(NamedTuple):
    """log weight = prior - temper × (loss + penalty × leverage), globally and nearby, - doubt × se."""

    temper: float
    local_temper: float
    local_penalty: float
    doubt: float
    penalty: float


# Intervals come from a second average, which follows features sooner and so has less bias.
WARY = Weighing(temper=0.54, local_temper=1.38, local_penalty=2.2, doubt=0.0, penalty=1.05)
LEAN = 2.7  # how far an interval moves past the wary average, in its distances from the estimate
SIGN = 0.5  # the most that such a distance counts for, in the wary average's standard errors
SAMPLING, DISTANCE, SPREAD = 1.1, 5.0, 0.87  # the weights of the three parts of its variance


class Rungs(NamedTuple):
    """Candidates. Each is a local quadratic, and a further ridge can take it down to a line."""

    bandwidth: Array  # in units of the design's typical range
    slope: Array  # the further ridge on the slope
    curvature: Array  # and on the quadratic term
    prior: Array  # the log weight before the data are seen
    trend: Array  # its change with the logarithm of the data's information
    on_ranks: Array  # whether x is replaced by a smooth version of its rank


_LINE, GLOBAL = 1e20, 30.0
_CURVES = (
    (GLOBAL, 1.5, _LINE, -0.87, 0.06, 0),
    (GLOBAL, 0.08, _LINE, 0.25, -0.51, 0),
    (GLOBAL, 0, _LINE, -0.14, 0.31, 0),
    (1.2, 0, _LINE, -0.30, 0.20, 0),
    (0.7, 0.2, _LINE, 0.08, 0.28, 0),
    (0.22, 0.5, _LINE, -0.01, -0.23, 0),
    (0.4, 0.1, 0.15, 0.40, -0.17, 0),
    (0.36, 0.4, 0.4, 1.26, -0.35, 0),
    (0.2, 0.4, 1, 0.73, -0.03, 0),
    (1, 0, 0, -0.76, 0.59, 0),
    (0.68, 0, 0, -0.51, -0.04, 0),
    (0.48, 0, 0, -0.09, -0.07, 0),
    (0.34, 0, 0, -0.55, -0.20, 0),
    (0.24, 0, 0, -0.27, -0.11, 0),
    (0.17, 0, 0, -0.31, -0.13, 0),
    (0.12, 0, 0, -0.31, 0.04, 0),
    (0.085, 0, 0, -0.35, -0.07, 0),
    (GLOBAL, 0, _LINE, -0.48, -0.12, 1),
    (0.6, 0, 0, 1.62, -0.04, 1),
    (0.25, 0, 0, -0.03, 0.04, 1),
)
_SHARPENED = (  # the narrow rung, the wide one, the prior and its trend
    (11, 10, -0.11, -0.05),
    (12, 11, 0.67, 0.05),
    (13, 12, 1.01, 0.13),
    (14, 13, 0.06, 0.29),
    (15, 14, -0.22, 0.23),
    (16, 15, -0.35, -0.05),
)
_TABLES = (
    (GLOBAL, 1.5, _LINE, 0.84, -0.14, 0),
    (GLOBAL, 0.08, _LINE, -0.89, -0.05, 0),
    (1.2, 0, _LINE, -0.96, 0.00, 0),
    (0.35, 0.3, _LINE, 0.27, 0.04, 0),
    (GLOBAL, 0, 0, -0.28, 0.19, 0),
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
    sharpened: tuple = ()

    def rungs(self, dtype: np.dtype, knots: int) -> tuple[Rungs, np.ndarray]:
        """Those whose windows reach about four knots, then the sharpened ones; and the latter's pairs."""
        fitted = [*self.table, *(rung for rung in _FINE if rung[0] * knots > 4.1)]
        derived = [(*fitted[narrow][:3], prior, trend, 0) for narrow, _, prior, trend in self.sharpened]
        return _as_rungs(fitted + derived, dtype), np.array([s[:2] for s in self.sharpened], int).reshape(
            -1, 2
        )


CURVES = Recipe(
    _CURVES, Weighing(temper=0.55, local_temper=0.62, local_penalty=2.5, doubt=3.0, penalty=1.43), _SHARPENED
)
TABLES = Recipe(_TABLES, Weighing(temper=0.83, local_temper=0.07, local_penalty=1.0, doubt=1.0, penalty=1.54))


# For several covariates, by how many of them a window is narrow along.
_ALL = (
    (GLOBAL, 1.5, _LINE, -0.87, 0.06, 0),
    (GLOBAL, 0.08, _LINE, 0.25, -0.51, 0),
    (GLOBAL, 0, _LINE, -0.14, 0.31, 0),
    (0.7, 0.2, _LINE, 0.08, 0.28, 0),
    (0.4, 0.1, 0.15, 0.40, -0.17, 0),
    (1, 0, 0, -0.76, 0.59, 0),
    (0.48, 0, 0, 0, 0, 0),
    (0.34, 0, 0, 0, 0, 0),
    (0.22, 0, 0, 0, 0, 0),
    (0.12, 0, 0, 0, 0, 0),
    (GLOBAL, 0, _LINE, -0.5, 0, 1),
    (0.6, 0, 0, -0.5, 0, 1),
    (0.25, 0, 0, -0.5, 0, 1),
)
_ONE = (
    (0.22, 0, 0, -0.5, 0, 1),
    (0.6, 0, 0, -0.5, 0, 0),
    (0.32, 0, 0, -0.5, 0, 0),
    (0.17, 0, 0, -0.5, 0, 0),
    (0.09, 0, 0, -0.5, 0, 1),
)
_TWO = ((0.48, 0, 0, -0.5, 0, 0), (0.24, 0, 0, -0.5, 0, 0))


def surface_rungs(dtype: np.dtype, basis: Basis) -> tuple[Rungs, list[tuple], np.ndarray]:
    """For several covariates: the rungs, their distinct shapes, and which of those each rung has.

    A shape is whether it is on ranks, and the covariates along which it is narrow. The first two have all.
    """
    count = basis.covariates
    groups: list[tuple] = [([*range(count)], _ALL)]
    groups += [([j], _ONE[: 5 if count <= 3 else 1]) for j in range(count) if count <= 6]
    groups += [([*pair], _TWO) for pair in itertools.combinations(range(3), 2) if count == 3]
    rows, shapes = [], []
    for along, chosen in groups:
        # A window that is narrow along more covariates must be wider to hold as many rows.
        power = (2 / (len(along) + 1)) ** 0.5
        rows += [(h if h > 1 else h**power, *rest) for h, *rest in chosen]
        shapes += [(rung[-1], along) for rung in chosen]
    distinct = [shape for i, shape in enumerate(shapes) if shapes.index(shape) == i]
    return _as_rungs(rows, dtype), distinct, np.array([*map(distinct.index, shapes)])


def _as_rungs(rows: list, dtype: np.dtype) -> Rungs:
    bandwidth, slope, curvature, prior, trend, on_ranks = jnp.asarray(np.array(rows, dtype).T)
    return Rungs(bandwidth, slope, curvature, prior, trend, on_ranks > 0)


def precision(rung: Rungs, basis: Basis, narrow: Array | None = None) -> Array:
    """One rung's further ridge on each coefficient. Where it is not `narrow`, it is a line."""
    by_order = jnp.zeros_like(rung.slope), rung.slope, rung.curvature
    ridge = jnp.stack([by_order[len(term)] for term in basis.terms])
    if narrow is None:
        return ridge
    kept = jnp.stack([len(term) < 2 or narrow[term[0]] & narrow[term[1]] for term in basis.terms])
    return jnp.where(kept, ridge, _LINE)
