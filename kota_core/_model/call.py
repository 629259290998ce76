"""One request on the call path, and the way back to the client that made it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

from kota_core._base.errors import ProtocolError, Refusal, ToolError
from kota_core._base.json import JSON, decode_json, encode_json
from kota_core._model.callers import Caller
from kota_core._model.entries import Entry
from kota_core.wire import METHOD_NOT_FOUND

if TYPE_CHECKING:
    from kota_core._gateway import Gateway

Handler: TypeAlias = Callable[["Call"], Awaitable[JSON]]
Interceptor: TypeAlias = Callable[["Call", Handler], Awaitable[JSON]]
AroundQuestions: TypeAlias = Callable[[], contextlib.AbstractAsyncContextManager[object]]

CLIENT_ARGUMENTS = frozenset({"wait_for_previous"})
"""Gemini CLI adds this to every schema for its own scheduler, and then sends it on to the tool."""


class ReplicaRelay(Protocol):
    """A service that carries a request to the replica that holds what it is about, such as a parked call."""

    async def forward(self, instance: str, request: JSON, caller: Caller) -> JSON:
        """What `gateway.answer(request, caller)` gives on the gateway with this `instance`. Raises `KotaError`."""


class Dispatcher(Protocol):
    """What a call needs of the call path."""

    loop: asyncio.AbstractEventLoop

    async def run(self, call: "Call") -> JSON: ...
    async def look_up(self, call: "Call", check: Callable[["Call"], Awaitable[None]] | None = None) -> None: ...
    def check_access(self, call: "Call") -> None: ...


class Channel:
    """The client's end of a call. This one is for calls from the shell or a route, where nobody listens."""

    __slots__ = (
        "capabilities",
        "client",
        "client_info",
        "has_asked",
        "log_level",
        "path",
        "progress_token",
        "stateless",
    )

    def __init__(self, path: Dispatcher) -> None:
        self.path = path
        self.client: object = self
        self.client_info: JSON = {}
        self.capabilities: JSON = {}
        self.stateless = False
        self.log_level: str | None = None
        self.progress_token: str | int | None = None
        self.has_asked = False

    @property
    def is_cancelled(self) -> bool:
        return False

    def notify(self, method: str, params: JSON) -> None:
        pass

    async def ask(self, method: str, params: JSON) -> JSON:
        raise ProtocolError(METHOD_NOT_FOUND, f"This caller cannot answer {method}.")


