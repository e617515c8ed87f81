"""The automatic fit for several covariates, which refits its candidates wherever it is asked."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.inputs.ordering import Ties, one_in_order
from jaxllq.smoothing import ladder, weighting
from jaxllq.smoothing.axis import choose_axis
from jaxllq.smoothing.ladder import Rungs
from jaxllq.smoothing.profile import extrapolated
from jaxllq.smoothing.ties import Ranks, ranks
from jaxllq.smoothing.weighting import Average, Description, Evidence
from jaxllq.solver import schedule
from jaxllq.solver.batching import fit_points
from jaxllq.solver.estimate import Polynomial
from jaxllq.solver.problem import Model, Point, Position, Sample
from jaxllq.solver.status import Status

SCORED = 500  # the most rows on which the candidates are judged
REMOTE = 0.1  # of the range, for each covariate


class Verdict(NamedTuple):
    """What the rows say of the candidates, which is the same at every point."""

    standing: Array
    variance: Array
    unit: Array  # of eta

    def average(self, family: Family, fits: Polynomial) -> tuple[Average, Array]:
        values, weights = weighting.average(family, ladder.CURVES.weighing, fits, *self)
        return values._replace(status=_sparse_where(values.se > self.unit, values.status)), weights


class Frame(NamedTuple):
    """Maps the covariates to t, in units of their typical ranges, and says how to smooth in it."""

    origin: Position
    unit: Array
    ranks: Ranks  # of each covariate's t
    neighbours: Array  # how many rows a window must reach

    def forward(self, x: Position) -> Array:
        return x.minus(self.origin) / self.unit[None]

    def ranked(self, t: Array) -> Array:
        inside = jnp.clip(t.T, self.ranks.knots[:, :1], self.ranks.knots[:, -1:])
        return jax.vmap(Ranks.__call__)(self.ranks, inside).T


class Surface(NamedTuple):
    model: Model
    sample: Sample  # in t
    frame: Frame
    verdict: Verdict

    def evaluate(self, at: Position) -> Average:
        rows = self.sample.x.high
        edge, distance = to_edge(self.frame.forward(at), rows.min(0), rows.max(0))
        fits, _ = fit_candidates(self.model, self.sample, self.frame, edge)
        inside = self.verdict.average(self.model.family, fits)[0]
        return extrapolated(inside, 0 * distance, distance, self.verdict.unit)


def to_edge(t: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The nearest points in a box, and their distances."""
    edge = jnp.where(t < low[None], low[None], jnp.where(t > high[None], high[None], t))
    return edge, jnp.minimum(jnp.abs(t - edge).max(1), 1e6)


def choose_frame(model: Model, sample: Sample, ties: Ties) -> tuple[Frame, Array, Ties]:
    """The frame, and each covariate's t in order, with its ties."""

    def along(covariate: Array) -> tuple:
        x, ties = one_in_order(sample, covariate)
        axis = choose_axis(x, ties, logarithmic=False)
        t = axis.forward(x)
        return axis.origin.map(lambda part: part[0]), axis.unit, ranks(t, ties), t, ties

    *scales, ordered, each = jax.vmap(along)(jnp.arange(model.basis.covariates))
    # In a small design with replicates, each setting can stand alone.
    amount = {"trials": sample.weight, "exposure": sample.weight * sample.y, None: sample.frequency}
    replicated = (ties.distinct <= 36) & (
        amount[model.family.size].sum() >= 8 * ties.distinct.astype(sample.y.dtype)
    )
    neighbours = jnp.where(replicated, 1, 2 * len(model.basis.terms))
    return Frame._make([*scales, neighbours]), ordered, each


def weigh(model: Model, evidence: Evidence) -> Verdict:
    rungs, scatter = ladder.surface_rungs(evidence.loss.dtype, model.basis)[0], evidence.dispersion
    standing = weighting.standing(
        rungs, ladder.CURVES.weighing, evidence.loss, evidence.leverage, evidence.richness, local=False
    )
    variance = weighting.variance_factor(scatter, scatter.pearson.sum(), scatter.expected.sum())
    return Verdict(standing, variance, evidence.unit)


