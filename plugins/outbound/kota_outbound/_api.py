"""One service's API: when to try again, and what to tell the model."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from kota_core import JSON, ConfigError

from ._messages import ApiError, Auth, Reply, Request
from ._pool import NoReply, Pool

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_PASSING_STATUSES = (429, 500, 502, 503, 504, 520, 522, 524)
_UNCERTAIN = "It may have been carried out all the same: check before you repeat it."
_LONGEST_PAUSE_SECONDS = 3600


class Outbound:
    """The service that makes `Api`s. They share one pool, which opens at the first request."""

    def __init__(self, timeout: float, retries: int, backoff: float, longest_wait: float) -> None:
        self._pool = Pool(timeout)
        self._retries = retries
        self._backoff = backoff
        self._longest_wait = longest_wait

    def api(
        self,
        title: str,
        base_url: str,
        *,
        auth: Auth | None = None,
        headers: Mapping[str, str] | None = None,
        judge: Callable[[Reply], None] | None = None,
    ) -> "Api":
        """`title` names the service in errors. `judge` corrects a reply whose status misleads."""
        parts = urlsplit(base_url)
        if not parts.hostname or not (
            parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        ):
            raise ConfigError(f"kota.toml: {title}'s URL {base_url!r} must begin with https://, or http://127.0.0.1.")
        return Api(self, title, base_url.rstrip("/"), auth, headers or {}, judge)


class Api:
    """Each method blocks, and returns a JSON object (empty for a 204) or raises `ApiError`."""

    def __init__(
        self,
        outbound: Outbound,
        title: str,
        base_url: str,
        auth: Auth | None,
        headers: Mapping[str, str],
        judge: Callable[[Reply], None] | None,
    ) -> None:
        self._outbound = outbound
        self._title = title
        self._base_url = base_url
        self._auth = auth
        self._headers = headers
        self._judge = judge
        self._paused_until: dict[str, float] = {}

    def get(self, path: str, /, **params: Any) -> JSON:
        """Parameters that are None are left out."""
        return self.request("GET", path, params=params)

    def graphql(self, query: str, /, **variables: Any) -> JSON:
        """The `data` of a query at the base URL. Not for mutations, since it may be repeated."""
        reply = self._attempts("POST", "", {}, {"query": query, "variables": variables}, None, repeatable=True)
        data = reply.body.get("data")
        if reply.body.get("errors") or not isinstance(data, dict):
            cause = reply.message or "it sent no data"
            raise ApiError(f"{self._title} refused the query: {cause}. Check the arguments and your access.", reply)
        return data

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        form: str | None = None,
        repeatable: bool | None = None,
    ) -> JSON:
        """By default only a GET is `repeatable`. Any other is sent again only if it never left."""
        repeatable = method == "GET" if repeatable is None else repeatable
        return self._attempts(method, path, params or {}, json, form, repeatable).body

    def _attempts(
        self, method: str, path: str, params: Mapping[str, Any], json: Any, form: str | None, repeatable: bool
    ) -> Reply:
        outbound, attempt = self._outbound, 0
        while True:
            self._wait_out_pause(path)
            may_retry = attempt < outbound._retries
            request = Request(method, self._base_url + path, params, dict(self._headers), json, form)
            try:
                reply = self._auth(request, self._send) if self._auth else self._send(request)
            except NoReply as failure:
                uncertain = failure.sent and not repeatable
                if uncertain or not (may_retry and failure.passing):
                    advice = _UNCERTAIN if uncertain else "Try again later."
                    raise ApiError(f"{self._title} {failure}. {advice}") from None
            else:
                # A write may be answered with {}. Taken as the answer to a read, that would pass for "no data".
                is_whole = reply.body or reply.status == 204 or (reply.is_json and not repeatable)
                if 200 <= reply.status < 300 and is_whole:
                    return reply
                passing = reply.status in _PASSING_STATUSES
                if passing and reply.retry_after:
                    self._pause(path, reply.retry_after)
                if not (passing and repeatable and may_retry and (reply.retry_after or 0) <= outbound._longest_wait):
                    raise ApiError(_explain(self._title, reply, repeatable), reply)
            if path not in self._paused_until:
                self._sleep(outbound._backoff * 2**attempt)
            attempt += 1

    def _send(self, request: Request) -> Reply:
        reply = self._outbound._pool.exchange(request)
        if self._judge:
            self._judge(reply)
        return reply

    def _pause(self, path: str, seconds: float) -> None:
        """Later calls honour a Retry-After too: a model that is refused tends to ask again at once."""
        now = time.monotonic()
        running = {other: until for other, until in self._paused_until.copy().items() if until > now}
        self._paused_until = running | {path: now + min(seconds, _LONGEST_PAUSE_SECONDS)}

    def _wait_out_pause(self, path: str) -> None:
        remaining = self._paused_until.get(path, 0) - time.monotonic()
        if remaining > self._outbound._longest_wait:
            raise ApiError(f"{self._title} is limiting requests. Try again in {math.ceil(remaining)} s.")
        self._sleep(remaining)
        self._paused_until.pop(path, None)

    def _sleep(self, seconds: float) -> None:
        if self._outbound._pool.closed.wait(max(seconds, 0)):
            raise ApiError("The gateway is stopping. Try again once it is back.")


def _explain(title: str, reply: Reply, repeatable: bool) -> str:
    status, said = reply.status, f": {reply.message}" if reply.message else ""
    when = f"in {math.ceil(reply.retry_after)} s" if reply.retry_after else "in a minute"
    advice = f"Try again {when}." if repeatable else _UNCERTAIN
    if status == 429:
        return f"{title} is limiting requests{said}. Try again {when}."
    if status >= 500:
        return f"{title} failed ({status}{said}). {advice}"
    if status < 300:
        return f"{title} sent an empty or unreadable reply. {advice}"
    if status < 400:
        return f"{title} redirects elsewhere ({status}). Check its URL in kota.toml."
    if status in (401, 403):
        return f"{title} denied access{said}. Check what the account and its credentials are allowed to do."
    if status in (404, 410):
        return f"{title} has no such item{said}. Check the id against a fresh list."
    return f"{title} refused the request{said}. Check the arguments."
