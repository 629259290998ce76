"""The connections that every API shares, and one exchange on them."""

import contextlib
import math
import threading
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from kota_core import decode_json

from ._messages import Reply, Request

if TYPE_CHECKING:
    import httpx2

_MOST_BYTES = 64 << 20


class NoReply(Exception):
    """`sent`: the service may have acted. `passing`: another attempt at once may well succeed."""

    def __init__(self, cause: str, *, sent: bool, passing: bool) -> None:
        super().__init__(cause)
        self.sent = sent
        self.passing = passing


class Pool:
    def __init__(self, timeout: float) -> None:
        self.closed = threading.Event()
        self._timeout = timeout
        self._opening = threading.Lock()
        self._client: httpx2.Client | None = None

    @contextlib.asynccontextmanager
    async def lifespan(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            self.closed.set()
            if self._client:
                self._client.close()

    def exchange(self, request: Request) -> Reply:
        import httpx2

        client, late = self._open(), f"did not answer in {self._timeout:g} s"
        deadline = time.monotonic() + self._timeout
        form_type = {} if request.form is None else {"Content-Type": "application/x-www-form-urlencoded"}
        data = bytearray()
        try:
            with client.stream(
                request.method,
                request.url,
                params={name: value for name, value in request.params.items() if value is not None},
                headers=request.headers | form_type,
                json=request.json,
                content=request.form,
            ) as response:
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
        except httpx2.HTTPError as error:
            # Only the type: the text may quote a header.
            raise NoReply(f"broke off ({type(error).__name__})", sent=True, passing=True) from None
        try:
            body = decode_json(bytes(data))
        except ValueError:
            body = None
        return Reply(response.status_code, response.headers, body, _seconds(response.headers.get("retry-after")))

    def _open(self) -> "httpx2.Client":
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        import httpx2

        with self._opening:
            self._client = self._client or httpx2.Client(
                timeout=self._timeout,
                headers={"User-Agent": "kota", "Accept": "application/json"},
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            )
            return self._client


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
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
