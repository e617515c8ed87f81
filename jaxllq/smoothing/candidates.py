"""Fitting every candidate at its knots, and evaluating it at the cells and at the nodes of the grid."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.basis import Basis, monomial
from jaxllq.families import Family
from jaxllq.kernels import KERNELS
from jaxllq.smoothing import lattice
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.constants import Constants
from jaxllq.smoothing.ladder import (
    CONSTANT,
    LINE,
    LOCAL,
    QUADRATIC,
    RATIO,
    SATURATED,
    SHRUNKEN,
    Ladder,
    ladder,
)
from jaxllq.solver import estimate, prior, schedule
from jaxllq.solver.problem import Model, Position, Sample
from jaxllq.solver.status import Status
from jaxllq.solver.variance import Z95
from jaxllq.solver.window import Overall, Window

HELD = 1e20  # a ridge that holds a coefficient at 0
FAINT = 2e-6  # of a window's information: a ridge that only settles what the rows leave open
SPREAD = 2.6  # a tricube window's half-width, in its standard deviations
INFLATION = 8.0  # of the variance along one covariate, beyond which a knot lies outside its rows
LARGEST_BIAS = 0.25  # of binning, in the unit of eta, for which its second-order formula holds
TILE = 2**18  # bins times coefficients that are fitted at once, so that they stay in the cache


class Candidates(NamedTuple):
    """Arrays of shape (candidates, points). The points are the cells, and then any further nodes."""

    eta: Array
    influence: Array  # the change in eta for a unit of score at the point
    se: Array  # at a dispersion of 1
    sparse: Array  # from 0 to 1, as are the next two
    failed: Array
    unsupported: Array  # 0 among the rows, and growing like a log variance away from them
    place: Array  # (d, candidates, points)
    bandwidth: Array  # (d, candidates), in place
    active: Array  # (candidates,)
    unit: Array  # of eta
    overall_dispersion: Array  # about a constant
    information: Array  # of all rows about a constant, in that unit and at a dispersion of 1


def ladder_of(cells: Cells) -> Ladder:
    covariates, size = len(cells.axes), len(cells.slices[0].t)
    steps = ladder(covariates, size, len(cells.sample.y) if cells.neighbours is None else 10**9)
    return steps._replace(cyclic=tuple(axis.period is not None for axis in cells.axes))


def fit_candidates(family: Family, cells: Cells, constants: Constants) -> Candidates:
    whole, covariates, dtype = ladder_of(cells), len(cells.axes), cells.sample.y.dtype
    steps = whole.on_knots()
    rulers = [
        lattice.ruler(
            slices, steps, j, axis.period is not None, None if cells.narrowest is None else cells.narrowest[j]
        )
        for j, (slices, axis) in enumerate(zip(cells.slices, cells.axes, strict=True))
    ]
    model = Model(family, KERNELS["tricube"], Basis(covariates, 2), jnp.ones((), dtype), None, None)
    overall = prior.overall(model, cells.sample)
    rows, positions, blur = lattice.windows(cells, steps, rulers)
    knots = lattice.packing([ruler.most_knots for ruler in rulers])
    information = cells.sample.weight.sum() * overall.information * overall.unit**2
    signal = _signal(family, overall, jax.tree.map(lambda column: column[0], rows))
    ridge = _ridges(family, model.basis, steps, information, signal, constants)[knots.owner]
    coef, per_scale, fields = _fit_windows(model, overall, rows, ridge, cells.sample.weight.sum(), constants)
    coef = coef.at[0].add(-_binning_bias(model, overall, coef, blur * per_scale**2))

    index, t = list(cells.index), lattice.in_polynomial_scale(cells, rulers)
    if covariates > 1:
        nodes = np.indices([len(ruler.t) for ruler in rulers], np.int32).reshape(covariates, -1)
        index = [jnp.concatenate(pair) for pair in zip(index, nodes, strict=True)]
        t = [jnp.concatenate([t[j], rulers[j].t[nodes[j]]]) for j in range(covariates)]

    def at_points(values: Array, j: int) -> Array:
        return values if covariates == 1 else values[..., index[j]]

    def evaluate(candidate: tuple) -> tuple[Array, list[Array]]:
        """Blend the polynomials of the surrounding knots, with weights that keep the slope continuous."""
        first, strides, left, along = candidate
        left, along = ([at_points(v, j) for j, v in enumerate(part)] for part in (left, along))
        eta, blended = jnp.zeros_like(t[0]), [jnp.zeros_like(t[0])] * len(fields)
        for knot, share in lattice.corners(first, strides, left, [a * a * (3 - 2 * a) for a in along]):
            knot = jnp.minimum(knot, len(positions) - 1)
            u = [
                jnp.clip((t[j] - positions[:, j][knot]) * per_scale[j][knot], -3, 3)
                for j in range(covariates)
            ]
            eta += share * sum(
                monomial(u, term, b[knot]) for term, b in zip(model.basis.terms, coef, strict=True)
            )
            blended = [total + share * field[knot] for total, field in zip(blended, fields, strict=True)]
        return overall.eta + overall.unit * eta, blended

    each = knots.first, knots.strides.T, [r.left for r in rulers], [r.along for r in rulers]
    eta, blended = lax.map(evaluate, each)
    place = jnp.stack([at_points(ruler.place, j) for j, ruler in enumerate(rulers)])
    bandwidth = jnp.stack([ruler.bandwidth for ruler in rulers])
    if SATURATED in whole.kind:
        own = _each_cell(model, overall, cells.sample, constants)
        eta, blended = jax.tree.map(
            lambda coarser, finest: jnp.vstack([coarser, finest]), (eta, blended), own
        )
        place, bandwidth = (
            jnp.hstack([place, place[:, -1:]]),
            jnp.hstack([bandwidth, bandwidth[:, -1:] / RATIO]),
        )
    influence, se, sparse, failed, unsupported = blended
    return Candidates(
        family.link.cap(eta),
        influence**2,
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


def _signal(family: Family, overall: Overall, bins: Sample) -> Array:
    """Pearson's statistic for a constant on a global window, less what counts alone would give."""
    pearson = jax.vmap(family.pearson, (None, 0, 0))(overall.eta, bins.y, bins.weight).sum()
    return jax.nn.softplus(pearson - bins.frequency.sum())


