"""Run as a program: loads and starts one plugin, and writes down what it finds."""

import asyncio
import json
import sys
import time
from importlib import metadata
from pathlib import Path

from kota_core import JSON, KotaError, new_gateway


async def _facts(key: str) -> JSON:
    gateway = new_gateway(only=[key])
    plugin = gateway.bundles.installed[key]
    if plugin.problem:
        return {"error": plugin.problem}
    # What it needs is not its own cost.
    points = metadata.entry_points(group="kota")
    for other in gateway.bundles.installed.keys() - {key}:
        points[other].load()
    before, began = set(sys.modules), time.perf_counter()
    try:
        points[key].load()
    except Exception as error:
        return {"error": f"It cannot be imported: {type(error).__name__}: {error}"}
    seconds, modules = time.perf_counter() - began, set(sys.modules) - before
    async with gateway:
        (state,) = (each for each in gateway.bundles.describe()["bundles"] if each["key"] == key)
        if "error" in state:
            return {"error": state["error"]}
        facts = {
            "seconds": seconds,
            "modules": sorted(name for name in modules if "." not in name),
            "description": plugin.description,
            "tools": gateway.bundles.definitions(key),
            "unavailable": state.get("unavailable"),
        }
    # Only beside all the other plugins are their hooks known, and so the near misses of them.
    mistakes = new_gateway().bundles.mistakes(key)
    others = [each for each in gateway.process.warnings if not each.startswith((f"The plugin {key} ", "The hook "))]
    return facts | {"warnings": mistakes + others}


def _main(key: str, output: str) -> None:
    try:
        facts = asyncio.run(_facts(key))
    except KotaError as error:
        facts = {"error": str(error)}
    Path(output).write_text(json.dumps(facts, default=repr))


if __name__ == "__main__":
    _main(*sys.argv[1:])
