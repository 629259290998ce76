"""Asking the user before a tool runs."""

import asyncio
import json
from collections.abc import Awaitable
from typing import Annotated

from attrs import field, frozen

from kota_core import JSON, Bundle, Call, Handler, Refusal, TextFile, Tool, invisible_in, printable, wire

# Inside every other interceptor, so that none can change the arguments after the user has seen them.
_ORDER = 1_000_000
_SAVING_SECONDS = 0.3


@frozen
class PolicySettings:
    confirm: Annotated[tuple[str, ...], "Globs of the tools that run only after the user has agreed."] = field(
        default=(), metadata={"forbids": True}
    )


class Confirmation:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._path = bundle.gateway.home / "kota.toml"
        bundle.watch(self._path, self._follow_edit)
        self._take(bundle.settings(PolicySettings))
        bundle.add_interceptor(self._intercept, order=_ORDER)

    def _take(self, settings: PolicySettings) -> None:
        self._tools = self._bundle.gateway.gate.forbidding(settings.confirm, f"{self._path}: policy.confirm")
        if self._tools:
            self._bundle.mark_configured()

    async def _follow_edit(self) -> None:
        if not TextFile(self._path).read_text():  # an editor may have emptied it, to write it anew
            await asyncio.sleep(_SAVING_SECONDS)
        self._take(self._bundle.settings(PolicySettings, fresh=True))

    def _intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        if not self._tools or call.method not in ("tools/call", wire.ROUTE_METHOD):
            return proceed(call)
        # A name that its server does not list may be another spelling of one that needs confirming.
        asks = call.entry.name not in call.gateway.catalog or self._tools.has(call.entry)
        # This one only gives its user the link to connect a server. The real tool comes here after that.
        stands_in = call.entry.original_name == "" and call.entry.renamed is not None
        return _confirmed(call, proceed) if asks and not stands_in else proceed(call)


async def _confirmed(call: Call, proceed: Handler) -> JSON:
    tool = call.entry
    arguments = tool.as_sent(call.arguments) if isinstance(tool, Tool) else call.arguments
    lines = [f"{json.dumps(key)}: {_shown(value)}" for key, value in call.gateway.secrets.withhold(arguments).items()]
    await call.confirm(tool.name, "\n".join([f"Run {tool.name}?", *lines]))
    if not call.gateway.gate.permits(tool, call.caller):
        raise Refusal(f"{tool.name} was not run: it was disabled or blocked while the user was asked.")
    return await proceed(call)


def _shown(value: object) -> str:
    """Characters that hide or reorder text, or that a terminal acts on, are shown as escapes."""
    text = json.dumps(value, ensure_ascii=False)
    return text if printable(text) == text and not invisible_in(text) else json.dumps(value)
