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

_TEXT = re.compile(r"text/.*|.*(json|jsonl|jsonlines|json-seq|xml|yaml|csv|javascript|urlencoded)|")
_NEVER_TEXT = ("image/", "audio/", "video/", "font/", "application/pdf")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_ALWAYS_SHOWN = ("X-Next-Page", "X-Total-Count", "Retry-After")
_SHOWN_FOR_HEAD = ("Content-Type", "Content-Length", "ETag", "Last-Modified")
# These sign someone in, are about the transfer, or have a note of their own.
_NOT_SHOWN = re.compile(
    r"set-cookie2?|(proxy-)?authorization|link|location|date|vary|server|connection|cache-control"
    r"|content-(type|length|encoding)|transfer-encoding|access-control-.*",
    re.I,
)
_LONGEST_HEADER = 4000
# A model provider refuses the whole request over an image of another kind.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_COMPLAINT = 4000
_MOST_VALUES, _MOST_LEVELS = 100_000, 100


def failure(text: str) -> JSON:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def result_of(reply: Reply, declared: list[str], redact: Callable[[str], str]) -> JSON:
    """`declared` has the response headers that the description names."""
    response, content, status = reply.response, reply.content, reply.status
    media = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    notes = [redact(note) for note in _notes(response, declared)]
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
    elif _is_text(media, content):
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
    beside = {"type": "text", "text": "\n".join(notes), "_meta": {"kota/note": True}}
    return result | {"content": [block, beside] if notes else [block]}


def _is_text(media: str, content: bytes) -> bool:
    """No list of types is whole, and many services call every download an octet stream."""
    if _TEXT.fullmatch(media):
        return True
    if media.startswith(_NEVER_TEXT) or _CONTROL_BYTE.search(content):
        return False
    try:
        return bool(content.decode("utf-8"))
    except ValueError:
        return False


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


def _notes(response: httpx2.Response, declared: list[str]) -> Iterator[str]:
    headers = response.headers
    for link in (link for link in response.links.values() if "next" in link.get("rel", "").split()):
        yield f"Next page: {joined(str(response.url), link['url'])}"
    names = [*_ALWAYS_SHOWN, *(name for name in declared if name.isascii() and not _NOT_SHOWN.fullmatch(name))]
    names += _SHOWN_FOR_HEAD if response.request.method == "HEAD" else ()
    for name in {name.lower(): name for name in names}.values():
        if headers.get(name):
            yield f"{name}: {headers[name][:_LONGEST_HEADER]}"
    is_the_answer = response.has_redirect_location or headers.get("content-length", "0") == "0"
    if "location" in headers and (is_the_answer or "location" in map(str.lower, declared)):
        yield f"Location: {joined(str(response.url), headers['location'])}"
