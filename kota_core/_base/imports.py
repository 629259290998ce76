"""Importing heavy modules while the gateway runs."""

import asyncio
import importlib
from types import ModuleType

_imported: dict[str, ModuleType] = {}


async def import_off_loop(name: str) -> ModuleType:
    """Import a module on a thread, so that other calls go on meanwhile."""
    if name not in _imported:
        _imported[name] = await asyncio.to_thread(importlib.import_module, name)
    return _imported[name]
