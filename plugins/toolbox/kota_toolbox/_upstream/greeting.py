"""Finding out which era a server speaks."""

import asyncio
import re

from kota_core import JSON, LinkError, ProtocolError
from kota_core.wire import UNSUPPORTED_VERSION
from kota_toolbox._upstream import eras
from kota_toolbox._upstream.peer import Peer
from kota_toolbox._upstream.revisions import as_in_revision, versions_named_in

# Older servers may ignore the probe. After this long the handshake goes out too, and the first good answer decides.
_PATIENCE_SECONDS = 1
# Some servers cannot parse the handshake, say so on stderr, and then exit or never answer.
_COMPLAINT = re.compile(r"(unrecognized|unknown) (field|property|key)", re.I)


class HandshakeRefused(LinkError):
    """The server is there, and might take a plainer handshake."""

    def __init__(self, message: str, supported: list[object]) -> None:
        super().__init__(message)
        self.supported = supported


async def greet(peer: Peer, order: list[bool], *, timeout: float, revision: str | None) -> None:
    """Try these eras, True for stateless, in order. Sets the peer's `stateless` and `hello`.

    With a `revision`, the handshake has only what that one knew.
    """
    attempts: dict[asyncio.Task[JSON], bool] = {}
    errors: dict[bool, BaseException] = {}
    waiting = list(order)
    try:
        while waiting or attempts:
            if waiting:
                stateless = waiting.pop(0)
                attempt = _discover(peer, timeout) if stateless else _initialize(peer, timeout, revision)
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
                errors[era] = error
            if peer.failure:
                raise errors[False] if isinstance(errors.get(False), HandshakeRefused) else peer.failure
    finally:
        for task in attempts:
            if not task.cancel():
                task.exception()
    raise _most_telling(errors)


def wants_credentials(error: BaseException) -> bool:
    """Before there is a session, nothing else is cured by a new link."""
    return isinstance(error, LinkError) and error.expired and not error.delivered


def _most_telling(errors: dict[bool, BaseException]) -> BaseException:
    """The handshake's failure, since most servers refuse the probe; but a sign-in must come before all else."""
    error = errors.get(False) or errors[True]
    if isinstance(error, HandshakeRefused) and True in errors:
        error.supported = error.supported or versions_named_in(errors[True])
    error = next(filter(wants_credentials, errors.values()), error)
    return LinkError(_refusal(error)) if isinstance(error, ProtocolError) else error


def _refusal(error: ProtocolError) -> str:
    return f"refused to connect: {error} (code {error.code})."


async def _discover(peer: Peer, timeout: float) -> JSON:
    params = eras.for_stateless_server({}, None, peer.persona.client_info, peer.offered)
    try:
        hello = await peer.request("server/discover", params, timeout)
    except ProtocolError as error:
        if error.code != UNSUPPORTED_VERSION or eras.STATELESS_VERSION not in versions_named_in(error):
            raise
        hello = await peer.request("server/discover", params, timeout)
    versions = hello.get("supportedVersions")
    if not isinstance(versions, list) or eras.STATELESS_VERSION not in versions:
        problem = f"it speaks {versions}, and not {eras.STATELESS_VERSION}"
        raise ProtocolError(UNSUPPORTED_VERSION, problem, {"supported": versions})
    return hello


async def _initialize(peer: Peer, timeout: float, revision: str | None) -> JSON:
    params = {
        **({} if revision else peer.persona.more_in_handshake),
        "protocolVersion": peer.persona.handshake_version,
        "capabilities": eras.capabilities_for(peer.offered, stateless=False),
        "clientInfo": peer.persona.client_info,
    }
    complaints: list[str] = []
    patience = asyncio.timeout(None)

    def overhear(text: str) -> None:
        if not complaints and (line := next(filter(_COMPLAINT.search, text.splitlines()), None)):
            complaints.append(line if len(line) < 600 else line[:600].rpartition(" ")[0])
            patience.reschedule(asyncio.get_running_loop().time() + _PATIENCE_SECONDS)

    try:
        async with patience:
            peer.overhear = overhear
            return await peer.request("initialize", as_in_revision(params, revision) if revision else params, timeout)
    except ProtocolError as error:
        raise HandshakeRefused(_refusal(error), versions_named_in(error)) from None
    except TimeoutError:
        raise HandshakeRefused(f"did not answer the handshake, and wrote: {complaints[0]}", []) from None
    except LinkError as error:
        raise (HandshakeRefused(str(error), []) if error.refused or complaints else error) from None
    finally:
        peer.overhear = None
