"""The scale of a robust family, for a fit at a given bandwidth. It depends on neither `at` nor that."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.basis import Basis
from jaxllq.families import Family
from jaxllq.families.estimation import estimated
from jaxllq.kernels import KERNELS
from jaxllq.solver import prior, schedule
from jaxllq.solver.batching import fit_points
from jaxllq.solver.compiling import compiled
from jaxllq.solver.problem import Model, Point, Position, Sample

PROBES = 1000  # the most rows whose residuals are used, which gives the scale to about 3%
PER_COEFFICIENT = 8  # rows in the narrow fit around each: enough to outvote a gross value
PASSES = 5


@compiled()
def with_own_scale(model: Model, sample: Sample) -> Family:
    """From the residuals of fits to each row's nearest neighbours."""
    covariates, dtype = sample.x.high.shape[1], sample.y.dtype
    basis, probes = Basis(covariates, 2 if covariates == 1 else 1), sample.thinned(PROBES)
    start = model.family.completed(jnp.ones((), dtype))
    sd = prior.overall(model._replace(family=start), sample).spread.sd
    sd = jnp.where(sd > 0, sd, 1)

    def around(shared: tuple[Model, Sample, Array], at: Position) -> tuple[Sample, Point]:
        model, sample, sd = shared
        apart = jnp.max(jnp.abs(jnp.stack(model.distance(sample.x, at))) / sd[:, None], 0)
        count = min(PER_COEFFICIENT * len(basis.terms), len(sample.y))
        nearness, index = lax.top_k(jnp.where(sample.weight > 0, -apart, -jnp.inf), count)
        reach = 1.2 * jnp.max(jnp.where(jnp.isfinite(nearness), -nearness, 0)) + 1e-6
        point = Point(at.map(lambda part: part[None]), lax.stop_gradient(reach * sd)[None])
        return jax.tree.map(lambda column: column[index], sample), point

    windows = schedule.map_in_tiles(around, (model, sample, sd), probes.x, sample.x.high.size)
    offset = 0 if probes.offset is None else probes.offset

    def refit(family: Family, _: None) -> tuple[Family, None]:
        narrow = Model(
            family, KERNELS["tricube"], basis, jnp.ones((), dtype), None, None, None, model.distances
        )
        fits = jax.vmap(lambda rows, point: fit_points(narrow, rows, point))(*windows)
        eta: Array = fits.eta[:, 0] + offset
        freedom = jnp.sum(probes.weight * jax.vmap(family.information)(eta) * fits.influence[:, 0])
        return estimated(family, eta, probes.y, probes.weight, freedom), None

    level = jnp.nanmedian(jnp.where(probes.weight > 0, probes.y - offset, jnp.nan)) + offset + 0 * probes.y
    return lax.scan(refit, estimated(start, level, probes.y, probes.weight, 0 * sd[0]), length=PASSES)[0]
