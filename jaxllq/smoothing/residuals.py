"""How far the rows lie from a curve."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.smoothing.scoring import stepped
from jaxllq.solver.compiling import compiled
from jaxllq.solver.problem import Sample

KINDS = ("deviance", "pearson", "response")
NULL_STEPS = 30


def residuals(family: Family, rows: Sample, eta: Array, kind: str) -> Array:
    """At a dispersion of 1, as R's `residuals.glm` has them. An absent row's is 0."""
    eta = rows.with_offset(eta)
    mean, slope = jax.vmap(jax.value_and_grad(family.mean))(eta)
    if kind == "response":
        return (rows.y - mean) * rows.weight / jnp.where(rows.weight > 0, rows.frequency, 1)
    if kind == "pearson":
        scale = jnp.sqrt(jax.vmap(family.information)(eta)) / jnp.where(slope == 0, 1, jnp.abs(slope))
        return (rows.y - mean) * scale * _root(rows.weight)
    return jnp.sign(rows.y - mean) * _root(rows.weight * jax.vmap(family.deviance)(eta, rows.y))


def _root(square: Array) -> Array:
    return jnp.where(square <= 0, 0, jnp.sqrt(jnp.where(square <= 0, 1, square)))


@compiled()
def null_deviance(family: Family, rows: Sample) -> Array:
    """About the best constant, which Fisher scoring finds."""

    def step(_: int, eta: Array) -> Array:
        linear = rows.linearised(family, jnp.full_like(rows.y, eta))
        return stepped(family, eta, jnp.sum(linear.weight * linear.y) / linear.weight.sum())

    present = jnp.where(rows.weight > 0, rows.y, jnp.nan)
    middle = jnp.nanmedian(present) if family.is_robust else jnp.sum(rows.weight * rows.y) / rows.weight.sum()
    eta = lax.fori_loop(0, NULL_STEPS, step, family.eta(family.inside(middle, 1e-6)))
    return jnp.sum(residuals(family, rows, jnp.full_like(rows.y, eta), "deviance") ** 2)
