"""The two rules for a family's dispersion: it is 1, or it is estimated from the residuals."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax

if TYPE_CHECKING:
    from jaxllq.families.base import Family

Refit = Callable[[Array], tuple[Any, Array]]  # from a dispersion to results, and the dispersion they show


class Estimated:
    """The rule for measurements."""

    reads_scatter = True  # so pooled rows must keep their variance

    def chosen(self, estimate: Array) -> Array:
        """The dispersion to use, given an `estimate` from the residuals."""
        return estimate

    def freedom(self, residual: Array) -> Array:
        """Its degrees of freedom, given those of the residuals."""
        return residual

    def terms(self, family: "Family", count: Array, eta: Array, y: Array, *rest: Any) -> Any:
        """`family.pearson(eta, y, *rest)`, and how many of the `count` rows behind it can show noise."""
        pearson, (low, high) = family.pearson(eta, y, *rest), family.response_range
        # A row at an end of the range that is fitted exactly, such as a 0 among 0s, says nothing of noise.
        return pearson, jnp.where((low < y) & (y < high), count, jnp.minimum(count, 4 * pearson))

    def telling(self, family: "Family", information: Array, size: Array) -> Array:
        """How much a row's residual says of the dispersion, from 0 to 1."""
        return jnp.sign(size)

    def settled(self, fit: Refit, guess: Array) -> Any:
        """The results at the dispersion that a first fit, at a `guess`, shows."""
        rounds = lax.scan(lambda noise, _: fit(noise)[::-1], guess, length=2)[1]
        return jax.tree.map(lambda both: both[-1], rounds)


class Nominal(Estimated):
    """The rule for counts, whose mean gives their variance."""

    reads_scatter = False

    def chosen(self, estimate: Array) -> Array:
        return jnp.ones_like(estimate)

    def freedom(self, residual: Array) -> Array:
        return jnp.full_like(residual, jnp.inf)

    def terms(self, family: "Family", count: Array, eta: Array, y: Array, *rest: Any) -> None:
        return None

    def telling(self, family: "Family", information: Array, size: Array) -> Array:
        """Little where under one event is expected, and nothing for a single trial."""
        return jnp.minimum(information, 1) * (jnp.clip(size - 1, 0, 1) if family.size == "trials" else 1)

    def settled(self, fit: Refit, guess: Array) -> Any:
        return fit(self.chosen(guess))[0]
