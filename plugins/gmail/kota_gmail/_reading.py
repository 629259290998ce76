"""Text from Gmail's tree of message parts."""

import base64
import re
from collections.abc import Callable, Iterator
from email import policy
from email.message import Message
from html.parser import HTMLParser

from kota_core import JSON

_BLOCKS = {"br", "p", "div", "tr", "li", "table", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = {"script", "style", "title"}


def header_of(part: JSON, name: str) -> str | None:
    """Gmail decodes most headers, but not all."""
    values = [header.get("value", "") for header in part.get("headers", ()) if header["name"].lower() == name.lower()]
    return str(policy.default.header_factory("Subject", values[0])) if values else None


def text_of(part: JSON, fetch: Callable[[str], JSON]) -> str:
    """`fetch` gets a body that Gmail keeps apart for its size."""
    kind, children = part.get("mimeType", ""), part.get("parts", [])
    if part.get("filename"):
        return ""
    if kind == "multipart/alternative":
        plain_first = sorted(children, key=lambda child: child.get("mimeType") != "text/plain")
        return next(filter(None, (text_of(child, fetch) for child in plain_first)), "")
    if kind not in ("text/plain", "text/html"):
        return "\n\n".join(filter(None, (text_of(child, fetch) for child in children)))
    body = part.get("body", {})
    data = (fetch(body["attachmentId"]) if "attachmentId" in body else body).get("data", "")
    text = _decode(base64.urlsafe_b64decode(data + "=="), header_of(part, "Content-Type") or kind)
    return (_HtmlText().read(text) if kind == "text/html" else text.replace("\r\n", "\n")).strip()


def attachments_of(payload: JSON) -> list[JSON]:
    files = (part for part in _walk(payload) if part.get("filename"))
    return [{"name": file["filename"], "bytes": file.get("body", {}).get("size", 0)} for file in files]


def _walk(part: JSON) -> Iterator[JSON]:
    yield part
    for child in part.get("parts", ()):
        yield from _walk(child)


def _decode(data: bytes, content_type: str) -> str:
    """Gmail often converts a body to UTF-8 and leaves its header alone, so valid UTF-8 comes first."""
    declared = Message()
    declared["Content-Type"] = content_type
    charset = declared.get_content_charset("utf-8")
    # Such encodings as ISO-2022-JP pass for ASCII.
    for candidate in (charset,) if data.isascii() else ("utf-8", charset):
        try:
            return data.decode(candidate)
        except (ValueError, LookupError):
            continue
    return data.decode("utf-8", "replace")


class _HtmlText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._is_unseen = False
        self._link: str | None = None

    def read(self, html: str) -> str:
        self.feed(html)
        self.close()
        lines = (" ".join(line.split()) for line in "".join(self._pieces).split("\n"))
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_unseen = tag in _UNSEEN
        self._pieces.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")
        if tag == "a":
            self._link = dict(attrs).get("href")

    def handle_endtag(self, tag: str) -> None:
        self._is_unseen = False
        self._pieces.append("\n" if tag in _BLOCKS else f" ({self._link})" if tag == "a" and self._link else "")

    def handle_data(self, data: str) -> None:
        if not self._is_unseen:
            self._pieces.append(re.sub(r"\s+", " ", data))
