"""Local scoring, for rows that cannot be pooled as they are (Hastie and Tibshirani 1990).

Each pass turns the rows into working responses about the last fit. Those are Gaussian, and so can be pooled.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family, Gaussian, KnownVariance
from jaxllq.families.estimation import estimated
from jaxllq.smoothing.candidates import Candidates
from jaxllq.solver import prior, schedule
from jaxllq.solver.problem import Model, Sample

PASSES, FOR_SCORING = 4, 7  # the most; working responses need more, as their steps are limited
LONGEST_STEP = 1.5  # in a log rate or log odds, beyond which the linearisation is poor
NEAR_NORMAL = 0.25  # the most variance at which a candidate for such an eta is judged well by least squares
RUNNING = 7  # rows in the median from which a robust fit starts


def linearised(family: Family, rows: Sample, eta: Array) -> Sample:
    """If the information is unknown, the working weights are scaled to the mean observed curvature."""
    linear = rows.linearised(family, eta)
    if family.knows_information:
        return linear
    curvature = jax.vmap(family.derivatives)(rows.with_offset(eta), rows.y)[1]
    share = jnp.clip(jnp.sum(rows.weight * curvature) / linear.weight.sum(), 0.1, 2)
    return linear._replace(y=eta + (linear.y - eta) / share, weight=share * linear.weight)


def working_family(given: Family, family: Family) -> Family:
    """That of the working responses, where `family` is the `given` one with any estimate."""
    return (
        KnownVariance() if family.knows_variance and not (given.unknown and given.is_robust) else Gaussian()
    )


def as_working(family: Family, fits: Candidates, dispersion: Array) -> Candidates:
    """Candidates from working responses. Those too vague for the linearisation count as unsupported."""
    if family.link.name == "identity":
        return fits
    thin = jnp.log(jnp.maximum(fits.influence * dispersion / NEAR_NORMAL, 1))
    unit = jnp.ones_like(fits.unit) if family.event_ends else fits.unit
    return fits._replace(unit=unit, unsupported=fits.unsupported + thin)


def stepped(family: Family, eta: Array, towards: Array) -> Array:
    return (
        towards
        if family.link.name == "identity"
        else jnp.clip(towards, eta - LONGEST_STEP, eta + LONGEST_STEP)
    )


def running_median(family: Family, rows: Sample) -> Array:
    """Of eta among each row's neighbours. A robust score is too weak to move eta from further off."""
    own = family.eta(family.inside(rows.y)) - (0 if rows.offset is None else rows.offset)
    present = jnp.nonzero(rows.weight > 0, size=len(own))[0]
    count, rank = jnp.count_nonzero(rows.weight), jnp.cumsum(rows.weight > 0) - 1
    first = jnp.maximum(jnp.minimum(rank - RUNNING // 2, count - RUNNING), 0)
    return jnp.median(own[present[(first[:, None] + np.arange(RUNNING)[None]) % count]], 1)


def start(model: Model, rows: Sample) -> tuple[Family, Array]:
    """The family and each row's eta, before any fit."""
    family = model.family
    if family.unknown:
        family = family.completed(jnp.ones((), rows.y.dtype))
    if family.is_robust:
        eta, freedom = running_median(family, rows), rows.weight.sum() / RUNNING
    else:
        eta, freedom = (
            jnp.full_like(rows.y, prior.overall(model._replace(family=family), rows).eta),
            jnp.ones_like(rows.y[0]),
        )
    return with_estimate(family, rows, eta, freedom) if model.family.unknown else family, eta


def with_estimate(family: Family, rows: Sample, eta: Array, freedom: Array) -> Family:
    return estimated(family, rows.with_offset(eta), rows.y, rows.weight, freedom)


def repeated(step: Callable[[Any], tuple[Any, Any, Array]], state: Any, most: int) -> Any:
    """The last result of `step`, which gives the next state, a result and whether another could differ."""
    step = jax.jit(step)  # traced once
    blank = schedule.zeros_like_result(step, state)[1]

    def maybe(carry: tuple, _: None) -> tuple[tuple, None]:
        return lax.cond(schedule.in_any_lane(carry[2]), lambda: step(carry[0]), lambda: carry), None

    return lax.scan(maybe, (state, blank, jnp.array(True)), length=most)[0][1]
