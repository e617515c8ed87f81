"""What `weights` mean to `smooth`, and to all that is built on it."""

from typing import Any, Literal, NamedTuple, get_args

from jaxllq.inputs.arrays import namespace

type WeightKind = Literal["auto", "frequency", "relative"]


class Scaling(NamedTuple):
    factor: Any  # by which every weight is multiplied
    relative: Any  # whether they are relative, and not frequencies


def read_weight_kind(weights: Any, kind: WeightKind) -> Scaling:
    """Relative weights get a mean of 1 over the rows that have any. "auto" is them unless all are whole."""
    if kind not in get_args(WeightKind.__value__):
        raise ValueError(f"`weight_kind` must be 'auto', 'frequency' or 'relative', not {kind!r}.")
    if weights is None or kind == "frequency":
        return Scaling(1.0, False)
    xp = namespace(weights)
    relative = True if kind == "relative" else xp.any(weights != xp.round(weights))
    return Scaling(xp.where(relative, xp.sign(weights).sum() / weights.sum(), 1), relative)
