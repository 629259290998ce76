"""One service's API, as a bundle calls it."""

import functools
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

from kota_core import JSON, ConfigError, is_loopback

from ._attempts import Attempts
from ._messages import ApiError, Auth, Reply, Request
from ._pool import Pool

P = ParamSpec("P")
T = TypeVar("T")


class Outbound:
    """The service that makes `Api`s. They share one pool, which opens at the first request."""

    def __init__(
        self, timeout: float, retries: int, backoff: float, longest_wait: float, environ: Mapping[str, str]
    ) -> None:
        self.pool = Pool(timeout, retries, backoff, longest_wait, environ)
        """For this package's own parts. What it holds may change in any release."""

    def api(
        self,
        title: str,
        base_url: str,
        *,
        auth: Auth | None = None,
        headers: Mapping[str, str] | None = None,
        judge: Callable[[Reply], None] | None = None,
        only_objects: bool = False,
    ) -> "Api":
        """`title` names the service in errors. `judge` corrects a reply whose status misleads.

        With `only_objects`, any other JSON is an error, so that the caller need not check.
        """
        parts = urlsplit(base_url)
        if not parts.hostname or not (
            parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname, unproxied=True))
        ):
            raise ConfigError(f"kota.toml: {title}'s URL {base_url!r} must begin with https://, or http://127.0.0.1.")
        return Api(self, title, base_url.rstrip("/"), auth, headers or {}, judge, only_objects)


class Api:
    """Each method blocks, and raises `ApiError` if the request fails. `aio` has the same methods for async code."""

    def __init__(
        self,
        outbound: Outbound,
        title: str,
        base_url: str,
        auth: Auth | None,
        headers: Mapping[str, str],
        judge: Callable[[Reply], None] | None,
        only_objects: bool,
    ) -> None:
        self._attempts = Attempts(outbound.pool, title, auth, judge)
        self._title = title
        self._base_url = base_url
        self._headers = headers
        self._only_objects = only_objects
        self.aio = AsyncApi(self, outbound.pool)

    def get(self, path: str, /, **params: Any) -> Any:
        """The JSON at a path. Parameters that are None are left out."""
        return self.request("GET", path, params=params)

    def get_text(self, path: str, /, **params: Any) -> str:
        """The answer as text, whatever its type."""
        return self.send("GET", path, params=params).text

    def get_bytes(self, path: str, /, **params: Any) -> bytes:
        """The answer as it came, whatever its type."""
        return self.send("GET", path, params=params).content

    def graphql(self, query: str, /, **variables: Any) -> JSON:
        """The `data` of a query at the base URL; any error raises. Not for mutations, since it may be repeated."""
        data, reply = self._query(query, variables)
        if reply.body.get("errors"):
            raise self._refusal(reply)
        return data

    def graphql_partial(self, query: str, /, **variables: Any) -> tuple[JSON, str | None]:
        """Like `graphql`, but errors that leave some of the data do not raise. Their text comes beside it."""
        data, reply = self._query(query, variables)
        if not reply.body.get("errors"):
            return data, None
        if all(value is None for value in data.values()):
            raise self._refusal(reply)
        return data, f"{self._title} left some of it out: {reply.message or 'it gave no reason'}."

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        form: str | None = None,
        content: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool | None = None,
    ) -> Any:
        """The answer's JSON, or `{}` for a 204.

        By default only a GET is `repeatable`. Any other is sent again only if it never left.
        """
        request = self._request(method, path, params, json, form, content, headers)
        reply = self._read_json(request, method == "GET" if repeatable is None else repeatable)
        return reply.json if reply.is_json else {}

    def send(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        form: str | None = None,
        content: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool | None = None,
    ) -> Reply:
        """Like `request`, but gives the whole of any 2xx reply, even an empty one."""
        request = self._request(method, path, params, json, form, content, headers)
        if not any(name.lower() == "accept" for name in request.headers):
            request.headers["Accept"] = "*/*"
        return self._attempts.make(request, method == "GET" if repeatable is None else repeatable, lambda _: True)

    def _request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None,
        json: Any,
        form: str | None = None,
        content: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Request:
        replaced = {name.lower() for name in headers or ()}
        usual = {name: value for name, value in self._headers.items() if name.lower() not in replaced}
        return Request(method, self._base_url + path, params or {}, {**usual, **(headers or {})}, json, form, content)

    def _read_json(self, request: Request, repeatable: bool) -> Reply:
        def is_whole(reply: Reply) -> bool:
            # A write may be answered with {}. Taken as the answer to a read, that would pass for "no data".
            if isinstance(reply.json, dict):
                return bool(reply.json) or not repeatable
            return reply.is_json and not self._only_objects

        return self._attempts.make(request, repeatable, is_whole)

    def _query(self, query: str, variables: JSON) -> tuple[JSON, Reply]:
        reply = self._read_json(self._request("POST", "", None, {"query": query, "variables": variables}), True)
        if not isinstance(data := reply.body.get("data"), dict):
            raise self._refusal(reply)
        return data, reply

    def _refusal(self, reply: Reply) -> ApiError:
        cause = reply.message or "it sent no data"
        return ApiError(f"{self._title} refused the query: {cause}. Check the arguments and your access.", reply)


class AsyncApi:
    """The methods of an `Api`, to be awaited. They run in threads, because an `Auth` may block on a lock."""

    def __init__(self, api: Api, pool: Pool) -> None:
        def awaitable(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
            @functools.wraps(method)
            async def call(*args: P.args, **kwargs: P.kwargs) -> T:
                return await pool.in_thread(lambda: method(*args, **kwargs))

            return call

        self.get = awaitable(api.get)
        self.get_text = awaitable(api.get_text)
        self.get_bytes = awaitable(api.get_bytes)
        self.graphql = awaitable(api.graphql)
        self.graphql_partial = awaitable(api.graphql_partial)
        self.request = awaitable(api.request)
        self.send = awaitable(api.send)
