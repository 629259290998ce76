"""The body of a request."""

import base64
import mimetypes
import os
from collections.abc import Iterator
from typing import Any

import httpx2

from kota_core import JSON, ToolError, encode_json
from kota_openapi._calling.styles import as_text, escaped, pairs

_REPEATED: JSON = {"style": "form", "explode": True, "media": None}

_Part = tuple[str | None, bytes, str | None]


def encoded(body: JSON, value: Any) -> tuple[str, bytes]:
    """The content's type, and the content."""
    if body["kind"] == "json":
        return body["media"], encode_json(value)
    if body["kind"] == "raw":
        _, content, media = _file("body", value, body["media"])
        return media or body["media"], content
    if not isinstance(value, dict):
        raise ToolError("body: expected an object, since it is sent as a form.")
    fields = [(name, item, body["encoding"].get(name, _REPEATED)) for name, item in value.items() if item is not None]
    if body["kind"] == "form":
        written = [
            pair
            for name, item, how in fields
            for pair in pairs(name, as_text(item) if "json" in str(how["media"]) else item, how)
        ]
        return body["media"], "&".join(f"{escaped(name)}={text}" for name, text in written).encode()
    parts = [(name, part) for name, item, how in fields for part in _parts(name, item, how, name in body["files"])]
    boundary = os.urandom(16).hex()
    headers = {"content-type": f"multipart/form-data; boundary={boundary}"}
    content = httpx2.Request("POST", "/", headers=headers, files=parts).read()
    return headers["content-type"], content or f"--{boundary}--\r\n".encode()


def _parts(name: str, value: Any, how: JSON, is_file: bool) -> Iterator[_Part]:
    media = how["media"] if isinstance(how["media"], str) and not {"*", ","} & set(how["media"]) else None
    if not is_file and (isinstance(value, dict) or "json" in str(media)):
        yield None, as_text(value).encode(), media or "application/json"
    elif is_file:
        yield from (_file(name, each, media) for each in (value if isinstance(value, list) else [value]))
    else:
        yield from ((None, text.encode(), media) for _, text in pairs(name, value, how, as_text))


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
