"""Admitting a client's request, and starting the task that answers it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from kota_core import wire
from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON
from kota_core._gateway import Gateway
from kota_core._model.callers import OWNER, Caller
from kota_core._model.users import acting_as, current_user
from kota_core._runtime.clients import Clients
from kota_core._runtime.path import explain
from kota_core._server import protocol
from kota_core._server.exchange import PARKED_PREFIX, Exchange
from kota_core._server.methods import respond, resume_elsewhere
from kota_core._server.server import Server, Share
from kota_core._server.session import Reply, Session

MOST_REQUESTS_PER_CLIENT = 1024
MOST_REQUESTS = 4096
# The last quarter is kept for the owner, and for callers who have few.
_CROWDED, _FEW_REQUESTS = 3072, 16
_LARGEST_REQUESTS_HELD = 4
_OVERLOADED = "KOTA has too many requests in flight. Try again shortly."


def open_server(gateway: Gateway) -> Server:
    server = Server(gateway)
    gateway.service(Clients).answer = partial(_answer_relayed, server)
    return server


def start(
    session: Session,
    request: JSON,
    caller: Caller,
    reply: Reply,
    headers: dict[str, str] | None = None,
    *,
    size: int = 0,
) -> bool:
    """Begin to answer a request of `size` bytes; False if it was refused. `headers` are those of a stateless one."""
    try:
        _admit(session, request, session.place(caller), reply, headers, size)
    except ProtocolError as error:
        reply.finish(protocol.error_response(request["id"], error))
        return False
    return True


def _admit(
    session: Session, request: JSON, caller: Caller, reply: Reply, headers: dict[str, str] | None, size: int
) -> None:
    server, params = session.server, request["params"]
    meta, answer = params.get("_meta"), respond
    if request["id"] in session.running:
        raise ProtocolError(wire.INVALID_REQUEST, "A request with this id is still in flight. Use a new id.")
    if meta and wire.VERSION_KEY in meta and request["method"] != "initialize":
        protocol.check_envelope(meta)
        protocol.check_version(meta[wire.VERSION_KEY])
        if type(state := params.get("requestState")) is str and state.startswith(PARKED_PREFIX):
            if isinstance(parked := server.parked.get(state), Exchange):
                parked.resume(session, request, caller, reply)
                return
            answer = resume_elsewhere
    share = None if _is_owner(caller) else (caller.name, request["method"] == "subscriptions/listen")
    problem = _why_no_room(session, share, size)
    if problem and (request["method"] == "subscriptions/listen" or not _drop_oldest_parked(server, caller)):
        raise ProtocolError(wire.OVERLOADED, problem)
    exchange = Exchange(session, request, caller, reply, headers)
    if caller.user == current_user():
        task = server.loop.create_task(_serve(exchange, answer))
    else:
        with acting_as(caller.user):
            task = server.loop.create_task(_serve(exchange, answer))
    exchange.task = task
    server.running[task] = exchange
    task.add_done_callback(server.running.pop)
    if share:
        server.shares[share] += 1
        server.held_bytes[share] += size
        task.add_done_callback(partial(_give_back, server, share, size))


def _is_owner(caller: Caller) -> bool:
    return caller.permits is None and caller.name == OWNER.name


def _why_no_room(session: Session, share: Share | None, size: int) -> str | None:
    server = session.server
    if share and (held := server.shares[share]):
        if held >= server.options.max_requests_per_caller:
            advice = "Wait for one to end, or raise max_requests_per_caller in kota.toml."
            return f"This caller has {held} {'streams open' if share[1] else 'requests in flight'}. {advice}"
        if server.held_bytes[share] + size > _LARGEST_REQUESTS_HELD * server.options.max_request_bytes:
            return "This caller's requests in flight are too large together. Wait for one to end."
        if held >= _FEW_REQUESTS and len(server.running) >= _CROWDED:
            return _OVERLOADED
    is_full = len(session.running) >= MOST_REQUESTS_PER_CLIENT or len(server.running) >= MOST_REQUESTS
    return _OVERLOADED if is_full else None


def _drop_oldest_parked(server: Server, caller: Caller) -> bool:
    """A question that its client never came back to must not keep that client's new calls out."""
    for state, parked in server.parked.items():
        if isinstance(parked, Exchange) and parked.caller.name == caller.name:
            parked.expire(state)
            return True
    return False


def _give_back(server: Server, share: Share, size: int, _: object) -> None:
    server.held_bytes[share] -= size
    server.shares[share] -= 1
    if not server.shares[share]:
        del server.shares[share], server.held_bytes[share]


async def _serve(exchange: Exchange, answer: Callable[[Exchange], Awaitable[JSON]]) -> None:
    try:
        exchange.answer("result", await answer(exchange))
    except ProtocolError as error:
        exchange.answer("error", error.to_wire())
    except Exception as error:
        message = explain(error, exchange.method, exchange.session.server.gateway.secrets)
        exchange.answer("error", ProtocolError(wire.INTERNAL_ERROR, message).to_wire())
    except asyncio.CancelledError:
        # Still attached only if the handler raised this of its own accord.
        exchange.answer("error", ProtocolError(wire.INTERNAL_ERROR, "The call was cancelled.").to_wire())
        raise


class _AwaitedReply:
    def __init__(self) -> None:
        self.response: asyncio.Future[JSON] = asyncio.get_running_loop().create_future()

    def send(self, message: JSON) -> bool:
        return False

    def finish(self, response: JSON | None) -> None:
        if response is not None and not self.response.done():
            self.response.set_result(response)


async def _answer_relayed(server: Server, request: JSON, caller: Caller) -> JSON:
    reply, session = _AwaitedReply(), Session(server, None, lambda _: False)
    start(session, request, caller, reply)
    try:
        return await reply.response
    finally:
        session.close()
