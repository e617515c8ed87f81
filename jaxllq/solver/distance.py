"""How far apart two values of a covariate are."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Line(NamedTuple):
    """An ordinary covariate."""

    def __call__(self, difference: Array) -> Array:
        """The signed distance between two values that differ by this much."""
        return difference

    def spread(self, extent: Array, sd: Array) -> tuple[Array, Array]:
        """The covariate's extent and standard deviation, given those of its values as plain numbers."""
        return extent, sd


class Cycle(NamedTuple):
    """A covariate whose values repeat, such as an angle or the time of year."""

    period: Array

    def __call__(self, difference: Array) -> Array:
        return difference - self.period * jnp.round(difference / self.period)

    def spread(self, extent: Array, sd: Array) -> tuple[Array, Array]:
        """A cycle has no ends, and nothing may depend on where it was cut: take rows spread all round it."""
        return jnp.full_like(extent, jnp.inf), self.period / math.sqrt(12)


Distance = Line | Cycle
