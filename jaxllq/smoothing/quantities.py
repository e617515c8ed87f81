"""Derivatives, contrasts and extremes of a fitted curve.

Each is a weighted sum of the curve's values at a few points. Its variance comes from their standard errors
and the correlation in `texture`, and its interval is shifted against the bias as theirs are.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.families import Family
from jaxllq.smoothing.averaging import LEAST_SIDE
from jaxllq.smoothing.constants import TUNED, Constants
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.shapes import Shape
from jaxllq.smoothing.texture import decorrelation

STEPS = 1e-4, 0.1  # the limits of a finite difference in t, and
PROBE = 0.02  # the distance over which the arc is first measured


class Combination(NamedTuple):
    """For each point."""

    estimate: Array
    se: Array
    shift: Array
    status: Array

    def ends(self, z: Array) -> tuple[Array, Array]:
        below, above = (
            jnp.maximum(z * self.se + side * self.shift, LEAST_SIDE * z * self.se) for side in (-1, 1)
        )
        return self.estimate - below, self.estimate + above

    @property
    def p_value(self) -> Array:
        """One less the level at which the interval reaches 0."""
        size = jnp.abs(self.estimate)
        reach = jnp.clip(size + jnp.sign(self.estimate) * self.shift, 0, size / LEAST_SIDE)
        return 2 * jax.scipy.special.ndtr(-reach / jnp.where(self.se > 0, self.se, 1))


def _weighted(shape: Shape, family: Family | None, t: Array, weights: Array, arcs: Array) -> Combination:
    """Σ weights × the mean, or eta if there is no `family`. The weights add up to 0.

    `t` and its `arcs` are (d, terms, points), and `weights` is (terms, points).
    """
    eta, se, shift, status = (each.reshape(weights.shape) for each in shape.values_at(t.reshape(len(t), -1)))
    values, gains = eta, weights
    if family is not None:
        values, slopes = jax.vmap(jax.vmap(jax.value_and_grad(family.mean)))(eta)
        gains = weights * slopes
    errors, apart = gains * se, jnp.sum((arcs[:, :, None] - arcs[:, None]) ** 2, 0)
    variance = errors.sum(0) ** 2 - jnp.sum(errors[:, None] * errors[None] * decorrelation(apart), (0, 1))
    if shape.texture.levels is not None:
        variance += jax.vmap(shape.texture.levels.variance, (2, 1))(t, gains)
    root = jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    return Combination(
        jnp.sum(weights * (values - values[:1]), 0), root, jnp.sum(gains * shift, 0), status.max(0)
    )


def contrast(shape: Shape, t: Array, reference: Array) -> Combination:
    """Of eta, between points of shape (d, m)."""
    cyclic = np.array([axis.period is not None for axis in shape.axes])[:, None]
    both = jnp.stack([t, jnp.where(cyclic, reference + jnp.round(t - reference), reference)], 1)
    # Each covariate's arc is measured with the others half way.
    alone = np.eye(len(t), dtype=bool)[:, :, None, None]
    paths = jnp.where(alone, both[None], both.mean(1, keepdims=True)[None])
    arcs = jnp.stack(
        [shape.texture_at(path.reshape(len(t), -1))[1][j].reshape(2, -1) for j, path in enumerate(paths)]
    )
    return _weighted(shape, None, both, jnp.stack([jnp.ones_like(t[0]), -jnp.ones_like(t[0])]), arcs)


def derivative(
    shape: Shape, family: Family | None, t: Array, order: int, c: Constants = TUNED
) -> Combination:
    """Per unit of x. The results are (m, d, …), with an axis of covariates for each order."""
    covariates, (low, high) = len(t), shape.box
    alone = np.eye(covariates, dtype=t.dtype)[:, :, None]

    def speed(step: Array) -> Array:
        def along(j: int) -> Array:
            ends = [
                jnp.clip(t + side * alone[j] * step, jnp.minimum(low, t), jnp.maximum(high, t))
                for side in (-1, 1)
            ]
            start, stop = shape.texture_at(jnp.hstack(ends))[1][j].reshape(2, -1)
            return (stop - start) / jnp.maximum(ends[1][j] - ends[0][j], STEPS[0])

        return lax.stop_gradient(jnp.stack([*map(along, range(covariates))]))

    def step_at(speeds: Array) -> Array:
        return jnp.clip(c.difference_step / (speeds + 1e-3), *STEPS)

    speeds = speed(step_at(speed(jnp.full_like(t, PROBE))))
    steps = step_at(speeds)

    def differenced(points: Array, weights: Array, j: int) -> tuple[Array, Array]:
        """The slope of the parabola through three points, which stay on the data's side of an end."""
        here, step, axis = points[j], steps[j][None], shape.axes[j]
        inside = (here >= low[j, 0] - 1e-6) & (here <= high[j, 0] + 1e-6)
        centre = lax.stop_gradient(
            jnp.where(inside, jnp.clip(here, low[j, 0] + step, high[j, 0] - step), here)
        )
        off, stretch = (here - centre) / step, jax.jvp(axis.backward, (here,), (jnp.ones_like(here),))[1]
        moved = [points.at[j].set(centre + side * step) for side in (-1, 0, 1)]
        shares = [weights * share / (step * stretch) for share in (off - 0.5, -2 * off, off + 0.5)]
        return jnp.concatenate(moved, 1), jnp.concatenate(shares)

    def stencil(along: tuple[int, ...]) -> tuple[Array, Array]:
        points, weights = t[:, None], jnp.ones_like(t[:1])
        for j in along:
            points, weights = differenced(points, weights, j)
        return points, weights

    def of_stencil(terms: tuple[Array, Array]) -> Combination:
        return _weighted(shape, family, *terms, (terms[0] - t[:, None]) * speeds[:, None])

    stencils = zip(*map(stencil, itertools.product(range(covariates), repeat=order)), strict=True)
    sums = lax.map(of_stencil, tuple(map(jnp.stack, stencils)))
    if order > 1:  # weights that vary along x add ripples, which a curvature magnifies
        sums = sums._replace(se=sums.se * c.curvature_variance**0.5)
    return jax.tree.map(lambda each: each.T.reshape(-1, *[covariates] * order), sums)


