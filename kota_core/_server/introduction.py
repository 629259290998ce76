"""What a client is told first: who answers, what it can do, and how to use it."""

from kota_core import wire
from kota_core._base.errors import KotaError, ProtocolError
from kota_core._base.json import JSON, encode_json
from kota_core._model.call import Call
from kota_core._model.callers import Endpoint
from kota_core._model.filters import FilterContext, Tools
from kota_core._server.exchange import Exchange
from kota_core._server.server import Server

# A session keeps what its client said of itself, and thousands of sessions may lie about.
_MOST_KEPT_BYTES = 16 << 10
_LONGEST_NAME = 200


async def initialize(exchange: Exchange, call: Call) -> JSON:
    session, asked = exchange.session, call.params.get("protocolVersion")
    capabilities, client_info = call.params.get("capabilities"), call.params.get("clientInfo")
    if len(encode_json(capabilities)) > _MOST_KEPT_BYTES:
        raise ProtocolError(wire.INVALID_PARAMS, f"params.capabilities: expected up to {_MOST_KEPT_BYTES} bytes.")
    session.capabilities = exchange.capabilities = capabilities if isinstance(capabilities, dict) else {}
    session.client_info = exchange.client_info = _worth_keeping(client_info)
    version = asked if asked in wire.HANDSHAKE_VERSIONS else wire.HANDSHAKE_VERSIONS[-1]
    introduction = await _introduction(session.server, call)
    session.server.listeners[session.announce] = session.user
    return {"protocolVersion": version, **introduction}


def _worth_keeping(client_info: object) -> JSON:
    """An honest one can be large too, since it may hold its icons. So it is cut, and not refused."""
    if not isinstance(client_info, dict):
        return {}
    if len(encode_json(client_info)) <= _MOST_KEPT_BYTES:
        return client_info
    names = {key: client_info.get(key) for key in ("name", "title", "version")}
    return {key: text[:_LONGEST_NAME] for key, text in names.items() if isinstance(text, str)}


async def discover(exchange: Exchange, call: Call) -> JSON:
    introduction = await _introduction(exchange.session.server, call)
    signature = {wire.SERVER_INFO_KEY: introduction.pop("serverInfo")}
    return {"supportedVersions": list(wire.STATELESS_VERSIONS), **introduction, "_meta": signature}


async def _introduction(server: Server, call: Call) -> JSON:
    endpoint = call.caller.endpoint or Endpoint()
    server.filters.switches.check(endpoint)
    if endpoint.server:
        return await server.path.single_servers().introduce(call)
    # Fixed, because the handshake never waits for an upstream to say what it can do.
    capabilities: JSON = {
        "tools": {"listChanged": True},
        "prompts": {"listChanged": True},
        "resources": {"listChanged": True, "subscribe": True},
        "completions": {},
        "logging": {},
    }
    for source in server.registry.sources:
        for key, value in source.capabilities(stateless=call.stateless).items():
            capabilities[key] = {**capabilities.get(key, {}), **value}
    instructions = call.gateway.gate.instructions(await _listed(call, endpoint), call.caller)
    return {"serverInfo": server.info, "capabilities": capabilities, "instructions": instructions}


async def _listed(call: Call, endpoint: Endpoint) -> Tools:
    # Without the endpoint's query, which would have the handshake wait for a ranking.
    context = FilterContext(task_type=endpoint.task_type, view=endpoint.view, caller=call.caller)
    try:
        return (await call.gateway.gate.get_available_tools(context)).tools
    except KotaError:  # the list will say what is wrong with the endpoint
        return {}
