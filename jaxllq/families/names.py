"""Looking up a definition by the name that a user gave."""

from collections.abc import Mapping


def resolve[T](argument: str, value: object, named: Mapping[str, T], kind: type[T]) -> T:
    """Return `value` if it is a `kind`, or else the one that it names."""
    if isinstance(value, kind):
        return value
    if isinstance(value, str) and value in named:
        return named[value]
    error = ValueError if isinstance(value, str) else TypeError
    names = ", ".join(map(repr, named))
    raise error(f"`{argument}` must be one of {names} or a {kind.__name__} instance, not {value!r}.")
