"""What a hop costs: KOTA beside its peers, over one fast upstream, in one run. `nox -s bench` runs this.

A cold launch starts the resident, and a warm one finds it. KOTA's memory on stdio is the stub's and the resident's.

Usage: hop.py [--chart FILE] [--rounds N] [NAME...]
"""

import argparse
import json
import selectors
import shlex
import statistics
import tempfile
import time
from pathlib import Path

from chart import bar_chart
from clients import Piped, Posted, launch_ms
from running import launched, median_ms, megabytes, residents, table
from support.processes import KOTA
from support.servers import DOWNLOADS, download_once, free_port, need, python_server, scripted, write_config

PEERS = Path(__file__).with_name("peers")
ROUNDS, CALLERS = 3, 8
COLUMNS = ["Cold launch, ms", "Warm launch, ms", "Memory, MB", "Call, ms", "1 MB, ms", "Calls/s", "List 2,000, ms"]


def kota(config, upstream, port):
    return [KOTA, *(["serve", "--port", port] if port else ["stdio"]), "--config", config]


def kota_alone(config, upstream, port):
    return ["env", "KOTA_RESIDENT=0", *kota(config, upstream, port)]


def fastmcp(config, upstream, port):
    python = Path(python_server("fastmcp")["command"]).with_name("python")
    return [python, PEERS / "fastmcp_proxy.py", config, *([port] if port else [])]


def mcp_proxy(config, upstream, port):
    return [python_server("mcp-proxy")["command"], "--port", port, "--log-level", "ERROR", "--", *upstream]


def mcp_compressor(config, upstream, port):
    return [python_server("mcp-compressor")["command"], "-n", "up", "--", *upstream]


def supergateway(config, upstream, port):
    folder = DOWNLOADS / "supergateway"
    download_once(folder.name, [need("npm"), "install", "--silent", "--prefix", str(folder), "supergateway"])
    program = [need("node"), "--require", PEERS / "on_loopback.cjs", folder / "node_modules/.bin/supergateway"]
    flags = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]
    return [*program, "--stdio", shlex.join(upstream), "--port", port, *flags]


# By transport and name: the command, and how it is called.
RUNNERS = {
    ("stdio", "No gateway"): (lambda config, upstream, port: upstream, "plain"),
    ("stdio", "KOTA"): (kota, "plain"),
    ("stdio", "KOTA, stateless era"): (kota, "stateless"),
    ("stdio", "KOTA, a bundle's tool"): (kota, "bundle"),
    ("stdio", "KOTA, no resident"): (kota_alone, "plain"),
    ("stdio", "mcp-compressor"): (mcp_compressor, "wrapped"),
    ("stdio", "FastMCP"): (fastmcp, "plain"),
    ("HTTP", "KOTA"): (kota, "plain"),
    ("HTTP", "KOTA, stateless era"): (kota, "stateless"),
    ("HTTP", "KOTA, a bundle's tool"): (kota, "bundle"),
    ("HTTP", "mcp-proxy"): (mcp_proxy, "plain"),
    ("HTTP", "supergateway"): (supergateway, "plain"),
    ("HTTP", "FastMCP"): (fastmcp, "plain"),
}


def call_params(style, names, tool, **arguments):
    if style == "bundle":
        return {"name": "workbench_list_toolboxes", "arguments": {}}
    if style == "wrapped":
        return {"name": "up_invoke_tool", "arguments": {"tool_name": tool, "tool_input": arguments}}
    return {"name": next(name for name in names if name.rpartition("__")[2] == tool), "arguments": arguments}


def text_of(result):
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def calls_a_second(clients, params, seconds=1.5):
    """Keeps eight calls in flight from one thread: on one pipe, or on a connection each."""
    for client in clients:
        client.send(client.message("tools/call", params))
    with selectors.DefaultSelector() as selector:
        for client in (client for client in clients if isinstance(client, Posted)):
            selector.register(client.socket, selectors.EVENT_READ, client)
        count, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            for client in [key.data for key, _ in selector.select()] if selector.get_map() else clients[:1]:
                text_of(client.receive()["result"])
                client.send(client.message("tools/call", params))
                count += 1
        return count / (time.perf_counter() - began)


def measure(transport, command_of, style, home, extra):
    entry = scripted(forgetful=True, extra=extra)
    config, port = write_config(home, {"up": entry}), free_port() if transport == "HTTP" else None
    command, stateless = command_of(config, [entry["command"], *entry["args"]], port), style == "stateless"
    began = time.perf_counter()
    with launched(command, home) as process:
        client = (Posted(port, stateless) if port else Piped(process, stateless)).greet()
        names = client.tool_names()
        launch = (time.perf_counter() - began) * 1000
        if extra:
            return {"List 2,000, ms": median_ms(client.tool_names)} if len(names) > extra and style != "bundle" else {}
        echo, bulk = call_params(style, names, "echo", n=1), call_params(style, names, "bulk", size=1 << 20)
        first = json.loads(text_of(client.request("tools/call", **echo)))
        resident = residents(home)
        assert len(resident) == (command_of is kota and not port)
        row = {"Memory, MB": megabytes(process, *resident)}
        row["Call, ms"] = median_ms(lambda: client.request("tools/call", **echo))
        if style != "bundle":
            assert first == {"n": 1} and len(text_of(client.request("tools/call", **bulk))) == 1 << 20
            row |= {"Cold launch, ms": launch, "1 MB, ms": median_ms(lambda: client.request("tools/call", **bulk))}
            if resident:
                row["Warm launch, ms"] = launch_ms(command, home, stateless=stateless)
        callers = [Posted(port, stateless).greet() if port else client for _ in range(CALLERS)]
        return row | {"Calls/s": calls_a_second(callers, echo)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the rows whose names begin with these")
    parser.add_argument("--chart", type=Path, help="write an SVG chart of the call latencies")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    arguments = parser.parse_args()
    runners = {key: runner for key, runner in RUNNERS.items() if key[1].startswith(tuple(arguments.names or [""]))}
    samples = {key: [] for key in runners}
    with tempfile.TemporaryDirectory() as folder:
        # Rounds take turns, so that a change in the machine's load falls on all alike. The first fills caches.
        for round_number in range(arguments.rounds + 1):
            for number, (key, (command_of, style)) in enumerate(runners.items()):
                (home := Path(folder, str(number))).mkdir(exist_ok=True)
                row = measure(key[0], command_of, style, home, 0) | measure(key[0], command_of, style, home, 2000)
                samples[key] += [row] if round_number else []
    medians = {
        key: {column: statistics.median(row[column] for row in rows) for column in rows[0]}
        for key, rows in samples.items()
    }
    print(table(["Transport", "Gateway", *COLUMNS], [[*key, *map(row.get, COLUMNS)] for key, row in medians.items()]))
    if arguments.chart:
        bars = [
            (f"{name} ({transport})", row["Call, ms"], "KOTA" in name) for (transport, name), row in medians.items()
        ]
        arguments.chart.write_text(bar_chart("One tool call, in milliseconds (shorter is better)", bars))


if __name__ == "__main__":
    main()
