"""Reading the rows and the options together, as most estimators do."""

from collections.abc import Container
from typing import Any, NamedTuple

from jaxllq.inputs.arrays import all_hold, precision
from jaxllq.inputs.containers import require_one_order
from jaxllq.inputs.options import read_complete_family, read_model
from jaxllq.inputs.rows import read_sample
from jaxllq.inputs.units import Units, read_units
from jaxllq.solver.problem import Model, Sample


class Problem(NamedTuple):
    model: Model
    sample: Sample
    units: Units
    valid: Any  # whether traced values were allowed


def read_problem(
    x: Any, y: Any, family: Any, rows: dict, options: dict, *others: Any, estimates: Container[str] = ()
) -> Problem:
    """`rows` and `options` are the user's keywords. The `others` only help to set the precision.

    `estimates` names the fields of a family that the caller can estimate.
    """
    family = read_complete_family(family, estimates)
    require_one_order({"x": x, "y": y, **rows})
    dtype = precision(x, y, *others, *(column for name, column in rows.items() if name != "groups"))
    x, units = read_units(x, y)
    sample, rows_valid = read_sample(
        x, y, family, dtype, **rows, labels=units.labels if units.has_axis else ()
    )
    model, model_valid = read_model(family, len(units.each), dtype, **options)
    return Problem(model, sample, units, all_hold(rows_valid, model_valid))
