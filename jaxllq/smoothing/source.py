"""The data behind a curve."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxllq.binning import without_offset
from jaxllq.families import Family
from jaxllq.inputs.arrays import whole
from jaxllq.inputs.units import Units
from jaxllq.local.results import STATIC
from jaxllq.solver.problem import Position, Sample


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """What a curve was fitted to."""

    sample: Sample  # in the user's order, and then any padding
    relative: Any  # whether its weights are, or None if none were given
    units: Units
    length: int = dataclasses.field(metadata=STATIC)  # without the padding

    def rows(self, family: Family) -> Sample:
        """Those that are present, in float64 and in the order of the first covariate. Not under `jit`."""
        sample = without_offset(family, in_float64(self.sample))
        sample = sample._replace(x=Position(whole(sample.x)))
        order = np.argsort(sample.x.high[:, 0])
        return jax.tree.map(lambda column: column[order[sample.weight[order] > 0]], sample)


def in_float64(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), tree)
