"""When to try a request again, and what to tell the model."""

import copy
import math
import time
from collections.abc import Callable

from kota_core import current_user

from ._messages import ApiError, Auth, Reply, Request
from ._pool import NoReply, Pool

_PASSING_STATUSES = (429, 500, 502, 503, 504, 520, 522, 524)
_UNCERTAIN = "It may have been carried out all the same: check before you repeat it."
_CHECK_URL = "Check its URL in kota.toml."
_LONGEST_PAUSE_SECONDS = 3600


class Attempts:
    def __init__(self, pool: Pool, title: str, auth: Auth | None, judge: Callable[[Reply], None] | None) -> None:
        self._pool = pool
        self._title = title
        self._auth = auth
        self._judge = judge
        self._paused_until: dict[str, float] = {}

    def make(self, wanted: Request, repeatable: bool, is_whole: Callable[[Reply], bool]) -> Reply:
        """The first successful reply. One that is not whole is a failure."""
        pool, path, attempt = self._pool, f"{current_user()!r} {wanted.url}", 0  # each user has their own quota
        while True:
            self._wait_out_pause(path)
            may_retry = attempt < pool.retries
            request = copy.copy(wanted)
            request.headers = dict(wanted.headers)
            try:
                reply = self._auth(request, self._send) if self._auth else self._send(request)
            except NoReply as failure:
                uncertain = failure.sent and not repeatable
                if uncertain or not (may_retry and failure.passing):
                    advice = _UNCERTAIN if uncertain else "Try again later."
                    raise ApiError(f"{self._title} {failure}. {advice}") from None
            else:
                if 200 <= reply.status < 300 and (reply.status == 204 or is_whole(reply)):
                    return reply
                passing = reply.status in _PASSING_STATUSES
                if passing and reply.retry_after:
                    self._pause(path, reply.retry_after)
                if not (passing and repeatable and may_retry and (reply.retry_after or 0) <= pool.longest_wait):
                    raise ApiError(_explain(self._title, reply, repeatable), reply)
            if path not in self._paused_until:
                self._sleep(pool.backoff * 2**attempt)
            attempt += 1

    def _send(self, request: Request) -> Reply:
        reply = self._pool.exchange(request)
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
        if remaining > self._pool.longest_wait:
            raise ApiError(f"{self._title} is limiting requests. Try again in {math.ceil(remaining)} s.")
        self._sleep(remaining)
        self._paused_until.pop(path, None)

    def _sleep(self, seconds: float) -> None:
        if self._pool.closed.wait(max(seconds, 0)):
            raise ApiError("The gateway is stopping. Try again once it is back.")


def _explain(title: str, reply: Reply, repeatable: bool) -> str:
    status, said = reply.status, f": {reply.message}" if reply.message else ""
    when = f"in {math.ceil(reply.retry_after)} s" if reply.retry_after else "in a minute"
    advice = f"Try again {when}." if repeatable else _UNCERTAIN
    if status == 429:
        return f"{title} is limiting requests{said}. Try again {when}."
    if status >= 500:
        return f"{title} failed ({status}{said}). {advice}"
    if status < 300 and reply.is_json and reply.json != {}:
        return f"{title} sent JSON of another shape than its API has. {_CHECK_URL if repeatable else _UNCERTAIN}"
    if status < 300:
        return f"{title} sent an empty or unreadable reply. {advice}"
    if status < 400:
        return f"{title} redirects elsewhere ({status}). {_CHECK_URL}" + f" {_UNCERTAIN}" * (not repeatable)
    if status in (401, 403):
        return f"{title} denied access{said}. Check what the account and its credentials are allowed to do."
    if status in (404, 410):
        return f"{title} has no such item{said}. Check the id against a fresh list."
    return f"{title} refused the request{said}. Check the arguments."
