"""Tools that let a model see and switch the gateway's bundles, servers and tools."""

from collections.abc import Callable
from typing import Annotated, Any

from kota_core import JSON, Bundle, Call, Command, Hook, Session, hookimpl
from kota_toolkit._call import CALL, call_from_shell
from kota_toolkit._commands import COMMANDS
from kota_toolkit._completion import COMPLETION
from kota_toolkit._consent import Change, Consent
from kota_toolkit._context import Context
from kota_toolkit._context_command import CONTEXT
from kota_toolkit._shared_call import SHARED_CALL, let_servers_linger
from kota_toolkit._switches import Switches
from kota_toolkit._tools import TOOLS
from kota_toolkit._why import NAMED_CALLERS, WHY

__all__ = ["Context", "Switches", "call_from_shell"]

Key = Annotated[str, "A key from toolkit_list_bundles."]


async def list_bundles(call: Call) -> JSON:
    """List the installed bundles of tools, and whether each is enabled. Use it when a tool that you need is missing."""
    return call.gateway.bundles.describe()


async def get_context(call: Call) -> JSON:
    """Get the active contexts, the saved presets, and what is switched off."""
    return await call.gateway.service(Switches).context(call.caller)


async def set_context(
    call: Call,
    active_contexts: Annotated[list[str] | None, "Labels such as work or health."] = None,
    disabled_bundles: Annotated[list[str] | None, "Every bundle to switch off; the rest are switched on."] = None,
) -> JSON:
    """Replace the active contexts, the disabled bundles, or both. Stored, and applied at once."""
    return await _changed(call, "", lambda context: context.set(active_contexts, disabled_bundles))


async def enable_bundle(
    call: Call, bundle: Key, persist: Annotated[bool, "Keep it enabled after a restart."] = False
) -> JSON:
    """Enable a bundle. Its tools appear at once."""
    outcome = await call.gateway.bundles.enable(bundle, persist=persist)
    usable = call.gateway.tools(call.caller)
    return {**outcome, "registeredTools": [name for name in outcome["registeredTools"] if name in usable]}


async def disable_bundle(call: Call, bundle: Key) -> JSON:
    """Disable a bundle, also after a restart. Its tools go at once; its data stays."""
    return await _changed(call, "", lambda context: context.disable(bundle))


async def list_servers(call: Call) -> JSON:
    """List the MCP servers, and whether each is running, failed or disabled."""
    return {"servers": call.gateway.service(Switches).servers(call.caller)}


async def switch(call: Call, names: Annotated[list[str], "Of servers, toolboxes, bundles or tools."], on: bool) -> JSON:
    """Switch these on or off. Stored, and applied at once. The user is asked before what they disabled comes on."""
    return await call.gateway.service(Switches).turn(names, on=on, caller=call.caller, call=call)


async def use_preset(call: Call, name: Annotated[str, "One from toolkit_get_context."]) -> JSON:
    """Switch to a saved preset, such as work."""
    return await _changed(call, f"Use the preset {name}?", lambda context: context.use_preset(name))


async def _changed(call: Call, wish: str, change: Change) -> JSON:
    outcome = await call.gateway.service(Consent).change(call, wish, change)
    return call.gateway.service(Switches).as_seen_by(call.caller, outcome)


@hookimpl
def kota_commands() -> list[Command]:
    return [TOOLS, CALL, SHARED_CALL, WHY, CONTEXT, COMPLETION, *COMMANDS]


@hookimpl
def kota_session_listeners() -> list[Callable[[Session], None]]:
    return [let_servers_linger]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [NAMED_CALLERS]


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(Consent, Consent())
    bundle.provide(Switches, Switches(bundle.gateway))
    for reader in (list_bundles, list_servers, get_context):
        bundle.add_tool(reader, read_only=True, open_world=False)
    for writer in (set_context, enable_bundle, disable_bundle, switch, use_preset):
        bundle.add_tool(writer, destructive=False, idempotent=True, open_world=False, admin=True)
