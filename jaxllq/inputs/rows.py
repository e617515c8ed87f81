"""The rows of a data set."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxllq.families import Family
from jaxllq.inputs.arrays import (
    all_hold,
    as_numbers,
    as_position,
    cast,
    is_finite,
    is_traced,
    keep,
    namespace,
    require,
)
from jaxllq.inputs.containers import as_array, is_missing
from jaxllq.solver.problem import Position, Sample

DROP = "must be finite. Drop that row, or give it weight 0"
_NON_NEGATIVE = "must be finite and at least 0. Give weight 0 to a row that should be left out"


class Design(NamedTuple):
    """Checked covariates and the amount of data at each. Absent rows hold zeros."""

    x: Position  # (n, d)
    frequency: Any
    size: Any
    present: Any
    valid: Any


def read_column(name: str, value: Any, count: int, dtype: np.dtype, against: str = "x") -> Any:
    """A per-row argument, given as a scalar, `(n,)` or `(n, 1)`."""
    column = as_numbers(name, value, dtype)
    if column.shape not in ((), (count,), (count, 1)):
        several = " For several responses, use jax.vmap over `y`." if name == "y" and column.ndim > 1 else ""
        raise ValueError(
            f"`{name}` has shape {column.shape}, but `{against}` has length {count}. "
            f"Give one value for each row, shape ({count},), or a scalar.{several}"
        )
    return column.reshape(count) if column.ndim else namespace(column).broadcast_to(column, count)


def read_amount(name: str, value: Any, count: int, dtype: np.dtype, against: str = "x") -> tuple[Any, Any]:
    """A non-negative column that is 1 by default, and whether it was valid."""
    if value is None:
        return np.broadcast_to(1.0, count), np.True_
    column = read_column(name, value, count, dtype, against)
    return column, require(is_finite(column, dtype) & (column >= 0), name, column, _NON_NEGATIVE)


def read_design(
    x: Any, weights: Any, size: Any, size_name: str, dtype: np.dtype, labels: tuple[str, ...] = ()
) -> Design:
    """Check `x`, whose columns may have `labels`, the frequencies and the sizes (trials or exposure)."""
    x = as_position("x", x, dtype)
    shape = x.high.shape
    if len(shape) not in (1, 2):
        raise ValueError(f"`x` has shape {shape}, but must be (n,), or (n, d) for d covariates.")
    if 0 in shape:
        raise ValueError(f"`x` is empty, with shape {shape}. At least one row and one covariate are needed.")
    x = x.map(lambda part: part.reshape(shape[0], -1))

    frequency, weights_valid = read_amount("weights", weights, shape[0], dtype)
    checks, present = [weights_valid], frequency > 0
    if size is None:
        size = np.broadcast_to(1.0, shape[0])
    else:
        size = read_column(size_name, size, shape[0], dtype)
        checks.append(
            require((is_finite(size, dtype) & (size >= 0)) | ~present, size_name, size, _NON_NEGATIVE)
        )
        present = present & (size > 0)
    finite = is_finite(x.high, dtype)
    checks.append(require(finite | ~present[:, None], "x", x.high, DROP, columns=labels))
    if namespace(present) is np and not present.any():
        raise ValueError(
            f"No rows are left: `weights` or `{size_name}` is 0 in each. At least one is needed."
        )
    usable = present[:, None] & finite
    x = x.map(lambda part: keep(usable, part))
    return Design(x, frequency, size, present, all_hold(present.any(), *checks))


def read_size(family: Family, trials: Any, exposure: Any) -> tuple[str, Any]:
    """The name and the value of the argument that gives this family's sizes."""
    sizes = {"trials": trials, "exposure": exposure}
    for name, value in sizes.items():
        if value is not None and name != family.size:
            instead = f"`{family.size}`" if family.size else "`weights` or `offset`"
            raise ValueError(f"`{name}` does not apply to the {type(family).__name__} family. Use {instead}.")
    name = family.size or "trials"
    return name, sizes[name]


