"""JSON Schema from type annotations. Schemas are small and have no `$ref`, which many clients cannot follow."""

import dataclasses
import datetime
import enum
import types
import typing
from collections import abc
from pathlib import PurePath
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin, get_type_hints

import attrs

from kota_core._base.json import JSON
from kota_core._typed.constraints import keywords_of

REQUIRED = object()
Field = tuple[str, Any, Any]
"""A name, an annotation, and a default or `REQUIRED`."""

_SCALARS: dict[Any, JSON] = {
    Any: {},
    object: {},
    type(None): {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    datetime.datetime: {"type": "string", "format": "date-time"},
    datetime.date: {"type": "string", "format": "date"},
    datetime.time: {"type": "string", "format": "time"},
}
# By name, to spare start-up their imports.
_NAMED: dict[str, JSON] = {
    "uuid.UUID": {"type": "string", "format": "uuid"},
    "decimal.Decimal": {"anyOf": [{"type": "number"}, {"type": "string"}]},
}
UNIONS: tuple[Any, ...] = (Union, types.UnionType)
_ARRAYS = (list, tuple, set, frozenset, abc.Sequence, abc.Set)


def json_schema(annotation: Any) -> JSON:
    """The JSON Schema of a type. Raises `TypeError` for one that JSON cannot carry."""
    return schema_of(annotation)


def schema_of(annotation: Any, enclosing: tuple[type, ...] = ()) -> JSON:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        schema = schema_of(arguments[0], enclosing)
        for note in arguments[1:]:
            schema |= {"description": note} if isinstance(note, str) else note if isinstance(note, dict) else {}
            schema |= keywords_of(note, schema)
        return schema
    if origin in (Required, NotRequired):
        return schema_of(arguments[0], enclosing)
    if origin in _SCALARS:
        return dict(_SCALARS[origin])
    if origin in UNIONS:
        options = [schema_of(option, enclosing) for option in arguments]
        if all(option.keys() == {"type"} for option in options):
            return {"type": list(dict.fromkeys(option["type"] for option in options))}
        return {"anyOf": options}
    if origin is Literal:
        return _choice([value.value if isinstance(value, enum.Enum) else value for value in arguments])
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        items = [schema_of(item, enclosing) for item in arguments]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    if origin in _ARRAYS:
        return {"type": "array", "items": schema_of(arguments[0], enclosing) if arguments else {}}
    if origin in (dict, abc.Mapping):
        values = schema_of(arguments[1], enclosing) if arguments else {}
        return {"type": "object", "additionalProperties": values} if values else {"type": "object"}
    if inner := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        return {} if annotation in enclosing else schema_of(inner, (*enclosing, annotation))  # a NewType or an alias
    if isinstance(annotation, type) and (of_class := _schema_of_class(annotation, enclosing)):
        return of_class
    raise TypeError(f"{annotation!r} has no JSON form. Use scalars, lists, dicts, Literal, enums or attrs classes.")


def object_schema(fields: abc.Iterable[Field], enclosing: tuple[type, ...] = ()) -> JSON:
    properties, required = {}, []
    for name, annotation, default in fields:
        try:
            properties[name] = schema_of(annotation, enclosing)
        except TypeError as error:
            raise TypeError(f"{name}: {error}") from None
        if default is REQUIRED:
            required.append(name)
        elif isinstance(shown := getattr(default, "value", default), bool | int | float | str):
            properties[name]["default"] = shown
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required} if required else schema


def _schema_of_class(cls: type, enclosing: tuple[type, ...]) -> JSON | None:
    if issubclass(cls, enum.Enum):
        return _choice([member.value for member in cls])
    if issubclass(cls, PurePath):
        return {"type": "string"}
    if named := _NAMED.get(f"{cls.__module__}.{cls.__name__}"):
        return dict(named)
    if cls in enclosing:
        return {"type": "object"}
    if attrs.has(cls):
        defaults = {f.name: REQUIRED if f.default is attrs.NOTHING else f.default for f in attrs.fields(cls) if f.init}
    elif dataclasses.is_dataclass(cls):
        defaults = {
            f.name: REQUIRED if f.default is dataclasses.MISSING and f.default is f.default_factory else f.default
            for f in dataclasses.fields(cls)
            if f.init
        }
    elif typing.is_typeddict(cls):
        defaults = {name: REQUIRED if name in vars(cls)["__required_keys__"] else None for name in cls.__annotations__}
    else:
        return None
    hints = get_type_hints(cls, include_extras=True)
    return object_schema([(name, hints.get(name, Any), value) for name, value in defaults.items()], (*enclosing, cls))


def _choice(values: list[Any]) -> JSON:
    kinds = {type(value) for value in values}
    return {**(_SCALARS.get(kinds.pop(), {}) if len(kinds) == 1 else {}), "enum": values}
