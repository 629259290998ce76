"""Asking through ntfy. A message's buttons publish a code to a second topic, which KOTA reads. So it opens no port."""

import re
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote, urlsplit

from attrs import field, frozen

from kota_core import JSON, KotaError, decode_json, http_client_options, is_loopback

if TYPE_CHECKING:
    import httpx2

MOST_MESSAGE_BYTES = 3500
"""Of a message as JSON. ntfy takes 4,096 for its text."""
_ANSWERS = "-answers"
_NAME = re.compile(rf"[-_A-Za-z0-9]{{1,{64 - len(_ANSWERS)}}}")
_SECONDS = 10
# It sends a keep-alive every 45 seconds.
_SILENT_SECONDS = 120


@frozen
class Topic:
    server: str
    name: str = field(repr=False)
    auth: tuple[str, str] | None = field(repr=False)

    @classmethod
    def of(cls, url: str) -> Self:
        """Raises a `ValueError` that does not quote it."""
        try:
            parts = urlsplit(url)
            above, _, name = parts.path.rstrip("/").rpartition("/")
            is_whole = bool(parts.hostname) and parts.port != 0 and not parts.query and bool(_NAME.fullmatch(name))
        except ValueError:
            is_whole = False
        if not is_whole or parts.scheme not in ("http", "https"):
            raise ValueError(
                "expected a topic's URL, like https://ntfy.sh/TOPIC. A topic has up to 56 letters, digits, - and _."
            )
        if parts.scheme == "http" and not is_loopback(parts.hostname):
            raise ValueError("anyone on the way could read the codes that approve a call. Use https.")
        auth = (unquote(parts.username or ""), unquote(parts.password or "")) if "@" in parts.netloc else None
        return cls(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{above}", name, auth)

    @property
    def answers_url(self) -> str:
        return f"{self.server}/{self.name}{_ANSWERS}"


def _client(topic: Topic, environ: Mapping[str, str]) -> "httpx2.AsyncClient":
    import httpx2

    return httpx2.AsyncClient(auth=topic.auth, timeout=_SECONDS, **http_client_options(environ))


async def publish(topic: Topic, environ: Mapping[str, str], title: str, text: str, codes: Mapping[str, str]) -> None:
    """`codes` are by the labels of their buttons."""
    import httpx2

    buttons = [
        {"action": "http", "label": label, "url": topic.answers_url, "method": "POST", "body": code, "clear": True}
        for label, code in codes.items()
    ]
    message = {"topic": topic.name, "title": title, "message": text, "priority": 4, "actions": buttons}
    try:
        async with _client(topic, environ) as client:
            _check(topic, (await client.post(f"{topic.server}/", json=message)).status_code)
    except httpx2.HTTPError as error:
        raise KotaError(f"{topic.server} cannot be reached ({type(error).__name__}).") from None


async def answers(topic: Topic, environ: Mapping[str, str], since: int) -> AsyncGenerator[str, None]:
    """What has been published to the second topic from this Unix time on, until the stream breaks."""
    import httpx2

    url, patience = f"{topic.answers_url}/json", httpx2.Timeout(_SECONDS, read=_SILENT_SECONDS)
    try:
        async with (
            _client(topic, environ) as client,
            client.stream("GET", url, params={"since": since}, timeout=patience) as stream,
        ):
            _check(topic, stream.status_code)
            async for line in stream.aiter_lines():
                event: JSON = decode_json(line.encode()) if line.startswith("{") else {}
                if event.get("event") == "message":
                    yield str(event.get("message")).strip()
    except (httpx2.HTTPError, ValueError) as error:
        raise KotaError(f"The answers at {topic.server} cannot be read ({type(error).__name__}).") from None


def _check(topic: Topic, status: int) -> None:
    if status in (401, 403):
        raise KotaError(f"{topic.server} refuses access to the topic, or to the one that ends in {_ANSWERS}.")
    if status != 200:
        raise KotaError(f"{topic.server} has answered with status {status}.")
