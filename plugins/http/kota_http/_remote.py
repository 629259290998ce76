"""HTTP to one server: its headers and tokens, bounded reads, and errors that say what to do."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from kota_core import (
    JSON,
    ConfigError,
    Gateway,
    KotaError,
    LinkError,
    LinkEvents,
    ServerSpec,
    decode_json,
    http_client_options,
)
from kota_http._events import Event, EventParser
from kota_http._sign_in.account import Account

if TYPE_CHECKING:
    from ssl import SSLContext

    from kota_http._client import Answer

_MOST_TASKS = 2048
_MOST_DETOURS = 7
_MASKED_TOKENS = 3
_LACKS_SCOPE = re.compile(r'\berror\s*=\s*"?insufficient_scope', re.I)
_SCOPES = re.compile(r'\bscope\s*=\s*"?([^",]{1,300})', re.I)
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
# A stream of events that nobody asked for may take a tenth of the loop's time.
_SLICE_SECONDS = 0.002
_REST_FACTOR = 9
_CONGESTION_SECONDS = 0.02


class Remote:
    """The HTTP side of one link. Make it on a thread: it imports the HTTP client, and reads credentials."""

    def __init__(self, gateway: Gateway, server: ServerSpec, events: LinkEvents) -> None:
        from kota_http._client import Client
        from kota_http._proxies import proxy_for

        self.url: str = server.options.get("url", "")
        self.events = events
        self._gateway = gateway
        self._server = server
        self._tasks: set[asyncio.Task[None]] = set()
        self._bearer = None
        self._tokens: list[str] = []
        headers = _checked_headers(server.options.get("headers", {}))
        try:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ConfigError("url: expected one that begins with http:// or https://.")
            trust = _trust(server.environ) if parts.scheme == "https" else None
            self._client = Client(self.url, headers, trust, proxy_for(self.url, server.environ))
        except ValueError:
            raise ConfigError("url: is not a valid URL. Check its host and port.") from None
        self._account = Account(gateway, server.name, server.options)
        if self._account.has_tokens():
            from kota_http._sign_in.bearer import Bearer

            self._bearer = Bearer(self._account, server.environ)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something until the link closes."""
        if self._client.is_closed or len(self._tasks) >= _MOST_TASKS:
            work.close()
            raise LinkError("is not taking messages at the moment.", delivered=False, expired=self._client.is_closed)
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        """Cancel what was spawned, and close the connections."""
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)
        await self._client.close()

    async def ask(self, method: str, headers: Mapping[str, str], body: bytes | None = None, url: str = "") -> "Answer":
        """Use the answer in a `with`. `url` is the server's own by default. Every failure is a `LinkError`."""
        url = url or self.url
        token, renewals, nonces = await self._bearer.token() if self._bearer else None, 0, 0
        if self._bearer and token is None:  # or one who has signed in would go on as nobody
            raise self._needs_sign_in()
        for _ in range(_MOST_DETOURS):
            if token and token not in self._tokens:
                self._note_token(token)
            signed = {**headers, **self._bearer.headers(token, method, url)} if self._bearer and token else headers
            answer = await self._client.send(method, url, signed, body)
            status = answer.status_code
            has_nonce = self._bearer and self._bearer.takes_nonce(answer.headers.get("dpop-nonce"))
            if has_nonce and status == 401 and "use_dpop_nonce" in answer.challenge and (nonces := nonces + 1) <= 2:
                with answer:
                    continue
            if status in (307, 308) and (target := answer.location) and self.is_own_origin(target):
                with answer:
                    url = target
                continue
            if status != 401 and not (status == 403 and _LACKS_SCOPE.search(answer.challenge)):
                return answer
            with answer:
                rejected, renewals = token, renewals + 1
            token = await self._renewed(rejected, answer) if renewals <= 2 else None
            if token in (None, rejected):
                raise await self._unauthorized(answer.challenge)
        raise LinkError("redirects without end. Check its url.", delivered=False)

    def _note_token(self, token: str) -> None:
        self._server.secrets.add(token)
        self._tokens.append(token)
        if len(self._tokens) > _MASKED_TOKENS:
            self._server.secrets.discard(self._tokens.pop(0))

    async def _renewed(self, rejected: str | None, refusal: "Answer") -> str | None:
        try:
            return (
                await self._bearer.token(rejected, (refusal.status_code, refusal.challenge)) if self._bearer else None
            )
        except LinkError:
            raise
        except Exception as error:
            raise LinkError(f"could not be asked: {type(error).__name__}.") from None

    def is_own_origin(self, url: str) -> bool:
        """Headers and tokens go to no other."""
        return self._client.is_own_origin(url)

    async def read(self, response: "Answer") -> bytes:
        """The whole body."""
        chunks, size = [], 0
        async for chunk in self._chunks(response):
            if (size := size + len(chunk)) > self._server.max_message_bytes:
                raise self._oversize()
            chunks.append(chunk)
        return b"".join(chunks)

    async def body_of(self, answer: "Answer") -> bytes:
        """As `read`, with a short cut for a small one."""
        return answer.whole_body(self._server.max_message_bytes) or await self.read(answer)

    async def read_events(self, response: "Answer", parser: EventParser | None = None) -> AsyncGenerator[Event]:
        """The events of a stream, until it ends."""
        parser = parser or self.new_parser()
        parser.restart()
        async for chunk in self._chunks(response):
            began = time.perf_counter()
            for event in parser.feed(chunk):
                yield event
                if (busy := time.perf_counter() - began) > _SLICE_SECONDS and len(event.data or b"") < 4096:
                    await asyncio.sleep(min(busy, 2 * _SLICE_SECONDS) * _REST_FACTOR)
                    began = time.perf_counter()

    def messages_in(self, event: Event, request_id: Any = None) -> list[JSON]:
        """The JSON-RPC messages of an event. An overlong one fails its request, which may be `request_id`."""
        if event.data is None:
            self.events.failed(event.oversize_id if request_id is None else request_id, self._oversize())
        return parse_messages(event.data) if event.data and event.name == "message" else []

    def refusal(self, response: "Answer", body: bytes) -> LinkError:
        """The error for a response that holds no JSON-RPC."""
        status, text = response.status_code, " ".join(body[:4000].decode("utf-8", "replace").split())
        text = self._server.secrets.withhold(text)
        if response.is_redirect:
            return LinkError(f"redirects elsewhere (HTTP {status}). Put the new address in its url.", delivered=False)
        wait = f" Try again after {after}." if (after := response.headers.get("retry-after", "")[:40]) else ""
        said = f": {text[:300].rpartition(' ')[0] if len(text) > 300 else text}" if text and text[0] != "<" else "."
        return LinkError(
            f"answered HTTP {status}{said}{wait}", delivered=not 400 <= status < 500, refused=status in (400, 422, 500)
        )

    async def _chunks(self, response: "Answer") -> AsyncIterator[bytes]:
        async for chunk in response.aiter_bytes():
            yield chunk
            while self._server.is_congested():
                await asyncio.sleep(_CONGESTION_SECONDS)

    def new_parser(self) -> EventParser:
        return EventParser(self._server.max_message_bytes)

    def _oversize(self) -> LinkError:
        limit = self._server.max_message_bytes
        return LinkError(f"sent a message larger than {limit:,} bytes. Ask for less, or raise its maxMessageBytes.")

    async def _unauthorized(self, challenge: str) -> LinkError:
        account = self._account
        if challenge:
            with contextlib.suppress(KotaError):  # the refusal matters more than that it could not be noted
                await asyncio.to_thread(account.note_challenge, challenge)
        if not _LACKS_SCOPE.search(challenge) or not (self._bearer or account.has_own_token):
            return self._needs_sign_in()
        if account.has_own_token:
            fix = "Give it an Authorization header with a token that has it."
        elif account.is_unattended:
            fix = "Have its issuer grant that to the app, and list it in oauth.scopes."
        else:
            fix = f"Run `kota auth {account.name}` to ask for it as well."
        lacking = f"the scope {named[1]}" if (named := _SCOPES.search(challenge)) else "a further scope"
        return LinkError(
            f"needs {lacking} for this (HTTP 403), and ran nothing. {fix}", delivered=False, unauthorized=True
        )

    def _needs_sign_in(self) -> LinkError:
        if self._account.has_own_token:
            problem = "refused the Authorization header in its config (HTTP 401). Renew it."
        elif self._account.is_enterprise:
            problem = f"needs a sign-in at your identity provider. Run `kota auth {self._server.name}`."
        elif self._account.is_unattended:
            problem = "refused the token of its app (HTTP 401). Check oauth.scopes and oauth.resource."
        else:
            problem = f"needs a sign-in (HTTP 401). Run `kota auth {self._server.name}`, or give it headers."
        # A new link reads the credentials anew. And some servers say 401 of a session that they have forgotten.
        return LinkError(problem, delivered=False, expired=True, unauthorized=True)


def parse_messages(data: bytes) -> list[JSON]:
    try:
        value = decode_json(data)
    except ValueError:
        return []
    messages = value if isinstance(value, list) else [value]
    return [message for message in messages if isinstance(message, dict) and "jsonrpc" in message]


def _trust(environ: Mapping[str, str]) -> "SSLContext":
    try:
        context: SSLContext = http_client_options(environ)["verify"]
    except ConfigError as error:
        raise LinkError(f"cannot be reached. {error}", delivered=False) from None
    return context


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not (value.strip().isascii() and value.strip().isprintable()):
            raise ConfigError(f"headers.{name}: a header is one line of ASCII. Look for a stray character or newline.")
    return {name.lower(): value.strip() for name, value in headers.items()}
