"""`key=value` words as a tool's arguments, typed by its schema."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kota_core import JSON, KotaError, TextFile, did_you_mean

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "null": (type(None),),
    "object": (dict,),
    "array": (list,),
}
_MOST_LEVELS = 8
_ALIKE = 0.75


class WrongWords(KotaError):
    """The command line is at fault, and nothing was run."""


def is_assignment(word: str) -> bool:
    return "=" in word and not word.lstrip("\ufeff \n\t").startswith(("{", "[", '"'))


def arguments_of(words: list[str], schema: JSON) -> JSON:
    """A word is a JSON object, `-` for one on stdin, `key=value`, `key=@file`, or `key:=JSON`."""
    arguments: JSON = {}
    assigned: set[str] = set()
    for word in words:
        if not is_assignment(word):
            arguments |= _json_object(sys.stdin.read() if word == "-" else word)
            continue
        key, _, text = word.partition("=")
        name, text = key.removesuffix(":"), _content(text)
        options = list(options_of(_property(schema, name), schema))
        value = _json(text, name) if key != name else _typed(text, options, schema, name)
        if name in assigned and not (isinstance(value, list) and isinstance(arguments[name], list)):
            raise WrongWords(f"{name}: is given twice. Keep one.")
        arguments[name] = arguments[name] + value if name in assigned else value
        assigned.add(name)
    return arguments


def options_of(schema: Any, root: JSON, level: int = 0) -> Iterator[JSON]:
    """The plain schemas that a value may fit, through references and unions."""
    if not isinstance(schema, dict) or level > _MOST_LEVELS:
        return
    inner = [each for key in ("anyOf", "oneOf", "allOf") for each in _listed(schema.get(key))]
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#/"):
        target: Any = root
        for step in reference[2:].split("/"):
            target = target.get(step) if isinstance(target, dict) else None
        inner.append(target)
    yield schema
    for each in inner:
        yield from options_of(each, root, level + 1)


def types_of(options: list[JSON]) -> list[str]:
    return list(dict.fromkeys(str(kind) for option in options for kind in _listed(option.get("type"))))


def choices_of(options: list[JSON]) -> list[Any]:
    return [each for option in options for each in (_listed(option.get("enum")) or _listed(option.get("const")))]


def properties_of(schema: JSON) -> JSON:
    found = (option.get("properties") for option in options_of(schema, schema))
    return {name: each for properties in found if isinstance(properties, dict) for name, each in properties.items()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _property(schema: JSON, name: str) -> Any:
    import difflib

    if name in (properties := properties_of(schema)):
        return properties[name]
    others, hint = schema.get("additionalProperties"), did_you_mean(name, properties)
    # A server may ignore what it does not know, so a likely slip is refused here.
    is_slip = others is None and difflib.get_close_matches(name, properties, 1, _ALIKE)
    if others is False or is_slip:
        raise WrongWords(f"{name}: no such argument.{hint or ' `--help` after the name of the tool lists them.'}")
    return others


def _content(text: str) -> str:
    if not text.startswith("@") or text.startswith("@@"):
        return text.removeprefix("@")
    content = sys.stdin.read() if text == "@-" else TextFile(Path(text[1:]).expanduser()).read_text()
    if content is None:
        raise WrongWords(f"{text[1:]}: no such file. For text that begins with @, write @{text}.")
    return content


def _typed(text: str, options: list[JSON], root: JSON, name: str) -> Any:
    kinds = types_of(options)
    if text in choices_of(options):
        return text
    try:
        parsed = _json(text, name)
    except WrongWords:
        parsed = text
    if "string" in kinds and not (isinstance(parsed, list) and "array" in kinds):
        return text
    if not kinds or any(type(parsed) in _JSON_TYPES.get(kind, ()) for kind in kinds):
        return parsed
    if "boolean" in kinds and text.strip().lower() in _TRUTH:
        return _TRUTH[text.strip().lower()]
    if "array" in kinds and not (text.lstrip().startswith("[") and parsed is text):
        items = [each for option in options for each in options_of(option.get("items"), root)]
        return [_typed(text, items, root, name)]
    raise WrongWords(f"{name}: expected {' or '.join(kinds)}, and got {text[:60]!r}. Write a list or object as JSON.")


def _json(text: str, name: str) -> Any:
    def finite(number: str) -> float:
        if not math.isfinite(value := float(number)):  # it would be sent as null
            raise ValueError(f"{number[:60]} is no finite number")
        return value

    try:
        return json.loads(text.lstrip("\ufeff"), parse_constant=finite, parse_float=finite)
    except (ValueError, RecursionError) as error:
        raise WrongWords(f"{name}: not valid JSON ({error}).") from None


def _json_object(text: str) -> JSON:
    advice = """Write key=value, or quote an object like '{"key": "value"}'"""
    try:
        value = _json(text, "JSON")
    except WrongWords as error:
        raise WrongWords(f"{error} {advice}") from None
    if not isinstance(value, dict):
        raise WrongWords(f"JSON: expected a JSON object. {advice}")
    return value
