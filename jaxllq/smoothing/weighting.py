"""Averaging the candidates, and a standard error that allows for the average's bias."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.families import Family
from jaxllq.smoothing import dispersion, ladder
from jaxllq.smoothing.dispersion import Dispersion
from jaxllq.smoothing.ladder import Rungs, Weighing
from jaxllq.solver import prior
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Sample
from jaxllq.solver.status import Status


class Evidence(NamedTuple):
    """What each row says of each candidate."""

    loss: Array  # (candidates, rows): half the deviance, in units of the dispersion
    leverage: Array  # (candidates, rows)
    richness: Array  # the logarithm of the data's total information, near 0 for 100 binary rows
    unit: Array  # of eta
    dispersion: Dispersion


class Average(NamedTuple):
    eta: Array
    se: Array
    lean: Array  # how far the interval's centre lies from eta
    status: Array


class Description(NamedTuple):
    bandwidth: Array  # (d,)
    effective_df: Array
    dispersion: Array


def weigh_rows(model: Model, sample: Sample, tie: Array, eta: Array, influence: Array) -> Evidence:
    """`eta` and `influence` are the candidates' values at the rows."""
    family = model.family
    eta = eta if sample.offset is None else eta + sample.offset[None]
    information = sample.weight[None] * jax.vmap(jax.vmap(family.information))(eta)
    leverage = jnp.minimum(information * influence, sample.frequency[None].clip(1))
    overall, cluster = prior.overall(model, sample), tie if sample.group is None else sample.group
    scatter = dispersion.estimate(family, sample, overall.dispersion, cluster, eta, information, leverage)
    deviance = sample.weight[None] * jax.vmap(jax.vmap(family.deviance), (0, None))(eta, sample.y)
    deviance = jnp.where(jnp.isfinite(deviance), deviance / scatter.value, 1e30)
    loss = (deviance - deviance.min(0, keepdims=True)) / 2
    richness = jnp.clip(jnp.log1p(information[0].sum() * overall.unit**2 / scatter.value) - 3, -3, 5)
    return Evidence(loss, leverage, richness, overall.unit, scatter)


def standing(
    rungs: Rungs, estimate: Weighing, loss: Array, leverage: Array, richness: Array, *, local: bool
) -> Array:
    """Each candidate's log weight at each place, for the estimate and for its wary twin.

    `loss` and `leverage` are (candidates, places). If `local`, the places are knots in order, and those
    nearby count again, so that the bandwidth varies along x. Otherwise the result has one place.
    """

    weighing = _both(estimate, loss.dtype)
    whole = jnp.sum(loss[None] + weighing.penalty * leverage[None], 2, keepdims=True)
    result = (rungs.prior + rungs.trend * richness)[None, :, None] - weighing.temper * jnp.exp(
        0.05 * richness
    ) * whole
    if local:
        near = nearby(loss[None] + weighing.local_penalty * leverage[None], ladder.REACH)
        result -= weighing.local_temper * jnp.exp(-0.15 * richness) * near
    return result


def _both(estimate: Weighing, dtype: np.dtype) -> Any:
    """The constants of the estimate and of its wary twin, along the first of three axes."""
    return Weighing(*np.array([estimate, ladder.WARY], dtype).T[..., None, None])


def nearby(values: Array, width: float) -> Array:
    """Sums over neighbouring knots, along the last axis, with Gaussian weights."""
    place = np.linspace(0, 1, values.shape[-1], dtype=values.dtype)
    weights = np.exp(-0.5 * ((place[:, None] - place[None]) / width) ** 2)
    return jnp.matmul(values.reshape(-1, len(place)), weights, precision="highest").reshape(values.shape)


