"""A curve in a few lines of text."""

import dataclasses
import textwrap
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxllq.families import Family
from jaxllq.inputs.labels import as_labels, as_text
from jaxllq.smoothing.dispersion import FEW_LEVELS
from jaxllq.smoothing.grid import Grid
from jaxllq.smoothing.residuals import null_deviance
from jaxllq.smoothing.source import Source
from jaxllq.solver.status import Status

if TYPE_CHECKING:
    from jaxllq.smoothing.curve import Curve
    from jaxllq.smoothing.shapes import Shape

UNEVEN = 2.0  # the ratio of the greatest standard deviation to the least, from which both are given
_PLAINLY = {
    Status.SPARSE: "The data say little in places (SPARSE). Read the interval there, and not the mean.",
    Status.NOT_CONVERGED: "The fit did not converge in places (NOT_CONVERGED). Do not rely on it there.",
    Status.INVALID_INPUT: "An argument was not allowed. Call `smooth` outside jit to see which.",
}


def summary(curve: "Curve", shape: "Shape", source: Source) -> str:
    bandwidth = ", ".join(as_text(h, 3) for h in np.ravel(curve.bandwidth))
    null = float(null_deviance(curve.family, source.sample))
    facts = {
        "Effective degrees of freedom": f"{float(curve.effective_df):.1f}",
        "Typical bandwidth": bandwidth + " (in log x)" * (shape.axes[0].step is not None),
        "Deviance explained": f"{max(1 - float(curve.deviance) / null, 0):.1%}"
        if null > 1e-12
        else "none to explain",
        "Dispersion": f"{float(curve.dispersion):.3g}",
        "Noise": _noise(curve.family, float(curve.dispersion), shape),
    }
    if shape.texture.levels is not None and shape.texture.sharing > 0:
        spread = np.sqrt(shape.texture.sharing)
        facts["Levels of the groups"] = f"standard deviation {spread:.2g}" + " in eta" * (
            curve.family.link.name != "identity"
        )
    if source.relative is not None:
        facts["Weights"] = "relative, scaled to a mean of 1" if source.relative else "frequencies"
    table, shown = _values(curve, source) if isinstance(shape, Grid) and len(shape.axes) <= 2 else ([], [])
    remarks = [line for remark in _remarks(curve, shape, shown) for line in textwrap.wrap(remark, 100)]
    heading = f"Local likelihood curve: {_name(curve.family)}, {int(curve.rows)} rows"
    return "\n".join([heading, *(f"{name:30}{fact}" for name, fact in facts.items()), *remarks, *table])


def _name(family: Family) -> str:
    fields = ((field.name, getattr(family, field.name)) for field in dataclasses.fields(family))  # type: ignore[arg-type]
    shown = (
        f"{name}={float(value):.3g}" if hasattr(value, "dtype") and not np.ndim(value) else f"{name}={value}"
        for name, value in fields
        if value is not None and not (callable(value) and name != "link")
    )
    return f"{type(family).__name__}({', '.join(shown)})".removesuffix("()")


def _noise(family: Family, dispersion: float, shape: "Shape") -> str:
    """In the terms that suit the family."""
    variance = np.atleast_1d(shape.texture.variance)
    if isinstance(shape, Grid) and len(shape.axes) == 1:
        variance = variance[: int(np.asarray(shape.used)[0])]
    low, high = np.sqrt([variance.min(), variance.max()])
    varying = high > UNEVEN * low
    if family.estimable:
        return f"{family.estimable} {float(getattr(family, family.estimable)):.3g}"
    if family.event_ends or family.knows_variance:
        if dispersion == 1:
            return "no more than the family's own"
        return f"{dispersion:.3g} times the family's own variance" + ", and uneven along x" * bool(varying)
    if family.follows_units:
        return f"standard deviation {dispersion**0.5:.3g}" + f", from {low:.2g} to {high:.2g} along x" * bool(
            varying
        )
    if family.link.name == "log" and np.ptp(jax.vmap(family.information)(jnp.arange(2.0))) < 1e-4:
        return f"{dispersion**0.5:.1%} of the mean" + f", from {low:.0%} to {high:.0%} along x" * bool(
            varying
        )
    return f"{dispersion:.3g} times the family's variance function"


def _values(curve: "Curve", source: Source) -> tuple[list[str], list[int]]:
    """A table across the data's range, and the statuses in it."""
    units, x = source.units, source.rows(curve.family).x.high
    if len(units.each) == 1:
        points = [curve.grid(7)]
        at = points[0][:, None] if units.has_axis else points[0]
    else:
        distinct = [np.unique(column) for column in x.T]
        levels = [each if len(each) <= 4 else np.quantile(each, [0.1, 0.5, 0.9]) for each in distinct]
        points = [unit.from_numbers(each, False) for unit, each in zip(units.each, levels, strict=True)]
        at = units.from_numbers(np.stack(np.meshgrid(*levels, indexing="ij"), -1).reshape(-1, 2))
    columns = []
    for j, index in enumerate(np.indices([*map(len, points)]).reshape(len(points), -1)):
        labels = [units.labels[j], *np.array(as_labels(points[j], units.each[j].zone))[index]]
        columns.append([label.rjust(max(12, *map(len, labels))) for label in labels])
    heading, *places = map(" ".join, zip(*columns, strict=True))
    lines, table = ["", f"{heading} {'mean':>10}   95% interval"], curve(at).to_dict()
    for i, place in enumerate(places):
        mean, low, high, status = (table[name][i] for name in ("mean", "lower", "upper", "status"))
        remark = "" if status == Status.OK else f"  ({Status(int(status)).name})"
        lines.append(f"{place} {mean:10.4g}   {low:.4g} to {high:.4g}{remark}")
    return lines, table["status"].tolist()


def _remarks(curve: "Curve", shape: "Shape", shown: list[int]) -> list[str]:
    statuses, remarks, constraint = {*shown}, [], None
    if np.isnan(float(curve.effective_df)):
        return [_PLAINLY[Status.INVALID_INPUT]]
    if isinstance(shape, Grid):
        used, constraint = np.asarray(shape.used), shape.monotone
        at_nodes = np.reshape(shape.values.status, [shape.nodes.shape[1]] * len(used))[
            tuple(map(slice, used))
        ]
        statuses |= {*np.unique(at_nodes).tolist()} - ({Status.SPARSE} if len(used) > 1 else set())
        if len(used) == 1 and float(curve.effective_df) > max(used[0] / 10, FEW_LEVELS):
            remarks.append(
                "The curve follows fine detail. If that is correlated noise, give `min_bandwidth`."
            )
    if constraint is not None:
        remarks.append(f"Constrained to be {constraint}")
    if Status.MISFIT in statuses:
        cause = "refute the constraint" if constraint else "show finer detail than the curve can"
        remarks.append(f"In places the data {cause} (MISFIT), and the interval is wider there.")
    return remarks + [text for status, text in _PLAINLY.items() if status in statuses]
