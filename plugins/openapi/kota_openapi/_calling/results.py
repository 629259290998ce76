"""A response as a tool's result."""

import base64
import contextlib
import re
from collections.abc import Callable, Iterator
from urllib.parse import urljoin

import httpx2

from kota_core import JSON, decode_json
from kota_openapi._calling.service import SAFE_METHODS, UNCERTAIN

_TEXT = re.compile(r"text/.*|.*(json|xml|yaml|javascript|urlencoded)|")
# A model provider refuses the whole request over an image of another kind.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_COMPLAINT = 4000


def failure(text: str) -> JSON:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def result_of(response: httpx2.Response, content: bytes, redact: Callable[[str], str]) -> JSON:
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    media = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    notes = [redact(note) for note in _notes(response)]
    is_safe = response.request.method in SAFE_METHODS
    if response.is_error or (response.has_redirect_location and response.status_code != 303 and not is_safe):
        said = redact(_text(response, content)).strip()[:_LONGEST_COMPLAINT]
        notes += [UNCERTAIN] if response.is_server_error and not is_safe else []
        return failure("\n".join([f"{status}: {said}" if said else status, *notes]))
    result: JSON = {}
    if not content or response.has_redirect_location:
        block: JSON = {"type": "text", "text": status}
    elif _TEXT.fullmatch(media):
        block = {"type": "text", "text": redact(_text(response, content))}
        # Some clients show only the structured content, and would lose the notes.
        if media.endswith("json") and not notes and block["text"].lstrip().startswith("{"):
            with contextlib.suppress(ValueError):
                result["structuredContent"] = decode_json(block["text"].encode())
    elif media in _IMAGES or media.startswith("audio/"):
        block = {"type": media.partition("/")[0], "data": base64.b64encode(content).decode(), "mimeType": media}
    else:
        uri = redact(str(response.url.copy_with(query=None, userinfo=b"")))
        block = {
            "type": "resource",
            "resource": {"uri": uri, "mimeType": media, "blob": base64.b64encode(content).decode()},
        }
    return result | {"content": [block, *([{"type": "text", "text": "\n".join(notes)}] if notes else [])]}


def _text(response: httpx2.Response, content: bytes) -> str:
    return content.decode(response.encoding or "utf-8", "replace")


def _notes(response: httpx2.Response) -> Iterator[str]:
    headers = response.headers
    for link in (link for link in response.links.values() if "next" in link.get("rel", "").split()):
        yield f"Next page: {urljoin(str(response.url), link['url'])}"
    for name in ("X-Next-Page", "Retry-After"):
        if headers.get(name):
            yield f"{name}: {headers[name]}"
    if "location" in headers and (response.has_redirect_location or headers.get("content-length", "0") == "0"):
        yield f"Location: {urljoin(str(response.url), headers['location'])}"
