"""The view `code`, its tools `kota_run` and `kota_run_readonly`, and `kota run`."""

import contextlib
import importlib
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from functools import cache, partial
from typing import TYPE_CHECKING

from kota_core import JSON, Bundle, Call, Command, Gateway, Tool, hookimpl
from kota_scripts._settings import Limits
from kota_search import ToolSearch

if TYPE_CHECKING:
    from kota_scripts._runner import Runner

__all__: list[str] = []

_SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
_RUN = (
    "Run a Python script that calls tools found with kota_search. Filter and join their results in the script, and "
    "return only what matters: you get the last expression's value and what was printed.\n"
    "`await call('tool_name', arg=1)` gives the tool's structured content, else its text parsed as JSON, else its "
    "text. It raises on a tool error. `await asyncio.gather(*calls)` runs calls at once (import asyncio; no "
    "return_exceptions). `await call_raw(...)` gives the whole MCP result. Image and other content blocks in your "
    "value are shown to you.\n"
    "It is a subset of Python, with json, re, math, datetime, collections, itertools, functools, statistics, csv, "
    "base64 and hashlib. No files, network or packages, and nothing is kept between runs. "
    "Limits: {seconds:g} s, {calls} calls."
)
_READ_ONLY = "Like kota_run, but it can call only tools marked read_only. Prefer it for those."


@hookimpl
def kota_register(bundle: Bundle) -> None:
    limits = bundle.settings(Limits)

    @cache
    def runner() -> "Runner":
        from kota_scripts._runner import Runner

        return Runner(limits)

    async def run(read_only: bool, call: Call) -> JSON:
        if not runner.cache_info().currsize:
            await bundle.run(importlib.import_module, "kota_scripts._runner")  # only that, or each would make a runner
        return await runner().run(call, read_only)

    @contextlib.asynccontextmanager
    async def closing() -> AsyncIterator[None]:
        yield
        if runner.cache_info().currsize:
            await runner().close()

    about = {"kota_run": _RUN.format(seconds=limits.seconds, calls=limits.calls), "kota_run_readonly": _READ_ONLY}
    for (name, description), read_only in zip(about.items(), (False, True), strict=True):
        hints = {"readOnlyHint": read_only, "destructiveHint": not read_only}
        definition = {"name": name, "description": description, "inputSchema": _SCHEMA, "annotations": hints}
        bundle.add_entry(
            Tool(
                name=name,
                definition=definition,
                handler=partial(run, read_only),
                source=bundle.key,
                listed=False,
                essential=True,
                read_only=read_only,
                tags=("script",),  # each of its calls counts against its caller's limits
            )
        )
    bundle.add_lifespan(closing)
    bundle.add_view("code", bundle.gateway.service(ToolSearch).view("code", list(about), detail="signature"))
    bundle.add_instructions("Most tools are not listed. Find them with kota_search, and call them from kota_run.")


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a script, as for kota_run; - reads stdin")
    parser.add_argument("--read-only", action="store_true", help="let it call only tools that change nothing")


async def _run_file(gateway: Gateway, arguments: Namespace) -> int:
    from kota_scripts._command import run

    return await run(gateway, arguments)


@hookimpl
def kota_commands() -> list[Command]:
    return [Command("run", "Run a script that calls tools.", _run_file, _configure, group="Use")]
