"""Each caller's fair share of the requests in flight."""

from functools import partial

from kota_core import JSON, Caller, Gateway, ProtocolError, wire
from kota_core.transport import OpenConnection, Reply, Running, error_response
from kota_serve import _pacing as pacing
from kota_serve._asgi import Request

# The gateway takes 4,096. The last quarter is kept for the owner, and for callers who have few.
_CROWDED, _FEW_REQUESTS = 3072, 16
_LARGEST_REQUESTS_HELD = 4

Share = tuple[str, bool]
"""A caller's name, and whether its streams are meant or its other requests."""


class Shares:
    def __init__(self, gateway: Gateway) -> None:
        self._process = gateway.process
        self._held: dict[Share, dict[Running, int]] = {}
        """With the bytes of each."""
        self._count = 0

    def start(
        self, connection: OpenConnection, message: JSON, caller: Caller, reply: Reply, request: Request
    ) -> Running | None:
        """As `connection.start`, if the caller has room."""
        if caller.permits is None and caller.name == "owner":
            return connection.start(message, caller, reply)
        share = caller.name, message["method"] == "subscriptions/listen"
        is_retry, running = wire.parked_on(message["params"]) == self._process.id, None
        problem = None if is_retry else self._why_no_room(share, request.size)
        # A question that its client never came back to must not keep that client's new calls out.
        if problem and (share[1] or not any(each.expire_if_parked() for each in self._held[share])):
            reply.finish(error_response(message["id"], ProtocolError(wire.OVERLOADED, problem)))
        elif running := connection.start(message, caller, reply):
            self._held.setdefault(share, {})[running] = request.size
            self._count += 1
            running.task.add_done_callback(partial(self._give_back, share, running))
        if request.visit and running is None and not is_retry:
            request.visit.charge(pacing.REFUSAL_SECONDS)
        return running

    def _why_no_room(self, share: Share, size: int) -> str | None:
        if not (held := self._held.get(share)):
            return None
        settings = self._process.settings
        if len(held) >= settings.max_requests_per_caller:
            advice = "Wait for one to end, or raise max_requests_per_caller in kota.toml."
            return f"This caller has {len(held)} {'streams open' if share[1] else 'requests in flight'}. {advice}"
        if sum(held.values()) + size > _LARGEST_REQUESTS_HELD * settings.max_request_bytes:
            return "This caller's requests in flight are too large together. Wait for one to end."
        is_crowded = len(held) >= _FEW_REQUESTS and self._count >= _CROWDED
        return "KOTA has too many requests in flight. Try again shortly." if is_crowded else None

    def _give_back(self, share: Share, running: Running, _: object) -> None:
        self._count -= 1
        del self._held[share][running]
        if not self._held[share]:
            del self._held[share]
