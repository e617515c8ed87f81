"""The automatic fit in passes. Each learns more of the noise, and the next weighs the rows by it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.binning import can_pool, pool, without_offset
from jaxllq.families import Family, Gaussian, KnownVariance
from jaxllq.smoothing import engine, levels, scoring, sharing, uneven
from jaxllq.smoothing.cells import Assignment, Cells
from jaxllq.smoothing.dispersion import Dispersion
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.levels import Adjusted
from jaxllq.solver import prior, schedule
from jaxllq.solver.problem import Model, Position, Sample

PASSES, FOR_SCORING = 4, 7  # the most; working responses need more, as their steps are limited


class _State(NamedTuple):
    """What one pass hands to the next."""

    family: Family
    log_variance: Array  # in the bins of `uneven`
    least: Array  # variance, over its mean, that the family allows
    sharing: Array  # λ, as in `sharing`
    eta: Any  # at each row, or None without them


class _Plan(NamedTuple):
    """What stays the same from pass to pass."""

    model: Model
    cells: Cells
    rows: Assignment | None
    with_levels: bool

    @property
    def pools(self) -> bool:
        """Whether the rows pool as they are."""
        return self.rows is None or can_pool(self.model.family, self.rows.sample._replace(group=None))

    @property
    def working(self) -> bool:
        """Whether working responses are smoothed."""
        return self.with_levels or not (self.pools or self.model.family.mixture)


Result = tuple[Family, Grid, Description]


def fit_in_passes(model: Model, cells: Cells, rows: Assignment | None, with_levels: bool) -> Result:
    """`rows` are needed only for what their cells do not say. `with_levels` removes those of their groups."""
    plan, zero = _Plan(model, cells, rows, with_levels), jnp.zeros((), cells.sample.y.dtype)
    even = jnp.zeros(uneven.BINS[len(cells.axes)] ** len(cells.axes), zero.dtype)
    state, most = _State(model.family, even, zero, zero, None), PASSES
    if rows is not None:
        family, eta = scoring.start(model, rows.sample)
        state = state._replace(family=family, eta=eta)
        most = FOR_SCORING if plan.working and not family.quadratic else PASSES
    return _repeated(lambda state: _one_pass(plan, state), state, most)


def _one_pass(plan: _Plan, state: _State) -> tuple[_State, Result, Array]:
    """The next state, this pass's fit, and whether another pass could differ from it."""
    family, given = state.family, plan.model.family
    variance = jnp.maximum(uneven.at_nodes(plan.cells, state.log_variance), state.least)
    applied = plan.cells.at_cells(variance)
    growth: Any = None if plan.rows is None else sharing.growth(family, plan.rows, state.eta, state.sharing)
    fitted_as, rows, adjusted = _weighed(plan, state, growth, applied)
    cells = _pooled(plan, state, rows, applied)
    stretched = uneven.stretched(cells, variance)
    fits, noise = engine.fit_all(fitted_as, stretched, rows)

    log_variance, again = uneven.variance_curve(cells, noise, applied, fits.overall_dispersion)
    least = jnp.where(again, fitted_as.dispersion_rule.chosen(0 * noise.value) / noise.value, 0)
    following = state._replace(log_variance=log_variance, least=least)
    if rows is not None and not (plan.working or given.unknown or given.mixture):
        following = _with_shared_noise(plan, following, noise, 1 / (growth * applied[rows.cell]))
    if rows is not None and rows.weight_variance is not None:
        noise = sharing.with_sandwich(fitted_as, rows, cells.sample, noise)
    if plan.with_levels:
        noise = noise._replace(
            value=noise.value / jnp.where(jnp.isfinite(noise.freedom), 1 - adjusted.spent, 1)
        )
    fits = scoring.as_working(family, fits, noise.value) if plan.working else fits
    grid, description = engine.combine(fitted_as, stretched, fits, noise)

    texture = grid.texture._replace(
        variance=grid.texture.variance * variance,
        sharing=adjusted.sharing * noise.value,
        levels=adjusted.levels,
    )
    grid = dataclasses.replace(grid, texture=texture)
    if plan.rows is not None:
        sample, cell = plan.rows[:2]
        description = description._replace(
            dispersion=description.dispersion * jnp.average(growth, weights=sample.frequency)
        )
        eta = grid.within(cells.sample.x.high.T).eta[cell]
        following = following._replace(eta=scoring.stepped(family, state.eta, eta) if plan.working else eta)
        if given.unknown:
            following = following._replace(
                family=scoring.with_estimate(family, sample, following.eta, description.effective_df)
            )
        if plan.working:
            grid = dataclasses.replace(
                grid, unit=prior.overall(plan.model._replace(family=family), sample).unit
            )
    settled = given.quadratic or (plan.pools and not plan.working and not given.unknown)
    again |= (following.sharing > 0) | jnp.any(state.log_variance != 0) | (not settled)
    return following, (family, grid, description), again


