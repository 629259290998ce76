"""The body of a request."""

import base64
import mimetypes
import os
from collections.abc import Iterator
from typing import Any

import httpx2

from kota_core import JSON, ToolError, encode_json
from kota_openapi._calling.styles import as_text, escaped, escaping, pairs

_JSON_TYPES = {dict: "object", list: "array", str: "string"}

_Part = tuple[str | None, bytes, str | None]


def chosen_way(ways: list[JSON], value: Any, media: Any) -> JSON:
    """The one that the caller has named, or else the first that suits the value."""
    if media is not None and not (ways := [way for way in ways if way["media"] == media]):
        raise ToolError(f"contentType: {media} is not among the types that this operation takes.")
    kind = next((name for cls, name in _JSON_TYPES.items() if isinstance(value, cls)), None)
    fitting = [way for way in ways if not way["takes"] or kind in way["takes"]] or ways
    names = set(value) if isinstance(value, dict) else set()
    return max(fitting, key=lambda way: len(names.intersection(way["fields"] or names)))


def encoded(way: JSON, value: Any) -> tuple[str, bytes]:
    """The content's type, and the content."""
    if way["kind"] == "json" or (way["kind"] == "yaml" and not isinstance(value, str)):
        return way["media"], encode_json(value)
    if way["kind"] in ("raw", "yaml"):
        _, content, media = _file("body", value, way["media"])
        return media or way["media"], content
    if way["kind"] == "form":
        return way["media"], "&".join(f"{escaped(name)}={text}" for name, text in form_pairs(way, value)).encode()
    fields = _fields(way, value)
    parts = [part for name, item, how in fields for part in _parts(name, item, how, name in way["files"])]
    boundary = os.urandom(16).hex()
    headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
    content = httpx2.Request("POST", "/", headers=headers, files=parts).read()
    return headers["content-type"], content or f"--{boundary}--\r\n".encode()


def form_pairs(way: JSON, value: Any) -> Iterator[tuple[str, str]]:
    """Only a style spreads an object. Without one it is JSON."""
    for name, item, how in _fields(way, value):
        if "style" in how:
            yield from pairs(name, item, how, escaping(how))
        else:
            yield from ((name, escaped(each)) for each in _repeated(item, how))


def _fields(way: JSON, value: Any) -> list[tuple[str, Any, JSON]]:
    if not isinstance(value, dict):
        raise ToolError("body: expected an object, since it is sent as a form.")
    return [(name, item, way["encoding"].get(name, {})) for name, item in value.items() if item is not None]


def _repeated(value: Any, how: JSON) -> list[Any]:
    return value if isinstance(value, list) and "json" not in str(how.get("media")) else [value]


def _parts(name: str, value: Any, how: JSON, is_file: bool) -> Iterator[tuple[str, _Part]]:
    media = how["media"] if isinstance(how.get("media"), str) and not {"*", ","} & set(how["media"]) else None
    if is_file:
        yield from ((name, _file(name, each, media)) for each in (value if isinstance(value, list) else [value]))
    elif "style" in how:
        yield from ((key, (None, text.encode(), None)) for key, text in pairs(name, value, how, as_text))
    else:
        for each in _repeated(value, how):
            implied = "application/json" if isinstance(each, dict | list) else None
            yield name, (None, as_text(each).encode(), media or implied)


def _file(name: str, value: Any, media: str | None) -> _Part:
    given = value if isinstance(value, dict) else {"text": value}
    if not all(isinstance(each, str) for each in given.values()) or ("text" in given) == ("base64" in given):
        raise ToolError(f"{name}: expected the file's text, or an object with filename and either text or base64.")
    try:
        packed = "".join(given.get("base64", "").split())
        content = given["text"].encode() if "text" in given else base64.b64decode(packed, validate=True)
    except ValueError:
        raise ToolError(f"{name}: is not valid {'text' if 'text' in given else 'base64'}.") from None
    filename = given.get("filename") or name
    media = given.get("contentType") or media or mimetypes.guess_type(filename)[0] or "application/octet-stream"
    if not (media.isascii() and media.isprintable()):
        raise ToolError(f"{name}.contentType: expected a media type, such as image/png.")
    return filename, content, media