class Call:
    """A request, as tools and interceptors see it. A tool gets it through a parameter of this type."""

    __slots__ = (
        "_around_questions",
        "_channel",
        "_on_progress",
        "caller",
        "entry",
        "gateway",
        "method",
        "params",
        "parent",
    )

    entry: Entry
    """What is being called. It is set once the name has been looked up."""

    def __init__(
        self,
        gateway: "Gateway",
        method: str,
        params: JSON,
        caller: Caller,
        channel: Channel,
        parent: "Call | None" = None,
    ) -> None:
        self.gateway = gateway
        self.method = method
        self.params = params
        self.caller = caller
        self.parent = parent
        self._channel = channel
        self._around_questions: AroundQuestions | None = None
        self._on_progress: Callable[[JSON], None] | None = None

    @property
    def arguments(self) -> JSON:
        """The arguments as they were sent."""
        return self.params.get("arguments") or {}

    @property
    def client(self) -> object:
        """The same object for the calls of one connection or session. Compare it, and nothing else."""
        return self._channel.client

    @property
    def client_info(self) -> JSON:
        """The `name` and `version` that the client gave. Nothing checks them."""
        return self._channel.client_info

    @property
    def from_client(self) -> bool:
        """False for a call from the shell, a route or a program."""
        return type(self._channel) is not Channel

    @property
    def from_script(self) -> bool:
        """Whether a script made it, directly or through another tool. It must then end with its final result."""
        parent = self.parent
        return parent is not None and (getattr(parent.entry, "runs_scripts", False) or parent.from_script)

    @property
    def capabilities(self) -> JSON:
        """What the client says it can do."""
        return self._channel.capabilities

    @property
    def stateless(self) -> bool:
        """Whether the client speaks the stateless era of the protocol."""
        return self._channel.stateless

    @property
    def log_level(self) -> str | None:
        """The lowest level of log message that the client wants, or None when it wants none."""
        return self._channel.log_level

    @property
    def has_asked(self) -> bool:
        """Whether its client has been asked something. A retry by that client would be asked it again."""
        return self._channel.has_asked

    @property
    def is_cancelled(self) -> bool:
        """Whether the client has given up. A thread cannot be stopped, so long blocking work should look at this."""
        return self._channel.is_cancelled

    def notify(self, method: str, params: JSON) -> None:
        """Send the client a notification. Safe from any thread; dropped if the client does not keep up."""
        loop, listener = self._channel.path.loop, self._on_progress if method == "notifications/progress" else None
        deliver = listener or partial(self._channel.notify, method)
        if _runs_on(loop):
            deliver(params)
        else:
            loop.call_soon_threadsafe(deliver, params)

    def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress, if the client asked for it."""
        fields = {"progress": progress, "total": total, "message": message}
        self.notify("notifications/progress", {key: value for key, value in fields.items() if value is not None})

    async def ask(self, method: str, params: JSON) -> JSON:
        """Send the client a request, in either era. Raises `ProtocolError` if it cannot or will not answer."""
        self._channel.has_asked = True
        around = self._around_questions if method == "elicitation/create" else None
        async with around() if around else contextlib.nullcontext():
            return await self._channel.ask(method, params)

    def while_user_is_asked(self, context: AroundQuestions) -> None:
        """Have a context entered around each question to the user, to let go of what should not wait for a person."""
        self._around_questions = context

    async def elicit(self, message: str, schema: JSON) -> JSON | None:
        """Ask the user to fill in a form. None means that they declined."""
        answer = await self.ask("elicitation/create", {"message": message, "requestedSchema": schema})
        return (answer.get("content") or {}) if answer.get("action") == "accept" else None

    async def confirm(self, subject: str, question: str) -> None:
        """Go on only if the user says yes. Otherwise raises a `Refusal`, which says that `subject` was not run."""
        form = {"message": question, "requestedSchema": {"type": "object", "properties": {}}}
        try:
            action = (await self.ask("elicitation/create", form)).get("action")
        except ProtocolError:
            problem = "needs the user's confirmation, and this client cannot ask. It was not run."
            raise Refusal(f"{subject} {problem}") from None
        if action == "decline":
            # A client that runs unattended declines by itself, and its answer looks just like the user's.
            who = "by the user, or by a client that had nobody to ask"
            raise Refusal(f"{subject} was not run: it was declined {who}. Do not try again unless the user asks.")
        if action != "accept":
            raise Refusal(f"{subject} was not run: it needs the user's confirmation, and the question got no answer.")

    def inner_arguments(self, *own: str) -> JSON:
        """For a tool that calls another: its `arguments` field, which models also send as a JSON string.

        `own` names its other fields. Anything else beside them is a `ToolError` that shows the right shape.
        """
        inner = self.arguments.get("arguments")
        if isinstance(inner, str):
            with contextlib.suppress(ValueError):
                inner = decode_json(inner.encode("utf-8", "surrogatepass"))
        expected = (*own, "arguments", *CLIENT_ARGUMENTS)
        stray = {key: value for key, value in self.arguments.items() if key not in expected}
        if stray or not isinstance(inner, dict | None):
            shape = {**{key: self.arguments.get(key, "…") for key in own}, "arguments": stray or {"field": "value"}}
            problem = f"{', '.join(stray)} must go inside arguments" if stray else "arguments must be a JSON object"
            raise ToolError(f"Nothing was run: {problem}. Call it like this: {encode_json(shape).decode()[:2000]}")
        return inner or {}

    async def find_tool(self, name: str) -> Entry:
        """A tool that this caller may use, starting its server if that is the only way to know it.

        Raises a `ProtocolError` with the nearest names.
        """

        async def check(inner: Call) -> None:
            self._channel.path.check_access(inner)

        await self._channel.path.look_up(inner := self._inner(name, {}), check)
        return inner.entry

    async def forward(self, name: str, arguments: Any, *, on_progress: Callable[[JSON], None] | None = None) -> JSON:
        """Call another tool for the same caller, through the whole call path. Returns its result in wire form.

        `on_progress` hears that tool's reports in the client's place.
        """
        return await self._channel.path.run(self._inner(name, arguments, on_progress))

    async def on_replica(self, instance: str) -> JSON | None:
        """This request's result from the replica with that `gateway.instance`; None if there can be no such other."""
        relay = self.gateway.find_service(ReplicaRelay)
        if relay is None or instance == self.gateway.instance:
            return None
        response = await relay.forward(instance, {"id": 1, "method": self.method, "params": self.params}, self.caller)
        if "error" in response:
            raise ProtocolError.from_wire(response["error"])
        return dict(response["result"])

    def _inner(self, name: str, arguments: Any, on_progress: Callable[[JSON], None] | None = None) -> Self:
        # A task, or the answer to a question, belongs to one call, and so to none of a script's many.
        is_script = getattr(getattr(self, "entry", None), "runs_scripts", False)
        shared = {key: value for key, value in self.params.items() if key == "_meta"} if is_script else self.params
        params = {**shared, "name": name, "arguments": arguments}
        inner: Self = type(self)(self.gateway, "tools/call", params, self.caller, self._channel, self)
        inner._around_questions, inner._on_progress = self._around_questions, on_progress or self._on_progress
        return inner


def _runs_on(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False