def extreme(grid: Grid, sign: int, z: Array) -> tuple[Array, Array, Array, Array]:
    """Where `sign` × eta is highest within the data, the ends of an interval for that, and the status.

    The interval spans the points that could be level, or are ends, and are not clearly lower.
    """
    t, cyclic = grid.fine_points(), grid.axes[0].period is not None

    def height(t: Array) -> Array:
        return sign * grid.within(t[None]).eta

    best = jnp.argmax(height(t))
    before, after = t[jnp.maximum(best - 1, 0)], t[jnp.minimum(best + 1, len(t) - 1)]
    closer = jnp.linspace(before, after, 33, dtype=t.dtype)
    top = lax.stop_gradient(closer[jnp.argmax(height(closer))])
    # A Newton step, within that last spacing, also gives the result its derivatives.
    slope, bend = jax.value_and_grad(jax.grad(lambda at: height(at[None])[0]))(top)
    moved = top - slope / jnp.where(bend < 0, bend, -1)
    top = jnp.where(
        (bend < 0) & (jnp.abs(moved - top) < (after - before) / 32), jnp.clip(moved, t[0], t[-1]), top
    )

    fixed = lax.stop_gradient(grid)
    drop, slopes = (
        contrast(fixed, t[None], jnp.full_like(t, lax.stop_gradient(top))[None]),
        derivative(fixed, None, t[None], 1),
    )
    (least, most), could_reach = (
        (sign * end[:, 0] for end in slopes.ends(z)[::sign]),
        sign * drop.ends(z)[::sign][1] >= 0,
    )
    could_rise, could_fall = ~(most < 0), ~(least > 0)
    if not cyclic:
        could_rise, could_fall = could_rise | (t == t[0]), could_fall | (t == t[-1])
    # A maximum can lie between two points if the curve could rise at the first and fall at the second.
    plausible = could_rise[:-1] & could_fall[1:] & (could_reach[:-1] | could_reach[1:])
    turns = jnp.round(t[:-1] - top) if cyclic else 0
    lower, upper = (
        jnp.min(jnp.where(plausible, t[:-1] - turns, top)),
        jnp.max(jnp.where(plausible, t[1:] - turns, top)),
    )
    return top, jnp.minimum(lower, top), jnp.maximum(upper, top), grid.within(top[None, None]).status[0]
