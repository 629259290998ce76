"""The memory of 12 real servers of which one is called: started by the client, and after `kota setup`.

uv run --all-packages --group dev python tests/benchmarks/setup_memory.py
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.running import table
from support.processes import StdioClient, run_kota
from support.servers import node_server

SETTLING_SECONDS = 3


def descendants():
    listing = subprocess.run(["ps", "-e", "-o", "pid=,ppid=,comm="], capture_output=True, text=True, check=True).stdout
    parents = {
        int(pid): int(parent)
        for pid, parent, name in (line.split(None, 2) for line in listing.splitlines())
        if name != "ps"
    }
    found = {os.getpid()}
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found - {os.getpid()}


def megabytes(pids, field):
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.partition(f"\n{field}:")[2].split()[0]) for text in texts if text) / 1024


def session(config):
    """Do as a client does: start every entry, list its tools, and call one."""
    entries = json.loads(config.read_text())["mcpServers"]
    with contextlib.ExitStack() as stack:
        clients = {
            name: stack.enter_context(StdioClient(command=[entry["command"], *entry["args"]], env=entry.get("env")))
            for name, entry in entries.items()
        }
        assert all(client.tools() for client in clients.values())
        assert not clients["everything-0"].call("echo", message="hi").get("isError")
        time.sleep(SETTLING_SECONDS)
        pids = descendants()
        return len(pids), megabytes(pids, "Pss"), megabytes(pids, "Rss")


def main(home):
    kinds = {"everything": [], "filesystem": [home], "memory": []}
    servers = {f"{kind}-{n}": node_server(kind, *words) for kind, words in kinds.items() for n in range(4)}
    os.environ.update(HOME=str(home), KOTA_HOME=str(home / ".kota"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.chdir(home)
    (config := home / ".cursor/mcp.json").parent.mkdir()
    config.write_text(json.dumps({"mcpServers": servers}))
    rows = [("Without KOTA", *session(config))]
    report = json.loads(run_kota("setup", "--yes", "--json", "--client", "cursor").stdout)
    assert {row["outcome"] for row in report["servers"]} == {"converted"}, report
    session(config)  # fills the cache for this kind of client
    rows.append(("After `kota setup`", *session(config)))
    print(table(["12 servers, one called", "Processes", "PSS, MB", "RSS, MB"], rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(Path(folder))
