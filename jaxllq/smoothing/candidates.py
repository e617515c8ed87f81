"""Fitting every candidate at its knots, and evaluating it at the cells and at the nodes of the grid."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.basis import Basis
from jaxllq.families import Family
from jaxllq.kernels import KERNELS
from jaxllq.smoothing import lattice
from jaxllq.smoothing.blending import Local, blended
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.constants import Constants
from jaxllq.smoothing.ladder import (
    CONSTANT,
    GEOMETRY,
    LINE,
    LOCAL,
    RATIO,
    SATURATED,
    SHRUNKEN,
    Ladder,
    ladder,
)
from jaxllq.smoothing.lattice import Bins, Knot
from jaxllq.solver import estimate, prior, schedule
from jaxllq.solver.problem import Model, Position, Sample
from jaxllq.solver.status import Status
from jaxllq.solver.variance import Z95
from jaxllq.solver.window import Overall, Window

HELD = 1e20  # a ridge that holds a coefficient at 0
FAINT = 2e-6  # of a window's information: a ridge that only settles what the rows leave open
SPREAD = 2.6  # a tricube window's half-width, in its standard deviations
INFLATION = 8.0  # of the variance along one covariate, beyond which a knot lies outside its rows
FAR_OUTSIDE = 2.0  # log units past that, beyond which its estimate is SPARSE
LARGEST_BIAS = 0.25  # of binning, in the unit of eta, for which its second-order formula holds
TILE = 2**18  # bins times coefficients that are fitted at once, so that they stay in the cache


class Candidates(NamedTuple):
    """Arrays of shape (candidates, nodes), unless it says otherwise."""

    eta: Array
    fitted: Array  # (candidates, cells): eta at their centres
    influence: Array  # the change in eta for a unit of score at the point
    se: Array  # at a dispersion of 1
    sparse: Array  # from 0 to 1, as are the next two
    failed: Array
    unsupported: Array  # 0 among the rows, and growing like a log variance away from them
    place: Array  # (d, candidates, slices)
    bandwidth: Array  # (d, candidates), in place
    active: Array  # (candidates,)
    unit: Array  # of eta
    overall_dispersion: Array  # about a constant
    information: Array  # of all rows about a constant, in that unit and at a dispersion of 1


def ladder_of(cells: Cells) -> Ladder:
    return ladder(cells.cyclic, cells.size, len(cells.sample.y) if cells.neighbours is None else 10**9)


def fit_candidates(family: Family, cells: Cells, constants: Constants) -> Candidates:
    whole, covariates, dtype = ladder_of(cells), len(cells.axes), cells.sample.y.dtype
    steps = whole.on_knots()
    rulers = [
        lattice.ruler(slices, steps, j, None if cells.narrowest is None else cells.narrowest[j])
        for j, slices in enumerate(cells.slices)
    ]
    model = Model(family, KERNELS["tricube"], Basis(covariates, 2), jnp.ones((), dtype), None, None)
    overall = prior.overall(model, cells.sample)
    bins, knots = lattice.bins_and_knots(cells, steps, rulers)
    total = cells.sample.weight.sum()
    information = total * overall.information * overall.unit**2
    signal = _signal(family, overall, bins, int(np.prod([ruler.most_bins[0] for ruler in rulers])))
    ridges = _ridges(family, model.basis, steps, information, signal, constants)

    cyclic = cells.cyclic

    def at_knot(shared: tuple, inputs: tuple[list[Knot], Array]) -> Local:
        model, overall, bins, total, constants = shared
        rows, blur = lattice.window(bins, cyclic, inputs[0])
        (intercept, *rest), per_scale, fields = local = _fit_window(
            model, overall, rows, inputs[1], total, constants
        )
        return Local([intercept - _binning_bias(model, overall, local, blur), *rest], per_scale, fields)

    owner = lattice.packing([ruler.most_knots for ruler in rulers]).owner
    entries = GEOMETRY[covariates].width ** covariates * ridges.shape[1]
    shared = model, overall, bins, total, constants
    local = schedule.map_in_tiles(at_knot, shared, (knots, ridges[owner]), entries, TILE)
    eta, fitted, fields, place = blended(cells, rulers, knots, local)
    bandwidth = jnp.stack([ruler.bandwidth for ruler in rulers])
    if SATURATED in whole.kind:
        own = _each_cell(model, overall, cells.sample, constants)
        eta, fields = jax.tree.map(lambda coarser, finest: jnp.vstack([coarser, finest]), (eta, fields), own)
        fitted = eta
        place, bandwidth = (
            jnp.hstack([place, place[:, -1:]]),
            jnp.hstack([bandwidth, bandwidth[:, -1:] / RATIO]),
        )
    sureness, se, sparse, failed, unsupported = fields
    return Candidates(
        family.link.cap(overall.eta + overall.unit * eta),
        family.link.cap(overall.eta + overall.unit * fitted),
        sureness**-2,
        se,
        sparse,
        failed,
        unsupported,
        place,
        bandwidth,
        _active(cells, whole, bandwidth),
        overall.unit,
        overall.dispersion,
        information,
    )


def _signal(family: Family, overall: Overall, bins: Bins, count: int) -> Array:
    """Pearson's statistic for a constant on the first `count` bins, less what counts alone would give."""
    y, weight = bins.y[:count], bins.weight[:count]
    return jax.nn.softplus(
        jnp.sum(jax.vmap(family.pearson, (None, 0, 0))(overall.eta, y, weight) - jnp.sign(weight))
    )


