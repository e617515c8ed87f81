"""`jax.jit`, with the options that shorten a first call on a CPU and leave later ones as fast."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

from jaxllq.solver.planning import cpu_plan_runs

QUICK: dict[str, Any] = {"xla_backend_optimization_level": 1}

with jax.core.eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def is_untransformed() -> bool:
    return get_opaque_trace_state() == _UNTRANSFORMED


def compiled[**P, T](*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For a function with these `static` arguments. JAX takes options only outside all transformations."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        plain, quick = (
            jax.jit(function, static_argnames=static, compiler_options=each) for each in (None, QUICK)
        )

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            alone = is_untransformed() and cpu_plan_runs()
            return (quick if alone and not jax.config.read("jax_disable_most_optimizations") else plain)(
                *args, **kwargs
            )

        return call

    return decorate
