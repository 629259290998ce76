"""Answering a request to a bundle's HTTP route."""

from attrs import evolve

from kota_core._base.errors import KotaError
from kota_core._base.json import JSON
from kota_core._model.call import Call, Channel
from kota_core._model.callers import Caller
from kota_core._model.entries import Entry
from kota_core._model.routes import HttpRequest, HttpResponse, Route
from kota_core._model.users import acting_as
from kota_core._runtime.path import explain
from kota_core._server.asgi import Refusal, Request
from kota_core._server.server import Server
from kota_core._server.visits import Visits
from kota_core.wire import ROUTE_METHOD

_ANONYMOUS = Caller("anonymous", lambda _: False)
_FORBIDDEN = "This caller may not use this route."


class Routes:
    def __init__(self, server: Server, visits: Visits) -> None:
        self._server = server
        self._visits = visits

    async def respond(self, request: Request, path: str) -> HttpResponse:
        method, headers, server = request.scope["method"], request.headers, self._server
        route, params = self._match(method, path)
        caller, governing, permitted = _ANONYMOUS, None, True
        if not route.public:
            browser = method == "GET" and "text/html" in headers.get("accept", "")
            caller = await self._visits.admit(request, browser=browser)
            governing = server.registry.catalog_of(caller.user).tools.get(route.tool) if route.tool else route.entry
            if route.for_users and not route.tool:
                permitted = caller.user is not None
            else:
                permitted = governing is not None and server.filters.permits(governing, caller)
            # A denied request to a tool's route goes on, without its body, to be refused on the record.
            if governing is None or not (permitted or route.tool):
                raise Refusal(403, _FORBIDDEN)
        body = await request.body(server.options.max_request_bytes) if permitted else b""
        asked = HttpRequest(
            method=method, path=path, params=params, query=request.query, headers=headers, body=body, caller=caller
        )
        try:
            with acting_as(caller.user):
                if governing and route.tool:
                    return await self._as_call(route, governing, asked)
                return await route.respond(asked)
        except Exception as error:
            if not permitted:
                raise Refusal(403, _FORBIDDEN) from None
            message = explain(error, route.entry.name, server.gateway.secrets)
            if isinstance(error, KotaError):
                return HttpResponse.json({"error": message}, error.http_status)
            return HttpResponse.json({"error": "The route failed. The gateway's log has the cause."}, 500)

    async def _as_call(self, route: Route, tool: Entry, request: HttpRequest) -> HttpResponse:
        """Take the call path, so that the limits and the record of the tool hold for its route."""
        responses: list[HttpResponse] = []

        async def handle(_: Call) -> JSON:
            responses.append(await route.respond(request))
            return {"content": [], "isError": responses[-1].status >= 400}

        params = {"name": tool.name, "arguments": {**request.query, **request.params}}
        call = Call(self._server.gateway, ROUTE_METHOD, params, request.caller, Channel(self._server.path))
        call.entry = evolve(tool, handler=handle)
        await self._server.path.run_route(call)
        # An interceptor may answer in the handler's place.
        return responses[-1] if responses else HttpResponse.json({"error": _FORBIDDEN}, 403)

    def _match(self, method: str, path: str) -> tuple[Route, dict[str, str]]:
        allowed: list[str] = []
        for route in self._server.registry.routes:
            if match := route.pattern.fullmatch(path):
                if method in route.methods:
                    return route, match.groupdict()
                allowed += route.methods
        if allowed:
            raise Refusal(405, f"This route takes {', '.join(allowed)}.", {"allow": ", ".join(allowed)})
        raise Refusal(404, "No such route. MCP is at /mcp.")
