"""Reading the sections of the session context."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from kota_core._api.callers import Caller
from kota_core._api.hookspecs import SECTIONS
from kota_core._api.sections import Section
from kota_core._base.json import JSON, encode_json
from kota_core._dispatch.contributions import Contributions
from kota_core._dispatch.gate import Gate
from kota_core._dispatch.registry import Registry
from kota_core._typed.functions import to_json

log = logging.getLogger("kota")


async def read_sections(registry: Registry, gate: Gate, caller: Caller, deadline: float) -> JSON:
    owned = [(plugin, each) for plugin in registry.active.values() for each in registry.items_of(plugin, SECTIONS)]
    reads = {
        asyncio.create_task(_read(plugin, section, caller)): section
        for plugin, section in sorted(owned, key=lambda pair: pair[1].order)
        if _may_see(registry, gate, caller, plugin, section)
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


async def _read(plugin: Contributions, section: Section, caller: Caller) -> Any:
    wanted = {"caller": caller} if _takes_caller(section.read) else {}
    value = await to_json(await plugin.workers.run(partial(section.read, **wanted)))
    encode_json(value)  # what JSON cannot carry must fail this section, and not the whole context
    return value


def _takes_caller(function: Callable[..., Any]) -> bool:
    try:
        return "caller" in inspect.signature(function).parameters
    except ValueError:  # a built-in
        return False


def _may_see(registry: Registry, gate: Gate, caller: Caller, plugin: Contributions, section: Section) -> bool:
    tools, entries = registry.catalog.tools, plugin.entries + plugin.published_entries
    names = [section.tool] if section.tool else [entry.name for entry in entries if entry.kind == "tool"]
    if not names:
        return caller.permits is None and gate.offers_bundle(plugin.info.key, caller)
    return any(name in tools and gate.permits(tools[name], caller) for name in names)
