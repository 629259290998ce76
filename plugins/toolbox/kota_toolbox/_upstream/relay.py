"""Taking a client's request to a server, whichever era each of them speaks."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from kota_core import JSON, Call, KotaError, LinkError, NotConnected, ProtocolError, Refusal, ToolError
from kota_core.wire import INVALID_PARAMS, RESOURCE_NOT_FOUND, UNSUPPORTED_VERSION
from kota_toolbox._upstream import eras, urls_first
from kota_toolbox._upstream.peer import Peer
from kota_toolbox._upstream.revisions import versions_named_in
from kota_toolbox._upstream.server import Server, as_told_to
from kota_toolbox._upstream.subscriptions import holder_of


class Check(NamedTuple):
    """For a call that was made by a definition."""

    listing: JSON | None
    """The one that had it."""
    refuse_if_stale: Callable[[Call], None]


CALL_SECONDS = 120
_MOST_ROUNDS = 32
_MOST_VISITS = 3
_CANCEL_SECONDS = 10


async def relay(
    server: Server, call: Call, params: JSON, *, needs_task: bool = False, check: Check | None = None
) -> JSON:
    """The server's result for `params`, which carry its own names. Its errors pass; its failures are `ToolError`s.

    `check` may refuse the call at the last moment, once the server runs.
    """
    if params.get("arguments", ()) is None and call.entry.kind != "method":  # strict servers refuse a null
        params = {**params, "arguments": {}}
    server.calls += 1
    try:
        if server.config.options.get("serial"):
            return await _in_turn(server, call, params, needs_task, check)
        if server.turns:
            is_vague = "command" in server.config.options and True not in server.peers
            async with server.turns.taken(call, str(params.get("name", call.method)), must_tell_apart=is_vague):
                return await _with_one_retry(server, call, params, needs_task, check)
        return await _with_one_retry(server, call, params, needs_task, check)
    except LinkError as error:
        if error.unauthorized and server.user is not None:
            raise server.not_connected() from None
        failure = server.error(error)
        kept = call.gateway.secrets.redact(str(failure), all_users=True)  # others see it, and it may quote this call
        if server.last_error != kept:
            server.last_error = kept
            server.host.state_changed()
        raise ToolError(as_told_to(call.caller, str(failure))) from None
    except (NotConnected, Refusal):
        raise
    except ToolError as error:
        raise ToolError(as_told_to(call.caller, str(error))) from None
    except ProtocolError as error:
        if error.code == RESOURCE_NOT_FOUND and call.stateless and call.method == "resources/read":
            raise ProtocolError(INVALID_PARAMS, error.message, error.data) from None
        raise
    finally:
        server.calls -= 1
        server.last_used = time.monotonic()


def _timeout(server: Server, call: Call) -> float:
    return float(server.config.options.get("timeout", math.inf if call.connection.is_direct else CALL_SECONDS))


async def _in_turn(server: Server, call: Call, params: JSON, needs_task: bool, check: Check | None) -> JSON:
    timeout = _timeout(server, call)
    try:
        async with asyncio.timeout(timeout):
            await server.one_at_a_time.acquire()
    except TimeoutError:
        raise LinkError(f"takes one call at a time, and was busy for {timeout:g} s. This one was not run.") from None
    try:
        return await _with_one_retry(server, call, params, needs_task, check)
    finally:
        server.one_at_a_time.release()


def _check_still_permitted(call: Call) -> None:
    """A call is admitted on the definition of that moment, and a start or a new session may have changed it."""
    current = call.gateway.catalog.get(call.entry.name, call.entry)
    if (
        current is not call.entry
        and current.source == call.entry.source
        and not call.gateway.gate.permits(current, call.caller)
    ):
        raise Refusal(f"{current.name} has changed, and is now blocked. Nothing was run.")


async def _bring_roots(server: Server, call: Call) -> None:
    """Give a handshake-era server this client's roots before the call. A stateless one asks in the call."""
    server.roots.latest = call
    if server.roots.went_unanswered and not server.last_used and server.calls == 1 and not server.subscriptions.uris:
        server.rest("it asked for roots before its client could give them.")  # it may never ask again
    peer = server.running_peer(call.stateless) or await server.peer(call.stateless)
    if not peer.stateless and not await server.roots.suit(call):
        await server.roots.renew(peer)


def _offered(server: Server, peer: Peer, call: Call) -> JSON:
    if not server.follows_roots or server.gets_roots_of(call):
        return peer.offered
    return {key: each for key, each in peer.offered.items() if key != "roots"}


