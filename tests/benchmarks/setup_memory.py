"""The memory of 12 real servers of which one is called: started by the client, and through KOTA. Linux only."""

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
from support.processes import KOTA, StdioClient
from support.servers import ROOT, need, node_folder, node_server

# Longer than KOTA keeps a server that it started only to list its tools.
SETTLING_SECONDS = 7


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
        entry, tool = ("kota", "everything-0__echo") if "kota" in clients else ("everything-0", "echo")
        assert not clients[entry].call(tool, message="hi").get("isError")
        time.sleep(SETTLING_SECONDS)
        pids = descendants()
        return len(pids), megabytes(pids, "Pss"), megabytes(pids, "Rss")


def through_npx(kind, *arguments):
    words = ["--offline", "--prefix", node_folder(), f"mcp-server-{kind}", *arguments]
    return {"command": need("npx"), "args": list(map(str, words))}


def install_gateway(folder):
    uv = need("uv")
    subprocess.run([uv, "venv", "--quiet", "--no-project", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--no-editable", "--python", folder, ".[gateway]"]
    subprocess.run(install, check=True, cwd=ROOT)
    return folder / "bin/kota"


def measure(home, make_entry, gateway):
    kinds = {"everything": [], "filesystem": [home], "memory": []}
    servers = {f"{kind}-{n}": make_entry(kind, *words) for kind, words in kinds.items() for n in range(4)}
    (config := home / ".cursor/mcp.json").parent.mkdir(parents=True)
    config.write_text(json.dumps({"mcpServers": servers}))
    os.environ.update(HOME=str(home), KOTA_HOME=str(home / ".kota"))
    os.chdir(home)

    def kota(program, *words):
        return json.loads(subprocess.run([program, "--json", *words], capture_output=True, check=True).stdout)

    yield "Without KOTA", *session(config)
    for label, program in (("`kota setup`", gateway), ("`kota setup`, with every plugin installed", KOTA)):
        assert {row["outcome"] for row in kota(program, "setup", "--yes")["servers"]} == {"converted"}
        session(config)  # fills the cache for this kind of client
        yield label, *session(config)
        kota(program, "setup", "--undo")
    kota(gateway, "import")
    assert len(kota(gateway, "install", "cursor")["switched_off"]) == len(servers)
    yield "`kota install`", *session(config)


def main(folder):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    node_folder()  # npm needs the real home
    gateway = install_gateway(folder / "venv")
    ways = {"node": node_server, "npx": through_npx}
    rows = [(way, *row) for way, make_entry in ways.items() for row in measure(folder / way, make_entry, gateway)]
    print(table(["Servers started by", "Set-up", "Processes", "PSS, MB", "RSS, MB"], rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(Path(scratch))
