"""The constraint objects of pydantic, annotated-types and msgspec, as JSON Schema. None of the three is imported."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

from kota_core._base.json import JSON

_LIBRARIES = ("pydantic", "annotated_types", "msgspec")
_NUMBERS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_NUMBERS |= {"multiple_of": "multipleOf"}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
_WORDS = ("description", "title", "examples")
# They ask for nothing that KOTA does not do anyway, or say something only to people.
_HARMLESS = {"strict", "fail_fast", "allow_inf_nan", "union_mode", "unit", "documentation", "extra"}
_OF_FIELD = (*_WORDS, "alias", "validation_alias", "json_schema_extra")
_OF_META = (*_NUMBERS, *_WORDS, "pattern", "min_length", "max_length", "tz", "extra_json_schema")


def is_field(value: Any) -> bool:
    """Whether this is what pydantic's `Field()` returns."""
    return any(cls.__name__ == "FieldInfo" and cls.__module__.startswith("pydantic") for cls in type(value).__mro__)


def unpack_field(field: Any) -> Callable[[], Any] | None:
    """What makes the default of a `Field()`; None if it has none."""
    return None if field.is_required() else lambda: field.get_default(call_default_factory=True)


def keywords_of(note: Any, schema: JSON) -> JSON:
    """What a note in `Annotated` adds to a schema. Raises `TypeError` for a constraint that KOTA could not enforce."""
    keywords: JSON = {}
    for name, value in _settings(note):
        if name in _NUMBERS and type(value) in (int, float):
            keywords[_NUMBERS[name]] = value
        elif name in ("min_length", "max_length") and (kinds := _kinds(schema) & _SIZES.keys()):
            keywords |= {name[:3] + _SIZES[kind]: value for kind in sorted(kinds)}
        elif name == "pattern":
            keywords[name] = value.pattern if isinstance(value, re.Pattern) else value
        elif name in _WORDS:
            keywords[name] = value
        elif name in ("json_schema_extra", "extra_json_schema") and isinstance(value, dict):
            keywords |= value
        elif name not in _HARMLESS:
            raise TypeError(
                f"KOTA cannot enforce {name} of {type(note).__name__} on this type. Check it in the function instead."
            )
    return keywords


def _settings(note: Any) -> Iterator[tuple[str, Any]]:
    if not any(cls.__module__.partition(".")[0] in _LIBRARIES for cls in type(note).__mro__):
        return
    names: Any = _OF_META
    if is_field(note):
        names = _OF_FIELD
        for inner in note.metadata:
            yield from _settings(inner)
    elif dataclasses.is_dataclass(note):
        names = [field.name for field in dataclasses.fields(note)]
    elif not type(note).__module__.startswith("msgspec"):
        names = getattr(note, "__dict__", None) or ["__class__"]
    yield from ((name, value) for name in names if (value := getattr(note, name)) is not None)


def _kinds(schema: JSON) -> set[str]:
    declared = schema.get("type", [])
    inner = {kind for option in schema.get("anyOf", ()) for kind in _kinds(option)}
    return inner | ({declared} if isinstance(declared, str) else set(declared))
