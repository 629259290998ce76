"""All sessions on HTTP, by caller, so that one caller cannot crowd out another."""

import secrets

from kota_core._model.callers import Caller, Endpoint
from kota_core._server.asgi import Refusal
from kota_core._server.http_session import HttpSession
from kota_core._server.resumption import KeptEvents
from kota_core._server.server import Server

MOST_SESSIONS = 2048


class HttpSessions:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._by_caller: dict[str, dict[str, HttpSession]] = {}
        """For each, the most recently used is last."""
        self._kept: dict[str, KeptEvents] = {}
        self._count = 0
        server.gateway.erasures.listeners.append(self._end_all_of)

    def open(self, caller: Caller, endpoint: Endpoint) -> tuple[str, HttpSession]:
        if self._count >= MOST_SESSIONS:
            self._make_room(caller)
        kept = self._kept.setdefault(caller.identity, KeptEvents())
        session_id, session = secrets.token_hex(16), HttpSession(self._server, endpoint, kept)
        self._by_caller.setdefault(caller.identity, {})[session_id] = session
        self._count += 1
        return session_id, session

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
        self._server.end_requests_of(user)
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
