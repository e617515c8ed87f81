"""The rows as one point sees them.

Coefficients are standardised, so that the prior is centred on β = 0 and free of units. A row has

    eta = overall eta + offset + unit × multiplier × β·z(u)

where z holds the monomials of u, its distance from the point over the prior's scale.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.solver.linear import Vector
from jaxllq.solver.problem import Model, Position, Sample
from jaxllq.solver.schedule import Summation


class Overall(NamedTuple):
    """The constant fit to the whole sample, and the extent of its covariates."""

    eta: Array
    information: Array  # about eta, per unit of size
    dispersion: Array  # Pearson's, or 1 where the family fixes it
    unit: Array  # the standard deviation of a measurement on the link scale, or 1 for events
    spread: Any  # a `Spread`, which only the prior's scale and the status need


class Row(NamedTuple):
    """One row as a point sees it."""

    data: Sample
    u: Vector
    kernel: Array
    weight: Array  # kernel × frequency × size / overall dispersion
    baseline: Array  # eta at β = 0
    gain: Array  # unit × multiplier: the change in eta for a change of 1 in the polynomial

    def if_seen(self, value: Array) -> Array:
        """`value`, or 0 for a row beyond the window."""
        return lax.select(self.weight > 0, value, lax.full_like(value, 0))


class Window(NamedTuple):
    """One point's problem."""

    model: Model
    sample: Sample
    overall: Overall
    at: Position
    per_bandwidth: Array  # reciprocals, one for each covariate
    per_scale: Array
    strength: Array  # of the prior
    precision: Any  # as in `Point`
    added_score: Array | None
    summation: Summation

    def sum(self, term: Callable[[Row], Any]) -> Any:
        """The sum of `term`, which may be a pytree, over the rows."""
        return self.summation(lambda data: term(self.see(data)), self.sample)

    def eta(self, beta: Vector, row: Row, *, masked: bool = True) -> Array:
        """A row's eta. If `masked`, the polynomial is left out beyond the window, where it might overflow."""
        polynomial = self.model.basis.polynomial(row.u, beta)
        return row.baseline + row.gain * (row.if_seen(polynomial) if masked else polynomial)

    @property
    def event_ends(self) -> list[tuple[float, int]]:
        """The family's, unless the estimate is a varying coefficient and so no rate of events."""
        return self.model.family.event_ends if self.sample.multiplier is None else []

    def in_float32(self) -> "Window":
        """The same problem, as well as float32 can hold it."""
        origin = self.overall.spread.origin
        sample = self.sample._replace(x=Position(self.sample.x.minus(origin)))
        moved = self._replace(sample=sample, at=Position(self.at.minus(origin)))
        return jax.tree.map(
            lambda a: a.astype(jnp.float32) if jnp.result_type(a) == jnp.float64 else a, moved
        )

    def see(self, data: Sample) -> Row:
        distance, overall = self.model.distance(data.x, self.at), self.overall
        kernels = (self.model.kernel(d * per) for d, per in zip(distance, self.per_bandwidth, strict=True))
        kernel = functools.reduce(jnp.multiply, kernels) if data.kernel is None else data.kernel
        return Row(
            data,
            u=tuple(d * per for d, per in zip(distance, self.per_scale, strict=True)),
            kernel=kernel,
            weight=kernel * (data.weight / overall.dispersion),
            baseline=overall.eta if data.offset is None else overall.eta + data.offset,
            gain=overall.unit if data.multiplier is None else overall.unit * data.multiplier,
        )


class Tally(NamedTuple):
    """Kernel-weighted totals that need no fit. They give the start, and the strength of the prior."""

    size: Array
    observed: Array  # response
    expected: Array | None  # response at β = 0, if there are offsets
    effective_size: Array  # with each offset counted as a change of size, as an exposure would be
    moments: list[tuple[Array, Array]]  # of u and u², weighted likewise, for each covariate


def tally(window: Window) -> Tally:
    family, has_offset = window.model.family, window.sample.offset is not None

    def terms(row: Row) -> tuple:
        expected = effective = None
        if has_offset:
            expected = row.weight * family.mean(row.baseline)
            effective = row.weight * family.information(row.baseline) / window.overall.information
        weight = row.weight if effective is None else effective
        moments = [(weight * u, weight * u * u) for u in row.u]
        return row.weight, row.weight * row.data.y, expected, effective, moments

    size, observed, expected, effective, moments = window.sum(terms)
    return Tally(size, observed, expected, effective if has_offset else size, moments)
