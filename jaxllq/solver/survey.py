"""A first look at a window: where to start, and how much of the prior it needs."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.solver import objective
from jaxllq.solver.linear import Vector
from jaxllq.solver.objective import Window
from jaxllq.solver.prior import Overall
from jaxllq.solver.problem import Model, Point, Sample
from jaxllq.solver.schedule import RowSum


@functools.partial(jax.jit, static_argnums=5)  # traced once, for solving and for inference
def survey(
    model: Model, sample: Sample, overall: Overall, point: Point, strength: Array, total: RowSum
) -> tuple[Window, Vector]:
    """The point's window with its prior's final strength, and a constant near its mean to start from.

    The prior falls to a fifth as the window gains both events and spread. Either alone is not enough:
    a few rows may be separated, and many events in one spot say nothing of the slope.
    """
    window = objective.window(model, sample, overall, point, strength)
    family, overall = window.model.family, window.overall
    has_offset = window.sample.offset is not None

    def terms(data: Sample) -> dict[str, Any]:
        row = objective.see(window, data)
        sums: dict[str, Any] = {"size": row.weight, "observed": row.weight * data.y}
        weight = objective.effective_weight(window, data)
        if has_offset:
            sums |= {"expected": row.weight * family.mean(row.baseline), "effective size": weight}
        return sums | {"moments": [(weight * u, weight * u * u) for u in row.u]}

    sums = total(terms, window.sample)
    extra = 0.125 * jnp.clip(window.strength, 1e-6, 1) / (overall.information * overall.unit**2)

    def eta(events: Array) -> Array:
        mean = (events + extra * family.mean(overall.eta)) / (sums["size"] + extra)
        return family.eta(family.inside(mean))

    change = eta(sums["observed"]) - (eta(sums["expected"]) if has_offset else overall.eta)
    start = (change / overall.unit,) + (jnp.zeros_like(change),) * (len(window.model.basis.terms) - 1)
    if family.free_dispersion:
        return window, start

    information = family.information(overall.eta + change)
    events = information * sums["effective size" if has_offset else "size"]
    settled = _ramp((events - 4) / 8)
    for first, second in sums["moments"]:
        settled *= _ramp((information * second - (information * first) ** 2 / jnp.maximum(events, 1)) / 0.12)
    return window._replace(strength=window.strength * (1 - 0.8 * settled)), start


def _ramp(t: Array) -> Array:
    """From 0 at t = 0 to 1 at t = 1, with two continuous derivatives."""
    t = jnp.clip(t, 0, 1)
    return t**3 * (10 + t * (6 * t - 15))