def average(
    family: Family, estimate: Weighing, fits: Polynomial, standing: Array, variance: Array, unit: Array
) -> tuple[Average, Array]:
    """The average of the candidates at each point, and its weights.

    The interval comes from the wary average, which has less bias. It leans towards that one, and is widened
    by the distance between the two and by the candidates' spread.
    """
    failed = ~fits.defined | (fits.status == int(Status.NOT_CONVERGED))
    se = fits.se * jnp.sqrt(jnp.broadcast_to(variance, fits.se.shape))
    doubt = jnp.minimum(se / unit, 20)
    standing = standing - _both(estimate, se.dtype).doubt * doubt[None] - jnp.where(failed[None], 1e3, 0)
    weights, wary = jax.nn.softmax(jnp.where(fits.defined[None], standing, -jnp.inf), 1)
    # Probabilities are averaged as such. An unbounded mean is not, as one wild candidate would swamp it.
    eta = jnp.sum(weights * fits.eta, 0)
    if all(map(math.isfinite, family.response_range)):
        eta = family.eta(family.inside(jnp.sum(weights * jax.vmap(jax.vmap(family.mean))(fits.eta), 0)))

    centre = jnp.sum(wary * fits.eta, 0)
    spread = jnp.sum(wary * (fits.eta - centre[None]) ** 2, 0)
    sampling = jnp.sum(wary * se, 0) ** 2
    # A small distance is a sign of a larger bias. A large one already is the bias, or is noise.
    limit = ladder.SIGN * jnp.sqrt(sampling)
    sign = limit * jnp.tanh((centre - eta) / limit)
    se = jnp.sqrt(ladder.SAMPLING * sampling + ladder.DISTANCE * sign**2 + ladder.SPREAD * spread)

    thin = jnp.sum(weights, 0, where=fits.status != int(Status.OK)) > 0.5
    status = jnp.where(thin, int(Status.SPARSE), int(Status.OK))
    status = jnp.where(jnp.sum(weights, 0, where=failed) > 0.5, int(Status.NOT_CONVERGED), status)
    return Average(eta, se, centre - eta + ladder.LEAN * sign, status.astype(jnp.int32)), weights


def margins(family: Family, eta: Array, se: Array, lean: Array, z: Array) -> tuple[Array, Array]:
    """How far an interval reaches below and above a scalar `eta`.

    Few events bound a mean far better from above than from below, so the side towards an end is stretched,
    and a long reach on the other side is shortened.
    """
    margin, (low, high) = z * se, family.mean_range
    has_low, has_high = (direction in dict(family.event_ends).values() for direction in (1, -1))
    side = 1 - 2 * (family.mean(eta) - low) / (high - low) if has_low and has_high else has_low - has_high

    def reach(direction: int) -> Array:
        towards, away = jnp.maximum(-direction * side, 0), jnp.maximum(direction * side, 0)
        return margin + towards * margin**2 - away * z * jnp.maximum(se - 1, 0) / 2 + direction * lean

    below, above = reach(-1), reach(1)
    return jnp.maximum(below, 0.3 * margin), jnp.maximum(above, 0.3 * margin)


def variance_factor(scatter: Dispersion, pearson: Array, expected: Array) -> Array:
    """An estimated dispersion, moved towards that of the rows nearby and widened as Student's t would be."""
    typical = scatter.pearson.sum() / jnp.maximum(scatter.expected.sum(), 1e-3)
    local = (pearson / jnp.where(typical > 0, typical, 1) + 8) / (expected + 8)
    student = (1 + 1.2 / jnp.maximum(jnp.minimum(scatter.freedom, 2 * expected + 8) - 1, 0.5)) ** 2
    return scatter.value * jnp.where(jnp.isfinite(scatter.freedom), local * student, 1)


def describe(
    weights: Array, bandwidth: Array, leverage: Array, scatter: Dispersion, unit: Array
) -> Description:
    """`bandwidth` is (candidates, points, d), in multiples of each covariate's `unit`."""
    typical = jnp.exp(jnp.sum(weights[..., None] * jnp.log(jnp.minimum(bandwidth, 3)), 0).mean(0))
    return Description(typical * unit, jnp.sum(weights * leverage), scatter.value)
