"""Finding out which era a server speaks."""

import asyncio

from kota_core import JSON, LinkError, ProtocolError
from kota_core.wire import UNSUPPORTED_VERSION
from kota_toolbox._upstream import eras
from kota_toolbox._upstream.peer import Peer

# Older servers may ignore the probe. After this long the handshake goes out too, and the first good answer decides.
_PATIENCE_SECONDS = 1


async def greet(peer: Peer, order: list[bool], *, timeout: float) -> None:
    """Try these eras, True for stateless, in order. Sets the peer's `stateless` and `hello`."""
    attempts: dict[asyncio.Task[JSON], bool] = {}
    errors: list[BaseException] = []
    waiting = list(order)
    try:
        while waiting or attempts:
            if waiting:
                stateless = waiting.pop(0)
                attempt = _discover(peer, timeout) if stateless else _initialize(peer, timeout)
                attempts[asyncio.create_task(attempt)] = stateless
            patience = _PATIENCE_SECONDS if waiting and stateless else None
            await asyncio.wait(attempts, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for task in [task for task in attempts if task.done()]:
                era = attempts.pop(task)
                if (error := task.exception()) is None:
                    peer.stateless, peer.hello = era, task.result()
                    if not era:
                        peer.notify("notifications/initialized")
                    return
                # The handshake's failure says more, since most servers refuse the probe.
                errors.insert(len(errors) if era else 0, error)
            if peer.failure:
                raise peer.failure
    finally:
        for task in attempts:
            if not task.cancel():
                task.exception()
    if isinstance(errors[0], ProtocolError):
        raise LinkError(f"refused to connect: {errors[0]} (code {errors[0].code}).")
    raise errors[0]


async def _discover(peer: Peer, timeout: float) -> JSON:
    hello = await peer.request(
        "server/discover", eras.for_stateless_server({}, None, peer.persona.client_info, peer.offered), timeout
    )
    versions = hello.get("supportedVersions")
    if not isinstance(versions, list) or eras.STATELESS_VERSION not in versions:
        raise ProtocolError(UNSUPPORTED_VERSION, f"it speaks {versions}, and not {eras.STATELESS_VERSION}")
    return hello


async def _initialize(peer: Peer, timeout: float) -> JSON:
    params = {
        "protocolVersion": peer.persona.handshake_version,
        "capabilities": eras.capabilities_for(peer.offered, stateless=False),
        "clientInfo": peer.persona.client_info,
    }
    return await peer.request("initialize", params, timeout)
