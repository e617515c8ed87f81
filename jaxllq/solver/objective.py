"""One point's objective: a kernel-weighted log-likelihood plus the prior.

Coefficients are standardised, so that the prior is centred on β = 0 and free of units. A row has
eta = overall eta + offset + unit * β·z(u), where u is its distance from the point over `Window.scale`.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.definitions.basis import monomial
from jaxllq.solver import linear
from jaxllq.solver.linear import Matrix, Vector
from jaxllq.solver.prior import Overall, inside, log_prior
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.schedule import RowSum, sum_at_once


class Window(NamedTuple):
    """One point's problem."""

    model: Model
    sample: Sample
    overall: Overall
    at: Position
    per_bandwidth: Array  # reciprocals, one for each covariate
    per_scale: Array
    strength: Array  # of the prior


class Row(NamedTuple):
    """One row as a point sees it."""

    u: Vector
    kernel: Array
    weight: Array  # kernel * frequency * size / overall dispersion
    baseline: Array  # eta at β = 0


def window(model: Model, sample: Sample, overall: Overall, point: Point, strength: Array) -> Window:
    """Set up the problem at one point."""
    per_bandwidth = 1 / point.bandwidth
    # The scale is (h⁻² + (2 sd)⁻²)^(-1/2), so a very wide window tends to a GLM and not to a constant.
    # Its last term matters only thousands of deviations from the data, where it keeps u⁶ finite.
    spread = 2 * overall.sd + jnp.maximum(overall.distance(point.at) / 1e3 - 2 * overall.sd, 0)
    ratio = jnp.where(overall.sd > 0, point.bandwidth / jnp.where(overall.sd > 0, spread, 1), 0)
    per_scale = per_bandwidth * jnp.hypot(1, ratio)
    return Window(model, sample, overall, point.at, per_bandwidth, per_scale, strength)


def in_float32(window: Window) -> Window:
    """The same problem, as well as float32 can hold it."""
    origin = window.overall.origin
    sample = window.sample._replace(x=Position(window.sample.x.minus(origin)))
    window = window._replace(sample=sample, at=Position(window.at.minus(origin)))
    return jax.tree.map(lambda a: a.astype(jnp.float32) if jnp.result_type(a) == jnp.float64 else a, window)


def see(window: Window, row: Sample) -> Row:
    """Weigh one row by its distance from the point."""
    distance = row.x.minus(window.at)
    kernel = functools.reduce(jnp.multiply, map(window.model.kernel, distance * window.per_bandwidth))
    baseline = window.overall.eta if row.offset is None else window.overall.eta + row.offset
    weight = kernel * (row.weight / window.overall.dispersion)
    return Row(tuple(distance * window.per_scale), kernel, weight, baseline)


def polynomial(window: Window, beta: Vector, row: Row) -> Array:
    """β·z at a row, and 0 outside the window, where its log-likelihood might overflow."""
    terms = (monomial(row.u, term, b) for term, b in zip(window.model.basis.terms, beta, strict=True))
    return jnp.where(row.weight > 0, functools.reduce(jnp.add, terms), 0)


def row_derivatives(window: Window, value: Array, row: Row, y: Array) -> tuple[Array, Array]:
    """The slope and curvature of a row's term of the objective, in its value of the polynomial."""

    def term(value: Array) -> Array:
        return row.weight * window.model.family.log_likelihood(row.baseline + window.overall.unit * value, y)

    return _slope_and_curvature(term, value)


def prior_derivatives(window: Window, beta: Vector) -> tuple[Vector, Vector]:
    """The slope and curvature of the prior in each coefficient."""
    terms = [_slope_and_curvature(log_prior, b, j == 0) for j, b in enumerate(beta)]
    return tuple(window.strength * s for s, _ in terms), tuple(window.strength * c for _, c in terms)


def derivatives(window: Window, beta: Vector, total: RowSum = sum_at_once) -> tuple[Vector, Matrix]:
    """The objective's gradient and negative Hessian, by the chain rule through the polynomial."""
    basis = window.model.basis

    def moments(data: Sample) -> tuple[Any, Any]:
        row = see(window, data)
        slope, curvature = row_derivatives(window, polynomial(window, beta, row), row, data.y)
        return linear.first_moments(basis, row.u, slope), linear.second_moments(basis, row.u, curvature)

    first, second = total(moments, window.sample)
    prior_slope, prior_curvature = prior_derivatives(window, beta)
    return linear.add(first, prior_slope), linear.matrix(basis, second, prior_curvature)


def _slope_and_curvature(function: Callable[..., Array], *args: object) -> tuple[Array, Array]:
    return jax.grad(function)(*args), -jax.hessian(function)(*args)


def start(window: Window, total: RowSum = sum_at_once) -> Vector:
    """A constant at the window's mean, moved a little towards the overall mean."""
    family, overall = window.model.family, window.overall

    def sums(data: Sample) -> tuple[Array, Array, Array]:
        row = see(window, data)
        return row.weight, row.weight * data.y, row.weight * family.mean(row.baseline)

    size, observed, expected = total(sums, window.sample)
    extra = 0.125 / (overall.information * overall.unit**2)

    def eta(events: Array) -> Array:
        return family.eta(inside(family, (events + extra * family.mean(overall.eta)) / (size + extra), 0.0))

    intercept = (eta(observed) - (overall.eta if window.sample.offset is None else eta(expected))) / overall.unit
    return (intercept,) + (jnp.zeros_like(intercept),) * (len(window.model.basis.terms) - 1)