def _binning_bias(model: Model, overall: Overall, local: Local, variance: list[Array]) -> Array:
    """Within a bin, x of this `variance` adds (η″ + η′² μ″/μ′) variance / 2 to eta at its centre."""
    coef = dict(zip(model.basis.terms, local.coef, strict=True))
    slope, bend = jax.value_and_grad(jax.grad(model.family.mean))(overall.eta + overall.unit * coef[()])
    convexity = overall.unit * bend / jnp.where(slope > 1e-15, slope, 1)
    bias = sum(
        along * per_scale**2 * (coef[j, j] + convexity * coef[j,] ** 2 / 2)
        for j, (along, per_scale) in enumerate(zip(variance, local.per_scale, strict=True))
    )
    return jnp.clip(bias, -LARGEST_BIAS, LARGEST_BIAS)


def _each_cell(
    model: Model, overall: Overall, cells: Sample, constants: Constants
) -> tuple[Array, list[Array]]:
    """The saturated candidate: a constant in a window of one cell."""
    alone = Sample(
        Position(0 * cells.x.high),
        cells.y,
        cells.weight,
        cells.frequency,
        None,
        kernel=jnp.sign(cells.weight),
    )
    rows, ridge = jax.tree.map(lambda column: column[:, None], alone), jnp.zeros_like(cells.x.high)
    model, total = model._replace(basis=Basis(1, 0)), cells.weight.sum()
    local = jax.vmap(functools.partial(_fit_window, model, overall, total=total, constants=constants))(
        rows, ridge
    )
    return local.coef[0], local.fields


def _active(cells: Cells, steps: Ladder, bandwidth: Array) -> Array:
    """Those that the rows present can support, and that a least bandwidth has not made into a copy."""
    amount = cells.slices[0].used.astype(bandwidth.dtype) if len(cells.axes) == 1 else cells.rows
    active = amount >= steps.rows_needed.astype(bandwidth.dtype)
    if cells.narrowest is None:
        return active
    narrower = jnp.any(bandwidth < bandwidth[:, steps.wider], 0) | (steps.wider == np.arange(len(steps.kind)))
    return active & narrower & (steps.kind != SATURATED)


