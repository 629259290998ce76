"""The official clients, through KOTA, to the official servers."""

import asyncio
import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from support.processes import KOTA, STATELESS, Serving
from support.servers import need, node_folder, node_server, write_config

pytestmark = pytest.mark.slow


async def with_python(mode, url, calls):
    target = url or StdioServerParameters(command=KOTA, args=["stdio"], env=dict(os.environ))
    async with Client(target, mode=mode) as client:
        texts = [(await client.call_tool(name, arguments)).content[0].text for name, arguments in calls]
        names = [tool.name for tool in (await client.list_tools()).tools]
        return {"names": names, "texts": texts, "version": client.protocol_version}


def with_typescript(major, url, calls):
    plan = json.dumps({"major": major, "url": url, "command": KOTA, "calls": calls})
    source = Path(__file__).with_name("client.mjs").read_text()
    command = [need("node"), "--input-type=module", "--eval", source, plan]
    return json.loads(subprocess.run(command, cwd=node_folder(), stdout=subprocess.PIPE, check=True).stdout)


CLIENTS = {
    "python-handshake": lambda *plan: asyncio.run(with_python("legacy", *plan)),
    "python-stateless": lambda *plan: asyncio.run(with_python("auto", *plan)),
    "typescript-handshake": lambda *plan: with_typescript(1, *plan),
    "typescript-stateless": lambda *plan: with_typescript(2, *plan),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("mode", ["dynamic", "proxy"])
def test_listing_and_calling(kota_home, tmp_path, mode, transport, client):
    (note := tmp_path / "note.txt").write_text("on disk")
    servers = {"all": node_server("everything"), "files": node_server("filesystem", tmp_path)}
    write_config(kota_home, toolMode=mode, toolboxes={"dev": {"mcpServers": servers}})
    calls = [("dev__all__echo", {"message": "hello"}), ("dev__files__read_text_file", {"path": str(note)})]
    if mode == "proxy":
        calls = [("workbench_use_tool", {"toolbox_name": "dev", "tool_name": n, "arguments": a}) for n, a in calls]
    with Serving() if transport == "http" else contextlib.nullcontext() as server:
        seen = CLIENTS[client](
            server and f"{server.url}/mcp", [("workbench_open_toolbox", {"toolbox_name": "dev"}), *calls]
        )
    assert json.loads(seen["texts"][0])["servers_connected"] == 2 and seen["texts"][1:] == ["Echo: hello", "on disk"]
    assert {name for name, _ in calls} <= set(seen["names"])
    assert (seen.get("version") == STATELESS) == client.endswith("stateless")
