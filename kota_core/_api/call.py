"""One request on the call path, and the way back to the client that made it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Container
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias

from kota_core._api.access import Decision, Rule
from kota_core._api.callers import Caller
from kota_core._api.entries import Entry, Tool
from kota_core._api.gateway import Gateway
from kota_core._api.sessions import Connection, Session
from kota_core._base.errors import ProtocolError, Refusal, ToolError
from kota_core._base.frozen import FROZEN, FrozenDict, copied
from kota_core._base.json import JSON, decode_json, encode_json
from kota_core.wire import METHOD_NOT_FOUND

Phase: TypeAlias = Literal["resolve", "record", "observe", "prepare", "decide", "approve", "limit", "run"]
"""Where an interceptor stands, from the outermost to the innermost."""
Handler: TypeAlias = Callable[["Call"], Awaitable[JSON]]
"""An async function from a `Call` to its result in wire form."""
Interceptor: TypeAlias = Callable[["Call", Handler], Awaitable[JSON]]
AroundQuestions: TypeAlias = Callable[[], contextlib.AbstractAsyncContextManager[object]]

_READING_SECONDS = 1
_CLIENT_ARGUMENTS = frozenset({"wait_for_previous"})
"""Gemini CLI adds this to every schema for its own scheduler, and then sends it on to the tool."""


class Stand(NamedTuple):
    """An interceptor, and its place on the path."""

    interceptor: Interceptor
    phase: Phase
    order: float
    for_owner: bool


class Dispatcher(Protocol):
    """What a call needs of the call path."""

    loop: asyncio.AbstractEventLoop

    async def run(self, call: "Call") -> JSON: ...
    async def find(self, call: "Call") -> Entry: ...


class Approver(Protocol):
    """A service that gets the yes which a rule asks for. Without one, only the client is asked."""

    async def approve(self, call: "Call", question: str) -> str:
        """Give who has said yes, or raise a `Refusal`. `question` has the call's arguments, fit to be shown."""


