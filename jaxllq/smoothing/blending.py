"""A candidate between its knots, where the polynomials of those around a point are blended."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxllq.basis import Basis, monomial
from jaxllq.inputs.arrays import take
from jaxllq.smoothing import lattice
from jaxllq.smoothing.cells import Cells
from jaxllq.smoothing.lattice import Knot, Ruler

FURTHEST = 3.0  # from its knot, in its window's half-widths, beyond which a polynomial stays level


class Local(NamedTuple):
    """What was fitted at each knot."""

    coef: list[Array]  # standardised
    per_scale: list[Array]
    fields: Any  # arrays that are only interpolated


class _Side(NamedTuple):
    """The knot on one side of each point, along one covariate."""

    offset: Array  # among the knots of all candidates
    share: Array
    t: Array


def blended(
    cells: Cells, rulers: list[Ruler], knots: list[Knot], local: Local
) -> tuple[Array, Array, Any, Array]:
    """Each candidate's polynomial at the nodes and at the cells, its fields at the nodes, and their places.

    The places, (d, candidates, slices), are interpolated between the knots, and so are smooth in x.
    """
    covariates, packed = len(rulers), lattice.packing([ruler.most_knots for ruler in rulers])
    centres, terms = lattice.in_polynomial_scale(cells, rulers), Basis(covariates, 2).terms

    def on_grid(j: int, values: Any) -> Any:
        return jax.tree.map(lambda v: jnp.expand_dims(v, [k for k in range(covariates) if k != j]), values)

    def polynomial(first: Array, sides: list, t: list[Array]) -> Array:
        def of_knot(knot: Array, share: Array, corner: tuple[_Side, ...]) -> Array:
            u = [
                jnp.clip((at - side.t) * take(per_scale, knot), -FURTHEST, FURTHEST)
                for at, side, per_scale in zip(t, corner, local.per_scale, strict=True)
            ]
            return share * sum(
                monomial(u, term, take(b, knot)) for term, b in zip(terms, local.coef, strict=True)
            )

        return functools.reduce(jnp.add, itertools.starmap(of_knot, _corners(first, sides))).ravel()

    def evaluate(candidate: tuple) -> tuple:
        first, *each = candidate
        sides, places = zip(*map(functools.partial(_sides, first), rulers, knots, *each), strict=True)
        at_nodes = [on_grid(j, pair) for j, pair in enumerate(sides)]
        if covariates == 1:
            eta: tuple = polynomial(first, at_nodes, centres), None
        else:
            at_cells = [
                jax.tree.map(lambda v, i=i: take(v, i), pair)
                for pair, i in zip(sides, cells.index, strict=True)
            ]
            nodes = [on_grid(j, ruler.t) for j, ruler in enumerate(rulers)]
            eta = polynomial(first, at_nodes, nodes), polynomial(first, at_cells, centres)
        fields = jax.tree.map(
            lambda field: functools.reduce(
                jnp.add, (share * take(field, knot) for knot, share, _ in _corners(first, at_nodes))
            ).ravel(),
            local.fields,
        )
        return *eta, fields, places

    each = list(packed.strides), [r.left for r in rulers], [r.knot_count for r in rulers]
    eta, at_cells, fields, places = lax.map(evaluate, (packed.first, *each))
    return eta, eta if at_cells is None else at_cells, fields, jnp.stack(places)


def _sides(first: Array, ruler: Ruler, knot: Knot, stride: Array, left: Array, count: Array) -> tuple:
    """For each slice: both sides, with shares that keep the slope continuous, and its place."""
    offsets = left * stride, jnp.minimum(left + 1, count - 1) * stride
    (before, after), (low, high) = (
        [take(v, first + offset) for offset in offsets] for v in (knot.t, knot.place)
    )
    along = jnp.where(after > before, ruler.t - before, 0) / jnp.where(after > before, after - before, 1)
    share = along * along * (3 - 2 * along)
    return (_Side(offsets[0], 1 - share, before), _Side(offsets[1], share, after)), low + along * (high - low)


def _corners(first: Array, sides: list) -> Iterator[tuple[Array, Array, tuple[_Side, ...]]]:
    """Each knot around the points, with its share."""
    for corner in itertools.product(*sides):
        share = functools.reduce(jnp.multiply, (side.share for side in corner))
        yield first + sum(side.offset for side in corner), share, corner
