"""What the solver is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.basis import Basis
from jaxllq.families import Family
from jaxllq.kernels import Kernel
from jaxllq.solver.distance import Distance, Line


class Position(NamedTuple):
    """Covariates, on the last axis, as `high + low`.

    `low` holds what rounding to float32 took from the user's values, so that distances stay exact
    between timestamps. It is None where nothing was rounded.
    """

    high: Array
    low: Array | None = None

    def map(self, function: Callable[[Array], Array]) -> "Position":
        """Apply a reshape, a selection or a mask to both parts."""
        return Position(function(self.high), None if self.low is None else function(self.low))

    def column(self, covariate: int) -> "Position":
        return self.map(lambda part: part[:, covariate])

    def minus(self, other: "Position") -> Array:
        """The signed distance from `other`, which is one position."""
        other = other.map(lambda part: jnp.broadcast_to(part, self.high.shape))
        difference = self.high - other.high
        if self.low is not None:
            difference += self.low
        return difference if other.low is None else difference - other.low


class Sample(NamedTuple):
    """The rows, all finite. An absent row has weight and frequency 0."""

    x: Position  # (n, d)
    y: Array  # the response per unit of size
    weight: Array  # frequency times size
    frequency: Array
    offset: Array | None
    group: Array | None = None  # integer labels
    scatter: Array | None = None  # the variance of y within a row that pools several
    multiplier: Array | None = None  # of the basis, which makes the polynomial a varying coefficient
    kernel: Array | None = (
        None  # each row's kernel weight, if the sample is one window that is weighed already
    )

    def with_offset(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset

    def thinned(self, most: int) -> "Sample":
        """At most so many of the rows that are present, evenly spaced in the first covariate."""
        size, dtype = min(most, len(self.y)), self.y.dtype
        stride = jnp.maximum(jnp.count_nonzero(self.weight).astype(dtype) / size, 1)
        order = jnp.lexsort([self.x.high[:, 0], self.weight == 0])
        return jax.tree.map(
            lambda column: column[order[(jnp.arange(size, dtype=dtype) * stride).astype(int)]], self
        )

    def linearised(self, family: Family, eta: Array) -> "Sample":
        """Working responses about each row's `eta`, less its offset. They are a Gaussian sample."""
        residual, information = jax.vmap(family.working)(self.with_offset(eta), self.y)
        return self._replace(y=eta + residual, weight=self.weight * information, offset=None, scatter=None)


class Point(NamedTuple):
    """Where to fit."""

    at: Position  # (d,)
    bandwidth: Array  # (d,)
    precision: Array | None = None  # (p,), of a further ridge on each standardised coefficient
    left_out: Array | None = None  # a group to leave out; if the rows have none, those at the point are
    added_score: Array | None = None  # of eta at the point: -1 takes one Poisson count from a row there
    first: Array | None = None  # the first of the `Model.width` consecutive rows that the point sees
    own: Any = None  # a `Sample` and an `Overall` for this point alone, in place of those of all points


@jax.tree_util.register_static
class Width(int):
    """A number of rows that is part of a program's shape."""


class Model(NamedTuple):
    """What to fit."""

    family: Family
    kernel: Kernel
    basis: Basis
    shrinkage: Array
    textbook: Array | None  # whether the shrinkage is 0, or None if it is known not to be
    dispersion: Array | None  # None to use the family's
    width: Width | None = None  # None if every point sees all rows
    distances: tuple[Distance, ...] | None = None  # None if every covariate is a line

    def distance(self, x: Position, at: Position) -> tuple[Array, ...]:
        """The signed distance of `x` from `at`, along each covariate."""
        differences = jnp.unstack(x.minus(at), axis=-1)
        each = self.distances or (Line(),) * len(differences)
        return tuple(distance(difference) for distance, difference in zip(each, differences, strict=True))
