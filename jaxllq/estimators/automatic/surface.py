"""The automatic fit for several covariates, which refits its candidates wherever it is asked."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.estimators.automatic import ladder, weighting
from jaxllq.estimators.automatic.ladder import Rungs
from jaxllq.estimators.automatic.rows import Ties
from jaxllq.estimators.automatic.weighting import Average, Description
from jaxllq.solver import schedule
from jaxllq.solver.local import LocalFits, fit_points
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.spread import spread

SCORED = 500  # the most rows on which the candidates are judged


class Surface(NamedTuple):
    model: Model
    sample: Sample
    unit: Array  # of each covariate: the range of a uniform design with the same standard deviation
    standing: Array
    variance: Array
    eta_unit: Array

    def evaluate(self, at: Position) -> Average:
        fits, _ = _fit_candidates(self.model, self.sample, self.unit, at)
        return weighting.average(
            self.model.family, ladder.CURVES.weighing, fits, self.standing, self.variance, self.eta_unit
        )[0]


def _fit_candidates(model: Model, sample: Sample, unit: Array, at: Position) -> tuple[LocalFits, Array]:
    count, terms = len(at.high), len(model.basis.terms)

    def reach(point: Position) -> Array:
        """The distance to enough rows for the polynomial, or to all if there are too few."""
        distance = jnp.where(
            sample.weight > 0, jnp.max(jnp.abs(sample.x.minus(point)) / unit[None], 1), jnp.inf
        )
        nearest = -lax.top_k(-distance, min(2 * terms, len(distance)))[0]
        return jnp.max(jnp.where(jnp.isfinite(nearest), nearest, 0))

    floor = ladder.FLOOR * schedule.map_in_tiles(reach, at, schedule.tile_size(sample.x.high.size))

    def fit_rung(rung: Rungs) -> tuple[LocalFits, Array]:
        bandwidth = jnp.maximum(rung.bandwidth, floor)[:, None]
        precision = jnp.broadcast_to(ladder.precision(rung, model.basis), (count, terms))
        return fit_points(model, sample, Point(at, bandwidth * unit[None], precision)), bandwidth

    return lax.map(fit_rung, ladder.surface_rungs(unit.dtype, model.basis))


def survey_surface(model: Model, sample: Sample, ties: Ties) -> tuple[Surface, Description]:
    """Weigh the candidates on evenly spaced members of the sorted rows."""
    sd = spread(sample.x, sample.weight / sample.weight.sum()).sd
    unit = jnp.where(sd > 0, 12**0.5 * sd, 1)
    present, place = jnp.count_nonzero(sample.weight), jnp.arange(min(SCORED, len(sample.y)))
    stride = jnp.maximum(present / len(place), 1).astype(unit.dtype)
    scored, tie = jax.tree.map(lambda column: column[(place * stride).astype(int)], (sample, ties.rank))

    def renumbered(labels: Array) -> Array:
        return jnp.unique(labels, return_inverse=True, size=len(labels))[1]

    scored = scored._replace(group=None if scored.group is None else renumbered(scored.group))
    fits, bandwidth = _fit_candidates(model, sample, unit, scored.x)
    evidence = weighting.weigh_rows(model.family, scored, renumbered(tie), fits.eta, fits.influence)
    rungs, leverage, scatter = (
        ladder.surface_rungs(unit.dtype, model.basis),
        evidence.leverage,
        evidence.dispersion,
    )
    standing = weighting.standing(
        rungs, ladder.CURVES.weighing, evidence.loss, leverage, evidence.richness, local=False
    )
    variance = weighting.variance_factor(scatter, scatter.pearson.sum(), scatter.expected.sum())
    weights = weighting.average(
        model.family, ladder.CURVES.weighing, fits, standing, variance, evidence.unit
    )[1]
    description = weighting.describe(weights, bandwidth, stride * leverage, scatter, unit)
    return Surface(model, sample, unit, standing, variance, evidence.unit), description
