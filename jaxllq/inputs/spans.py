"""Options that give a distance along each covariate, such as a period."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxllq.inputs.arguments import Problem
from jaxllq.inputs.arrays import (
    all_hold,
    as_position,
    as_scalar,
    cast,
    is_positive,
    is_traced,
    keep,
    namespace,
    require,
    whole,
)
from jaxllq.inputs.containers import as_column
from jaxllq.inputs.units import Units
from jaxllq.solver.distance import Cycle, Line
from jaxllq.solver.problem import Position

PHASES = 2**24  # to a period: phases closer than this differ only by rounding, and are ties


def read_spans(name: str, value: Any, units: Units, dtype: np.dtype) -> tuple[tuple, Any]:
    """One positive number or None for each covariate, and whether traced ones were valid."""
    count = len(units.each)
    if value is None:
        return (None,) * count, np.True_
    given = list(value) if isinstance(value, list | tuple) or np.ndim(value) == 1 else [value]
    if len(given) != count:
        raise ValueError(
            f"`{name}` has {len(given)} value{'s' * (len(given) != 1)}, but `x` has {count} "
            f"column{'s' * (count != 1)}. Give one for each, with None where it does not apply."
        )
    spans, checks = [], []
    for covariate, span in zip(units.each, given, strict=True):
        if span is not None:
            span = as_scalar(name, covariate.to_numbers(name, as_column(name, span), True), dtype)
            ok = is_positive(span, dtype)
            checks.append(
                require(ok, name, span, "must be positive and finite, in the units of `x`, or None")
            )
            span = keep(ok, span, 1)
        spans.append(span)
    return tuple(spans), all_hold(*checks)


def phase(x: Position, period: Any, *, rounded: bool = True) -> Any:
    """From 0 to 1. Only a phase that is not `rounded` has a derivative."""
    share = (x.high % period + (0 if x.low is None else x.low)) / period
    return namespace(share).round(share * PHASES) % PHASES / PHASES if rounded else share % 1


def in_first_period(x: Position, periods: Sequence[Any], dtype: np.dtype) -> Position:
    """In float64, where a timestamp keeps its phase. What is traced is wrapped where it is used."""
    if all(period is None for period in periods) or is_traced(x, periods):
        return x
    values: Any = np.array(whole(x))
    for j, period in enumerate(periods):
        if period is not None:
            values[..., j] = period * phase(Position(values[..., j]), period)
    return cast(as_position("x", values, dtype), dtype)


def with_periods(problem: Problem, period: Any) -> tuple[Problem, Callable[[Position], Position]]:
    """The problem with its cyclic covariates, and a function that brings positions into the first period."""
    model, sample, units, valid = problem
    dtype = sample.y.dtype
    periods, periods_valid = read_spans("period", period, units, dtype)
    if all(each is None for each in periods):
        return problem, lambda x: x

    wrap = functools.partial(in_first_period, periods=periods, dtype=dtype)
    distances = tuple(Line() if each is None else Cycle(cast(each, dtype)) for each in periods)
    rows = sample._replace(x=wrap(sample.x))
    return Problem(model._replace(distances=distances), rows, units, all_hold(valid, periods_valid)), wrap
