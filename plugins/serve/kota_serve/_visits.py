"""An HTTP request from the moment that its caller is known: its turn, and its end if the token is revoked."""

import asyncio
from collections.abc import Callable

from kota_core import Caller, Gateway
from kota_serve import _pacing as pacing
from kota_serve._admission import OWNER, Admission
from kota_serve._asgi import Request

_RECHECK_SECONDS = 0.5
# Calls, streams of either era, and those that wait for their turn.
_OPEN_PER_REQUEST = 4


class Visits:
    def __init__(self, gateway: Gateway, admission: Admission) -> None:
        self._admission = admission
        self._met = gateway.process.erasures.met
        self._checks: set[asyncio.Task[None]] = set()
        self._most_bytes = gateway.process.settings.max_request_bytes
        self._paces = pacing.Paces(_OPEN_PER_REQUEST * gateway.process.settings.max_requests_per_caller)
        self._streams: dict[str | None, set[Callable[[], None]]] = {}

    async def admit(self, request: Request, *, browser: bool = False) -> Caller:
        authorization = request.headers.get("authorization")
        caller = await self._admission.caller(authorization, request, browser=browser)
        if caller is not OWNER:
            if caller.user is not None:
                self._met.add(caller.user)
            request.visit = visit = Visit(self, self._paces.of(caller.name), authorization)
            await visit.take_turn(min(request.declared_size, self._most_bytes) * pacing.SECONDS_PER_BYTE)
        return caller

    def watch(self, authorization: str | None, end: Callable[[], None]) -> Callable[[], None]:
        """Call `end` when this token stops being valid. One check serves all its streams. Returns what undoes this."""
        if (streams := self._streams.get(authorization)) is None:
            streams = self._streams[authorization] = set()
            self._checks.add(task := asyncio.create_task(self._recheck(authorization, streams)))
            task.add_done_callback(self._checks.discard)
        streams.add(end)
        return lambda: streams.discard(end)

    async def _recheck(self, authorization: str | None, streams: set[Callable[[], None]]) -> None:
        while streams and await self._admission.still_admits(authorization):
            await asyncio.sleep(_RECHECK_SECONDS)
        del self._streams[authorization]
        for end in list(streams):
            end()


class Visit:
    """One request of a caller other than the owner."""

    __slots__ = ("_authorization", "_pace", "_unwatch", "_visits")

    def __init__(self, visits: Visits, pace: pacing.Pace, authorization: str | None) -> None:
        self._visits = visits
        self._pace = pace
        self._authorization = authorization
        self._unwatch: Callable[[], None] | None = None
        pace.open += 1

    def charge(self, seconds: float) -> None:
        self._pace.charge(seconds)

    async def take_turn(self, seconds: float) -> None:
        await self._pace.take_turn(seconds)

    def end_if_revoked(self, end: Callable[[], None]) -> None:
        self._unwatch = self._visits.watch(self._authorization, end)

    def leave(self) -> None:
        self._pace.open -= 1
        if self._unwatch:
            self._unwatch()
