"""Eight sessions on twelve real servers, each of which calls one: without KOTA, and through it. Linux only.

Then the resident's own memory under ten times the sessions. Exits 1 if that is more than ten times as much.

A session is a client process with a folder of its own. It starts all its entries at once, and is ready when each has
listed its tools. Sessions open one after the other: the first is cold, and the later ones find the resident, if there
is one. Memory is the PSS of all that the clients have started, with the resident. `nox -s crowd` runs this.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from clients import Piped
from running import ALONE, residents, table, wait_for_end
from support.processes import KOTA
from support.servers import ROOT, need, node_folder, node_server

# Longer than KOTA keeps a server that it started only to list its tools.
SETTLING_SECONDS = 7
COLUMNS = ["Set-up", "First session ready, ms", "Later ones, ms", "First call, ms", "Processes", "PSS, MB"]


def be_a_client(entries, folder, variables, parent):
    """Reports its times, and keeps its session until it is told to end."""

    def start(entry):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        env = {**os.environ, **variables, **entry.get("env", {})}
        return subprocess.Popen([entry["command"], *entry["args"]], cwd=folder, env=env, **pipes)

    began = time.perf_counter()
    processes = {name: start(entry) for name, entry in entries.items()}
    try:
        clients = {name: Piped(process) for name, process in processes.items()}
        with ThreadPoolExecutor(len(clients)) as pool:
            assert all(pool.map(lambda client: client.greet().tool_names(), clients.values()))
        ready = time.perf_counter()
        entry, tool = ("kota", "everything-0__echo") if "kota" in clients else ("everything-0", "echo")
        result = clients[entry].request("tools/call", name=tool, arguments={"message": folder.name})
        assert folder.name in result["content"][0]["text"], result
        parent.send(((ready - began) * 1000, (time.perf_counter() - ready) * 1000))
        parent.recv()
    finally:
        for process in processes.values():
            process.stdin.close()
            process.terminate()
        for process in processes.values():
            process.wait()


class Crowd:
    """The sessions of one user. Nothing of them is left after `close`."""

    def __init__(self, user, variables=None):
        self.times = []
        self._user, self._variables, self._clients = user, variables or {}, {}

    def grow_to(self, size):
        entries = json.loads(self._user.config.read_text())["mcpServers"]
        context = multiprocessing.get_context("fork")
        for number in range(len(self._clients), size):
            (folder := self._user.home / f"project-{number}").mkdir(exist_ok=True)
            ours, theirs = context.Pipe()
            self._clients[ours] = context.Process(target=be_a_client, args=(entries, folder, self._variables, theirs))
            self._clients[ours].start()
            theirs.close()
            self.times.append(ours.recv())

    def processes(self):
        clients = {psutil.Process(client.pid) for client in self._clients.values()}
        roots = clients | residents(self._user.kota_home)
        return {each for root in roots for each in (root, *root.children(recursive=True))} - clients

    def close(self):
        ending = self.processes()
        for pipe in self._clients:
            with contextlib.suppress(OSError):
                pipe.send("end")
        for client in self._clients.values():
            client.join()
        self._user.kota("stop")
        wait_for_end(ending)


class User:
    """One who has four each of three official servers in Cursor's file."""

    def __init__(self, home, program, make_entry):
        self.home, self.kota_home, self.config, self._program = home, home / ".kota", home / ".cursor/mcp.json", program
        kinds = {"everything": [], "filesystem": [home], "memory": []}
        self.servers = {f"{kind}-{n}": make_entry(kind, *words) for kind, words in kinds.items() for n in range(4)}
        self.config.parent.mkdir(parents=True)
        self.config.write_text(json.dumps({"mcpServers": self.servers}))
        os.environ.update(HOME=str(home), KOTA_HOME=str(self.kota_home))

    def kota(self, *words):
        return json.loads(subprocess.check_output([self._program, "--json", *words], cwd=self.home))

    def fill_cache(self):
        with contextlib.closing(Crowd(self)) as crowd:
            crowd.grow_to(1)

    def share_servers(self, config):
        document = json.loads(config.read_text())
        document["mcpServers"] = {name: entry | {"instances": "one"} for name, entry in document["mcpServers"].items()}
        config.write_text(json.dumps(document))

    def resident_of(self, sessions):
        """Its process, once it is clear that it serves them all."""
        (resident,), status = residents(self.kota_home), self.kota("status")
        assert [each["gateway"] for each in status["sessions"]] == [resident.pid] * sessions, status["sessions"]
        return resident


