"""Sections of the session context."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from kota_core._entries import Caller
from kota_core._json import JSON
from kota_core._tools.functions import to_json

if TYPE_CHECKING:
    from kota_core._gateway import Gateway
    from kota_core._plugins.bundle import Bundle

log = logging.getLogger("kota")


@frozen
class Section:
    """One key of the session context. Return it from `kota_context_sections`."""

    key: str
    read: Callable[..., Any]
    """Plain or async, and may take `caller`. Returns a list, most urgent first, or any other JSON value."""
    cap: int | None = field(default=None, kw_only=True)
    """A longer list is cut, and its key is named in `truncated`."""
    order: int = field(default=50, kw_only=True)
    tool: str | None = field(default=None, kw_only=True)
    """Only callers that may use this tool see the section. By default, those that may use any tool of its bundle."""


async def read_sections(gateway: "Gateway", caller: Caller, deadline: float) -> JSON:
    owned = [(bundle, section) for bundle in gateway._loader.active.values() for section in bundle._sections]
    reads = {
        asyncio.create_task(_read(bundle, section, caller)): section
        for bundle, section in sorted(owned, key=lambda pair: pair[1].order)
        if _may_see(gateway, caller, bundle, section)
    }
    try:
        if reads:
            await asyncio.wait(reads, timeout=deadline)
    finally:
        late = {task for task in reads if task.cancel()}
    context: JSON = {}
    notes: dict[str, list[str]] = {"truncated": [], "unavailable": []}
    for task, section in reads.items():
        if task in late or task.cancelled() or task.exception():
            cause = f"no answer in {deadline:g} s" if task in late or task.cancelled() else task.exception()
            log.warning("The section %s is unavailable: %s", section.key, cause)
            notes["unavailable"].append(section.key)
        elif value := task.result():
            if isinstance(value, list) and section.cap is not None and len(value) > section.cap:
                value = value[: section.cap]
                notes["truncated"].append(section.key)
            context.setdefault(section.key, value)
    return context | {note: keys for note, keys in notes.items() if keys}


async def _read(bundle: "Bundle", section: Section, caller: Caller) -> Any:
    wanted = {"caller": caller} if _takes_caller(section.read) else {}
    return await to_json(await bundle.run(section.read, **wanted))


def _takes_caller(function: Callable[..., Any]) -> bool:
    try:
        return "caller" in inspect.signature(function).parameters
    except ValueError:  # a built-in
        return False


def _may_see(gateway: "Gateway", caller: Caller, bundle: "Bundle", section: Section) -> bool:
    tools = gateway._catalog.tools
    names = [section.tool] if section.tool else [entry.name for entry in bundle._entries if entry.kind == "tool"]
    if not names:
        return caller.permits is None
    return any(name in tools and gateway.gate.permits(tools[name], caller) for name in names)
