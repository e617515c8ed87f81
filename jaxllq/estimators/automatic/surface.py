"""The automatic fit for several covariates, which refits its candidates wherever it is asked."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.definitions.families import Family
from jaxllq.estimators.automatic import ladder, weighting
from jaxllq.estimators.automatic.ladder import Rungs
from jaxllq.estimators.automatic.rows import Ties
from jaxllq.estimators.automatic.weighting import Average, Description, Evidence
from jaxllq.solver import schedule
from jaxllq.solver.local import LocalFits, fit_points
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.spread import spread

SCORED = 500  # the most rows on which the candidates are judged


class Verdict(NamedTuple):
    """What the rows say of the candidates, which is the same at every point."""

    standing: Array
    variance: Array
    unit: Array  # of eta

    def average(self, family: Family, fits: LocalFits) -> tuple[Average, Array]:
        return weighting.average(family, ladder.CURVES.weighing, fits, *self)


class Surface(NamedTuple):
    model: Model
    sample: Sample
    unit: Array  # of each covariate
    verdict: Verdict

    def evaluate(self, at: Position) -> Average:
        fits, _ = fit_candidates(self.model, self.sample, self.unit, at)
        return self.verdict.average(self.model.family, fits)[0]


def unit_of(sample: Sample) -> Array:
    """For each covariate, the range of a uniform design with the same standard deviation."""
    sd = spread(sample.x, sample.weight / sample.weight.sum()).sd
    return jnp.where(sd > 0, 12**0.5 * sd, 1)


def weigh(model: Model, evidence: Evidence) -> Verdict:
    rungs, scatter = ladder.surface_rungs(evidence.loss.dtype, model.basis)[0], evidence.dispersion
    standing = weighting.standing(
        rungs, ladder.CURVES.weighing, evidence.loss, evidence.leverage, evidence.richness, local=False
    )
    variance = weighting.variance_factor(scatter, scatter.pearson.sum(), scatter.expected.sum())
    return Verdict(standing, variance, evidence.unit)


def fit_candidates(model: Model, sample: Sample, unit: Array, at: Position) -> tuple[LocalFits, Array]:
    """Each candidate at each point, and its bandwidths there in multiples of `unit`."""
    count, terms = len(at.high), len(model.basis.terms)

    def reach(point: Position) -> Array:
        """The distance to enough rows for the polynomial, or to all if there are too few."""
        distance = jnp.where(
            sample.weight > 0, jnp.max(jnp.abs(sample.x.minus(point)) / unit[None], 1), jnp.inf
        )
        nearest = -lax.top_k(-distance, min(2 * terms, len(distance)))[0]
        return jnp.max(jnp.where(jnp.isfinite(nearest), nearest, 0))

    floor = ladder.FLOOR * schedule.map_in_tiles(reach, at, schedule.tile_size(sample.x.high.size))

    def fit_rung(shape: tuple[Rungs, Array]) -> tuple[LocalFits, Array]:
        rung, narrow = shape
        bandwidth = jnp.maximum(jnp.where(narrow, rung.bandwidth, ladder.GLOBAL)[None], floor[:, None])
        precision = jnp.broadcast_to(ladder.precision(rung, model.basis, narrow), (count, terms))
        return fit_points(model, sample, Point(at, bandwidth * unit[None], precision)), bandwidth

    return lax.map(fit_rung, ladder.surface_rungs(unit.dtype, model.basis))


def survey_surface(model: Model, sample: Sample, ties: Ties) -> tuple[Surface, Description]:
    """Weigh the candidates on evenly spaced members of the sorted rows."""
    unit = unit_of(sample)
    present, place = jnp.count_nonzero(sample.weight), jnp.arange(min(SCORED, len(sample.y)))
    stride = jnp.maximum(present / len(place), 1).astype(unit.dtype)
    scored, tie = jax.tree.map(lambda column: column[(place * stride).astype(int)], (sample, ties.rank))

    def renumbered(labels: Array) -> Array:
        return jnp.unique(labels, return_inverse=True, size=len(labels))[1]

    scored = scored._replace(group=None if scored.group is None else renumbered(scored.group))
    fits, bandwidth = fit_candidates(model, sample, unit, scored.x)
    evidence = weighting.weigh_rows(model.family, scored, renumbered(tie), fits.eta, fits.influence)
    verdict = weigh(model, evidence)
    weights, leverage = verdict.average(model.family, fits)[1], stride * evidence.leverage
    description = weighting.describe(weights, bandwidth, leverage, evidence.dispersion, unit)
    return Surface(model, sample, unit, verdict), description