def pss(processes):
    return sum(process.memory_full_info().pss for process in processes) / (1 << 20)


def measure(user, sessions, variables=None, *, has_resident=False):
    with contextlib.closing(Crowd(user, variables)) as crowd:
        crowd.grow_to(sessions)
        assert user.resident_of(sessions) if has_resident else not residents(user.kota_home)
        time.sleep(SETTLING_SECONDS)
        processes, ((first, *later), calls) = crowd.processes(), zip(*crowd.times, strict=True)
        return first, statistics.median(later or [first]), statistics.median(calls), len(processes), pss(processes)


def own_memory(user, sizes):
    """RSS, since the resident's PSS falls as more stubs share its libraries."""
    with contextlib.closing(Crowd(user)) as crowd:
        for size in sizes:
            crowd.grow_to(size)
            yield user.resident_of(size).memory_info().rss / (1 << 20)


def through_npx(kind, *arguments):
    words = ["--offline", "--prefix", node_folder(), f"mcp-server-{kind}", *arguments]
    return {"command": need("npx"), "args": list(map(str, words))}


def install_gateway(folder):
    uv = need("uv")
    subprocess.run([uv, "venv", "--quiet", "--no-project", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--no-editable", "--python", folder, ".[gateway]"]
    subprocess.run(install, check=True, cwd=ROOT)
    return folder / "bin/kota"


def main(folder, arguments):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    node_folder()  # npm needs the real home
    program = KOTA if arguments.every_plugin else install_gateway(folder / "venv")
    user, sessions = User(folder / "user", program, through_npx if arguments.npx else node_server), arguments.sessions
    rows = {"Without KOTA": measure(user, sessions)}

    report = user.kota("setup", "--yes")
    assert {row["outcome"] for row in report["servers"]} == {"converted"}
    user.fill_cache()
    rows["`kota setup`, no resident"] = measure(user, sessions, ALONE)
    rows["`kota setup`"] = measure(user, sessions, has_resident=True)
    few, many = own_memory(user, sizes := (arguments.few, 10 * arguments.few))
    user.share_servers(Path(report["config"]))
    user.fill_cache()
    rows['`kota setup`, with `"instances": "one"`'] = measure(user, sessions, has_resident=True)

    user = User(folder / "other", program, through_npx if arguments.npx else node_server)
    user.kota("import")
    assert len(user.kota("install", "cursor")["switched_off"]) == len(user.servers)
    user.fill_cache()
    rows["`kota install`"] = measure(user, sessions, has_resident=True)

    print(table(COLUMNS, [[name, *row] for name, row in rows.items()]))
    ours, direct = rows["`kota setup`"], rows["Without KOTA"]
    print(f"\n`kota setup` takes {ours[4] / direct[4]:.2f} of the memory, and {ours[1] / direct[1]:.2f} of the time.")
    print(f"The resident's RSS is {few:.1f} MB with {sizes[0]} sessions, and {many:.1f} MB with {sizes[1]}:", end=" ")
    print(f"{many / few:.2f} times as much, or {(many - few) / (sizes[1] - sizes[0]):.2f} MB for each one more.")
    return int(many > 10 * few)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=8)
    parser.add_argument("--few", type=int, default=4, help="the sessions that are then made ten times as many")
    parser.add_argument("--npx", action="store_true", help="start the servers by npx, and not by node")
    parser.add_argument("--every-plugin", action="store_true", help="use this environment, not a [gateway] install")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sys.exit(main(Path(scratch), parser.parse_args()))
