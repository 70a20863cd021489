"""Typed settings: one rule for values, whether they come from Python, TOML, YAML or a flag."""

import dataclasses
import math
import numbers
import re
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from repro.core.errors import InputError


@dataclasses.dataclass(frozen=True)
class Between:
    """The closed range that a numeric setting must lie in."""

    low: float
    high: float


Count = Annotated[int, Between(1, 100_000)]
Rows = Annotated[int, Between(1, 100_000_000)]
Positive = Annotated[float, Between(1e-30, 1e30)]
NonNegative = Annotated[float, Between(0, 1e30)]
Rate = Annotated[float, Between(0, 0.999)]


_types: dict[type, dict[str, Any]] = {}


def setting_types(owner: type) -> dict[str, Any]:
    """The annotated type of each field of a dataclass."""
    if owner not in _types:
        hints = typing.get_type_hints(owner, include_extras=True)
        _types[owner] = {field.name: hints[field.name] for field in dataclasses.fields(owner)}
    return _types[owner]


def coerce(name: str, value: object, kind: Any) -> Any:
    """`value` as the annotated type, or an error that says what `name` accepts."""
    try:
        return _convert(value, kind)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{name} must be {describe(kind)}, not {value!r}.") from None


def coerce_fields(instance: Any, prefix: str) -> None:
    """Normalise a frozen dataclass in place, so that `10` and `"1e1"` give one key."""
    for name, kind in setting_types(type(instance)).items():
        value = coerce(f"{prefix}.{name}".lstrip("."), getattr(instance, name), kind)
        object.__setattr__(instance, name, value)


def as_list(value: object) -> list[Any]:
    """Items from a list, a lone value, or text such as `7,8` or `[7, 8]`."""
    if isinstance(value, str):
        return [item.strip("'\"") for item in re.findall(r"[^\s,;\[\]()]+", value)]
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return list(value)
    return [value]


def describe(kind: Any) -> str:
    """An annotated type in words."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return (
            f"{describe(arguments[0])} from {arguments[1].low:,.12g} to {arguments[1].high:,.12g}"
        )
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin in (typing.Union, types.UnionType):
        return ", or ".join(map(describe, arguments))
    if origin is tuple:
        return f"a list, each {describe(arguments[0])}"
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    return words.get(kind, "none")


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    word = str(value).strip().lower()
    if origin is Annotated:
        number = _convert(value, arguments[0])
        if arguments[1].low <= number <= arguments[1].high:
            return number
    elif origin is Literal:
        return arguments[arguments.index(word)]
    elif origin in (typing.Union, types.UnionType):
        for option in arguments:
            try:
                return _convert(value, option)
            except (ValueError, TypeError):
                continue
    elif origin is tuple:
        return tuple(_convert(item, arguments[0]) for item in as_list(value))
    elif kind is types.NoneType:
        if word in ("none", "null"):
            return None
    elif kind is bool:
        if word in ("true", "false"):
            return word == "true"
    elif kind in (int, float):
        if isinstance(value, numbers.Real | str) and not isinstance(value, bool):
            number = float(value)
            if math.isfinite(number) and (kind is float or number.is_integer()):
                return kind(number)
    elif kind is not str or isinstance(value, str):
        return value
    raise ValueError(value)