def _ridges(
    family: Family, basis: Basis, steps: Ladder, information: Array, signal: Array, constants: Constants
) -> Array:
    """(candidates, coefficients). Only events have a scale on which a slope can be called large."""
    c, dtype = constants, information.dtype
    logs = jnp.log1p(
        jnp.stack([jnp.minimum(information, 3000) / 10, jnp.minimum(4 * signal / information, 50)])
    )
    # As a product of vectors this is worked out once, where XLA would repeat two powers for each knot.
    fading = jnp.exp(
        -jnp.dot(logs, jnp.array([c.ridge_fading, c.ridge_per_signal], dtype), precision="highest")
    )
    events = fading if family.event_ends else 0
    by_order = {
        CONSTANT: (0, HELD, HELD),
        SHRUNKEN: (0, c.shrunken_ridge, HELD),
        LINE: (0, 0, HELD),
        LOCAL: (0, events * c.slope_ridge, events * c.curvature_ridge),
    }
    table = jnp.array([by_order[each] for each in sorted(by_order)], dtype)
    level = np.where(steps.kind == LOCAL, -np.log(steps.bandwidth.min(0)), 0).astype(dtype)
    by_term = table[steps.kind][:, np.array([len(term) for term in basis.terms])]
    # Along a covariate in which a local window is wide, the polynomial has a lower degree.
    degrees = np.array([[term.count(j) for term in basis.terms] for j in range(basis.covariates)])
    allowed = np.all(degrees[:, None, :] <= steps.degree[:, :, None], 0)
    return jnp.where(allowed, by_term * jnp.exp(c.ridge_per_level * level)[:, None], HELD)


def _fit_window(
    model: Model, overall: Overall, rows: Sample, ridge: Array, total: Array, constants: Constants
) -> Local:
    """One knot's polynomial, and the fields of `Candidates`. `total` is the weight of the whole sample."""
    family, covariates, dtype = model.family, model.basis.covariates, rows.y.dtype
    zero, unit = jnp.zeros(covariates, dtype), overall.unit
    overall = overall._replace(spread=overall.spread._replace(extent=zero + jnp.inf))
    strength = jnp.asarray(constants.strength if family.event_ends else FAINT, dtype)

    count, size, response, moments = schedule.sum_at_once(_moments, rows)
    centre, square = (jnp.stack(each) / jnp.maximum(count, 1e-6) for each in zip(*moments, strict=True))
    variance = square - centre**2 * (1 - SPREAD**-2)  # the knot may lie outside its rows
    per_scale = jnp.where(variance > 1e-20, lax.rsqrt(jnp.maximum(variance, 1e-20)) / SPREAD, 0)

    mean = response / jnp.where(size > 0, size, 1)
    level = lax.stop_gradient(family.eta(family.inside(mean)))
    information = size * family.information(level) * unit**2 / overall.dispersion
    precision = ridge + FAINT * information * (np.arange(len(ridge)) > 0).astype(dtype)
    window = Window(
        model,
        rows,
        overall,
        Position(zero),
        zero,
        per_scale,
        strength,
        precision,
        None,
        schedule.sum_at_once,
    )
    outcome = estimate.fit_window(window)

    errors, to_user = outcome.uncertainty, unit**2 / overall.dispersion
    inflation = errors.influence * information / INFLATION**covariates
    unsupported = jnp.log(jnp.maximum(inflation, 1)) - jnp.log(jnp.clip(4 * count, 1e-3, 1))
    failed = ~outcome.defined | (outcome.status == int(Status.NOT_CONVERGED))
    roots = [jnp.sqrt(to_user * jnp.clip(v, 1e-30, 1e6)) for v in (errors.influence, errors.variance)]
    for end, inward in family.event_ends:  # the rule of three must hold on the interval's power scale
        stretch = jnp.clip(constants.power_away * Z95 * roots[1], 1e-3, jnp.where(size > 0.9 * total, 4, 2))
        roots[1] *= (
            1 + (jnp.expm1(stretch) / stretch - 1) * jnp.maximum(1 - inward * (response - end * size), 0) ** 2
        )
    # The solver judges a measurement's prior by the noise among a few bins, which may be 0.
    sparse = (unsupported > FAR_OUTSIDE) | ((outcome.status != int(Status.OK)) & bool(family.event_ends))
    flags = [flag.astype(dtype) for flag in (sparse, failed)]
    # The reciprocal root of the influence is nearly straight between knots, where the root itself sags.
    return Local(
        [*outcome.beta], [*per_scale], [1 / roots[0], roots[1], *flags, lax.stop_gradient(unsupported)]
    )


def _moments(row: Sample) -> tuple:
    assert row.kernel is not None
    weight, distances = row.kernel * row.weight, jnp.unstack(row.x.high)
    return row.kernel, weight, weight * row.y, [(row.kernel * d, row.kernel * d * d) for d in distances]
