"""What both kinds of fitted shape answer."""

from jaxllq.smoothing.averaging import Average
from jaxllq.smoothing.axis import in_t
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.scattered import Scattered
from jaxllq.solver.problem import Position

type Shape = Grid | Scattered


def evaluate(shape: Shape, at: Position) -> Average:
    t = in_t(shape.axes, at)
    return shape.texture.with_levels(t, shape.values_at(t))
