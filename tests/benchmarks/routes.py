"""The other routes of a call: to a remote server, through the bridge, with a token, with history.

`nox -s bench` runs this. Usage: routes.py [NAME...], for only the rows whose names begin with these
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from clients import Piped, Posted
from hop import CALLERS, call_params, calls_a_second, text_of
from running import launched, median_ms, megabytes, table
from support.processes import KOTA
from support.servers import free_port, python_server, scripted, write_config

ROUNDS, LAUNCHES, CROWD = 9, 11, 200
COLUMNS = ["Launch, ms", "Memory, MB", "Call, ms", "Calls/s"]
HISTORY = '[audit]\nrecord = "all"\n'


class Route(NamedTuple):
    entry: dict
    command: list
    settings: str = ""
    has_token: bool = False
    callers: int = CALLERS


def routes(url):
    local, remote, stdio, serve = scripted(forgetful=True), {"url": url}, [KOTA, "stdio"], [KOTA, "serve"]
    peer = [python_server("mcp-compressor")["command"], "-n", "up", "--"]
    return {
        "Remote: KOTA": Route(remote, stdio),
        "Remote: mcp-compressor": Route(remote, [*peer, url, "-H", "Authorization=Bearer none"]),
        "Remote: KOTA on HTTP": Route(remote, serve),
        f"Remote: KOTA on HTTP, {CROWD} clients": Route(remote, serve, callers=CROWD),
        "Local: mcp-compressor": Route(local, [*peer, local["command"], *local["args"]]),
        "Local: KOTA": Route(local, stdio),
        "Local: `--shared`": Route(local, [*stdio, "--shared"], "[bridge]\nlinger = 3\n"),
        "Local: `--server`": Route(local, [*stdio, "--server", "up"]),
        "Local: `--server`, with history": Route(local, [*stdio, "--server", "up"], HISTORY),
        "HTTP: KOTA": Route(local, serve),
        "HTTP: with a token and audit": Route(local, serve, has_token=True),
    }


def prepare(home, route):
    """Gives the token, if the route has one."""
    home.mkdir()
    write_config(home, {"up": route.entry})
    (home / "kota.toml").write_text(route.settings)
    command, env = [KOTA, "token", "create", "bench", "--owner", "--json"], {**os.environ, "KOTA_HOME": str(home)}
    return route.has_token and json.loads(subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL))["token"]


@contextlib.contextmanager
def started(home, route, token):
    port, began = free_port() if "serve" in route.command else None, time.perf_counter()
    with launched([*route.command, *(["--port", port] if port else [])], home) as process:
        client = (Posted(port, token=token) if port else Piped(process)).greet()
        names = client.tool_names()
        launch = (time.perf_counter() - began) * 1000
        echo = call_params("plain" if route.command[0] == KOTA else "wrapped", names, "echo", n=1)
        assert json.loads(text_of(client.request("tools/call", **echo))) == {"n": 1}
        crowd = [Posted(port, token=token).greet() if port else client for _ in range(route.callers)]
        yield process, launch, crowd, echo


def keep_busy(clients, params, seconds):
    rate = calls_a_second(clients, params, seconds)
    for client in clients:
        client.receive()
    return rate


def main(folder, stack):
    stack.enter_context(launched([sys.executable, Path(__file__).with_name("remote_echo.py"), port := free_port()], ""))
    upstream = Posted(port)
    chosen = {k: v for k, v in routes(f"http://127.0.0.1:{port}/mcp").items() if k.startswith((*sys.argv[1:],) or "")}
    homes = {name: folder / str(number) for number, name in enumerate(chosen)}
    tokens = {name: prepare(homes[name], route) for name, route in chosen.items()}
    samples = {name: defaultdict(list) for name in chosen}

    def connections():
        upstream.connect()
        return int(text_of(upstream.request("tools/call", name="connections")))

    # The first launch fills caches. The others, and then the rounds, take turns, so that load falls on all alike.
    running = {name: stack.enter_context(started(homes[name], route, tokens[name])) for name, route in chosen.items()}
    for _ in range(LAUNCHES):
        for name, route in ((name, route) for name, route in chosen.items() if "serve" not in route.command):
            with started(homes[name], route, None) as (process, launch, _, _):
                samples[name]["Launch, ms"].append(launch)
                time.sleep(0.6 * (route.settings == HISTORY))  # for the first record to be written
                samples[name]["Memory, MB"].append(megabytes(process))
    for _ in range(ROUNDS):
        for name, (_, _, crowd, echo) in running.items():
            samples[name]["Call, ms"].append(median_ms(lambda: crowd[0].request("tools/call", **echo), 0.3))  # noqa: B023
            is_crowded = len(crowd) == CROWD
            keep_busy(crowd, echo, 0.3 if is_crowded else 0.05)  # connections have closed since the last round
            before = connections()
            samples[name]["Calls/s"].append(keep_busy(crowd, echo, 1 if is_crowded else 0.5))
            samples[name]["New"].append(connections() - before - 1)
    rows = {name: {column: statistics.median(values) for column, values in samples[name].items()} for name in chosen}
    print(table(["Route", *COLUMNS], [[name, *map(row.get, COLUMNS)] for name, row in rows.items()]))
    for name in (name for name, route in chosen.items() if route.callers == CROWD):
        print(f"{name}: {rows[name]['New']} new connections to the server for {rows[name]['Calls/s']:,.0f} calls.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as exits:
        main(Path(temporary), exits)
