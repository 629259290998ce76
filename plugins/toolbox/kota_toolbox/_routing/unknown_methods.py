"""A request or a notification that KOTA does not know, on its way to a server that is served alone.

It is an entry named like a tool, `SERVER__METHOD`, and its params are its arguments. So tokens, rules and the history
treat it as they do any call.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from kota_core import JSON, Call, Entry, FilterContext, Refusal, wire
from kota_toolbox._routing.entries import origin_of
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream.relay import relay
from kota_toolbox._upstream.server import Server

_LONGEST_METHOD = 500
# A lenient server may take another spelling of one of these, or one without an id, for the real thing.
_DECIDED_ELSEWHERE = frozenset(
    """toolscall toolslist promptsget promptslist resourcesread resourceslist resourcestemplateslist resourcessubscribe
    resourcesunsubscribe resourcesdirectoryread completioncomplete skillsget skillslist tasksget tasksresult tasksupdate
    taskscancel taskslist subscriptionslisten initialize notificationscancelled""".split()  # noqa: SIM905
)


def entry_for(workbench: Workbench, server: Server, call: Call) -> Entry | None:
    is_notification = call.method == wire.NOTIFY_METHOD
    method, params = (
        (call.params.get("method"), call.params.get("params")) if is_notification else (call.method, call.params)
    )
    if not isinstance(method, str) or not isinstance(params, dict) or len(method) > _LONGEST_METHOD:
        return None
    if method.startswith("kota/"):
        return None
    call.params = {"arguments": {key: value for key, value in params.items() if key != "_meta"}}
    call.params |= {"_meta": params["_meta"]} if "_meta" in params else {}
    return Entry(
        kind="method",
        name=server.config.prefix + method,
        original_name=method,
        definition={},
        handler=partial(_send, workbench, server),
        listed=False,
        **origin_of(server),
    )


async def _send(workbench: Workbench, server: Server, call: Call) -> JSON:
    if why := _why_not(workbench, server, call):
        raise Refusal(f"{call.entry.own_name} was not sent to {server.config.name}: {why}.")
    run = await workbench.run_for(server, call)
    params = {**call.arguments, **{key: value for key, value in call.params.items() if key == "_meta"}}
    if call.method == wire.NOTIFY_METHOD:
        peer = run.running_peer(False) or run.running_peer(True) or await run.peer(False)
        peer.notify(call.entry.own_name, params or None)
        run.last_used = time.monotonic()
        return {}
    result = await relay(run, call, params)
    if "task" in result or result.get("resultType") == "task":
        workbench.entries.tasks.record(run, call, result, workbench.entries.uris)
    return result


def _why_not(workbench: Workbench, server: Server, call: Call) -> str | None:
    """KOTA cannot tell what a method does, so it must not do what one of the server's tools may not."""
    # Of a real `subscriptions/listen`, the core passes on only what it does not know.
    if _letters(call.entry.own_name) in _DECIDED_ELSEWHERE and call.method != "subscriptions/listen":
        return "it may stand for a request that KOTA decides on. Send that one"
    if call.caller.permits is not None and not workbench.gives_every_tool(server, call.caller):
        return "this token may not use all of that server's tools"
    named = set(map(_letters, (*call.entry.own_name.split("/")[-1:], *_texts(call.arguments))))
    offered = {tool.original_name: tool for tool in workbench.tools.get(server.config.name, ())}
    inner = call.arguments.get("arguments")
    context = FilterContext(
        caller=call.caller, arguments=inner if isinstance(inner, dict) else call.arguments, session=call.session
    )
    for own in (each["name"] for each in server.offer.items("tools") if _letters(each["name"]) in named):
        tool = offered.get(own)
        if tool is None or tool.as_sent or call.gateway.gate.decide(tool, context).verdict not in ("allow", "hidden"):
            return f"it names the tool {own}, which is restricted"
    return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _texts(value: Any) -> Iterator[str]:
    """Those that are short enough to be a name."""
    if isinstance(value, str) and len(value) <= _LONGEST_METHOD:
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