def fit_candidates(
    model: Model, sample: Sample, frame: Frame, t: Array, held: Array | None = None
) -> tuple[Polynomial, Array]:
    """Each candidate at each point, and its bandwidths there. Rows, points and bandwidths are in t.

    `held` is how many of the user's rows each row stands for, if they were pooled.
    """
    count, terms = t.shape[0], len(model.basis.terms)
    rungs, shapes, shape_of = ladder.surface_rungs(t.dtype, model.basis)
    both = jnp.vstack([t, sample.x.high])
    at, x = jnp.split(jnp.stack([both, frame.ranked(both)]), [count], 1)
    rows = jnp.ones_like(sample.y) if held is None else held

    def reach(point: Array) -> tuple[Array, Array]:
        """For each shape, the distance to enough rows for the polynomial, and to the nearest."""
        apart = jnp.abs(x - point[:, None])
        distance = jnp.stack([apart[int(ranked)][:, along].max(1) for ranked, along in shapes])
        closeness, index = lax.top_k(
            jnp.where(sample.weight[None] > 0, -distance, -jnp.inf), min(2 * terms, len(rows))
        )
        counted = jnp.isfinite(closeness) & (jnp.cumsum(rows[index], 1) - rows[index] < frame.neighbours)
        return jnp.max(jnp.where(counted, -closeness, 0), 1), -closeness[:2, 0].max()

    floor, nearest = schedule.map_in_tiles(
        reach, at.swapaxes(0, 1), schedule.tile_size(len(shapes) * len(rows))
    )
    narrow = np.array([np.isin(range(t.shape[1]), along) for _, along in shapes])[shape_of]

    def fit_rung(inputs: tuple[Rungs, Array, Array]) -> tuple[Polynomial, Array]:
        rung, narrow, floor = inputs
        scale = rung.on_ranks.astype(int)
        bandwidth = jnp.maximum(jnp.where(narrow, rung.bandwidth, ladder.GLOBAL)[None], floor[:, None])
        precision = jnp.broadcast_to(ladder.precision(rung, model.basis, narrow), (count, terms))
        points = Point(Position(at[scale]), bandwidth, precision)
        return fit_points(model, sample._replace(x=Position(x[scale])), points), bandwidth

    fits, bandwidth = lax.map(fit_rung, (rungs, narrow, ladder.FLOOR * floor.T[shape_of]))
    # Far from every row, even a fit that is well determined rests on its shape alone.
    remote = nearest > REMOTE * t.shape[1]
    return fits._replace(status=_sparse_where(remote[None], fits.status)), bandwidth


def _sparse_where(condition: Array, status: Array) -> Array:
    """A status that is already worse than OK is kept."""
    return jnp.where(condition & (status == int(Status.OK)), int(Status.SPARSE), status)


def weigh_surface(model: Model, sample: Sample, ties: Ties) -> tuple[Surface, Description]:
    """Weigh the candidates on evenly spaced members of the sorted rows."""
    frame = choose_frame(model, sample, ties)[0]
    sample = sample._replace(x=Position(frame.forward(sample.x)))
    present, place = jnp.count_nonzero(sample.weight), jnp.arange(min(SCORED, len(sample.y)))
    stride = jnp.maximum(present / len(place), 1).astype(frame.unit.dtype)
    scored, tie = jax.tree.map(
        lambda column: column[(place.astype(stride.dtype) * stride).astype(int)], (sample, ties.rank)
    )

    def renumbered(labels: Array) -> Array:
        return jnp.unique(labels, return_inverse=True, size=len(labels))[1]

    scored = scored._replace(group=None if scored.group is None else renumbered(scored.group))
    fits, bandwidth = fit_candidates(model, sample, frame, scored.x.high)
    evidence = weighting.weigh_rows(model, scored, renumbered(tie), fits.eta, fits.influence)
    verdict = weigh(model, evidence)
    weights, leverage = verdict.average(model.family, fits)[1], stride * evidence.leverage
    description = weighting.describe(weights, bandwidth, leverage, evidence.dispersion, frame.unit)
    return Surface(model, sample, frame, verdict), description
