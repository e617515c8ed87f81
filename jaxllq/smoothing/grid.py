"""A fitted curve or surface: values at the nodes of a grid, and cubics between them."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxllq.inputs.ordering import search
from jaxllq.local.results import STATIC
from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.axis import Axis
from jaxllq.smoothing.texture import BEYOND, Texture
from jaxllq.solver.status import Status

EDGE = 0.1  # of the typical range: the trend at an end is measured over it, and further out is SPARSE
BASELINE = 0.26  # of an interval: the least distance over which the slope at each of its ends is measured
WIDE = 0.25  # likewise: inside a gap this wide, an estimate that rests mostly on its shape is SPARSE


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Along each covariate the first `used` nodes count, and the rest repeat the last."""

    axes: tuple[Axis, ...]
    nodes: Array  # (d, size), in t
    used: Array  # (d,)
    values: Average  # (size ** d,)
    unit: Array  # of eta
    carry: Array  # the constants that say how far a trend goes on beyond the data
    texture: Texture
    monotone: str | None = dataclasses.field(default=None, metadata=STATIC)

    @property
    def box(self) -> tuple[Array, Array]:
        """The ends of the data, (d, 1). A cycle's lie well outside one turn."""
        ends = np.array([axis.period is None for axis in self.axes])[:, None]
        return jnp.where(ends, self.nodes[:, :1], -1), jnp.where(ends, self.nodes[:, -1:], 2)

    def values_at(self, t: Array) -> Average:
        """Beyond the data the curve levels off, while its interval allows for the trend to go on."""
        low, high = self.box
        edge, distance = to_edge(t, low, high)
        base = EDGE * jnp.minimum(high - low, 1)
        outward = jnp.clip((t - edge) / jnp.where(distance > 0, distance, 1)[None], -1, 1)
        both = jax.vmap(self.within)(jnp.stack([edge, edge - base * outward]))
        inside = jax.tree.map(lambda pair: pair[0], both)
        change = inside.eta - both.eta[1]
        slope = change / jnp.maximum(jnp.max(base * jnp.abs(outward), 0), 1e-6)

        most, furthest, caution = self.carry
        believed = 1 - 1 / (1 + jnp.clip(change / inside.se, -1e3, 1e3) ** 2 / caution)
        carried = _levelled(believed * slope * _levelled(distance, furthest), most * self.unit)
        return beyond_the_data(inside, slope * distance, carried, distance, self.unit)

    def within(self, t: Array) -> Average:
        """At points of shape (d, m) that lie between the first node and the last."""
        size, (indices, places, along) = (
            self.nodes.shape[1],
            zip(*map(self._around, range(len(t)), t), strict=True),
        )

        def block(values: Array, reach: Any) -> Array:
            """The values around each point, with an axis for each covariate and the points last."""
            flat = [
                sum(
                    index[i] * size ** (len(t) - 1 - j)
                    for j, (index, i) in enumerate(zip(indices, corner, strict=True))
                )
                for corner in itertools.product(reach, repeat=len(t))
            ]
            return values[jnp.stack(flat)].reshape(*[len(reach)] * len(t), -1)

        eta, error = block(self.values.eta, range(4)), jnp.zeros_like(t[0])
        se, shift, status = (block(values, (1, 2)) for values in self.values[1:])
        for place, share in zip(places, along, strict=True):
            eta, unknown = _cubic(place, eta, share, self.monotone is not None)
            error += jnp.minimum(jnp.abs(unknown).reshape(-1, *share.shape).max(0), self.unit) ** 2
            share = jnp.broadcast_to(share, se.shape[1:])
            se, shift = (v[0] + share * (v[1] - v[0]) for v in (se, shift))
            status = jnp.where(share < 0.5, status[0], status[1])
        wide = jnp.stack([place[2] - place[1] for place in places]).max(0) > WIDE
        guessed = wide & (error > 4 * se**2) & (error > (self.unit / 4) ** 2) & (status == int(Status.OK))
        return Average(eta, jnp.sqrt(se**2 + error), shift, jnp.where(guessed, int(Status.SPARSE), status))

    def fine_points(self) -> Array:
        """Four for each interval of one covariate, across the data or one whole turn."""
        nodes = (
            self.nodes[0]
            if self.axes[0].period is None
            else jnp.pad(self.nodes[0], 1, constant_values=(0, 1))
        )
        steps = jnp.arange(4, dtype=nodes.dtype) / 4
        return jnp.append(nodes[:-1, None] + jnp.diff(nodes)[:, None] * steps[None], nodes[-1])

    def texture_at(self, t: Array) -> tuple[Array, Array]:
        """The dispersion at points of shape (d, m), and their arc lengths along each covariate."""
        size, (index, place, along) = (
            self.nodes.shape[1],
            zip(*map(self._around, range(len(t)), t), strict=True),
        )
        nearest = [jnp.where(share < 0.5, i[1], i[2]) for i, share in zip(index, along, strict=True)]
        arcs, variance = [], self.texture.variance.reshape([size] * len(t))
        logs = [
            jnp.log(variance[(*nearest[:j], i[side], *nearest[j + 1 :])])
            for j, i in enumerate(index)
            for side in (1, 2)
        ]
        for j, arc in enumerate(self.texture.arc.reshape(len(t), *[size] * len(t))):
            start, stop, last = (
                arc[(*nearest[:j], i, *nearest[j + 1 :])] for i in (*index[j][1:3], self.used[j] - 1)
            )
            if self.axes[j].period is not None:
                turn = last * (self.used[j] / jnp.maximum(self.used[j] - 1, 1)).astype(t.dtype)
                start, stop = start + turn * jnp.floor(place[j][1]), stop + turn * jnp.floor(place[j][2])
            inside = jnp.clip(t[j], place[j][1], place[j][2])
            arcs.append(start + jnp.clip(along[j], 0, 1) * (stop - start) + BEYOND * (t[j] - inside))
        shares = [share for each in along for share in (1 - jnp.clip(each, 0, 1), jnp.clip(each, 0, 1))]
        return jnp.exp(jnp.sum(jnp.stack(shares) * jnp.stack(logs), 0) / len(t)), jnp.stack(arcs)

    def _around(self, covariate: int, t: Array) -> tuple[Array, Array, Array]:
        """The indices and positions of two nodes on each side, and how far `t` is between the inner two."""
        nodes, used, cyclic = (
            self.nodes[covariate],
            self.used[covariate],
            self.axes[covariate].period is not None,
        )

        def before(t: Array) -> Array:
            """The last node at or before `t`. On a cycle, the count runs on from turn to turn."""
            turns = jnp.floor(t) if cyclic else jnp.zeros_like(t)
            found = jnp.minimum(search(nodes, t - turns, "right").astype(jnp.int32), used)
            return found - 1 + used * turns.astype(jnp.int32)

        def position(index: Array) -> Array:
            turns = index // used if cyclic else jnp.zeros_like(index)
            return nodes[jnp.clip(index - used * turns, 0, used - 1)] + turns.astype(t.dtype)

        left = before(t) if cyclic else jnp.minimum(before(t), used - 2)
        start, stop = position(left), position(left + 1)
        width = stop - start
        low, high = before(jnp.stack([start - BASELINE * width, stop + BASELINE * width]))
        index = jnp.stack([jnp.minimum(low, left - 1), left, left + 1, jnp.maximum(high, left + 1) + 1])
        along = jnp.where(width > 0, t - start, 0) / jnp.where(width > 0, width, 1)
        return index % used if cyclic else jnp.clip(index, 0, used - 1), position(index), along


