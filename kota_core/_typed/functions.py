"""A typed function as something that a client can call."""

import asyncio
import inspect
import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from kota_core._api.call import Call
from kota_core._base.errors import ToolError
from kota_core._base.imports import import_off_loop
from kota_core._base.json import JSON, encode_json
from kota_core._typed.annotations import REQUIRED, object_schema
from kota_core._typed.constraints import is_field, unpack_field
from kota_core._typed.sizes import Sizes

if TYPE_CHECKING:
    from kota_core._typed.arguments import Reader

# Checking more than this against a schema would hold up the event loop.
_FEW_ITEMS = 200
_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:(?:[ \t]+.*)?(?:\n|\Z))+)", re.M)
_ARG = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.M)


class RawResult(dict[str, Any]):
    """A tool's result in wire form, sent as it is: for images, several blocks, or another tool's result."""


class TypedFunction:
    """Knows a function's description and schema, and makes its keyword arguments from a call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.description, documented = _split_docstring(inspect.getdoc(function) or "")
        hints, bare_hints = get_type_hints(function, include_extras=True), get_type_hints(function)
        self._types: dict[str, Any] = {}
        self._call_parameters = []
        self._defaults: dict[str, Callable[[], Any]] = {}
        fields = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{name}: a client passes arguments by name, so use a plain parameter.")
            if hints.get(name) is Call:
                self._call_parameters.append(name)
                continue
            self._types[name] = bare_hints.get(name, Any)
            hint, default = (
                hints.get(name, Any),
                REQUIRED if parameter.default is parameter.empty else parameter.default,
            )
            if is_field(default):  # as in `count: int = Field(3, le=5)`
                hint, make = Annotated[hint, default], unpack_field(default)
                self._defaults |= {name: make} if make else {}
                default = make() if make else REQUIRED
            fields.append((name, hint, default))
        self.schema = object_schema(fields)
        for name in documented.keys() & self._types.keys():
            self.schema["properties"][name].setdefault("description", documented[name])

    @cached_property
    def _reader(self) -> "Reader":
        from kota_core._typed.arguments import Reader

        return Reader(self.schema)

    async def keywords(self, call: Call) -> JSON:
        """Raises a `ToolError` that names each wrong field and what it expects."""
        arguments = await import_off_loop("kota_core._typed.arguments")
        given = call.own_arguments(self._types) if call.method != "resources/read" else {}
        sizes = Sizes(call.gateway.process.settings.max_argument_characters)

        def read() -> JSON:
            self._reader.check(given)
            return {name: arguments.convert(value, self._types[name], name) for name, value in given.items()}

        try:
            given = sizes.admit(given, self.schema["properties"])
            typed = read() if sizes.items <= _FEW_ITEMS else await asyncio.to_thread(read)
        except (arguments.Mismatch, ToolError) as mismatch:
            raise ToolError(f"Wrong arguments for {call.entry.name}. {mismatch}") from None
        defaults = {name: make() for name, make in self._defaults.items()}
        return defaults | typed | dict.fromkeys(self._call_parameters, call)


async def to_json(value: Any) -> Any:
    return (await import_off_loop("kota_core._typed.arguments")).unstructure(value)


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
