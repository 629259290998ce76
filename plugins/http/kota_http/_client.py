"""Requests to one origin, on aiohttp, which takes a fraction of the CPU time that httpx2 does."""

import base64
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any

import aiohttp
from yarl import URL

from kota_core import LinkError, __version__
from kota_http._certificates import TRUST_ADVICE, is_untrusted

if TYPE_CHECKING:
    import ssl
    from http.cookies import BaseCookie

_CONNECT_SECONDS = 15
# Under the five seconds of Node and uvicorn: a request on a connection that the server is closing cannot be repeated.
_IDLE_SECONDS = 2
_MOST_HEADER_BYTES = 64 << 10
_NOT_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Answer:
    """A response whose body is still to be read."""

    __slots__ = ("_response", "headers", "is_success", "status_code")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status_code = response.status
        self.is_success = 200 <= response.status < 300
        self.headers = response.headers

    def __enter__(self) -> "Answer":
        return self

    def __exit__(self, *_: object) -> None:
        self._response.release()  # keeps the connection only if the body was read to its end

    @property
    def is_redirect(self) -> bool:
        return 300 <= self.status_code < 400

    @property
    def location(self) -> str | None:
        """Where a redirect leads."""
        return self.resolve(self.headers["location"]) if "location" in self.headers else None

    def resolve(self, reference: str) -> str | None:
        """The address that this answer means by a relative one. None if it is malformed."""
        try:
            return str(self._response.url.join(parse_url(reference)))
        except ValueError:
            return None

    @property
    def challenge(self) -> str:
        return ", ".join(self.headers.getall("www-authenticate", ()))

    def was_sent_with(self, header: str) -> bool:
        return header in self._response.request_info.headers

    def whole_body(self, most: int) -> bytes | None:
        """The body, if all of it came with the headers and it is no larger than this."""
        content = self._response.content
        has_come = content.is_eof() and not content.exception() and content.total_bytes <= most
        return content.read_nowait() if has_come and "content-encoding" not in self.headers else None

    async def aiter_bytes(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._response.content.readany():
                yield chunk
        except Exception as error:
            raise _dropped(error) from None


class _Cookies(aiohttp.CookieJar):
    """Each value goes back as it came. The library would quote all that look odd, or none."""

    def filter_cookies(self, request_url: URL = URL()) -> "BaseCookie[str]":  # noqa: B008
        cookies = super().filter_cookies(request_url)
        for kept in self if cookies else ():
            if (sent := cookies.get(kept.key)) is not None and sent.value == kept.value != kept.coded_value:
                cookies[kept.key] = kept
        return cookies


class Client:
    """Connections and cookies that no other link shares. Make it on any thread."""

    def __init__(self, url: str, headers: Mapping[str, str], trust: "ssl.SSLContext | None", proxy: str | None) -> None:
        given = parse_url(url)
        self.is_closed = False
        self._given, self._url = url, given.with_user(None)
        self._headers = {"user-agent": f"kota/{__version__}", **headers}
        self._login: dict[str, str] = {}
        if given.user or given.password:
            pair = f"{given.user or ''}:{given.password or ''}".encode()
            self._login["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self._proxy = proxy
        if self._proxy and not _is_proxy_address(self._proxy):
            fix = "Write HTTPS_PROXY, HTTP_PROXY or ALL_PROXY as http://HOST:PORT or socks5://HOST:PORT."
            raise LinkError(f"cannot be reached: the proxy's address is not valid. {fix}", delivered=False)
        self._options: dict[str, Any] = {"limit": 0, "keepalive_timeout": _IDLE_SECONDS, "ssl": trust or True}
        self._session: aiohttp.ClientSession | None = None

    def is_own_origin(self, url: str) -> bool:
        try:
            own, other = self._url, parse_url(url)
            return (own.scheme, own.host, own.port) == (other.scheme, other.host, other.port)
        except ValueError:
            return False

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> Answer:
        """Follows no redirect. Every failure is a `LinkError`."""
        if self.is_closed:
            raise LinkError("is not taking messages at the moment.", delivered=False, expired=True)
        try:
            target = self._url if url == self._given else parse_url(url).with_user(None)
            headers = {**self._headers, **headers, **self._login}
            session = self._session or self._open()
            return Answer(await session.request(method, target, headers=headers, data=body, allow_redirects=False))
        except Exception as error:
            raise self._explained(error) from None

    async def close(self) -> None:
        self.is_closed = True
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        proxy = self._proxy
        if proxy and proxy.startswith("socks"):
            from aiohttp_socks import ProxyConnector

            # The proxy looks names up, as it does for httpx2, through which KOTA signs in.
            address = proxy.replace("socks5h:", "socks5:", 1)
            connector: aiohttp.TCPConnector = ProxyConnector.from_url(address, rdns=True, **self._options)
            proxy = None
        else:
            connector = aiohttp.TCPConnector(**self._options)
        self._session = aiohttp.ClientSession(
            connector=connector,
            proxy=proxy,
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            cookie_jar=_Cookies(unsafe=True, quote_cookie=False),  # a load balancer may route by one
            max_line_size=_MOST_HEADER_BYTES,
            max_field_size=_MOST_HEADER_BYTES,
        )
        return self._session

    def _explained(self, error: Exception) -> LinkError:
        # The library's own words may hold the URL, or the proxy's password.
        if isinstance(error, aiohttp.ClientHttpProxyError):
            why = f"the proxy answered HTTP {error.status}"
        elif isinstance(error, aiohttp.ClientProxyConnectionError) or type(error).__module__.startswith(
            "aiohttp_socks"
        ):
            why = "the proxy could not be used. Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY"
        elif isinstance(error, _NOT_SENT):
            why = str(error.__cause__ or "") or "timed out"
        elif isinstance(error, (aiohttp.ClientError, OSError)) and not isinstance(error, ValueError):
            return _dropped(error)
        else:
            return LinkError(f"could not be asked: {type(error).__name__}.")
        fix = f" {TRUST_ADVICE}" if is_untrusted(error) else ""
        return LinkError(f"cannot be reached at {self._url.host_port_subcomponent}: {why}.{fix}", delivered=False)


def parse_url(text: str) -> URL:
    """With the path and the query as they are spelled, since a signature may cover them. Raises `ValueError`."""
    tidy = URL(text)
    if not (text.isascii() and text.isprintable()) or " " in text:
        return tidy
    spelled = URL(text, encoded=True)
    return URL.build(
        scheme=tidy.scheme,
        authority=tidy.raw_authority,
        path=spelled.raw_path,
        query_string=spelled.raw_query_string,
        encoded=True,
    )


def _is_proxy_address(text: str) -> bool:
    try:
        address = URL(text)
    except ValueError:
        return False
    return bool(address.host) and address.scheme in ("http", "https", "socks4", "socks5", "socks5h")


def _dropped(error: Exception) -> LinkError:
    return LinkError(f"dropped the connection ({type(error).__name__}). The call may have run.")
