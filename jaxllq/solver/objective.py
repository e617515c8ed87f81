"""One point's objective: a kernel-weighted log-likelihood plus the prior.

Coefficients are standardised, so that the prior is centred on β = 0 and free of units. A row has
eta = overall eta + offset + unit * β·z(u), where u is its distance from the point over `Window.scale`.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.definitions.basis import monomial
from jaxllq.solver import linear, prior
from jaxllq.solver.linear import Matrix, Vector
from jaxllq.solver.prior import Overall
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
    precision: Array | None
    tilt: Array | None


class Row(NamedTuple):
    """One row as a point sees it."""

    u: Vector
    kernel: Array
    weight: Array  # kernel * frequency * size / overall dispersion
    baseline: Array  # eta at β = 0


def window(model: Model, sample: Sample, overall: Overall, point: Point, strength: Array) -> Window:
    """Centre and scale the problem at one point."""
    if point.left_out is not None:
        sample = _without(sample, point)
        overall = prior.overall(model.family, sample)
    if model.width is not None and point.first is not None:
        take = functools.partial(
            lax.dynamic_slice_in_dim, start_index=point.first, slice_size=int(model.width)
        )
        sample = jax.tree.map(take, sample)
    # The scale is (h⁻² + (2 sd)⁻²)^(-1/2), so a very wide window tends to a GLM and not to a constant.
    # The lower bound matters only thousands of deviations from the data, where it keeps u⁶ finite.
    sd = overall.spread.sd
    width = jnp.maximum(2 * sd, lax.stop_gradient(overall.spread.distance(point.at)) / 1e3)
    per_bandwidth, per_width = 1 / point.bandwidth, jnp.where(sd > 0, 1 / jnp.where(sd > 0, width, 1), 0)
    shorter = lax.stop_gradient(jnp.minimum(point.bandwidth, jnp.where(sd > 0, width, jnp.inf)))
    per_scale = jnp.sqrt((shorter * per_bandwidth) ** 2 + (shorter * per_width) ** 2) / shorter
    return Window(
        model, sample, overall, point.at, per_bandwidth, per_scale, strength, point.precision, point.tilt
    )


def _without(sample: Sample, point: Point) -> Sample:
    if sample.group is None:
        kept = jnp.any(sample.x.minus(point.at) != 0, 1)
    else:
        kept = ~jnp.equal(sample.group, jnp.asarray(point.left_out))
    return sample._replace(weight=kept * sample.weight, frequency=kept * sample.frequency)


def in_float32(window: Window) -> Window:
    """The same problem, as well as float32 can hold it."""
    origin = window.overall.spread.origin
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


def effective_weight(window: Window, data: Sample) -> Array:
    """A row's weight with its offset counted as a change of size, as an exposure would be."""
    row = see(window, data)
    if data.offset is None:
        return row.weight
    return row.weight * window.model.family.information(row.baseline) / window.overall.information


def linear_predictor(window: Window, beta: Vector, row: Row, *, masked: bool = True) -> Array:
    """A row's eta. If `masked`, the polynomial is left out beyond the window, where it might overflow."""
    terms = (monomial(row.u, term, b) for term, b in zip(window.model.basis.terms, beta, strict=True))
    polynomial = functools.reduce(lax.add, terms)
    return row.baseline + window.overall.unit * (_if_seen(row, polynomial) if masked else polynomial)


def _if_seen(row: Row, value: Array) -> Array:
    return lax.select(row.weight > 0, value, lax.full_like(value, 0))


def prior_derivatives(window: Window, beta: Vector) -> tuple[Vector, Vector]:
    """The slope and curvature of the prior in each coefficient."""
    terms = [linear.scale(prior.derivatives(b, j == 0), window.strength) for j, b in enumerate(beta)]
    if window.precision is not None:
        terms = [(s - p * b, c + p) for (s, c), p, b in zip(terms, window.precision, beta, strict=True)]
    if window.tilt is not None:
        terms[0] = (terms[0][0] + window.tilt, terms[0][1])
    return tuple(s for s, _ in terms), tuple(c for _, c in terms)


def derivatives(
    window: Window, beta: Vector, total: RowSum = sum_at_once, *, differentiable: bool = True
) -> tuple[Vector, Matrix]:
    """The objective's gradient and negative Hessian, by the chain rule through the polynomial.

    Rows beyond the window are masked before the log-likelihood if the result must be `differentiable`,
    and otherwise after it, which is faster.
    """
    basis, unit = window.model.basis, window.overall.unit

    def moments(data: Sample) -> tuple[Any, Any]:
        row = see(window, data)
        eta = linear_predictor(window, beta, row, masked=differentiable)
        slope, curvature = window.model.family.derivatives(eta, data.y)
        slope, curvature = row.weight * (unit * slope), row.weight * (unit**2 * curvature)
        if not differentiable:
            slope, curvature = _if_seen(row, slope), _if_seen(row, curvature)
        return linear.first_moments(basis, row.u, slope), linear.second_moments(basis, row.u, curvature)

    first, second = total(moments, window.sample)
    prior_slope, prior_curvature = prior_derivatives(window, beta)
    return linear.add(first, prior_slope), linear.matrix(basis, second, prior_curvature)
