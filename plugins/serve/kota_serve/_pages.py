"""Serving some public routes for one connection, in a gateway that is not otherwise on HTTP."""

import asyncio
import contextlib
from collections.abc import Callable

from kota_core import Caller, Connection, Gateway, StartupError
from kota_core.transport import working_for
from kota_serve._admission import Admission
from kota_serve._app import refuse, respond_by_route
from kota_serve._asgi import Receive, Refusal, Request, Scope, Send
from kota_serve._connections import Connections
from kota_serve._listener import Listener
from kota_serve._routes import Routes
from kota_serve._visits import Visits

_HOST = "127.0.0.1"
_ONLY_PAGES = "This port serves only the pages of the command that opened it, and takes no token. See `kota serve`."
_RETURN_TRIES, _RETURN_PAUSE_SECONDS = 50, 0.1


class _NoAdmission(Admission):
    async def caller(
        self, authorization: str | None, request: Request | None = None, *, browser: bool = False
    ) -> Caller:
        raise Refusal(401, _ONLY_PAGES)


async def serve_pages(gateway: Gateway, connection: Connection, port: int, has_path: Callable[[str], bool]) -> str:
    admission = _NoAdmission(gateway, _HOST, None)
    routes = Routes(gateway, Visits(gateway, admission))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive, send)
        try:
            admission.check_origin(request.headers.get("host", ""), request.headers.get("origin"))
            if connection.is_closed or not has_path(scope["path"]):
                raise Refusal(401, _ONLY_PAGES)
            with working_for(connection):
                await respond_by_route(routes, request)
        except Refusal as refusal:
            await refuse(request, refusal)

    def close() -> None:
        listener.uvicorn.should_exit = True
        if listener.uvicorn.started:
            listener.close_port()

    listener = await _bind_again(had) if (had := connection.kept.get("http_port")) else Listener(_HOST, port)
    connection.keep("http_port", listener.port)
    try:
        await listener.start(app, Connections(lambda *_: False))
    finally:
        connection.on_close(close)
    return listener.url


async def _bind_again(port: int) -> Listener:
    """The gateway that had this connection before may not have let go of it yet."""
    for _ in range(_RETURN_TRIES):
        with contextlib.suppress(StartupError):
            return Listener(_HOST, port)
        await asyncio.sleep(_RETURN_PAUSE_SECONDS)
    return Listener(_HOST, port)
