"""Keeping results on the device that holds the data, although concrete input is checked on the host."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

from jaxllq.inputs.arrays import is_traced, known_value

P = ParamSpec("P")
T = TypeVar("T")


def follows_data(function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` on the device to which an argument is committed, and commit its results there."""

    @functools.wraps(function)
    def placed(*args: P.args, **kwargs: P.kwargs) -> T:
        device = _committed_device((*args, *kwargs.values()))
        if device is None:
            return function(*args, **kwargs)
        with jax.default_device(device):
            results = function(*args, **kwargs)
        return jax.tree.map(
            lambda leaf: jax.device_put(leaf, device) if _is_array(known_value(leaf)) else leaf, results
        )

    return placed


def _committed_device(arguments: tuple) -> Any:
    for argument in arguments:
        for leaf in vars(argument).values() if dataclasses.is_dataclass(argument) else [argument]:
            if _is_array(leaf) and leaf.committed and len(leaf.devices()) == 1:
                return next(iter(leaf.devices()))
    return None


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array) and not is_traced(value)