def _cubic(place: Array, values: Array, along: Array, monotone: bool) -> tuple[Array, Array]:
    """Hermite interpolation along the first axis, with each slope from the parabola through three nodes.

    It also gives the likely error, which is how far those two parabolas disagree.
    """
    shape = values.shape[1:]
    before, width, after = (jnp.broadcast_to(part, shape) for part in jnp.diff(place, axis=0))
    rise, t = values[2] - values[1], jnp.broadcast_to(along, shape)

    def bend(change: Array, span: Array) -> Array:
        """How much more the parabola through an outer node would rise at its inner node than the chord."""
        # A slope measured over a short interval is not carried across a long one.
        reach = jnp.maximum(span, jnp.maximum(width * BASELINE, 1e-20))
        excess = (change * width - rise * span) / reach * (width / (width + reach))
        return jnp.where(span > 0, excess, 0)

    first, last = bend(values[1] - values[0], before), bend(values[3] - values[2], after)
    start, stop = jnp.where(before > 0, first, -last), jnp.where(after > 0, last, -first)
    disagreement = start + stop
    # Where the parabolas disagree, as at a step or across a gap, the cubic must not overshoot.
    limit = (
        0
        if monotone
        else 2 * jnp.maximum(jnp.minimum(start, -stop), jnp.maximum(jnp.minimum(-start, stop), 0))
    )
    low, high = jnp.minimum(-rise, 2 * rise), jnp.maximum(-rise, 2 * rise)
    start, stop = (
        jnp.clip(each, jnp.minimum(low, -limit), jnp.maximum(high, limit)) for each in (start, stop)
    )
    return values[1] + t * (rise + (1 - t) * ((1 - t) * start - t * stop)), t * (1 - t) * disagreement / 2


def to_edge(t: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The nearest points in a box, and their distances. The covariates are on the first axis."""
    edge = jnp.where(t < low, low, jnp.where(t > high, high, t))
    return edge, jnp.minimum(jnp.abs(t - edge).max(0), 1e6)


def _levelled(value: Array, limit: Array) -> Array:
    return limit * jnp.tanh(value / limit)


def beyond_the_data(edge: Average, trend: Array, carried: Array, distance: Array, unit: Array) -> Average:
    """At a `distance` from the data's `edge`, where their `trend` would change eta, and part is `carried`."""
    unknown = (trend - carried) ** 2 + (4 * distance * edge.se) ** 2 + (distance * unit) ** 2
    status = jnp.where(distance > EDGE, int(Status.SPARSE), edge.status)
    return Average(
        edge.eta + carried, jnp.sqrt(edge.se**2 + unknown), edge.shift + (trend - carried) / 2, status
    )
