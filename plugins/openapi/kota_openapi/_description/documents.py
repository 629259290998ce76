"""Parsed files, and the references between them."""

import posixpath
import re
from typing import Any
from urllib.parse import unquote, urljoin

import yaml12

from kota_core import JSON, decode_json
from kota_openapi._description.sources import Sources, Unusable
from kota_openapi._entry import is_url

_BEGINS_AS_JSON = re.compile(r'\s*(//|/\*|\{\s*["/])')
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|//[^\n\r]*|/\*.*?(?:\*/|\Z)', re.S)


def table(value: Any) -> JSON:
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class Documents:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.root = table(_parse(sources.read("")))
        self._files: dict[str, Any] = {"": self.root}

    def resolve(self, node: Any) -> JSON:
        """What a chain of references ends in. Keys beside a reference win."""
        node, seen = table(node), set()
        while isinstance(reference := node.get("$ref"), str):
            if reference in seen:
                raise Unusable(f"{reference} refers to itself")
            seen.add(reference)
            node = table(self.target(reference)) | {key: value for key, value in node.items() if key != "$ref"}
        return table(node)

    def target(self, reference: str) -> Any:
        name, _, pointer = reference.partition("#")
        node = self._file(name)
        if pointer and not pointer.startswith("/"):
            node = _anchored(node, pointer)
        for step in unquote(pointer).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            is_index = isinstance(node, list) and step.isdecimal() and int(step) < len(node)
            node = node[int(step)] if is_index else table(node).get(step)
        if node is None:
            raise Unusable(f"{reference} leads nowhere")
        return node

    def _file(self, name: str) -> Any:
        if name not in self._files:
            try:
                self._files[name] = _parse(self._sources.read(name))
                _rebase(self._files[name], name)
            except Unusable as error:
                self._files[name] = error
        if isinstance(self._files[name], Unusable):
            raise Unusable(str(self._files[name]))
        return self._files[name]


def _parse(data: bytes) -> Any:
    try:
        return decode_json(data)
    except ValueError:
        try:
            return _as_json(yaml12.parse_yaml(_without_json_comments(data.decode("utf-8-sig"))))
        except (ValueError, RecursionError) as error:
            raise Unusable(f"it is neither JSON nor YAML in UTF-8: {str(error)[:200]}") from None


def _without_json_comments(text: str) -> str:
    """YAML reads JSON with trailing commas, but would take a comment for a part of the next key."""
    if not _BEGINS_AS_JSON.match(text):
        return text
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def _as_json(node: Any) -> Any:
    """Keys as text, with tags dropped and `<<` merged: that is not in YAML 1.2, but people write it."""
    if isinstance(node, yaml12.Yaml):
        return _as_json(node.value)
    if isinstance(node, list):
        return [_as_json(item) for item in node]
    if not isinstance(node, dict):
        return node
    own = {str(key): _as_json(value) for key, value in node.items()}
    merged = own.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        own = table(other) | own
    return own


def _rebase(node: Any, name: str) -> None:
    """Make the references in the file `name` read as if they stood in the description itself."""
    if isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        file, _, pointer = reference.partition("#")
        if not file or is_url(name) or is_url(file) or file.startswith("//"):
            file = urljoin(name, file)
        else:
            file = posixpath.normpath(posixpath.join(posixpath.dirname(name), file))
        node["$ref"] = f"{file}#{pointer}"
    for child in node.values() if isinstance(node, dict) else listed(node):
        _rebase(child, name)


def _anchored(node: Any, anchor: str) -> Any:
    if table(node).get("$anchor") == anchor:
        return node
    children = node.values() if isinstance(node, dict) else listed(node)
    return next(filter(None, (_anchored(child, anchor) for child in children)), None)
