"""From one point's window to its estimate.

    window, start = open_window(...)            weigh the rows, and set the prior
    solution = solve(window, start)             climb `objective.objective`
    outcome = conclude(window, solution)        attach derivatives, a variance and a status
    in_user_units(model, outcome)

`batching` maps these over many points.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.basis import monomial
from jaxllq.solver import implicit, linear, newton, one_step, prior
from jaxllq.solver.linear import Vector
from jaxllq.solver.newton import Solution
from jaxllq.solver.problem import Model, Point, Sample
from jaxllq.solver.schedule import Summation, sum_at_once
from jaxllq.solver.status import Status
from jaxllq.solver.variance import Uncertainty, uncertainty
from jaxllq.solver.window import Overall, Tally, Window, tally

RUNAWAY = 3.0  # with no prior, a coefficient this large that has not converged is on its way to infinity


class Outcome(NamedTuple):
    """One point's result, in standardised coefficients."""

    beta: Array
    per_scale: Array
    overall: Overall
    uncertainty: Uncertainty
    status: Array
    defined: Array


class Polynomial(NamedTuple):
    """One point's result, or many, in the user's units. Where not `defined`, it is a harmless filler."""

    eta: Array
    coef: Array
    covariance: Array
    se: Array
    dispersion: Array
    influence: Array  # the change in eta per unit of score at the point
    status: Array
    defined: Array


@jax.jit  # traced once, for solving and for concluding
def open_window(
    model: Model,
    sample: Sample,
    overall: Overall,
    point: Point,
    shrinkage: Array,
    summation: Summation = sum_at_once,
) -> tuple[Window, Vector]:
    """The point's problem, and a constant near its mean to start from."""
    if point.own is not None:
        sample, overall = point.own
    if point.left_out is not None:
        sample, overall = _without(model, sample, point)
    if model.width is not None and point.first is not None:
        take = functools.partial(
            lax.dynamic_slice_in_dim, start_index=point.first, slice_size=int(model.width)
        )
        sample = jax.tree.map(take, sample)
    window = Window(
        model,
        sample,
        overall,
        point.at,
        per_bandwidth=1 / point.bandwidth,
        per_scale=prior.per_scale(overall.spread, point.at, point.bandwidth),
        strength=shrinkage,
        precision=point.precision,
        added_score=point.added_score,
        summation=summation,
    )
    return _prepared(window)


def _prepared(window: Window) -> tuple[Window, Vector]:
    """With its prior faded, and a start."""
    overall, totals = window.overall, tally(window)
    change = _constant_fit(window, totals)
    start = (change / overall.unit,) + (jnp.zeros_like(change),) * (len(window.model.basis.terms) - 1)
    return window._replace(strength=prior.faded(window, totals, overall.eta + change)), start


def _without(model: Model, sample: Sample, point: Point) -> tuple[Sample, Overall]:
    """The rows that are not left out, and the prior that they give."""
    if sample.group is None:
        kept = jnp.any(jnp.stack(model.distance(sample.x, point.at)) != 0, 0)
    else:
        kept = ~jnp.equal(sample.group, jnp.asarray(point.left_out))

    def only(rows: Array) -> Sample:
        return sample._replace(
            weight=jnp.where(rows, sample.weight, 0), frequency=jnp.where(rows, sample.frequency, 0)
        )

    # If no row is left the window is empty, and the prior can only come from them all.
    return only(kept), prior.overall(model, only(kept | ~jnp.any(kept & (sample.weight > 0))))


def _constant_fit(window: Window, totals: Tally) -> Array:
    """How far the window's mean lies from the overall one on the link scale, with the prior as extra rows."""
    family, overall = window.model.family, window.overall
    if window.sample.multiplier is not None:
        return jnp.zeros_like(totals.size)
    extra = prior.PULL * jnp.clip(window.strength, 1e-6, 1) / (overall.information * overall.unit**2)

    def eta(response: Array) -> Array:
        return family.eta(
            family.inside((response + extra * family.mean(overall.eta)) / (totals.size + extra))
        )

    return eta(totals.observed) - (overall.eta if totals.expected is None else eta(totals.expected))


