"""Score tests for which columns, alone or together, still need a local fit."""

import itertools
from collections.abc import Container

import numpy as np
from scipy import stats

from jaxllq.smoothing.dispersion import normal_deviate

LEVEL = 0.05 / 6  # by Bonferroni's rule, for each of two families of tests at each of three orders
_DEGREE = 6
# By the number of columns in a term: the degree, and among how many columns to seek it.
_ORDERS = {1: (_DEGREE, None), 2: (3, 100), 3: (2, 10)}


class Screen:
    """Tests residuals against polynomials in each column's ranks, and against their products.

    A column beyond the `covariates` is the linear predictor. Of many columns, only those of most
    `importance` are tried together, up to `most` at a time.
    """

    def __init__(self, x: np.ndarray, covariates: int, importance: np.ndarray, most: int) -> None:
        self.covariates, self.ranking, self.most = covariates, np.argsort(-importance), min(most, covariates)
        self.basis = np.stack([_polynomials(column) for column in x.T], 1)  # (n, columns, degree)

    def best(self, score: np.ndarray, variances: np.ndarray, taken: Container) -> tuple[int, ...] | None:
        """The term with the strongest evidence, or None if none is significant.

        `variances` holds rival estimates for each row's `score`. Each test takes its largest.
        """
        found: dict[tuple[int, ...], float] = {}
        for order, (degree, count) in list(_ORDERS.items())[: self.most]:
            columns = np.sort(self.ranking[:count]) if count else np.flatnonzero(self.basis[..., 1].any(0))
            # A triple is slow to fit, so it is tried only when nothing smaller is left.
            if len(columns) >= order and not (order == 3 and found):
                squares = _products(self.basis[:, columns, :degree], order, score, variances)
                # The lowest degrees are also tested alone, which has more power where they suffice.
                evidence = np.maximum(_evidence(squares[:, : 3 if order == 1 else 1]), _evidence(squares))
                keys = itertools.combinations(columns.tolist(), order)
                found |= zip(
                    (() if key == (self.covariates,) else key for key in keys), evidence, strict=True
                )
                found = {key: value for key, value in found.items() if value > 0 and key not in taken}
        return max(found, key=found.__getitem__, default=None)


def _products(basis: np.ndarray, order: int, score: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each combination of `order` columns, the squared statistic of each product of their polynomials."""
    rows, columns, degree = basis.shape
    squares, squared = [], basis**2
    for head in itertools.combinations(range(columns - 1), order - 1):
        left, rest = np.ones((rows, 1)), slice(head[-1] + 1 if head else 0, None)
        for j in head:
            left = (left[:, :, None] * basis[:, j, None, :]).reshape(rows, -1)
        total = (score * left.T) @ basis[:, rest].reshape(rows, -1)
        variance = np.max((variances[:, None] * left.T**2) @ squared[:, rest].reshape(rows, -1), 0)
        ratio = np.divide(total**2, variance, out=np.zeros_like(total), where=variance > 0)
        squares.append(ratio.reshape(len(ratio), -1, degree).swapaxes(0, 1).reshape(-1, degree**order))
    return np.concatenate(squares)


def _polynomials(column: np.ndarray) -> np.ndarray:
    """Orthonormal, of degrees 1 and up, and 0 from where the column has too few values."""
    rank = 2 * stats.rankdata(column) / (len(column) + 1) - 1
    degree = min(_DEGREE, len(np.unique(column)) - 1)
    orthonormal = np.linalg.qr(np.polynomial.legendre.legvander(rank, degree))[0][:, 1:]
    return np.pad(orthonormal, ((0, 0), (0, _DEGREE - degree)))


def _evidence(squares: np.ndarray) -> np.ndarray:
    """For each row's χ² sum, its normal deviate less its critical value."""
    freedom = np.maximum(np.count_nonzero(squares, 1), 1)
    return normal_deviate(squares.sum(1) / freedom, freedom) - stats.norm.isf(LEVEL / len(squares))
