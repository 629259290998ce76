"""Pytest fixtures for plugin authors: `kota_home`, a temporary home, and `kota`, which starts gateways in process."""

import asyncio
import json
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pytest

from kota_core._api.callers import OWNER, Caller
from kota_core._api.filters import FilterContext
from kota_core._api.gateway import Gateway
from kota_core._app import new_gateway
from kota_core._base.errors import ToolError
from kota_core._base.json import JSON, decode_json, encode_json

__all__ = ["RunningGateway", "kota", "kota_home"]

T = TypeVar("T")

_TIMEOUT_SECONDS = 120


class RunningGateway:
    """A started gateway on a thread of its own, for tests that are plain functions."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self._closers: list[Callable[[], Awaitable[None]]] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self.run(gateway.__aenter__())
        except BaseException:
            self._end_loop()
            raise

    def run(self, work: Awaitable[T]) -> T:
        """Await something on the gateway's event loop."""

        async def wait() -> T:
            return await work

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result(_TIMEOUT_SECONDS)

    def request(self, method: str, params: JSON, *, caller: Caller = OWNER) -> JSON:
        """The result of a request, as a client would get it."""
        result = self.run(self.gateway.request(method, decode_json(encode_json(params)), caller=caller))
        on_the_wire: JSON = decode_json(encode_json(result))
        return on_the_wire

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """A tool's structured content, or else its text. A tool error is raised as `ToolError`."""
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        text = "\n".join(block["text"] for block in result.get("content", ()) if block["type"] == "text")
        if result.get("isError"):
            raise ToolError(text)
        return result.get("structuredContent", text)

    def read(self, uri: str) -> Any:
        """A resource's text, parsed if it is JSON."""
        contents = self.request("resources/read", {"uri": uri})["contents"][0]
        return json.loads(contents["text"]) if contents.get("mimeType") == "application/json" else contents["text"]

    def tools(self, **request: Any) -> dict[str, JSON]:
        """The listed definitions by name, after any edit of the home's files. Takes the fields of `FilterContext`."""
        context = FilterContext(**request)
        self.run(self.gateway.request("tools/list", {}, caller=context.caller))
        selection = self.run(self.gateway.gate.get_available_tools(context))
        return {name: tool.definition for name, tool in selection.tools.items()}

    def serve(self) -> str:
        """Serve HTTP on a free loopback port, for routes and real clients. Returns the URL, without a path."""
        (serve,) = self.gateway.collect("kota_test_servers")
        url, stop = self.run(serve())
        self._closers.append(stop)
        return str(url)

    def close(self) -> None:
        """Stop the gateway. The fixture does this after the test."""
        if self._thread.is_alive():
            for closer in self._closers:
                self.run(closer())
            self.run(self.gateway.__aexit__())
            self._end_loop()

    def _end_loop(self) -> None:
        async def cancel_the_rest() -> None:
            if rest := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in rest:
                    task.cancel()
                await asyncio.wait(rest, timeout=1)

        asyncio.run_coroutine_threadsafe(cancel_the_rest(), self._loop).result(_TIMEOUT_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture
def kota_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty home, set as `KOTA_HOME`, with the developer's own KOTA variables unset."""
    for name in list(os.environ):
        if name.startswith("KOTA_") or name in ("WORKBENCH_CONFIG", "MCP_AUTH_TOKEN", "PORT", "LOG_LEVEL"):
            monkeypatch.delenv(name)
    home = tmp_path / "kota-home"
    home.mkdir()
    monkeypatch.setenv("KOTA_HOME", str(home))
    return home


@pytest.fixture
def kota(kota_home: Path) -> Iterator[Callable[..., RunningGateway]]:
    """`kota(*keys, settings=, env=, plugins=)` starts a gateway with these bundles, and what they need.

    `settings` is the text of `kota.toml`; `plugins` maps keys to objects with hooks that are not installed.
    """
    started = []

    def start(
        *keys: str,
        settings: str | None = None,
        env: Mapping[str, str] | None = None,
        plugins: Mapping[str, object] | None = None,
    ) -> RunningGateway:
        if settings is not None:
            (kota_home / "kota.toml").write_text(settings, encoding="utf-8")
        started.append(RunningGateway(new_gateway(environ={**os.environ, **(env or {})}, only=keys, plugins=plugins)))
        return started[-1]

    yield start
    for running in reversed(started):
        running.close()
