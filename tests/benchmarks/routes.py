"""The other routes of a call: to a remote server, to a shared one, with a token, with history.

A cold launch starts the resident, and a warm one finds it. Memory is that of one stub and the resident.

`nox -s bench` runs this. Usage: routes.py [--rounds N] [NAME...]
"""

import argparse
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

from clients import Piped, Posted, launch_ms
from hop import CALLERS, call_params, calls_a_second, text_of
from running import launched, median_ms, megabytes, residents, table
from support.processes import KOTA
from support.servers import free_port, python_server, scripted, write_config

ROUNDS, CROWD = 9, 200
COLUMNS = ["Cold launch, ms", "Warm launch, ms", "Memory, MB", "Call, ms", "Calls/s"]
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
        "Local: a shared instance": Route({**local, "instances": "one"}, stdio),
        "Local: `--server`": Route(local, [*stdio, "--server", "up"]),
        "Local: `--server`, no resident": Route(local, ["env", "KOTA_RESIDENT=0", *stdio, "--server", "up"]),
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
        echo = call_params("plain" if KOTA in route.command else "wrapped", names, "echo", n=1)
        assert json.loads(text_of(client.request("tools/call", **echo))) == {"n": 1}
        crowd = [Posted(port, token=token).greet() if port else client for _ in range(route.callers)]
        yield process, launch, crowd, echo


def keep_busy(clients, params, seconds):
    rate = calls_a_second(clients, params, seconds)
    for client in clients:
        client.receive()
    return rate


def main(folder, stack, arguments):
    stack.enter_context(
        launched([sys.executable, Path(__file__).with_name("remote_echo.py"), port := free_port()], folder)
    )
    upstream = Posted(port)
    chosen = {
        k: v for k, v in routes(f"http://127.0.0.1:{port}/mcp").items() if k.startswith((*arguments.names,) or "")
    }
    homes = {name: folder / str(number) for number, name in enumerate(chosen)}
    tokens = {name: prepare(homes[name], route) for name, route in chosen.items()}
    samples = {name: defaultdict(list) for name in chosen}

    def connections():
        upstream.connect()
        return int(text_of(upstream.request("tools/call", name="connections")))

    # The first launch fills caches. The others, and then the rounds, take turns, so that load falls on all alike.
    for number in range(1 + arguments.rounds):
        for name, route in ((name, route) for name, route in chosen.items() if "serve" not in route.command):
            with started(homes[name], route, None) as (process, launch, _, _):
                if not number:
                    continue
                samples[name]["Cold launch, ms"].append(launch)
                time.sleep(0.6 * (route.settings == HISTORY))  # for the first record to be written
                resident = residents(homes[name])
                assert len(resident) == (route.command[0] == KOTA)
                samples[name]["Memory, MB"].append(megabytes(process, *resident))
                if resident:
                    samples[name]["Warm launch, ms"].append(launch_ms(route.command, homes[name]))
    running = {name: stack.enter_context(started(homes[name], route, tokens[name])) for name, route in chosen.items()}
    for _ in range(arguments.rounds):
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the rows whose names begin with these")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as exits:
        main(Path(temporary), exits, parser.parse_args())