@jax.numpy_dtype_promotion("standard")  # concrete columns stay in float64 beside traced ones, until the cast
def read_sample(
    x: Any,
    y: Any,
    family: Family,
    dtype: np.dtype,
    *,
    trials: Any,
    weights: Any,
    exposure: Any = None,
    offset: Any = None,
    groups: Any = None,
    labels: tuple[str, ...] = (),
) -> tuple[Sample, Any]:
    """The solver's sample, and whether traced values were valid."""
    size_name, given_size = read_size(family, trials, exposure)
    design = read_design(x, weights, given_size, size_name, dtype, labels)
    count, present = len(design.frequency), design.present

    y = read_column("y", y, count, dtype)
    checks = [design.valid, *_check_response(y, design, family, size_name, given_size is not None, dtype)]
    if offset is not None:
        offset = read_column("offset", offset, count, dtype)
        checks.append(require(is_finite(offset, dtype) | ~present, "offset", offset, DROP))
    valid = all_hold(*checks)

    # Invalid traced data become one harmless row, so that they cannot spoil a gradient or stall a batch.
    used = present & valid
    first = np.eye(1, count, dtype=bool)[0] & ~valid
    filler = min(max(1.0, family.response_range[0]), family.response_range[1])
    size = keep(used, design.size, 1)
    frequency = keep(used, design.frequency, first.astype(dtype))
    y, offset = keep(used, y, filler), None if offset is None else keep(used, offset)
    if family.size_enters == "offset":
        if given_size is not None:
            offset = namespace(size).log(size) + (0 if offset is None else offset)
        size = 1
    weight = frequency
    if given_size is not None:
        y, weight = y / size, frequency * size
    sample = cast(Sample(design.x, y, weight, frequency, offset), dtype)
    group, labelled = _read_groups(groups, present)
    return sample._replace(group=group), all_hold(valid, labelled)


def _read_groups(groups: Any, present: Any) -> tuple[Any, Any]:
    """Labels of any kind as integers from 0 to n - 1, and whether traced ones were valid."""
    if groups is None:
        return None, np.True_
    xp = namespace(groups)
    labels, count = as_array("groups", groups), len(present)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"`groups` has shape {labels.shape}, but needs one label for each of {count} rows.")
    labels = labels.ravel()
    if labels.dtype == object:
        missing, labels = np.array([*map(is_missing, labels)]), labels.astype(str)
    else:
        missing = np.ma.filled(labels != labels, True) if xp is np else labels != labels
    rule = "each row needs a label. Drop that row, or label it"
    valid, size = require(~(missing & present), "groups", np.nan, rule), {} if xp is np else {"size": count}
    return xp.unique(xp.asarray(labels), return_inverse=True, **size)[1].astype(np.int32), valid


def _check_response(
    y: Any, design: Design, family: Family, size_name: str, sized: bool, dtype: np.dtype
) -> list[Any]:
    absent, size = ~design.present, design.size
    low, high = family.response_range
    checks = [require(is_finite(y, dtype) | absent, "y", y, DROP)]
    if sized:
        unseen = (design.frequency > 0) & (size == 0) & ((y > 0) | (y < 0))
        rule = f"`{size_name}` is 0 there, so it must be 0 too. Correct that row, or drop it"
        checks.append(require(~unseen, "y", y, rule))

    needs = f"the {type(family).__name__} family needs it to be"
    if family.size == "trials":
        rule = (
            "it counts successes, from 0 to `trials` (1 by default). Code labels as 0 and 1, or pass `trials`"
        )
    elif low == math.ulp(0.0):
        rule = f"{needs} positive. Correct that row, or choose another family"
    else:
        span = f"at least {low:g}" if math.isinf(high) else f"from {low:g} to {high:g}"
        rule = f"{needs} {span}. Correct that row, or choose another family"
    size = keep(design.present, size, 1) if sized else 1
    if math.isfinite(low) or math.isfinite(high):
        above = y > 0 if low == math.ulp(0.0) else y >= low * size
        checks.append(require((above & (y <= high * size)) | absent, "y", y, rule))

    if family.link.name == "identity" and dtype == np.float32:
        checks.append(_require_digits(y, design.present))
    if family.size == "trials" and sized:
        fraction = design.present & (size > 1) & (y > 0) & (y < 1)
        rule = (
            "it counts successes out of `trials`, and these look like proportions, as none exceeds 1. "
            "Pass y * trials"
        )
        checks.append(require(~fraction | (design.present & (y > 1)).any(), "y", y, rule))
    return checks


def _require_digits(y: Any, present: Any) -> Any:
    """Refuse measurements whose differences, or the squares of those, float32 cannot hold."""
    lowest, highest = keep(present, y, np.inf).min(), keep(present, y, -np.inf).max()
    span, level = highest - lowest, namespace(lowest).maximum(-lowest, highest)
    varies = span > 1e-12 * level
    beyond = (span > 1e17) | (varies & (span < 1e-17))
    if is_traced(beyond):
        return ~beyond
    if beyond or (
        varies and span < 2e-6 * level and np.any(keep(present, y) != keep(present, y).astype(np.float32))
    ):
        raise ValueError(
            f"`y` varies by {span:.3g} at a level of {level:.3g}, which float32 cannot hold. Subtract "
            "its level or change its unit, or call jax.config.update('jax_enable_x64', True) first."
        )
    return np.True_
