"""Checking what a plugin hands over against the type that was asked for."""

import inspect
import types
from collections import abc
from functools import cache
from typing import Any, Union, get_args, get_origin

from kota_core._api.access import Rule
from kota_core._api.commands import Command
from kota_core._api.entries import Entry
from kota_core._api.filters import ToolFilter
from kota_core._api.sections import Section
from kota_core._api.sources import Source

# The gateway sorts, prints or calls these fields, far from the plugin that set them.
_FIELDS: dict[type, dict[str, Any]] = {
    Command: {"name": str, "help": str, "run": abc.Callable, "configure": abc.Callable | None, "when": str | None},
    Section: {"key": str, "read": abc.Callable, "cap": int | None, "order": int | float, "tool": str | None},
    Rule: {"source": str, "name": str, "selects": abc.Callable},
    ToolFilter: {"name": str, "order": int | float, "enforces": abc.Collection},
    Entry: {"name": str, "definition": dict, "handler": abc.Callable, "source": str},
}
# Any object with their members will do.
_BY_MEMBERS = (Source, ToolFilter)


def check_shape(value: object, expected: Any, place: str) -> None:
    """Raises a `TypeError` that begins with `place`."""
    if problem := _problem(value, expected):
        raise TypeError(f"{place}: expected {type_name(expected)}, but {problem}.")


def check_arguments(function: abc.Callable[..., object], names: tuple[str, ...], place: str) -> None:
    """Raises a `TypeError` if it cannot be called with these. Later, that would fail other plugins' calls."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*names)
    except TypeError as error:
        raise TypeError(f"{place}: expected a function of ({', '.join(names)}): {error}.") from None
    except ValueError:  # a built-in
        pass


def type_name(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return " | ".join(map(type_name, arguments))
    if isinstance(kind, list):
        return f"[{', '.join(map(type_name, kind))}]"
    if origin is not None and arguments:
        return f"{type_name(origin)}[{', '.join(map(type_name, arguments))}]"
    return {types.NoneType: "None", Ellipsis: "..."}.get(kind) or getattr(kind, "__name__", str(kind))


def _problem(value: object, expected: Any) -> str | None:
    origin, arguments = get_origin(expected) or expected, get_args(expected)
    got = f"got the class {value.__name__} itself" if isinstance(value, type) else f"got {type_name(type(value))}"
    if origin in (Union, types.UnionType):
        return got if all(_problem(value, option) for option in arguments) else None
    if origin is Any or not isinstance(origin, type):
        return None
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        if not isinstance(value, tuple | list) or len(value) != len(arguments):
            return got
        return next(filter(None, map(_problem, value, arguments)), None)
    if origin in _BY_MEMBERS or getattr(origin, "_is_protocol", False):
        if isinstance(value, type):
            return got
        if missing := [name for name in _members(origin) if not hasattr(value, name)]:
            return f"{got}, which has no {missing[0]}"
    elif not isinstance(value, origin):
        return got
    for name, kind in _FIELDS.get(origin, {}).items():
        if wrong := _problem(getattr(value, name), kind):
            return f"for its {name}, which is {type_name(kind)}, {wrong}"
    return None


@cache
def _members(cls: type) -> list[str]:
    names = [name for base in cls.__mro__ for name in (*vars(base), *inspect.get_annotations(base))]
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]
