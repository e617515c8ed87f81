"""A ridge regression plus a few local fits, which are chosen forwards and then backfitted."""

import dataclasses

import jax
import numpy as np
from jax import Array
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxllq.families import Family
from jaxllq.families.estimation import estimated
from jaxllq.inputs.padding import call_at_points, pad, padded_length
from jaxllq.models.screening import Screen
from jaxllq.models.terms import Smoother, Term, Training, tabulated

MOST_TERMS = 12
_LEAST_ROWS = (10, 40, 150)  # for a term in one, two and three columns
_PENALTIES = np.geomspace(1e-7, 1e3, 31)  # as shares of the total information


@dataclasses.dataclass(frozen=True)
class Additive:
    """eta as a function of all columns."""

    terms: dict[tuple[int, ...], Term]  # by their columns, where () is the index
    linear: Pipeline | None = None
    index: Pipeline | None = None  # the ridge regression before any term was added
    limits: tuple = (-np.inf, np.inf)  # of each column, beyond which eta stays level

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = np.clip(x, *self.limits)
        eta = np.zeros(len(x)) if self.linear is None else self.linear.predict(x)
        x = _with_index(x, self.index)
        return eta + sum(term(x[:, _columns(key)]) for key, term in self.terms.items())


def fit_additive(smoother: Smoother, rows: Training, most: int) -> Additive:
    """No local fit has more than `most` columns."""
    (count, covariates), family = rows.x.shape, smoother.family
    # In three columns, one automatic fit is both slower and less accurate than a sum of smaller ones.
    joint = min(most, 2) if smoother.bandwidth is None else most
    if covariates <= joint or count < 3:
        columns = tuple(range(min(covariates, joint)))
        return Additive({columns: smoother(rows, [*columns])})

    start = family.eta(family.inside(jax.numpy.asarray(np.average(rows.y, weights=rows.weight)), 1e-3))
    linear = _ridge(family, rows, np.zeros(count), np.full(count, float(start)))
    # With few rows for each column the index is overfitted, and a curve in it would trust it too far.
    index = linear if count > 10 * covariates and not isinstance(smoother.bandwidth, np.ndarray) else None
    extended = rows._replace(x=_with_index(rows.x, index))
    order = min(most, np.searchsorted(_LEAST_ROWS, rows.weight.sum(), "right"))
    screen = Screen(extended.x, covariates, np.abs(linear[-1].coef_), order)
    terms: dict[tuple[int, ...], Term] = {}
    values: dict[tuple[int, ...], np.ndarray] = {}
    eta = linear.predict(rows.x)

    def refit(key: tuple[int, ...]) -> None:
        nonlocal eta, linear
        x, rest = extended.x[:, _columns(key)], eta - values.get(key, 0)
        term = smoother(extended, _columns(key), rest)
        terms[key] = tabulated(term, x) if len(key) > 2 and count > 500 else term
        values[key] = terms[key](x)
        local = np.sum([*values.values()], 0)
        linear = _ridge(family, rows, local, rest + values[key])
        eta = local + linear.predict(rows.x)

    while len(terms) < MOST_TERMS:
        score, information = _derivatives(family, eta, rows)
        # The sandwich keeps uneven noise from passing for a curve, and the information does so for the
        # small residuals of one sign that are left under separation.
        variances = rows.weight * np.array([score**2, information] if family.event_ends else [score**2])
        if rows.weight_kind == "relative":  # they are not counts of independent rows
            variances[0] *= rows.weight
        key = screen.best(rows.weight * score, variances, terms)
        if key is None:
            break
        refit(key)
    if len(terms) > 1:
        for key in [key for key in terms if len(key) <= 2]:
            refit(key)
    margin = np.ptp(rows.x, 0) / 4
    limits = rows.x.min(0) - margin, rows.x.max(0) + margin
    return Additive(terms, linear, index if () in terms else None, limits)


def _columns(key: tuple[int, ...]) -> list[int]:
    return [*key] or [-1]


def _with_index(x: np.ndarray, index: Pipeline | None) -> np.ndarray:
    return x if index is None else np.c_[x, index.predict(x)]


def _ridge(family: Family, rows: Training, offset: np.ndarray, eta: np.ndarray) -> Pipeline:
    """By reweighted least squares from `eta`, with the penalty chosen by leave-one-out at each step."""
    scaler = StandardScaler()
    x = scaler.fit_transform(rows.x, sample_weight=rows.weight)
    for _ in range(25):
        score, information = _derivatives(family, eta, rows)
        if family.link.name != "identity":  # no row asks for a long step, and the solution is the same
            information = information.clip(abs(score) / 3).clip(1e-9 * information.max())
        weight = rows.weight * information
        # Under separation only a least penalty keeps the coefficients finite.
        penalties = _PENALTIES * weight.sum() + (0.1 if family.event_ends else 0)
        ridge = RidgeCV(penalties).fit(x, eta - offset + score / information, weight)
        precision = information if family.is_robust else 1  # eta is then in the unit of y
        before, eta = eta, offset + ridge.predict(x)
        if family.quadratic or np.average((eta - before) ** 2 * precision, weights=weight) < 1e-4:
            break
    return make_pipeline(scaler, ridge)


def _derivatives(family: Family, eta: np.ndarray, rows: Training) -> np.ndarray:
    """Each row's score and information, at any shape or scale that the residuals show."""
    if family.unknown:
        length = padded_length(len(eta))
        family = _estimated(
            family, pad(eta, length), pad(rows.y, length), pad(rows.weight, length, absent=True), 1.0
        )
    return np.array(call_at_points(_row_derivatives, family, None, (eta, rows.y), eta.shape), float)


_estimated = jax.jit(estimated)


@jax.jit
def _row_derivatives(family: Family, _: None, rows: tuple[Array, Array]) -> tuple[Array, Array]:
    residual, information = jax.vmap(family.working)(*rows)
    return residual * information, information
