"""A response as a tool's result."""

import base64
import codecs
import contextlib
import re
from collections.abc import Callable, Iterator

import httpx2

from kota_core import JSON, decode_json, has_more_values
from kota_openapi._addresses import joined
from kota_openapi._calling.service import SAFE_METHODS, UNCERTAIN, Reply

_TEXT = re.compile(r"text/.*|.*(json|xml|yaml|javascript|urlencoded)|")
# A model provider refuses the whole request over an image of another kind.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_COMPLAINT = 4000
_MOST_VALUES, _MOST_LEVELS = 100_000, 100


def failure(text: str) -> JSON:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def result_of(reply: Reply, redact: Callable[[str], str]) -> JSON:
    response, content, status = reply.response, reply.content, reply.status
    media = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    notes = [redact(note) for note in _notes(response)]
    notes += [redact(reply.problem)] if reply.problem else []
    is_safe = response.request.method in SAFE_METHODS
    is_misdirected = response.has_redirect_location and response.status_code != 303 and not is_safe
    # A write that the service has taken is no failure for want of its reply, or it would be made again.
    if response.is_error or is_misdirected or (reply.problem and is_safe):
        said = redact(_text(response, content)).strip()[:_LONGEST_COMPLAINT]
        notes += [UNCERTAIN] if (response.is_server_error and not is_safe) or is_misdirected else []
        return failure("\n".join([f"{status}: {said}" if said else status, *notes]))
    result: JSON = {}
    if not content or response.has_redirect_location:
        block: JSON = {"type": "text", "text": status}
    elif _TEXT.fullmatch(media):
        block = {"type": "text", "text": redact(_text(response, content))}
        # Some clients show only the structured content, and would lose the notes.
        if media.endswith("json") and not notes and block["text"].lstrip().startswith("{"):
            with contextlib.suppress(ValueError):
                result = _structured(block["text"].encode())
    elif media in _IMAGES or media.startswith("audio/"):
        block = {"type": media.partition("/")[0], "data": base64.b64encode(content).decode(), "mimeType": media}
    else:
        uri = redact(str(response.url.copy_with(query=None, userinfo=b"")))
        block = {
            "type": "resource",
            "resource": {"uri": uri, "mimeType": media, "blob": base64.b64encode(content).decode()},
        }
    return result | {"content": [block, *([{"type": "text", "text": "\n".join(notes)}] if notes else [])]}


def _structured(data: bytes) -> JSON:
    """Past these bounds the text alone is the result: its values would keep every other caller waiting."""
    if has_more_values(data, _MOST_VALUES):
        return {}
    level = [value := decode_json(data)]
    for _ in range(_MOST_LEVELS):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [item for items in inside for item in items if isinstance(item, dict | list)]):
            return {"structuredContent": value}
    return {}


def _text(response: httpx2.Response, content: bytes) -> str:
    with contextlib.suppress(LookupError, ValueError):  # Python has codecs that are no character sets
        if (charset := codecs.lookup(response.encoding or "utf-8").name) != "punycode":  # which takes quadratic time
            return content.decode(charset, "replace")
    return content.decode("utf-8", "replace")


def _notes(response: httpx2.Response) -> Iterator[str]:
    headers = response.headers
    for link in (link for link in response.links.values() if "next" in link.get("rel", "").split()):
        yield f"Next page: {joined(str(response.url), link['url'])}"
    for name in ("X-Next-Page", "Retry-After"):
        if headers.get(name):
            yield f"{name}: {headers[name]}"
    if "location" in headers and (response.has_redirect_location or headers.get("content-length", "0") == "0"):
        yield f"Location: {joined(str(response.url), headers['location'])}"
