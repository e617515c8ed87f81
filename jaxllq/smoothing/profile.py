"""The automatic fit for one covariate, kept as a table of values at knots."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxllq.inputs.ordering import Ties
from jaxllq.isotonic import increasing_fit
from jaxllq.local.results import STATIC
from jaxllq.smoothing import candidates, ladder, spline, weighting
from jaxllq.smoothing.axis import Axis, choose_axis
from jaxllq.smoothing.ladder import Recipe
from jaxllq.smoothing.weighting import Average, Description
from jaxllq.solver.problem import Model, Position, Sample
from jaxllq.solver.status import Status


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    axis: Axis
    knots: Array
    values: Average
    unit: Array  # of eta
    monotone: str | None = dataclasses.field(metadata=STATIC)

    def within(self, t: Array) -> tuple[Array, Array, Array]:
        """eta, its standard error and its interval's lean, for `t` between the first knot and the last."""
        at = functools.partial(spline.interpolate, self.knots, at=t, interval=spline.locate(self.knots, t))
        se, lean = jax.vmap(functools.partial(at, monotone=True))(
            jnp.stack([self.values.se, self.values.lean])
        )
        return at(self.values.eta, monotone=self.monotone is not None), se, lean

    def evaluate(self, at: Position) -> Average:
        """Beyond the data the curve levels off, while its interval allows for the trend to go on."""
        t, knots, values = self.axis.forward(at), self.knots, self.values.eta
        edge = jnp.where(t < knots[0], knots[0], jnp.where(t > knots[-1], knots[-1], t))
        eta, se, lean = self.within(edge)

        beyond, base = jnp.clip(t - edge, -1e6, 1e6), jnp.minimum(knots[-1] - knots[0], 1) / 10
        inner = spline.linear(knots, values, jnp.stack([knots[0] + base, knots[-1] - base]))
        trend = beyond * jnp.where(beyond < 0, inner[0] - values[0], values[-1] - inner[1]) / base
        inside = Average(eta, se, lean, self.values.status[spline.locate(knots, edge)])
        return extrapolated(inside, trend, beyond, self.unit)


def extrapolated(edge: Average, trend: Array, beyond: Array, unit: Array) -> Average:
    """At a distance `beyond` the data's `edge`, over which their trend would change eta by `trend`."""
    carried = ladder.CARRY * unit * jnp.tanh(trend / (ladder.CARRY * unit))
    doubt = (trend - carried) ** 2 + (4 * beyond * edge.se) ** 2 + (beyond * unit) ** 2
    status = jnp.where(jnp.abs(beyond) > 0.1, int(Status.SPARSE), edge.status)
    return Average(
        edge.eta + carried, jnp.sqrt(edge.se**2 + doubt), edge.lean + (trend - carried) / 2, status
    )


class Settings(NamedTuple):
    """What is static about an automatic fit."""

    logarithmic: bool
    monotone: str | None
    knots: int
    recipe: Recipe


def tabulate(model: Model, sample: Sample, ties: Ties, settings: Settings) -> tuple[Profile, Description]:
    """Fit the candidates to sorted rows, and average them with weights that vary along x."""
    recipe, monotone = settings.recipe, settings.monotone
    axis = choose_axis(sample.x, ties, settings.logarithmic)
    t = axis.forward(sample.x)
    sample = sample._replace(x=Position(t[:, None]))
    rungs, pairs = recipe.rungs(t.dtype, settings.knots)
    knots, interval, fits, bandwidth, stretch, unevenness = candidates.fit_candidates(
        model, sample, ties, rungs, pairs, settings.knots
    )

    along = (t - knots[interval]) / jnp.maximum(jnp.diff(knots), 1e-30)[interval]
    eta = jax.vmap(lambda values: spline.interpolate(knots, values, t, interval))(fits.eta)
    influence = jax.vmap(lambda values: values[interval] + jnp.diff(values)[interval] * along)(fits.influence)
    evidence = weighting.weigh_rows(model, sample, ties.rank, eta, influence)
    scatter = evidence.dispersion

    by_row = jnp.vstack([evidence.loss, evidence.leverage, scatter.pearson, scatter.expected])
    by_knot = jax.ops.segment_sum(by_row.T, jnp.where(along > 0.5, interval + 1, interval), len(knots)).T
    loss, leverage, residuals = jnp.split(by_knot, [len(eta), 2 * len(eta)])

    fitness = jnp.where(rungs.on_ranks, ladder.UNEVENNESS * (unevenness - 0.5), 0) - ladder.STRETCH * stretch
    rungs = rungs._replace(prior=rungs.prior + fitness)
    standing = weighting.standing(rungs, recipe.weighing, loss, leverage, evidence.richness, local=True)
    variance = weighting.variance_factor(scatter, *weighting.nearby(residuals, 0.1))
    values, weights = weighting.average(
        model.family, recipe.weighing, fits, standing, variance, evidence.unit
    )

    if monotone is not None:
        sign = 1 if monotone == "increasing" else -1
        values = values._replace(
            eta=sign * increasing_fit(sign * values.eta, (values.se.min() / values.se) ** 2)
        )
    description = weighting.describe(weights, bandwidth[..., None], leverage, scatter, axis.unit[None])
    return Profile(axis, knots, values, evidence.unit, monotone), description