class Channel:
    """The client's end of a call. This one is for calls from the shell or a route, where nobody listens."""

    __slots__ = (
        "capabilities",
        "client_info",
        "connection",
        "has_asked",
        "log_level",
        "path",
        "progress_token",
        "stateless",
    )

    def __init__(self, path: Dispatcher, connection: Connection) -> None:
        self.path = path
        self.connection = connection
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
        "_freezes",
        "_on_progress",
        "_params",
        "approver",
        "caller",
        "decision",
        "entry",
        "gateway",
        "is_passed_on",
        "is_step",
        "method",
        "parent",
        "sent",
    )

    entry: Entry
    """What is being called. It is set once the name has been looked up."""

    def __init__(
        self,
        gateway: Gateway,
        method: str,
        params: JSON,
        caller: Caller,
        channel: Channel,
        parent: "Call | None" = None,
    ) -> None:
        self.gateway = gateway
        """The one that it runs in."""
        self.method = method
        """Such as `tools/call`."""
        self.sent = params
        """Its params as they came. Never change them."""
        self.caller = caller
        """Who asks."""
        self.parent = parent
        """The call within which it was made."""
        self.is_step: bool = parent is not None and parent.is_step
        """Whether code goes on with its result, as a script does. It must then end with its final one."""
        self.is_passed_on = False
        """Whether its parent only forwards it, and returns its result. The two are then one request."""
        self.decision: Decision | None = None
        """What the switches and rules have said of it, once they have."""
        self.approver: str | None = None
        """Who has said yes to it, if a rule has asked."""
        self._params = params
        self._freezes = 0
        self._channel = channel
        self._around_questions: AroundQuestions | None = None
        self._on_progress: Callable[[JSON], None] | None = None

    @property
    def params(self) -> JSON:
        """As they are by now. Up to the phase `prepare`, you may set others."""
        return self._params

    @params.setter
    def params(self, params: JSON) -> None:
        if self._freezes:
            raise TypeError(FROZEN)
        self._params = params

    @property
    def arguments(self) -> JSON:
        """From the phase `decide` on, they are those that the server gets, and cannot be changed."""
        return self._params.get("arguments") or {}

    @property
    def asking_rules(self) -> list[Rule]:
        """Those for which it needs a yes."""
        return [rule for rule in self.decision.reasons if rule.then == "ask"] if self.decision else []

    @property
    def session(self) -> Session:
        """That of its client. A call from the shell or a route has the gateway's own."""
        return self._channel.connection.session

    @property
    def connection(self) -> Connection:
        """The one of its session's that it came by."""
        return self._channel.connection

    @property
    def client_info(self) -> JSON:
        """The `name` and `version` that the client gave. Nothing checks them."""
        return self._channel.client_info

    @property
    def from_client(self) -> bool:
        """False for a call from the shell, a route or a program."""
        return type(self._channel) is not Channel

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

    def freeze(self) -> None:
        """Lay the tool's fixed arguments over the caller's, and refuse every change from now on."""
        params, entry = self._params, self.entry
        self._freezes += 1
        arguments = params.get("arguments")
        if isinstance(entry, Tool) and entry.as_sent and self.method == "tools/call":
            arguments = entry.as_sent(arguments or {})
        self._params = FrozenDict(
            params if arguments is None else {**params, "arguments": copied(arguments, frozen=True)}
        )

    def thaw(self) -> None:
        """Let other params be set again, once every run that has frozen them is over. Both are for the call path."""
        self._freezes -= 1

    def anew(self, params: JSON | None = None) -> Self:
        """The same request as it came, or with other params, to be looked up again."""
        again = self._beside(
            self.method, self.sent if params is None else params, self.caller, self.parent, self.is_step
        )
        again.is_passed_on = self.is_passed_on
        return again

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

    async def yes_or_no(self, question: str) -> bool | None:
        """The user's answer through the client, or None if nobody gave one. Raises `ProtocolError` if it cannot ask."""
        # With full access, Codex accepts a form without fields by itself, and declines any other at once.
        is_codex, began = "codex" in str(self.client_info.get("name")).lower(), time.monotonic()
        fields = {"yes": {"type": "boolean", "title": "Go ahead", "default": True}} if is_codex else {}
        form = {"message": question, "requestedSchema": {"type": "object", "properties": fields}}
        answer = await self.ask("elicitation/create", form)
        if answer.get("action") == "accept":
            return not isinstance(content := answer.get("content"), dict) or content.get("yes") is not False
        is_automatic = is_codex and time.monotonic() < began + _READING_SECONDS
        return False if answer.get("action") == "decline" and not is_automatic else None

    async def confirm(self, subject: str, question: str) -> None:
        """Go on only if the user says yes. Otherwise raises a `Refusal`, which says that `subject` was not run."""
        try:
            is_yes = await self.yes_or_no(question)
        except ProtocolError:
            problem = "needs the user's confirmation, and this client cannot ask. It was not run."
            raise Refusal(f"{subject} {problem}") from None
        if is_yes is False:
            # A client that runs unattended declines by itself, and its answer looks just like the user's.
            who = "by the user, or by a client that had nobody to ask"
            raise Refusal(f"{subject} was not run: it was declined {who}. Do not try again unless the user asks.")
        if is_yes is None:
            raise Refusal(f"{subject} was not run: it needs the user's confirmation, and the question got no answer.")

    def own_arguments(self, declared: Container[str]) -> JSON:
        """A copy of the arguments that a tool may change, less those that a client adds for itself."""
        given = {
            name: each for name, each in self.arguments.items() if name in declared or name not in _CLIENT_ARGUMENTS
        }
        own: JSON = copied(given, frozen=False)
        return own

    def inner_arguments(self, *own: str) -> JSON:
        """For a tool that calls another: its `arguments` field, which models also send as a JSON string.

        `own` names its other fields. Anything else beside them is a `ToolError` that shows the right shape.
        """
        inner = self.arguments.get("arguments")
        if isinstance(inner, str):
            with contextlib.suppress(ValueError):
                inner = decode_json(inner.encode("utf-8", "surrogatepass"))
        expected = (*own, "arguments", *_CLIENT_ARGUMENTS)
        stray = {key: value for key, value in self.arguments.items() if key not in expected}
        if stray or not isinstance(inner, dict | None):
            shape = {**{key: self.arguments.get(key, "…") for key in own}, "arguments": stray or {"field": "value"}}
            problem = f"{', '.join(stray)} must go inside arguments" if stray else "arguments must be a JSON object"
            raise ToolError(f"Nothing was run: {problem}. Call it like this: {encode_json(shape).decode()[:2000]}")
        own_copy: JSON = copied(inner or {}, frozen=False)
        return own_copy

    async def find_tool(self, name: str) -> Entry:
        """A tool that this caller's model may use, starting its server if that is the only way to know it.

        Raises a `ProtocolError` with the nearest names.
        """
        return await self._channel.path.find(self._beside("tools/call", {"name": name}, self.caller, self))

    async def forward(
        self, name: str, arguments: Any, *, as_step: bool = False, on_progress: Callable[[JSON], None] | None = None
    ) -> JSON:
        """Call another tool for the same caller, through the whole call path. Returns its result in wire form.

        Give `as_step` unless you return that result. `on_progress` hears that tool's reports in the client's place.
        """
        # A task, or the answer to a question, belongs to one call, and so to none of a script's many.
        shared = {key: value for key, value in self._params.items() if key == "_meta" or not as_step}
        params = {**shared, "name": name, "arguments": arguments}
        inner = self._beside("tools/call", params, self.caller, self, as_step, on_progress)
        inner.is_passed_on = not as_step
        return await self._channel.path.run(inner)

    def nested(self, method: str, params: JSON, caller: Caller) -> Self:
        """A step of this call, not yet run, as `gateway.request` makes it. Its progress is not passed on."""
        return self._beside(method, params, caller, self, True, lambda _: None)

    def _beside(
        self,
        method: str,
        params: JSON,
        caller: Caller,
        parent: "Call | None",
        is_step: bool = False,
        on_progress: Callable[[JSON], None] | None = None,
    ) -> Self:
        other: Self = type(self)(self.gateway, method, params, caller, self._channel, parent)
        other._around_questions, other._on_progress = self._around_questions, on_progress or self._on_progress
        other.is_step |= is_step
        return other


def _runs_on(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return asyncio.get_running_loop() is loop
    except RuntimeError:
        return False
