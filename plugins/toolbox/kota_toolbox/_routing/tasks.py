"""Tasks: which server runs each, and for whom. An id changes only if it must."""

import asyncio
import contextlib
import re
from functools import partial

from attrs import evolve, frozen

from kota_core import JSON, Call, Entry, Handler, KotaError, ProtocolError, Tool, user_digest
from kota_core.wire import INVALID_PARAMS, RELATED_TASK_KEY
from kota_toolbox._names import slug
from kota_toolbox._routing.uris import Uris
from kota_toolbox._upstream.relay import relay
from kota_toolbox._upstream.server import Server

TASK_METHODS = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel", "tasks/list")
_MOST_TASKS = 10_000
_MOST_LISTED = 100
_LIST_SECONDS = 10
_ON_REPLICA = re.compile(r"kota-replica:(\w+):")


@frozen
class _Task:
    server: Server
    own_id: str
    caller: str
    tool: Entry
    call: Call
    uris: Uris


class Tasks:
    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}

    def record(self, server: Server, call: Call, result: JSON, uris: Uris) -> None:
        """Note the task that a tool's result announces, in either era's shape."""
        holder = result if result.get("resultType") == "task" else result.get("task")
        if not isinstance(holder, dict) or not isinstance(own_id := holder.get("taskId"), str):
            return
        task_id = self._exposed(server, own_id)
        if len(self._tasks) >= _MOST_TASKS:
            del self._tasks[next(iter(self._tasks))]
        way_back = call.anew({})  # its arguments may be large
        self._tasks[task_id] = _Task(server, own_id, call.caller.identity, call.entry, way_back, uris)
        _rename(result, task_id)

    def find(self, call: Call) -> Entry:
        """The entry for a `tasks/` request. It is that of the task's tool, so the same policy applies."""
        if "arguments" in call.params:
            raise ProtocolError(INVALID_PARAMS, "params.arguments: a request about a task has none.")
        if call.method == "tasks/list":
            return leading_on("tasks", self._list)
        task = self._tasks.get(str(call.params.get("taskId")))
        if task is None and (holder := _ON_REPLICA.match(str(call.params.get("taskId")))):
            return leading_on("tasks", partial(_ask_replica, holder[1]))
        if task is None or task.caller != call.caller.identity:
            raise _no_such_task()
        return evolve(task.tool, handler=partial(self._relay, task))

    def call_of(self, server: Server, own_id: str) -> Call | None:
        task = self._tasks.get(self._exposed(server, own_id))
        return task.call if task else None

    def heard(self, server: Server, method: str, params: JSON) -> None:
        task_id = self._exposed(server, str(params.get("taskId")))
        if task := self._tasks.get(task_id):
            task.call.notify(method, {**params, "taskId": task_id})

    def _exposed(self, server: Server, own_id: str) -> str:
        gateway = server.host.gateway
        if server.user is not None:  # each user's run may count its tasks from one
            own_id = f"{slug(server.config.name)}.{user_digest(server.user)}:{own_id}"
        if gateway.collect("kota_replicas"):
            return f"kota-replica:{gateway.process.id}:{slug(server.config.name)}:{own_id}"
        other = self._tasks.get(own_id)
        return own_id if other is None or other.server is server else f"{slug(server.config.name)}:{own_id}"

    async def _relay(self, task: _Task, call: Call) -> JSON:
        result = await relay(task.server, call, {**call.params, "taskId": task.own_id})
        inner = result.get("result")
        if not (call.caller.endpoint and call.caller.endpoint.server):
            task.uris.expose_in_result(task.server.main, inner if isinstance(inner, dict) else result)
        _rename(result, call.params["taskId"])
        return result

    async def _list(self, call: Call) -> JSON:
        async def state(task_id: str, task: _Task) -> JSON | None:
            if (peer := task.server.peers.get(False)) is None or not call.gateway.gate.permits(task.tool, call.caller):
                return None
            with contextlib.suppress(KotaError):
                return {**await peer.request("tasks/get", {"taskId": task.own_id}, _LIST_SECONDS), "taskId": task_id}
            return None

        own = [(key, task) for key, task in self._tasks.items() if task.call.connection is call.connection]
        return {"tasks": list(filter(None, await asyncio.gather(*(state(*each) for each in own[-_MOST_LISTED:]))))}


def leading_on(name: str, handler: Handler) -> Tool:
    """An entry that any caller may use, because its handler checks each thing that it gives."""
    return Tool(name=name, definition={}, handler=handler, source="", listed=False, essential=True, read_only=True)


async def _ask_replica(instance: str, call: Call) -> JSON:
    for ask in call.gateway.collect("kota_replicas") if instance != call.gateway.process.id else ():
        return dict(await ask(instance, call))
    raise _no_such_task()


def _no_such_task() -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, "params.taskId: no such task. It may have expired.")


def _rename(result: JSON, task_id: str) -> None:
    meta = result.get("_meta")
    for holder in (result, result.get("task"), meta.get(RELATED_TASK_KEY) if isinstance(meta, dict) else None):
        if isinstance(holder, dict) and "taskId" in holder:
            holder["taskId"] = task_id
