"""How far an estimate can be trusted."""

import enum


class Status(enum.IntEnum):
    """The codes in a result's `status` array. `Status(int(code)).message` says what to do."""

    OK = 0
    SPARSE = 1
    EMPTY = 2
    NOT_CONVERGED = 3
    INVALID_INPUT = 4
    MISFIT = 5

    @property
    def message(self) -> str:
        """What this status means, and what to try next."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "The data in the window determine the estimate. Nothing needs doing.",
    Status.SPARSE: (
        "The data say little here: the prior carries a real part of the estimate, the point is far "
        "outside the data or, at shrinkage=0, no estimate exists. Read the interval and not the mean, "
        "widen the bandwidth or lower the degree."
    ),
    Status.EMPTY: (
        "No row lies in the window, so the estimate is the overall mean, or NaN at shrinkage=0. "
        "Widen the bandwidth, or use nearest_neighbor_bandwidth."
    ),
    Status.NOT_CONVERGED: (
        "Newton's method stopped before it reached the maximum. Widen the bandwidth, lower the degree, "
        "raise the shrinkage or enable float64. With your own family, check its log-likelihood."
    ),
    Status.INVALID_INPUT: (
        "A traced argument held a value that is not allowed. Repeat the call outside jit, vmap and grad "
        "to get an error that names it."
    ),
    Status.MISFIT: (
        "The data contradict the fit here, and the interval is widened to match. Either they refute the "
        "`monotone` constraint, so drop it, or they show detail finer than the finest cells, so smooth a "
        "shorter stretch of x, or use `fit` with a narrow bandwidth."
    ),
}
