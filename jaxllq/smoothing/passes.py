"""The automatic fit in passes. Each learns more of the noise, and the next weighs the rows by it."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxllq.binning import can_pool, pool, without_offset
from jaxllq.families import Family
from jaxllq.smoothing import engine, levels, scoring, sharing, uneven
from jaxllq.smoothing.candidates import Candidates
from jaxllq.smoothing.cells import Assignment, Cells
from jaxllq.smoothing.constants import TUNED, Constants
from jaxllq.smoothing.dispersion import Dispersion
from jaxllq.smoothing.engine import Description
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.levels import Adjusted
from jaxllq.solver import prior
from jaxllq.solver.problem import Model, Position, Sample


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
    constants: Constants

    @property
    def pools(self) -> bool:
        """Whether the rows pool as they are."""
        return self.rows is None or can_pool(self.model.family, self.rows.sample._replace(group=None))

    @property
    def working(self) -> bool:
        """Whether working responses are smoothed."""
        return self.with_levels or not (self.pools or self.model.family.mixture)

    @property
    def may_share(self) -> bool:
        """Whether λ is sought. Without groups, a shape or a scale does its job."""
        if self.rows is None or self.with_levels:
            return False
        family = self.model.family
        plain = not (self.working or family.unknown or family.mixture)
        return self.rows.sample.group is not None or (plain and bool(family.event_ends))


class _Weighed(NamedTuple):
    """The rows as the candidates see them."""

    family: Family
    rows: Assignment | None
    adjusted: Adjusted
    growth: Any = 1.0  # of each row's variance, by shared noise
    unshared: Any = None  # the family and the rows before that


Result = tuple[Family, Grid, Description]


def fit_in_passes(
    model: Model, cells: Cells, rows: Assignment | None, with_levels: bool, constants: Constants = TUNED
) -> Result:
    """`rows` are needed only for what their cells do not say. `with_levels` removes those of their groups."""
    plan, zero = _Plan(model, cells, rows, with_levels, constants), jnp.zeros((), cells.sample.y.dtype)
    even = jnp.zeros(uneven.BINS[len(cells.axes)] ** len(cells.axes), zero.dtype)
    state, most = _State(model.family, even, zero, zero, None), scoring.PASSES
    if rows is not None:
        family, eta = scoring.start(model, rows.sample)
        state = state._replace(family=family, eta=eta)
        most = scoring.FOR_SCORING if plan.working and not family.quadratic else most
    family, grid, description = scoring.repeated(functools.partial(_one_pass, plan), state, most)
    if plan.working and rows is not None:
        grid = dataclasses.replace(grid, unit=prior.overall(model._replace(family=family), rows.sample).unit)
    return family, grid, description


def _one_pass(plan: _Plan, state: _State) -> tuple[_State, Result, Array]:
    """The next state, this pass's fit, and whether another pass could differ from it."""
    variance = jnp.maximum(uneven.at_nodes(plan.cells, state.log_variance), state.least)
    applied = plan.cells.at_cells(variance)
    weighed = _weighed(plan, state, applied)
    cells = _pooled(plan, state, weighed, applied)
    stretched = uneven.stretched(cells, variance)
    fits, noise = engine.fit_all(weighed.family, stretched, weighed.rows, plan.constants)

    log_variance, is_uneven = uneven.variance_curve(
        cells.places, cells.cyclic, noise, applied, fits.overall_dispersion, plan.constants.noise_penalty
    )
    least = jnp.where(is_uneven, weighed.family.dispersion_rule.chosen(0 * noise.value) / noise.value, 0)
    following = state._replace(log_variance=log_variance, least=least)
    if plan.may_share:
        following = following._replace(sharing=_shared_noise(state, weighed, noise, applied))

    grid, description = _combined(plan, state.family, weighed, stretched, fits, noise, variance)
    if plan.rows is not None:
        following = _at_the_rows(plan, following, grid.within(cells.sample.x.high.T).eta, description)
    given = plan.model.family
    settled = given.quadratic or (plan.pools and not plan.working and not given.unknown)
    again = is_uneven | (following.sharing > 0) | jnp.any(state.log_variance != 0) | (not settled)
    return following, (state.family, grid, description), again


