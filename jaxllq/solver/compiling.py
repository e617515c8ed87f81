"""`jax.jit`, with the options that shorten a first call on a CPU and leave later ones as fast."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

P = ParamSpec("P")
T = TypeVar("T")

QUICK: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # later versions have dropped the older code generator
    QUICK["xla_cpu_use_fusion_emitters"] = False

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def compiled(*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For a function with these `static` arguments. JAX takes options only outside all transformations."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        plain, quick = (
            jax.jit(function, static_argnames=static, compiler_options=each) for each in (None, QUICK)
        )

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            alone = get_opaque_trace_state() == _UNTRANSFORMED and jax.default_backend() == "cpu"
            return (quick if alone and not jax.config.read("jax_disable_most_optimizations") else plain)(
                *args, **kwargs
            )

        return call

    return decorate
