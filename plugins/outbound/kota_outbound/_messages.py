"""What is sent, what comes back, and what is raised."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from kota_core import ToolError

_LONGEST_PLAIN_ERROR = 4096


class Request:
    """One attempt at a request. An `Auth` may change it. `form` is URL-encoded text; `content` is sent as it is."""

    def __init__(
        self,
        method: str,
        url: str,
        params: Mapping[str, Any],
        headers: dict[str, str],
        json: Any,
        form: str | None,
        content: str | bytes | None = None,
    ) -> None:
        self.method = method
        self.url = url
        self.params = params
        self.headers = headers
        self.json = json
        self.form = form
        self.content = content


class Reply:
    """An answer. An API's `judge` may correct its `status`, `message` and `retry_after`."""

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        body: Any,
        retry_after: float | None,
        content: bytes = b"",
        encoding: str = "utf-8",
    ) -> None:
        self.status = status
        self.headers = headers
        self.content = content
        self.json = body
        """Any JSON value; None if the answer is not JSON."""
        self.body: dict[str, Any] = body if isinstance(body, dict) else {}
        """The JSON object; empty if the answer has none."""
        self.is_json = body is not None or content.strip() == b"null"
        self.retry_after = retry_after
        self._encoding = encoding
        self.message = _message(self.body) if isinstance(body, dict) or status < 400 else self._plain_message()
        """The service's own words for an error."""

    @property
    def text(self) -> str:
        """The content, in the charset that the service names, or else in UTF-8."""
        return self.content.decode(self._encoding, "replace")

    def _plain_message(self) -> str:
        if self.is_json:
            return _message({"errors": self.json})
        text = " ".join(self.content[:_LONGEST_PLAIN_ERROR].decode(self._encoding, "replace").split())
        # A proxy's page is markup, and says no more than its status does.
        return _message({"error": text}) if text.isprintable() and not text.startswith("<") else ""


class ApiError(ToolError):
    """A request failed. `reply` is None if no answer came."""

    def __init__(self, message: str, reply: Reply | None = None) -> None:
        super().__init__(message)
        self.reply = reply
        self.status = reply.status if reply else None


Send = Callable[[Request], Reply]
Auth = Callable[[Request, Send], Reply]
"""Adds credentials to each attempt, and sends it."""


def segment(text: str, argument: str) -> str:
    """A user's text as one segment of a path, so that it cannot reach another endpoint."""
    if not text.strip(". ") or len(text) > 1024:
        raise ToolError(f"{argument}: {text[:40]!r} is not an id. Use one from a list.")
    return quote(text, safe="")


def _message(body: dict[str, Any]) -> str:
    found = body.get("error_description") or body.get("error") or body.get("errors") or body.get("message") or []
    parts = [part.get("message", "") if isinstance(part, dict) else part for part in _listed(found)]
    return "; ".join(dict.fromkeys(map(str, parts)))[:400].rstrip(".")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
