"""A typed function as something that a client can call."""

import asyncio
import importlib
import inspect
import re
from collections.abc import Callable
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, get_type_hints

from kota_core._call import Call
from kota_core._errors import ToolError
from kota_core._json import JSON, encode_json
from kota_core._tools.schema import REQUIRED, object_schema

if TYPE_CHECKING:
    from kota_core._tools.arguments import Reader

_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:(?:[ \t]+.*)?(?:\n|\Z))+)", re.M)
_ARG = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.M)
_imported: dict[str, ModuleType] = {}


class RawResult(dict[str, Any]):
    """A tool's result in wire form, sent as it is: for images, several blocks, or another tool's result."""


async def import_off_loop(name: str) -> ModuleType:
    """Import a heavy module on a thread, so that other calls go on meanwhile."""
    if name not in _imported:
        _imported[name] = await asyncio.to_thread(importlib.import_module, name)
    return _imported[name]


class TypedFunction:
    """Knows a function's description and schema, and makes its keyword arguments from a call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.description, documented = _split_docstring(inspect.getdoc(function) or "")
        hints, bare_hints = get_type_hints(function, include_extras=True), get_type_hints(function)
        self._types: dict[str, Any] = {}
        self._call_parameters = []
        fields = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{name}: a client passes arguments by name, so use a plain parameter.")
            if hints.get(name) is Call:
                self._call_parameters.append(name)
                continue
            self._types[name] = bare_hints.get(name, Any)
            default = REQUIRED if parameter.default is parameter.empty else parameter.default
            fields.append((name, hints.get(name, Any), default))
        self.schema = object_schema(fields)
        for name in documented.keys() & self._types.keys():
            self.schema["properties"][name].setdefault("description", documented[name])

    @cached_property
    def _reader(self) -> "Reader":
        from kota_core._tools.arguments import Reader

        return Reader(self.schema)

    async def keywords(self, call: Call, given: JSON) -> JSON:
        """Raises a `ToolError` that names each wrong field and what it expects."""
        arguments = await import_off_loop("kota_core._tools.arguments")
        try:
            self._reader.check(given)
            typed = {name: arguments.convert(value, self._types[name], name) for name, value in given.items()}
        except arguments.Mismatch as mismatch:
            raise ToolError(f"Wrong arguments for {call.entry.name}. {mismatch}") from None
        return typed | dict.fromkeys(self._call_parameters, call)


async def to_json(value: Any) -> Any:
    return (await import_off_loop("kota_core._tools.arguments")).unstructure(value)


async def tool_result(value: Any) -> JSON:
    if isinstance(value, RawResult):
        return dict(value)
    plain = await to_json(value)
    structured = plain if isinstance(plain, dict) else {"result": plain}
    return {"content": [{"type": "text", "text": encode_json(structured).decode()}], "structuredContent": structured}


def _split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The description, and what a Google-style `Args:` section says of each parameter."""
    section = _ARGS_SECTION.search(docstring)
    if section is None:
        return docstring, {}
    documented = {name: " ".join(text.split()) for _, name, text in _ARG.findall(section[1])}
    return (docstring[: section.start()] + docstring[section.end() :]).strip(), documented
