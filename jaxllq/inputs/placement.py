"""Keeping results on the device that holds the data, even where they are checked on the host."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxllq.inputs.arrays import is_traced, known_value
from jaxllq.inputs.resident import are_resident, in_one_program


def follows_data[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Run `function` on the device to which an argument is committed, and commit its results there."""
    names, positional = function.__code__.co_varnames, function.__code__.co_argcount

    @functools.wraps(function)
    def placed(*args: P.args, **kwargs: P.kwargs) -> T:
        if are_resident(args[0] if args else kwargs.get(names[0])) and len(args) <= positional:
            results = in_one_program(function, dict(zip(names, args, strict=False), **kwargs))
            if results is not None:
                return results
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
