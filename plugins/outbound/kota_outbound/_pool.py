"""The connections that every API shares, and one exchange on them."""

import asyncio
import codecs
import contextlib
import contextvars
import math
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from kota_core import decode_json, has_more_values, http_client_options

from ._messages import Reply, Request

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

_MOST_BYTES = 64 << 20
_MOST_VALUES = 1_000_000
_BEGINS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_MOST_THREADS = 64


class NoReply(Exception):
    """`sent`: the service may have acted. `passing`: another attempt at once may well succeed."""

    def __init__(self, cause: str, *, sent: bool, passing: bool) -> None:
        super().__init__(cause)
        self.sent = sent
        self.passing = passing


class Pool:
    """The connections, and the rules for trying again that every API follows."""

    def __init__(
        self, timeout: float, retries: int, backoff: float, longest_wait: float, environ: Mapping[str, str]
    ) -> None:
        self.retries = retries
        self.backoff = backoff
        self.longest_wait = longest_wait
        self.closed = threading.Event()
        self._timeout = timeout
        self._environ = environ
        self._opening = threading.Lock()
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "kota-outbound")
        self._client: httpx2.Client | None = None

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.closed.set()
            self._threads.shutdown(wait=False, cancel_futures=True)
            if self._client:
                self._client.close()

    def exchange(self, request: Request) -> Reply:
        import httpx2

        client, late = self._open(), f"did not answer in {self._timeout:g} s"
        deadline = time.monotonic() + self._timeout
        data = bytearray()
        sent = client.build_request(
            request.method,
            request.url,
            params={name: value for name, value in request.params.items() if value is not None},
            headers=_headers_of(request),
            json=request.json,
            content=request.content if request.form is None else request.form,
        )
        try:
            with contextlib.closing(client.send(sent, stream=True)) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > _MOST_BYTES:
                        raise NoReply(f"sent more than {_MOST_BYTES >> 20} MiB", sent=True, passing=False)
                    if time.monotonic() > deadline:
                        raise NoReply(late, sent=True, passing=False)
        except httpx2.ConnectError as error:
            raise NoReply(f"cannot be reached ({error})", sent=False, passing=True) from None
        except (httpx2.ConnectTimeout, httpx2.PoolTimeout):
            raise NoReply(late, sent=False, passing=False) from None
        except httpx2.TimeoutException:
            raise NoReply(late, sent=True, passing=False) from None
        except NoReply:
            raise
        except Exception as error:  # also the client's own, over an odd cookie or redirect
            # Only the type: the text may quote a header.
            raise NoReply(f"broke off ({type(error).__name__})", sent=True, passing=True) from None
        content = bytes(data)
        # Parsing holds up every thread. Text with many commas is no JSON, and needs none.
        if _BEGINS_JSON.match(content) and has_more_values(content, _MOST_VALUES):
            raise NoReply(f"sent more than {_MOST_VALUES:,} JSON values", sent=True, passing=False)
        try:
            body = decode_json(content)
        except ValueError:
            body = None
        retry_after = _seconds(response.headers.get("retry-after"))
        return Reply(response.status_code, response.headers, body, retry_after, content, _charset_of(response))

    async def in_thread(self, work: Callable[[], T]) -> T:
        """On threads of the pool's own, so that a slow service does not hold up the gateway's other blocking work."""
        return await asyncio.wrap_future(self._threads.submit(contextvars.copy_context().run, work))

    def _open(self) -> "httpx2.Client":
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        import httpx2

        with self._opening:
            self._client = self._client or httpx2.Client(
                timeout=self._timeout,
                headers={"User-Agent": "kota", "Accept": "application/json"},
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                **http_client_options(self._environ),
            )
            return self._client


def _charset_of(response: "httpx2.Response") -> str:
    with contextlib.suppress(LookupError, ValueError):  # Python has codecs that are no character sets
        if (charset := codecs.lookup(response.encoding or "utf-8").name) != "punycode":  # which takes quadratic time
            b"\xff".decode(charset, "replace")
            return charset
    return "utf-8"


def _headers_of(request: Request) -> dict[str, str]:
    if any(name.lower() == "content-type" for name in request.headers):
        return request.headers
    if request.form is not None:
        return request.headers | {"Content-Type": "application/x-www-form-urlencoded"}
    if request.content is not None:
        kind = "text/plain; charset=utf-8" if isinstance(request.content, str) else "application/octet-stream"
        return request.headers | {"Content-Type": kind}
    return request.headers


def _seconds(retry_after: str | None) -> float | None:
    """The header holds seconds or a date."""
    if not retry_after:
        return None
    try:
        seconds = float(retry_after)
    except ValueError:
        from email.utils import parsedate_to_datetime

        try:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