def _weighed(plan: _Plan, state: _State, applied: Array) -> _Weighed:
    """Under the noise that the last pass found. `applied` is the relative variance of each cell."""
    family, rows = state.family, plan.rows
    weighed = _Weighed(family, None, Adjusted(None, state.sharing, 0 * state.sharing))
    if rows is None:
        return weighed
    sample = rows.sample
    if plan.working:
        sample = scoring.linearised(family, sample, state.eta)
        family = scoring.working_family(plan.model.family, family)
    elif not plan.pools and family.mixture:
        family, own = family.mixture
        sample = without_offset(family, sample)
        alone = Assignment(sample._replace(group=None), rows.cell)
        family, sample = sharing.shrunk(
            family, sample, state.eta, sharing.growth(family, alone, state.eta, own)
        )
    if plan.may_share:
        rows = rows._replace(sample=sample)
        growth = sharing.growth(family, rows, state.eta, state.sharing)
        weighed = weighed._replace(growth=growth, unshared=(family, rows))
        family, sample = sharing.shrunk(family, sample, state.eta, growth)
    rows = rows._replace(sample=sample._replace(weight=sample.weight / applied[rows.cell]))
    adjusted = weighed.adjusted
    if sample.group is not None:
        blank = levels.without_levels(plan.cells.slices, plan.cells.cyclic)
        rows, adjusted = (
            levels.adjusted(rows, blank, family)
            if plan.with_levels
            else (rows, adjusted._replace(levels=blank))
        )
    return weighed._replace(family=family, rows=rows, adjusted=adjusted)


def _pooled(plan: _Plan, state: _State, weighed: _Weighed, applied: Array) -> Cells:
    """The cells for this pass. Rows are pooled anew only if they have changed within a cell."""
    cells, rows, changed = plan.cells, weighed.rows, plan.working or not plan.pools

    def anew() -> Sample:
        assert rows is not None
        pooled = pool(rows.sample, rows.cell, len(applied), scatter=True)
        return pooled._replace(x=Position(pooled.x.high))

    sample = scaled = cells.sample._replace(weight=cells.sample.weight / applied)
    if rows is not None:
        sample = anew() if changed else lax.cond(state.sharing > 0, anew, lambda: scaled)
    if rows is not None and plan.may_share and weighed.family.event_ends:
        family, given = weighed.unshared
        sample = sharing.with_telling_scatter(family, given.sample, rows, sample)
    if cells.neighbours is None:
        return cells._replace(sample=sample)
    # They are differences of y, which say nothing of any other response.
    change = sample.weight / jnp.where(sample.weight > 0, cells.sample.weight, 1)
    neighbours = cells.neighbours * (0 if changed else jnp.stack([jnp.ones_like(change), change, change]))
    return cells._replace(sample=sample, neighbours=neighbours)


def _shared_noise(state: _State, weighed: _Weighed, noise: Dispersion, applied: Array) -> Array:
    """Rows share noise if they have groups, or if they are overdispersed counts, where that matters."""
    family, rows = weighed.unshared
    telling = sharing.mixes(family) or sharing.sizes_vary(family, rows.sample)
    overdispersed = jnp.isfinite(noise.freedom) | (state.sharing > 0)
    sought = (rows.sample.group is not None) | (telling & overdispersed)
    if rows.weight_variance is not None:
        sought &= rows.weight_variance == 0
    kept = 1 / (weighed.growth * applied[rows.cell])
    return lax.cond(sought, lambda: sharing.shared_noise(family, rows, noise, kept), lambda: state.sharing)


def _combined(
    plan: _Plan,
    family: Family,
    weighed: _Weighed,
    cells: Cells,
    fits: Candidates,
    noise: Dispersion,
    variance: Array,
) -> tuple[Grid, Description]:
    """The average of the candidates, with all that is known of its noise."""
    rows, adjusted = weighed.rows, weighed.adjusted
    if rows is not None and rows.weight_variance is not None:
        noise = sharing.with_sandwich(weighed.family, rows, cells.sample, noise)
    if plan.with_levels:
        noise = noise._replace(
            value=noise.value / jnp.where(jnp.isfinite(noise.freedom), 1 - adjusted.spent, 1)
        )
    fits = scoring.as_working(family, fits, noise.value) if plan.working else fits
    grid, description = engine.combine(weighed.family, cells, fits, noise, plan.constants)
    if rows is not None and plan.may_share:
        growth = jnp.average(weighed.growth, weights=rows.sample.frequency)
        description = description._replace(dispersion=description.dispersion * growth)
    texture = grid.texture._replace(
        variance=grid.texture.variance * variance,
        sharing=adjusted.sharing * noise.value,
        levels=adjusted.levels,
    )
    return dataclasses.replace(grid, texture=texture), description


def _at_the_rows(plan: _Plan, state: _State, at_cells: Array, description: Description) -> _State:
    """With each row's new eta, and any shape or scale that it shows."""
    assert plan.rows is not None
    family, eta = state.family, at_cells[plan.rows.cell]
    eta = scoring.stepped(family, state.eta, eta) if plan.working else eta
    if plan.model.family.unknown:
        family = scoring.with_estimate(family, plan.rows.sample, eta, description.effective_df)
    return state._replace(family=family, eta=eta)