async def _with_one_retry(server: Server, call: Call, params: JSON, needs_task: bool, check: Check | None) -> JSON:
    may_retry, visits, stateless = True, 0, call.stateless
    while True:
        has_waited = visits or server.turns or "serial" in server.config.options
        ready = server.running_peer(stateless)
        if server.follows_roots:
            await _bring_roots(server, call)
            ready = ready if ready is server.running_peer(stateless) else None
        peer = ready or await server.peer(stateless)
        timeout = _timeout(server, call)
        is_as_admitted = peer is ready and not has_waited and check and check.listing is server.offer.listing
        if call.method == "tools/call" and not is_as_admitted:
            _check_still_permitted(call)
        if check:
            check.refuse_if_stale(call)
        if call.method == "resources/subscribe":
            await server.subscriptions.add(peer, params["uri"], holder_of(call))
            return {}
        if peer.stateless:
            first = eras.for_stateless_server(params, call, peer.persona.client_info, _offered(server, peer, call))
        else:
            first = eras.for_handshake_server(params) if stateless else params
        as_task = needs_task and not peer.stateless and (call.stateless or not call.from_client or call.is_step)
        # Only a request that the server certainly did not act on is ever sent again.
        try:
            result = await (
                _begin_task(server, peer, call, first, timeout)
                if as_task
                else peer.request(call.method, first, timeout, call)
            )
        except LinkError as error:
            if error.expired:
                server.retire(peer)
            if error.delivered or not error.expired or not may_retry:
                raise
            may_retry = False
            continue
        except ProtocolError as error:
            if error.code == urls_first.URL_REQUIRED and not urls_first.passes_to(call):
                await urls_first.have_visited(call, error, may_ask=(visits := visits + 1) <= _MOST_VISITS)
            elif error.code == UNSUPPORTED_VERSION and versions_named_in(error) and may_retry:
                server.retire(peer)  # another release of it has taken its place
                server.offer.forget_what_worked()
                may_retry = False
            else:
                raise
            continue
        server.failures = 0
        if as_task and isinstance(result.get("task"), dict):
            return await _await_task(server, peer, call, result, timeout)
        return await _complete(server, peer, call, first, result, timeout) if peer.stateless else result


async def _begin_task(server: Server, peer: Peer, call: Call, params: JSON, timeout: float) -> JSON:
    """The request goes on if the call is cancelled, since only its answer has the id to cancel the task by."""

    async def cancel_when_begun() -> None:
        with contextlib.suppress(KotaError):
            await _cancel_task(peer, await beginning)

    beginning = asyncio.ensure_future(peer.request(call.method, {**params, "task": {}}, timeout, call))
    try:
        return await asyncio.shield(beginning)
    except asyncio.CancelledError:
        server.spawn(cancel_when_begun())
        raise


async def _await_task(server: Server, peer: Peer, call: Call, begun: JSON, timeout: float) -> JSON:
    """This client never learns of the task, so nobody else could cancel it."""
    try:
        return await peer.request("tasks/result", {"taskId": begun["task"].get("taskId")}, timeout, call)
    except (asyncio.CancelledError, LinkError):
        server.spawn(_cancel_task(peer, begun))
        raise


async def _cancel_task(peer: Peer, begun: JSON) -> None:
    if isinstance(task := begun.get("task"), dict):
        with contextlib.suppress(KotaError):
            await peer.request("tasks/cancel", {"taskId": task.get("taskId")}, _CANCEL_SECONDS)


def _client_can_retry(server: Server, call: Call) -> bool:
    """Not if KOTA must answer for the roots, if a retry would repeat a guard's question or a script, or if it may
    reach a replica with another process of the server."""
    options = server.config.options
    may_stray = "url" not in options and bool(call.gateway.collect("kota_replicas"))
    is_whole_request = not call.has_asked and not call.is_step
    return not may_stray and is_whole_request and not isinstance(options.get("roots"), list)


async def _complete(server: Server, peer: Peer, call: Call, params: JSON, result: JSON, timeout: float) -> JSON:
    """Go through a stateless server's rounds of questions, unless the client can do that itself."""
    if call.stateless and (result.get("resultType") != "input_required" or _client_can_retry(server, call)):
        return result
    params = {key: value for key, value in params.items() if key not in ("inputResponses", "requestState")}
    for _ in range(_MOST_ROUNDS):
        if result.get("resultType") != "input_required":
            return result if call.stateless else eras.for_handshake_client(result)
        questions = result.get("inputRequests") or {}
        retry = {"requestState": result["requestState"]} if "requestState" in result else {}
        answers = {
            key: await server.ask(peer, call, q["method"], q.get("params") or {}) for key, q in questions.items()
        }
        if not answers:
            await asyncio.sleep(0.25)
        result = await peer.request(call.method, {**params, **retry, "inputResponses": answers}, timeout, call)
    raise LinkError(f"still asked for input after {_MOST_ROUNDS} rounds.")
