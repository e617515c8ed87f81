"""Score tests for which columns, or pairs of them, still need a local fit."""

from collections.abc import Container

import numpy as np
from scipy import stats

LEVEL = 0.05  # of each family of tests, by Bonferroni's rule
_DEGREE, _PAIR_DEGREE = 6, 3
_MOST_PAIRED = 200  # columns, since pairs are quadratic in them


class Screen:
    """Tests residuals against polynomials in each column's ranks, and against their products.

    A column beyond the `covariates` is the linear predictor. `importance` picks the columns to pair.
    """

    def __init__(self, x: np.ndarray, covariates: int, importance: np.ndarray, *, pairs: bool) -> None:
        self.keys = [(j,) for j in range(covariates)] + [()] * (x.shape[1] - covariates)
        self.basis = np.stack([_polynomials(column) for column in x.T], 1)  # (n, columns, degree)
        self.paired = np.sort(np.argsort(-importance)[: _MOST_PAIRED if pairs else 0])

    def best(self, score: np.ndarray, weight: np.ndarray, taken: Container) -> tuple[int, ...] | None:
        """The term with the strongest evidence, or None if none is significant."""
        # The variances are the sandwich's, so that neither uneven noise nor an outlier passes for a curve.
        first, second = weight * score, weight * score**2
        singles = _squares(np.tensordot(first, self.basis, 1), np.tensordot(second, self.basis**2, 1))
        curved = self.basis[..., 1].any(0)
        evidence = np.maximum(_evidence(singles[:, :3]), _evidence(singles))
        found = dict(zip(self.keys, np.where(curved, evidence, -np.inf), strict=True))

        if len(self.paired):
            basis = self.basis[:, self.paired, :_PAIR_DEGREE].reshape(len(score), -1)
            products = _squares(basis.T * first @ basis, (basis**2).T * second @ basis**2)
            i, j = np.triu_indices(len(self.paired), 1)
            products = products.reshape([len(self.paired), _PAIR_DEGREE] * 2)[i, :, j].reshape(len(i), -1)
            evidence = np.maximum(_evidence(products[:, :1]), _evidence(products))
            found |= zip(
                zip(self.paired[i].tolist(), self.paired[j].tolist(), strict=True), evidence, strict=True
            )
        found = {key: evidence for key, evidence in found.items() if evidence > 0 and key not in taken}
        return max(found, key=found.__getitem__, default=None)


def _polynomials(column: np.ndarray) -> np.ndarray:
    """Orthonormal, of degrees 1 and up, and 0 from where the column has too few values."""
    rank = 2 * stats.rankdata(column) / (len(column) + 1) - 1
    degree = min(_DEGREE, len(np.unique(column)) - 1)
    orthonormal = np.linalg.qr(np.polynomial.legendre.legvander(rank, degree))[0][:, 1:]
    return np.pad(orthonormal, ((0, 0), (0, _DEGREE - degree)))


def _squares(total: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.divide(total**2, variance, out=np.zeros_like(total), where=variance > 0)


def _evidence(squares: np.ndarray) -> np.ndarray:
    """For each row's χ² sum, Wilson and Hilferty's normal deviate less its critical value."""
    freedom = np.maximum(np.count_nonzero(squares, 1), 1)
    spread = 2 / (9 * freedom)
    z = (np.cbrt(squares.sum(1) / freedom) - 1 + spread) / np.sqrt(spread)
    return z - stats.norm.isf(LEVEL / len(squares))
