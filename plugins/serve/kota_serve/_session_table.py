"""All sessions on HTTP, by caller, so that one caller cannot crowd out another."""

import asyncio
import secrets
import time

from kota_core import JSON, Caller, Endpoint, Gateway, Origin
from kota_core.transport import OpenConnection
from kota_serve._asgi import Refusal
from kota_serve._http_session import HttpSession
from kota_serve._resumption import KeptEvents
from kota_serve._shares import Shares

MOST_SESSIONS = 2048
IDLE_SECONDS = 1800.0


class HttpSessions:
    def __init__(self, gateway: Gateway, shares: Shares) -> None:
        self._gateway = gateway
        self._shares = shares
        self._by_caller: dict[str, dict[str, HttpSession]] = {}
        """For each, the most recently used is last."""
        self._kept: dict[str, KeptEvents] = {}
        self._count = 0
        self._without_id: dict[str, tuple[OpenConnection, float]] = {}
        """For a caller that opens no session, a connection that keeps one open, and when it last asked."""
        gateway.process.erasures.listeners.append(self._end_all_of)

    def open(self, caller: Caller, endpoint: Endpoint) -> tuple[str, HttpSession]:
        if self._count >= MOST_SESSIONS:
            self._make_room(caller)
        kept = self._kept.setdefault(caller.identity, KeptEvents())
        session_id, session = secrets.token_hex(16), HttpSession(self._gateway, endpoint, kept, self._shares)
        self._by_caller.setdefault(caller.identity, {})[session_id] = session
        self._count += 1
        return session_id, session

    def for_one_request(self, caller: Caller, endpoint: Endpoint) -> OpenConnection:
        """A caller's requests without a session id are one session, until it has been idle for a while."""
        now = time.monotonic()
        self._close_idle(now)
        if (kept := self._without_id.pop(caller.identity, None)) is None:
            kept = self._gateway.connect(Origin(client=object()), None, _nowhere), now
        self._without_id[caller.identity] = kept[0], now
        return self._gateway.connect(kept[0].origin, endpoint, _nowhere)

    def _close_idle(self, now: float) -> None:
        while self._without_id:
            identity, (connection, last) = next(iter(self._without_id.items()))
            if now - last < IDLE_SECONDS:
                return
            del self._without_id[identity]
            connection.close()

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS / 30)
            self._close_idle(time.monotonic())

    def find(self, caller: Caller, session_id: str) -> HttpSession:
        own = self._by_caller.get(caller.identity, {})
        if (session := own.pop(session_id, None)) is None:
            raise Refusal(404, "This session has ended. Send initialize to start a new one.")
        own[session_id] = session
        return session

    def end(self, name: str, session_id: str) -> None:
        self._by_caller[name].pop(session_id).close()
        self._count -= 1
        if not self._by_caller[name]:
            del self._by_caller[name], self._kept[name]

    def close(self) -> None:
        for sessions in self._by_caller.values():
            for session in sessions.values():
                session.close()

    def _end_all_of(self, user: str) -> None:
        for identity in [each for each in self._without_id if each.partition("\n")[2] == user]:
            self._without_id.pop(identity)[0].close()
        for identity in [each for each in self._by_caller if each.partition("\n")[2] == user]:
            for session_id in list(self._by_caller[identity]):
                self.end(identity, session_id)

    def _make_room(self, caller: Caller) -> None:
        """Clients often leave without a word. The caller with the most sessions loses one, whose client starts anew."""
        own = len(self._by_caller.get(caller.identity, ()))
        name, sessions = max(self._by_caller.items(), key=lambda pair: (len(pair[1]), pair[0] == caller.identity))
        oldest = next((key for key, each in sessions.items() if each.is_idle), None)
        if oldest is None and len(sessions) <= own + 1:
            raise Refusal(503, f"KOTA has {MOST_SESSIONS} busy sessions. Try again.", {"retry-after": "1"})
        self.end(name, oldest or next(iter(sessions)))


def _nowhere(_: JSON) -> bool:
    return False