def _weighed(
    plan: _Plan, state: _State, growth: Any, applied: Array
) -> tuple[Family, Assignment | None, Adjusted]:
    """The family that the candidates use, the rows that they see, and what became of the groups' levels."""
    family, rows, given = state.family, plan.rows, plan.model.family
    adjusted = Adjusted(None, state.sharing, 0 * state.sharing)
    if rows is None:
        return family, None, adjusted
    sample = rows.sample
    if sample.group is not None:
        adjusted = adjusted._replace(levels=levels.without_levels(plan.cells.slices, plan.cells.cyclic))
    if plan.working:
        sample = scoring.linearised(family, sample, state.eta)
        family = (
            KnownVariance()
            if family.knows_variance and not (given.unknown and given.is_robust)
            else Gaussian()
        )
    elif not plan.pools and family.mixture:
        family, shared = family.mixture
        sample = without_offset(family, sample)
        growth = sharing.growth(family, Assignment(sample._replace(group=None), rows.cell), state.eta, shared)
        family, sample = sharing.shrunk(family, sample, state.eta, growth)
    else:
        family, sample = sharing.shrunk(family, sample, state.eta, growth)
    rows = rows._replace(sample=sample._replace(weight=sample.weight / applied[rows.cell]))
    if plan.with_levels and adjusted.levels is not None:
        rows, adjusted = levels.adjusted(rows, adjusted.levels)
    return family, rows, adjusted


def _pooled(plan: _Plan, state: _State, rows: Assignment | None, applied: Array) -> Cells:
    """The cells for this pass. Rows are pooled anew only if they have changed within a cell."""
    cells, changed = plan.cells, plan.working or not plan.pools

    def anew() -> Sample:
        assert rows is not None
        pooled = pool(rows.sample, rows.cell, len(applied), scatter=True)
        return pooled._replace(x=Position(pooled.x.high))

    sample = scaled = cells.sample._replace(weight=cells.sample.weight / applied)
    if rows is not None:
        sample = anew() if changed else lax.cond(state.sharing > 0, anew, lambda: scaled)
    if cells.neighbours is None:
        return cells._replace(sample=sample)
    # They are differences of y, which say nothing of any other response.
    change = sample.weight / jnp.where(sample.weight > 0, cells.sample.weight, 1)
    neighbours = cells.neighbours * (0 if changed else jnp.stack([jnp.ones_like(change), change, change]))
    return cells._replace(sample=sample, neighbours=neighbours)


def _with_shared_noise(plan: _Plan, state: _State, noise: Dispersion, kept: Array) -> _State:
    """Rows share noise if they have groups, or if they are overdispersed counts of different sizes."""
    rows, family = plan.rows, state.family
    assert rows is not None
    overdispersed = jnp.isfinite(noise.freedom) | (state.sharing > 0)
    sought = (rows.sample.group is not None) | (sharing.sizes_vary(family, rows.sample) & overdispersed)
    if rows.weight_variance is not None:
        sought &= rows.weight_variance == 0
    found = lax.cond(sought, lambda: sharing.shared_noise(family, rows, noise, kept), lambda: state.sharing)
    return state._replace(sharing=found)


def _repeated(step: Callable[[_State], tuple[_State, Result, Array]], state: _State, most: int) -> Result:
    """The last result of `step`, which also says whether another could differ. It is compiled once."""
    step = jax.jit(step)
    blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(step, state)[1])

    def maybe(carry: tuple, _: None) -> tuple[tuple, None]:
        return lax.cond(schedule.in_any_lane(carry[2]), lambda: step(carry[0]), lambda: carry), None

    return lax.scan(maybe, (state, blank, jnp.array(True)), length=most)[0][1]
