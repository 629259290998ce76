"""Checking JSON against a schema, and turning it into typed values and back. Imported on first use: it is slow to."""

import dataclasses
import datetime
import decimal
import itertools
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints, is_typeddict

import attrs
import cattrs
from cattrs.preconf.json import make_converter
from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from kota_core._base.errors import did_you_mean
from kota_core._base.json import JSON
from kota_core._typed.annotations import UNIONS, schema_of

T = TypeVar("T")

_MOST_PROBLEMS = 8
_KINDS = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_FORMATS: dict[str, tuple[type, Callable[[str], object], str]] = {
    "date": (datetime.date, datetime.date.fromisoformat, "a date like 2026-01-31"),
    "date-time": (datetime.datetime, datetime.datetime.fromisoformat, "a time like 2026-01-31T09:00:00Z"),
    "time": (datetime.time, datetime.time.fromisoformat, "a time of day like 09:00"),
    "uuid": (uuid.UUID, uuid.UUID, "a UUID"),
}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "minLength": "at least {} characters long",
    "maxLength": "at most {} characters long",
    "minItems": "with at least {} items",
    "maxItems": "with at most {} items",
    "minProperties": "with at least {} keys",
    "maxProperties": "with at most {} keys",
    "multipleOf": "a multiple of {}",
    "pattern": "matching {}",
}

_format_checker = FormatChecker(())
_converter = make_converter()


def _add_format(name: str, cls: type, parse: Callable[[str], object]) -> None:
    _format_checker.checks(name, ValueError)(lambda value: not isinstance(value, str) or parse(value) is not None)
    _converter.register_structure_hook(cls, lambda value, _: parse(value))
    _converter.register_unstructure_hook(cls, lambda value: value.isoformat() if name != "uuid" else str(value))


def _union_hook(union: Any) -> Callable[[Any, Any], Any]:
    """Structure a union as the first of its members whose schema fits."""
    options = [(option, _validator(schema_of(option))) for option in get_args(union)]

    def structure(value: Any, _: Any) -> Any:
        for option, validator in options:
            if validator.is_valid(value):
                return None if value is None else _converter.structure(value, option)
        raise ValueError("fits none of the allowed types")

    return structure


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (attrs.has(cls) or dataclasses.is_dataclass(cls) or is_typeddict(cls))


def _record_hook(cls: type) -> Callable[[Any, Any], Any]:
    """Structure a class's fields by their bare types: cattrs would hash `Annotated`, and the dicts in it."""
    hints = get_type_hints(cls)
    aliases = {field.name: field.alias for field in attrs.fields(cls)} if attrs.has(cls) else {}

    def structure(values: JSON, _: Any) -> Any:
        typed = {name: _converter.structure(value, hints.get(name, Any)) for name, value in values.items()}
        return cls(**{aliases.get(name, name): value for name, value in typed.items()})

    return structure


def _unstructure_record(record: Any) -> JSON:
    fields = attrs.fields(type(record)) if attrs.has(type(record)) else dataclasses.fields(record)
    return {field.name: _converter.unstructure(getattr(record, field.name)) for field in fields}


_converter.register_structure_hook_factory(_is_record, _record_hook)
_converter.register_unstructure_hook_func(lambda cls: _is_record(cls) and not is_typeddict(cls), _unstructure_record)
for _name, (_cls, _parse, _) in _FORMATS.items():
    _add_format(_name, _cls, _parse)
_converter.register_structure_hook(decimal.Decimal, lambda value, _: decimal.Decimal(str(value)))
_converter.register_unstructure_hook(decimal.Decimal, str)
_converter.register_structure_hook_func(lambda cls: cls is object, lambda value, _: value)
_converter.register_structure_hook_factory(lambda cls: get_origin(cls) in UNIONS, _union_hook)


def _validator(schema: JSON) -> Draft202012Validator:
    return Draft202012Validator(schema, format_checker=_format_checker)


class Mismatch(Exception):
    """Pairs of a field's path and what is wrong with it."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        super().__init__(" ".join(f"{path}: {problem}" if path else problem for path, problem in problems))
        self.problems = problems


class Reader:
    """Reads values of one schema. Raises `Mismatch`."""

    def __init__(self, schema: JSON, *, show_values: bool = True) -> None:
        self._validator = _validator(schema)
        self._show_values = show_values

    def check(self, value: Any) -> None:
        found = (problem for error in self._validator.iter_errors(value) for problem in self._explain(error))
        if problems := list(dict.fromkeys(itertools.islice(found, _MOST_PROBLEMS))):
            raise Mismatch(problems)

    def structure(self, value: Any, cls: type[T]) -> T:
        self.check(value)
        return convert(value, cls, "")

    def _explain(self, error: ValidationError) -> Iterator[tuple[str, str]]:
        schema, value, path = cast(JSON, error.schema), cast(Any, error.instance), list(error.absolute_path)
        properties = schema.get("properties", {})
        if error.validator == "required":
            for name in schema["required"]:
                if name not in value:
                    yield _path([*path, name]), f"is missing; expected {_describe(properties.get(name, {}))}."
        elif error.validator == "additionalProperties":
            for name in value:
                if name not in properties:
                    hint = did_you_mean(name, properties) or f" The fields are: {', '.join(properties) or 'none'}."
                    yield _path([*path, name[:80]]), f"no such field.{hint}"
        elif inner := [cause for cause in error.context or () if _is_about_contents(cause)]:
            for cause in inner:
                yield from self._explain(cause)
        else:
            shown = json.dumps(value, ensure_ascii=False)
            got = f", got {shown[:60]}{'…' * (len(shown) > 60)}" if self._show_values else ""
            yield _path(path), f"expected {_describe(schema)}{got}."


def _is_about_contents(cause: ValidationError) -> bool:
    """Whether a union's member took the value's type, and objects to something inside it."""
    return bool(cause.relative_path) or cause.validator in ("required", "additionalProperties")


def convert(value: Any, cls: type[T], name: str) -> T:
    """Structure a checked value. What can still fail is a class's own validator."""
    try:
        return _converter.structure(value, cls)
    except (cattrs.BaseValidationError, ValueError, TypeError, KeyError, ArithmeticError) as error:
        lines = cattrs.transform_error(error, name, lambda cause, _: str(cause.args[0] if cause.args else "is invalid"))
        pairs = [line.rpartition(" @ ") for line in lines]
        raise Mismatch([(path.lstrip("."), problem.rstrip(".") + ".") for problem, _, path in pairs]) from None


def unstructure(value: Any) -> Any:
    return _converter.unstructure(value)


def _path(steps: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def _describe(schema: JSON) -> str:
    if "enum" in schema:
        return "one of " + ", ".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    if "anyOf" in schema:
        kind = " or ".join(_describe(option) for option in schema["anyOf"])
    elif isinstance(schema.get("type"), list):
        kind = " or ".join(_KINDS[option] for option in schema["type"])
    elif schema.get("format") in _FORMATS:
        kind = _FORMATS[schema["format"]][2]
    elif schema.get("items"):
        kind = f"a list (each item {_describe(schema['items'])})"
    elif schema.get("properties"):
        kind = f"an object with {', '.join(schema['properties'])}"
    else:
        kind = _KINDS.get(str(schema.get("type")), "a value")
    return ", ".join([kind, *(words.format(schema[key]) for key, words in _BOUNDS.items() if key in schema)])