def _binning_bias(model: Model, overall: Overall, coef: Array, variance: Array) -> Array:
    """Within a bin, x of this `variance` adds (η″ + η′² μ″/μ′) variance / 2 to eta at its centre."""
    eta, terms = overall.eta + overall.unit * coef[0], model.basis.terms
    slope, bend = jax.vmap(jax.value_and_grad(jax.grad(model.family.mean)))(eta)
    convexity = overall.unit * bend / jnp.where(slope > 1e-15, slope, 1)
    each = [
        along * (coef[terms.index((j, j))] + convexity * coef[terms.index((j,))] ** 2 / 2)
        for j, along in enumerate(variance)
    ]
    return jnp.clip(jnp.stack(each).sum(0), -LARGEST_BIAS, LARGEST_BIAS)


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
    coef, _, fields = _fit_windows(
        model._replace(basis=Basis(1, 0)), overall, rows, ridge, cells.weight.sum(), constants
    )
    return overall.eta + overall.unit * coef[0], fields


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
    fading = (1 + jnp.minimum(information, 3000) / 10) ** -c.ridge_fading
    fading *= (1 + jnp.minimum(4 * signal / information, 50)) ** -c.ridge_per_signal
    events = fading if family.event_ends else 0
    by_order = {
        CONSTANT: (0, HELD, HELD),
        SHRUNKEN: (0, c.shrunken_ridge, HELD),
        LINE: (0, events * c.line_ridge, HELD),
        QUADRATIC: (0, events * c.line_ridge, events * c.quadratic_ridge),
        LOCAL: (0, events * c.slope_ridge, events * c.curvature_ridge),
    }
    table = jnp.array([by_order[each] for each in sorted(by_order)], dtype)
    level = np.where(steps.kind == LOCAL, -np.log(steps.bandwidth.min(0)), 0).astype(dtype)
    by_term = table[steps.kind][:, np.array([len(term) for term in basis.terms])]
    # Along a covariate in which a local window is wide, the polynomial has a lower degree.
    degrees = np.array([[term.count(j) for term in basis.terms] for j in range(basis.covariates)])
    allowed = np.all(degrees[:, None, :] <= steps.degree[:, :, None], 0)
    return jnp.where(allowed, by_term * jnp.exp(c.ridge_per_level * level)[:, None], HELD)


def _fit_windows(
    model: Model, overall: Overall, rows: Sample, ridge: Array, total: Array, constants: Constants
) -> tuple[Array, Array, list[Array]]:
    """Each knot's coefficients and reciprocal scales, with the knots last, and the fields of `Candidates`.

    `total` is the weight of the whole sample.
    """
    family, (_, width, covariates), dtype = model.family, rows.x.high.shape, rows.y.dtype
    zero, unit = jnp.zeros(covariates, dtype), overall.unit
    overall = overall._replace(spread=overall.spread._replace(extent=zero + jnp.inf))
    strength = jnp.asarray(constants.strength if family.event_ends else FAINT, dtype)

    def fit(rows: Sample, ridge: Array) -> tuple[Array, Array, list[Array]]:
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
            stretch = jnp.clip(
                constants.power_away * Z95 * roots[1], 1e-3, jnp.where(size > 0.9 * total, 4, 2)
            )
            roots[1] *= (
                1
                + (jnp.expm1(stretch) / stretch - 1)
                * jnp.maximum(1 - inward * (response - end * size), 0) ** 2
            )
        # The solver judges a measurement's prior by the noise among a few bins, which may be 0.
        sparse = outcome.status != int(Status.OK) if family.event_ends else unsupported > 1
        flags = [flag.astype(dtype) for flag in (sparse, failed)]
        return outcome.beta, per_scale, [*roots, *flags, lax.stop_gradient(unsupported)]

    results = schedule.map_in_tiles(
        lambda inputs: fit(*inputs), (rows, ridge), TILE // (width * ridge.shape[1])
    )
    return jax.tree.map(jnp.transpose, results)


def _moments(row: Sample) -> tuple:
    assert row.kernel is not None
    weight, distances = row.kernel * row.weight, jnp.unstack(row.x.high)
    return row.kernel, weight, weight * row.y, [(row.kernel * d, row.kernel * d * d) for d in distances]
