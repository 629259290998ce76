"""Sending a request to the API: with credentials, through redirects, and again where that is safe."""

import asyncio
import email.utils
import time
from urllib.parse import urljoin

import httpx2
from attrs import evolve

from kota_core import ToolError, __version__
from kota_openapi._addresses import same_origin
from kota_openapi._calling.credentials import Credentials, Tokens
from kota_openapi._calling.requests import Request
from kota_openapi._calling.styles import escaped

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
UNCERTAIN = "It may have been carried out all the same: check before you repeat it."
_PASSING_STATUSES = (429, 502, 503, 504)
_PAUSES = (0.25, 1)
_LONGEST_PAUSE = 10
_MOST_REDIRECTS = 5


class Service:
    def __init__(self, client: httpx2.AsyncClient, credentials: Credentials, tokens: Tokens | None, most_bytes: int):
        self._client, self._credentials, self._tokens, self._most_bytes = client, credentials, tokens, most_bytes

    async def send(self, request: Request) -> tuple[httpx2.Response, bytes]:
        """A redirect to another origin is the response, and is not followed."""
        for _ in range(_MOST_REDIRECTS + 1):
            response, content = await self._with_retries(request)
            target = urljoin(request.url, response.headers.get("location", ""))
            if not response.has_redirect_location or not same_origin(target, request.url):
                return response, content
            if response.status_code in (307, 308) or request.method in SAFE_METHODS:
                request = evolve(request, url=target)
            elif response.status_code == 303:
                request = Request("GET", target, {"accept": request.headers["accept"]})
            else:  # as a GET it would look done, and sent again it might be done twice
                return response, content
        raise ToolError("The service redirects too often. Check baseUrl.")

    async def close(self) -> None:
        await self._client.aclose()

    async def _with_retries(self, request: Request) -> tuple[httpx2.Response, bytes]:
        is_safe, pauses = request.method in SAFE_METHODS, list(_PAUSES)
        while True:
            try:
                response, content = await self._signed_in(request)
            except httpx2.HTTPError as error:
                was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
                if not pauses or (was_sent and not is_safe):
                    advice = UNCERTAIN if was_sent and not is_safe else "Check baseUrl, and that the service is up."
                    raise ToolError(f"The service did not answer: {error or type(error).__name__}. {advice}") from None
                asked = 0.0
            else:
                asked = _retry_after(response.headers.get("retry-after", "0"))
                if not (is_safe and pauses and response.status_code in _PASSING_STATUSES and asked <= _LONGEST_PAUSE):
                    return response, content
            await asyncio.sleep(max(pauses.pop(0), asked))

    async def _signed_in(self, request: Request) -> tuple[httpx2.Response, bytes]:
        token = await self._tokens.get(self._client) if self._tokens else None
        response, content = await self._exchange(request, token)
        if self._tokens and response.status_code == 401:
            return await self._exchange(request, await self._tokens.get(self._client, refused=token))
        return response, content

    async def _exchange(self, request: Request, token: str | None) -> tuple[httpx2.Response, bytes]:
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
        response, content = await self._client.send(sent, stream=True), bytearray()
        try:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > self._most_bytes:
                    problem = f"HTTP {response.status_code}, with more than {self._most_bytes:,} bytes"
                    raise ToolError(f"{problem}. Ask for less, or raise maxMessageBytes.")
        finally:
            await response.aclose()
        return response, bytes(content)


def _retry_after(text: str) -> float:
    if text.isdecimal():
        return float(text)
    moment = email.utils.parsedate_tz(text)
    return email.utils.mktime_tz(moment) - time.time() if moment else 0
