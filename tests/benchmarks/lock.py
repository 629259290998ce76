"""A server's first call from its locked copy, against a warm `npx -y` and a warm `uvx`. Needs the registries.

uv run --all-packages --group dev python tests/benchmarks/lock.py
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.processes import KOTA, StdioClient, run_kota
from support.servers import write_config

ROUNDS = 9
SERVERS = {
    "memory": (["npx", "-y", "@modelcontextprotocol/server-memory"], "read_graph", {}),
    "files": (["npx", "-y", "@modelcontextprotocol/server-filesystem", "."], "list_allowed_directories", {}),
    "time": (["uv", "tool", "run", "mcp-server-time"], "get_current_time", {"timezone": "UTC"}),
}


def first_call(command, tool, arguments):
    """From the launch of a client's entry to the answer, in milliseconds."""
    began = time.perf_counter()
    with StdioClient(command=command) as client:
        assert not client.call(tool, **arguments).get("isError")
        return (time.perf_counter() - began) * 1000


with tempfile.TemporaryDirectory() as home:
    os.environ.update(KOTA_HOME=home)
    os.chdir(home)
    entries = {name: {"command": words[0], "args": words[1:]} for name, (words, _, _) in SERVERS.items()}
    write_config(Path(home), entries | {f"{name}-free": each | {"lock": False} for name, each in entries.items()})
    run_kota("lock")
    try:
        for name, (words, *call) in SERVERS.items():
            ways = {"by its runner": words, "unlocked behind KOTA": [KOTA, "stdio", "--server", f"{name}-free"]}
            ways["locked behind KOTA"] = [KOTA, "stdio", "--server", name]
            rounds = [[first_call(command, *call) for command in ways.values()] for _ in range(1 + ROUNDS)][1:]
            medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
            figures = ", ".join(f"{way} {median:.0f} ms" for way, median in zip(ways, medians, strict=True))
            print(f"{name}: {figures}; locked takes {medians[2] / medians[0]:.0%} of its runner's time")
    finally:
        run_kota("stop")
