"""The options that say what to fit."""

from collections.abc import Container
from typing import Any

import jax
import numpy as np

from jaxllq.basis import Basis
from jaxllq.families import FAMILIES, Family
from jaxllq.families.names import resolve
from jaxllq.inputs.arrays import (
    all_hold,
    as_numbers,
    as_scalar,
    cast,
    is_finite,
    is_positive,
    is_traced,
    keep,
    require,
)
from jaxllq.kernels import KERNELS, Kernel
from jaxllq.solver.problem import Model

_QUASI = (
    "`smooth` finds overdispersion itself, so use family={0!r}. For `fit`, use "
    "jaxllq.families.Quasi({1!r}, lambda m: {2})"
)
_ELSEWHERE = {  # what other packages call a family, in lower case and without punctuation
    "quasipoisson": _QUASI.format("poisson", "log", "m"),
    "quasibinomial betabinomial": _QUASI.format("binomial", "logit", "m * (1 - m)"),
    "quasi tweedie tw inversegaussian": "Use jaxllq.families.Quasi(link, variance)",
    "nb nb2 negbin nbinom nbinom2 negativebinomial": "Use 'negative_binomial'",
    "t scat studentt studentst robust symmetric student": "Use 'student'",
    "gaulss": "`smooth` follows noise that varies along x by itself, so use 'gaussian'",
    "normal gaussian": "Use 'gaussian'",
    "bernoulli logistic logit binary binomial": "Use 'binomial'",
    "probit cloglog": "That is a link. Use jaxllq.families.Binomial(link=...)",
    "exponential gamma": "Use 'gamma'",
    "poisson": "Use 'poisson'",
    "multinomial multinom categorical softmax": "`local_mean` takes 'multinomial', for classes",
}


def read_family(family: Any) -> Family:
    if isinstance(family, str) and family not in FAMILIES:
        for names, advice in _ELSEWHERE.items():
            if "".join(filter(str.isalnum, family.lower())) in names.split():
                raise ValueError(
                    f"`family` must be one of {', '.join(map(repr, FAMILIES))}, not {family!r}. {advice}."
                )
    return resolve("family", family, FAMILIES, Family)


def read_complete_family(family: Any, estimates: Container[str] = ()) -> Family:
    """`estimates` names the fields of a family that the caller can estimate."""
    family = read_family(family)
    if family.unknown and family.unknown not in estimates:
        raise ValueError(
            f"`family` needs its {family.unknown} here. Give jaxllq.families.{type(family).__name__}"
            f"({family.unknown}=...), or the estimate in jaxllq.smooth(x, y, family=...).family."
        )
    return family


def read_bins(bins: Any) -> Any:
    whole = isinstance(bins, int | np.integer) and not isinstance(bins, bool) and bins >= 2
    if not (whole or bins is None or (isinstance(bins, str) and bins == "auto")):
        raise ValueError(f"`bins` must be 'auto', None or a static integer of at least 2, not {bins!r}.")
    return bins


def read_kernel(kernel: Any) -> Kernel:
    if isinstance(kernel, Kernel):
        kernel.check()
    return resolve("kernel", kernel, KERNELS, Kernel)


def read_model(
    family: Family,
    covariates: int,
    dtype: np.dtype,
    *,
    degree: Any,
    kernel: Any,
    shrinkage: Any,
    dispersion: Any,
) -> tuple[Model, Any]:
    """The solver's model, and whether traced values were valid."""
    if is_traced(degree):
        raise TypeError("`degree` fixes the shape of the result, so it cannot be traced. Make it static.")
    if np.ndim(degree) or degree not in range(4):
        raise ValueError(f"`degree` must be 0, 1, 2 or 3, not {degree!r}.")
    kernel = read_kernel(kernel)

    shrinkage = as_scalar("shrinkage", shrinkage, dtype)
    ok = is_finite(shrinkage, dtype) & (shrinkage >= 0)
    checks = [require(ok, "shrinkage", shrinkage, "must be finite and at least 0. The default is 1")]
    shrinkage = cast(keep(ok, shrinkage, 1), dtype)
    textbook = shrinkage == 0 if is_traced(shrinkage) or shrinkage == 0 else None

    if dispersion is not None:
        dispersion = as_scalar("dispersion", dispersion, dtype)
        ok = is_positive(dispersion, dtype)
        checks.append(require(ok, "dispersion", dispersion, "must be positive and finite, or None"))
        dispersion = cast(keep(ok, dispersion, 1), dtype)

    for parameter in jax.tree.leaves(family):
        values = as_numbers("family", parameter, dtype)
        checks.append(require(is_finite(values, dtype), "family", values, "its parameters must be finite"))
    model = Model(
        cast(family, dtype), kernel, Basis(covariates, int(degree)), shrinkage, textbook, dispersion
    )
    return model, all_hold(family.is_valid(), *checks)