def solve(window: Window, start: Vector, rough_start: bool = False) -> Solution:
    """Find the maximum. A robust likelihood may have several, so it starts nearer."""
    if window.model.family.is_robust:
        start = one_step.least_squares_start(window, start)[0]
    return newton.maximise(window, start, rough_start)


def conclude(window: Window, solution: Solution) -> Outcome:
    """The outcome of a solution that was found without derivatives."""
    beta, converged, no_maximum = solution
    defined = jnp.isfinite(linear.largest(beta))
    if window.model.textbook is not None:
        no_maximum |= window.model.textbook & ~converged & (linear.largest(beta) > RUNAWAY)
        defined &= ~window.model.textbook | converged
    window, beta = _made_harmless(window, beta, defined)
    beta = implicit.with_derivatives(window, beta)
    return _outcome(window, beta, uncertainty(window, beta), converged, no_maximum, defined)


def step_once(window: Window, start: Vector) -> Outcome:
    """The outcome of Fan and Chen's estimator, which has converged if another step would hardly move it."""
    beta, determined = one_step.estimate(window, start)
    defined = determined & jnp.isfinite(linear.largest(beta))
    window, beta = _made_harmless(window, beta, defined)
    errors = uncertainty(window, beta)
    left = newton.step(window, beta)[0][0] - beta[0]
    near = defined & (left**2 <= errors.noise * errors.variance)
    return _outcome(window, beta, errors, near, ~determined, defined)


def fit_window(window: Window) -> Outcome:
    """All of the above, for a window that its caller has built."""
    window, start = _prepared(window)
    fixed, start = lax.stop_gradient((window, start))
    if window.model.family.quadratic:
        return conclude(window, Solution(newton.step(fixed, start)[0], jnp.array(True), jnp.array(False)))
    return conclude(window, solve(fixed, start))


def _made_harmless(window: Window, beta: Vector, defined: Array) -> tuple[Window, Vector]:
    """One failed point would turn a whole reverse-mode gradient into NaN, even if it is never used."""
    strength = jnp.where(defined, window.strength, 1)
    return window._replace(strength=strength), tuple(jnp.where(defined, b, 0) for b in beta)


def _outcome(
    window: Window, beta: Vector, errors: Uncertainty, converged: Array, no_estimate: Array, defined: Array
) -> Outcome:
    status = jnp.int32(Status.OK)
    for applies, code in (
        (errors.sparse, Status.SPARSE),
        (~converged, Status.NOT_CONVERGED),
        (no_estimate, Status.SPARSE),
        (errors.empty, Status.EMPTY),
    ):
        status = jnp.where(applies, int(code), status)
    return Outcome(jnp.stack(beta), window.per_scale, window.overall, errors, status, defined)


def in_user_units(model: Model, outcome: Outcome) -> Polynomial:
    """Undo the standardisation."""
    beta, per_scale, overall, errors, status, defined = outcome
    factor = jnp.stack([monomial(per_scale, term, overall.unit) for term in model.basis.terms])
    noise = errors.noise if model.dispersion is None else model.dispersion / overall.dispersion
    corner = jnp.arange(len(beta) ** 2).reshape(len(beta), -1) == 0
    covariance = noise * jnp.where(corner, errors.variance, errors.covariance)
    return Polynomial(
        eta=overall.eta + overall.unit * beta[0],
        coef=beta * factor + jnp.where(jnp.arange(len(beta)) == 0, overall.eta, 0),
        covariance=covariance * factor[:, None] * factor[None, :],
        se=overall.unit * jnp.sqrt(noise * errors.variance),
        dispersion=noise * overall.dispersion,
        influence=errors.influence * overall.unit**2 / overall.dispersion,
        status=status,
        defined=defined,
    )
