"""Sending a request to the API: with credentials, through redirects, and again where that is safe."""

import asyncio
import contextlib
import email.utils
import time

import httpx2
from attrs import evolve, frozen

from kota_core import ToolError, __version__
from kota_openapi._addresses import joined, same_origin
from kota_openapi._calling.credentials import Credentials, Tokens
from kota_openapi._calling.requests import Request
from kota_openapi._calling.styles import escaped

SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")
UNCERTAIN = "It may have been carried out all the same: check before you repeat it."
_PASSING_STATUSES = (429, 502, 503, 504)
_PAUSES = (0.25, 1)
_LONGEST_PAUSE = 10
_MOST_REDIRECTS = 5


@frozen
class Reply:
    response: httpx2.Response
    content: bytes = b""
    problem: str | None = None
    """Why there is no content, though the service has answered."""

    @property
    def status(self) -> str:
        return f"HTTP {self.response.status_code} {self.response.reason_phrase}".strip()


class Service:
    def __init__(self, client: httpx2.AsyncClient, credentials: Credentials, tokens: Tokens | None, most_bytes: int):
        self._client, self._credentials, self._tokens, self._most_bytes = client, credentials, tokens, most_bytes

    async def send(self, request: Request, redirects: int = _MOST_REDIRECTS) -> Reply:
        """A redirect to another origin is the reply, and is not followed. Once a write is answered, nothing raises."""
        reply = await self._with_retries(request)
        response, is_safe = reply.response, request.method in SAFE_METHODS
        target = joined(request.url, response.headers.get("location", ""))
        if not response.has_redirect_location or not same_origin(target, request.url):
            return reply
        if not redirects:
            raise ToolError(f"The service redirects too often. {'Check baseUrl.' if is_safe else UNCERTAIN}")
        if response.status_code in (307, 308) or (is_safe and (response.status_code, request.method) != (303, "QUERY")):
            return await self.send(evolve(request, url=target), redirects - 1)
        if response.status_code != 303:  # as a GET it would look done, and sent again it might be done twice
            return reply
        try:
            outcome = await self.send(Request("GET", target, {"accept": request.headers["accept"]}), redirects - 1)
        except Exception as error:
            return Reply(response, problem=f"Its outcome could not be read: {error}")
        if outcome.response.is_error or outcome.problem:
            return Reply(response, problem=f"Its outcome could not be read: {outcome.problem or outcome.status}")
        return outcome

    async def close(self) -> None:
        await self._client.aclose()

    async def _with_retries(self, request: Request) -> Reply:
        is_safe, pauses = request.method in SAFE_METHODS, list(_PAUSES)
        while True:
            try:
                reply = await self._signed_in(request)
            except httpx2.HTTPError as error:
                was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                if not pauses or (was_sent and not is_safe):
                    said = "gave no answer that could be read" if was_sent else "did not answer"
                    advice = UNCERTAIN if was_sent and not is_safe else "Check baseUrl, and that the service is up."
                    raise ToolError(f"The service {said}: {str(error) or type(error).__name__}. {advice}") from None
                asked = 0.0
            else:
                if not (is_safe and pauses and reply.response.status_code in _PASSING_STATUSES):
                    return reply
                if (asked := _retry_after(reply.response.headers.get("retry-after", "0"))) > _LONGEST_PAUSE:
                    return reply
            await asyncio.sleep(max(pauses.pop(0), asked))

    async def _signed_in(self, request: Request) -> Reply:
        token = await self._tokens.get(self._client) if self._tokens else None
        reply = await self._exchange(request, token)
        if self._tokens and reply.response.status_code == 401:
            return await self._exchange(request, await self._tokens.get(self._client, refused=token))
        return reply

    async def _exchange(self, request: Request, token: str | None) -> Reply:
        own = self._credentials.headers
        headers = {"user-agent": f"kota/{__version__}", "accept-encoding": "gzip"}
        headers |= {name.lower(): value for name, value in request.headers.items()} | own
        if "cookie" in own and "cookie" in request.headers:
            headers["cookie"] += f"; {request.headers['cookie']}"
        if token:
            headers["authorization"] = f"Bearer {token}"
        path, _, query = request.url.partition("#")[0].partition("?")
        fixed = [f"{escaped(name)}={escaped(value)}" for name, value in self._credentials.query.items()]
        query = "&".join([*(pair for pair in query.split("&") if pair and pair not in fixed), *fixed])
        # Not by `build_request`, which would send one caller the cookies that another was given.
        sent = httpx2.Request(
            request.method,
            f"{path}?{query}" if query else path,
            headers=[(name.encode(), value.encode()) for name, value in headers.items()],
            content=request.content,
        )
        try:
            response = await self._client.send(sent, stream=True)
        except httpx2.HTTPError:
            raise
        except Exception as error:  # the client reads cookies and a redirect's address, and may stumble over them
            raise httpx2.RemoteProtocolError(f"its headers are malformed ({type(error).__name__})") from None
        try:
            return await self._read(response)
        except Exception as error:
            if request.method in SAFE_METHODS:
                raise
            return Reply(response, problem=f"The rest of the reply could not be read ({type(error).__name__}).")
        finally:
            with contextlib.suppress(Exception):
                await response.aclose()

    async def _read(self, response: httpx2.Response) -> Reply:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > self._most_bytes:
                advice = "Ask for less, or raise" if response.request.method in SAFE_METHODS else "The limit is"
                problem = f"The reply has more than {self._most_bytes:,} bytes. {advice} maxMessageBytes."
                return Reply(response, problem=problem)
        return Reply(response, bytes(content))


def _retry_after(text: str) -> float:
    if text.isdecimal():
        return float(text)
    with contextlib.suppress(ValueError, OverflowError, IndexError):
        if moment := email.utils.parsedate_tz(text):
            return email.utils.mktime_tz(moment) - time.time()
    return 0
