"""Tools that let a model see and switch the gateway's bundles."""

from typing import Annotated

from kota_core import JSON, Bundle, Call, hookimpl

__all__: list[str] = []

Key = Annotated[str, "A key from toolkit_list_bundles."]


async def list_bundles(call: Call) -> JSON:
    """List the installed bundles of tools, and whether each is enabled. Use it when a tool that you need is missing."""
    return call.gateway.bundles.describe()


async def get_context(call: Call) -> JSON:
    """Get the active contexts and the disabled bundles."""
    return await call.gateway.bundles.get_context()


async def set_context(
    call: Call,
    active_contexts: Annotated[list[str] | None, "Labels such as work or health."] = None,
    disabled_bundles: Annotated[list[str] | None, "Every bundle to switch off; the rest are switched on."] = None,
) -> JSON:
    """Replace the active contexts, the disabled bundles, or both. Stored, and applied at once."""
    return await call.gateway.bundles.set_context(active_contexts, disabled_bundles)


async def enable_bundle(
    call: Call, bundle: Key, persist: Annotated[bool, "Keep it enabled after a restart."] = False
) -> JSON:
    """Enable a bundle. Its tools appear at once."""
    outcome = await call.gateway.bundles.enable(bundle, persist=persist)
    usable = call.gateway.tools(call.caller)
    return {**outcome, "registeredTools": [name for name in outcome["registeredTools"] if name in usable]}


async def disable_bundle(call: Call, bundle: Key) -> JSON:
    """Disable a bundle, also after a restart. Its tools go at once; its data stays."""
    return await call.gateway.bundles.disable(bundle)


@hookimpl
def kota_register(bundle: Bundle) -> None:
    for reader in (list_bundles, get_context):
        bundle.add_tool(reader, read_only=True, open_world=False)
    for writer in (set_context, enable_bundle, disable_bundle):
        bundle.add_tool(writer, destructive=False, idempotent=True, open_world=False, admin=True)
