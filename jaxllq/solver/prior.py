"""The weak prior: its density, its centre and units, and its strength in each window."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.families.links import log_logistic
from jaxllq.solver import schedule
from jaxllq.solver.problem import Model, Position, Sample
from jaxllq.solver.spread import Spread, spread
from jaxllq.solver.window import Overall, Tally, Window

PULL = 0.125  # the most events by which the prior moves a window
RIDGE = 0.05  # the precision of each slope, in units of the window
LEAST_SHARE = 0.2  # of its strength that the prior keeps in a window with plenty of events
FEW_EVENTS, PLENTY_OF_EVENTS = 4, 12  # between which it fades
SPREAD_OUT = 0.12  # the information about a slope at which the rows no longer count as one spot
FAINT = 1e-4  # its strength in the fit that measures the noise
NOISELESS = 1e-10  # and its least strength after that, which keeps an empty window finite


def log_density(beta: Array, is_intercept: bool) -> Array:
    """The prior's term for one standardised coefficient: -2 PULL log cosh(β/2), or a ridge."""
    if is_intercept:
        log_p, log_q = log_logistic(beta)
        return PULL * (log_p + log_q)
    return -0.5 * RIDGE * beta**2


def overall(model: Model, sample: Sample) -> Overall:
    """The prior's centre and unit, in a way that depends on no unit of the data and no grouping of rows."""
    family, total = model.family, schedule.row_sum(1, len(sample.y), True)
    size, events = total(lambda row: (row.weight, row.weight * row.y), sample)
    share = sample.weight / size
    if sample.multiplier is None:
        eta = _less_offsets(family, family.eta(_overall_mean(family, events / size, size)), sample, share)
    else:
        eta = jnp.zeros_like(size)  # a varying coefficient is drawn towards having no effect
    information = typical = family.information(eta)
    if sample.offset is not None:
        each = jax.vmap(family.information)(eta + sample.offset)
        typical = jnp.sum(share * each)
        share = share * each / typical

    dispersion = unit = jnp.ones_like(eta)
    if not family.event_ends:
        typical *= 1 if family.size else size / sample.frequency.sum()  # working weights have any scale
        pearson = _pearson(family, sample, eta, typical)
        dispersion = family.dispersion_rule.chosen(pearson)
        unit = jnp.sqrt(jnp.maximum(pearson, dispersion) / typical)
    if sample.multiplier is not None:
        square = jnp.sum(share * sample.multiplier**2)
        unit = unit * lax.rsqrt(jnp.where(square > 0, square, 1))
    return Overall(eta, information, dispersion, unit, spread(sample.x, share, model.distances))


def without(family: Family, whole: Overall, size: Array, events: Array) -> Overall:
    """Centred on the rows that remain, given their totals. There must be no offsets."""
    eta = family.eta(_overall_mean(family, events / size, size))
    return whole._replace(eta=eta, information=family.information(eta)) if family.event_ends else whole


def _overall_mean(family: Family, mean: Array, size: Array) -> Array:
    """The mean response, with half an observation added against each end of its range."""
    low, high = family.response_range
    if math.isfinite(low) and math.isfinite(high):
        moved = family.inside(mean + ((low + high) / 2 - mean) / (size + 1), 0.25 / (size + 1))
    else:
        moved = mean + (math.isfinite(low) - math.isfinite(high)) * 0.5 / size
    # A half has no meaning in the unit of a measurement, which is moved only off an end.
    return moved if family.event_ends else jnp.where((low < mean) & (mean < high), mean, moved)


def _less_offsets(family: Family, eta: Array, sample: Sample, share: Array) -> Array:
    """Offsets are averaged on the scale of the mean, which makes log(E) the same as an exposure."""
    if sample.offset is None:
        return eta
    typical = jnp.sum(share * sample.offset)
    shifted = family.eta(jnp.sum(share * family.mean(eta + sample.offset - typical)))
    return 2 * eta - shifted - typical


def _pearson(family: Family, sample: Sample, eta: Array, information: Array) -> Array:
    """The mean squared Pearson residual about a constant `eta`."""

    def term(row: Sample) -> Array:
        baseline = eta if row.offset is None else eta + row.offset
        if family.is_linear:
            return family.pearson(baseline, row.y, row.weight, row.scatter)
        mean, slope = jax.value_and_grad(family.mean)(baseline)  # a robust score would hide the spread
        return row.weight * family.information(baseline) * ((row.y - mean) / slope) ** 2

    pearson = schedule.sum_at_once(term, sample) / sample.frequency.sum()
    # A constant response has no spread, so its level is the only unit at hand.
    mean, slope = jax.value_and_grad(family.mean)(eta)
    level = eta**2 + (mean / slope) ** 2
    level = information * jnp.where(level > 0, level, 1)
    return jnp.where(pearson > level * (4 * jnp.finfo(eta.dtype).eps) ** 2, pearson, level)


def per_scale(rows: Spread, at: Position, bandwidth: Array) -> Array:
    """1/s, where slopes are measured over the distance s = (h⁻² + (2 sd)⁻²)^(-1/2).

    A very wide window thus tends to a GLM and not to a constant.
    """
    # The lower bound matters only thousands of deviations from the data, where it keeps u⁶ finite.
    width, varies = jnp.maximum(2 * rows.sd, lax.stop_gradient(rows.beyond(at)) / 1e3), rows.sd > 0
    per_width = jnp.where(varies, 1 / jnp.where(varies, width, 1), 0)
    shorter = lax.stop_gradient(jnp.minimum(bandwidth, jnp.where(varies, width, jnp.inf)))
    return jnp.sqrt((shorter * (1 / bandwidth)) ** 2 + (shorter * per_width) ** 2) / shorter


def faded(window: Window, totals: Tally, eta: Array) -> Array:
    """The strength in a window whose constant fit is `eta`. It falls as the window gains events and spread.

    Either alone is not enough: a few rows may be separated, and many events in one spot say nothing of
    the slope.
    """
    if not window.event_ends:
        return window.strength
    information = window.model.family.information(eta)
    events = information * totals.effective_size
    settled = _ramp((events - FEW_EVENTS) / (PLENTY_OF_EVENTS - FEW_EVENTS))
    for first, second in totals.moments:
        about_slope = information * second - (information * first) ** 2 / jnp.maximum(events, 1)
        settled *= _ramp(about_slope / SPREAD_OUT)
    return window.strength * (1 - (1 - LEAST_SHARE) * settled)


def _ramp(t: Array) -> Array:
    """From 0 at t = 0 to 1 at t = 1, with two continuous derivatives."""
    t = jnp.clip(t, 0, 1)
    return t**3 * (10 + t * (6 * t - 15))


def against_noise(family: Family, fit: Callable[[Array], tuple[Any, Array]], shrinkage: Array) -> Any:
    """The results of `fit(strength)`, which also gives each window's dispersion over the overall one.

    An estimated dispersion scales the strength, so a first fit under a faint prior measures it.
    """

    def at_noise(noise: Array) -> tuple[Any, Array]:
        results, noise = fit(shrinkage * noise)
        return results, jnp.clip(noise, NOISELESS, 1)

    return family.dispersion_rule.settled(at_noise, jnp.full_like(shrinkage, FAINT))
