"""The candidates, from a constant to the mean in each cell. All of this is static."""

import itertools
import math
from typing import NamedTuple

import numpy as np

GLOBAL = 30.0  # a bandwidth, as a share of the axis, at which all rows weigh alike
WIDEST, RATIO = 0.8, 1.6  # the first local bandwidth, and the factor between one and the next
CONSTANT, SHRUNKEN, LINE, LOCAL, SATURATED = range(5)  # the kinds of candidate
VALUES_PER_SIDE = 2.4  # of a window in one covariate: with fewer, a quadratic all but interpolates
ALWAYS = 0.15  # with several covariates, windows this wide are always tried, as a factorial design needs them
ROWS_PER_COEFFICIENT = 3  # and narrower ones only while an average window holds this many


class Geometry(NamedTuple):
    """Windows are coarser in more covariates, as their cost is a power of these numbers."""

    width: int  # of a window, in bins
    spacing: float  # of the knots, in bandwidths
    widest_spacing: float  # as a share of the axis
    narrowest: tuple[float, ...]  # bandwidth, by the number of covariates along which a window is narrow


GEOMETRY = {
    1: Geometry(16, 0.62, 0.1, (0.0,)),
    2: Geometry(6, 0.6, 0.25, (1 / 60, 1 / 60)),
    3: Geometry(5, 0.7, 0.35, (1 / 60, 1 / 15, 1 / 15)),
}


class Ladder(NamedTuple):
    """A chain runs from the shrunken line to windows that are narrow along some of the covariates."""

    kind: np.ndarray  # (candidates,)
    bandwidth: np.ndarray  # (d, candidates), as a share of each axis
    degree: np.ndarray  # (d, candidates): the highest power of each covariate
    rows_needed: np.ndarray  # (candidates,): distinct values for one covariate, and rows for several
    wider: np.ndarray  # (candidates,): the one before in its chain if this is local, and otherwise itself
    chains: np.ndarray  # (chains, levels): candidates from coarse to fine, and then -1
    cyclic: tuple[bool, ...]  # for each covariate

    def on_knots(self) -> "Ladder":
        """Without the saturated candidate, which is last and needs none."""
        kept = self.kind != SATURATED
        return Ladder(
            self.kind[kept],
            self.bandwidth[:, kept],
            self.degree[:, kept],
            self.rows_needed[kept],
            self.wider[kept],
            self.chains,
            self.cyclic,
        )


def ladder(cyclic: tuple[bool, ...], slices: int, rows: int) -> Ladder:
    """Every candidate that a sample could need if it has at most these numbers of slices and rows."""
    covariates = len(cyclic)
    everywhere, geometry, quadratic = range(covariates), GEOMETRY[covariates], [2] * covariates
    listed = [(kind, [GLOBAL] * covariates, quadratic, 0.0, kind) for kind in (CONSTANT, SHRUNKEN, LINE)]
    chains = []
    for count in range(covariates, 0, -1):
        # The other covariates enter linearly. One of two may also have no effect.
        others = (1, 0) if (covariates, count) == (2, 1) else (1,)
        for narrow, other in itertools.product(itertools.combinations(everywhere, count), others):
            chain, degree = [*range(SHRUNKEN, LOCAL)], [2 if j in narrow else other for j in everywhere]
            for level in itertools.count():
                h = WIDEST / RATIO**level
                needed = VALUES_PER_SIDE / h if covariates == 1 else _rows_needed(h, count, covariates)
                if h < geometry.narrowest[count - 1] or needed > (slices if covariates == 1 else rows):
                    break
                bandwidth = [h if j in narrow else GLOBAL for j in everywhere]
                listed.append((LOCAL, bandwidth, degree, needed, chain[-1] if level else len(listed)))
                chain.append(len(listed) - 1)
            chains.append(chain)
    if covariates == 1:
        chains[0].append(len(listed))
        listed.append((SATURATED, [1 / slices], [0], 0.0, len(listed)))
    levels = max(map(len, chains))
    kinds, bandwidths, *rest = (np.array(column).T for column in zip(*listed, strict=True))
    meets_itself = np.outer(cyclic, kinds != CONSTANT) & (bandwidths > 0.5)
    padded = np.array([chain + [-1] * (levels - len(chain)) for chain in chains])
    return Ladder._make([kinds, np.where(meets_itself, 0.5, bandwidths), *rest, padded, cyclic])


def _rows_needed(h: float, narrow: int, covariates: int) -> float:
    coefficients = math.comb(covariates + 2, 2)
    return 0.0 if h > ALWAYS else ROWS_PER_COEFFICIENT * coefficients / (2 * h) ** narrow
