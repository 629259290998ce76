"""A well-behaved caller's latency, quiet and while another token floods the gateway: nox -s fairness"""

import asyncio
import contextlib
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from clients import Posted
from running import launched, megabytes, table
from support.processes import HANDSHAKE, KOTA, META, STATELESS
from support.servers import free_port, scripted, write_config

SECONDS, ROUNDS, WARM_UP_SECONDS = 10, 3, 2


def request(token, message, *headers):
    body = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", "id": 1, **message}).encode()
    lines = ["POST /mcp HTTP/1.1", "Host: 127.0.0.1", "Content-Type: application/json", f"Content-Length: {len(body)}"]
    return "\r\n".join([*lines, f"Authorization: Bearer {token}", *headers, "", ""]).encode() + body


def floods(token):
    """For each: what a worker sends, how many workers there are, and how long one keeps an answered connection."""
    meta = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}}
    listen = {"method": "subscriptions/listen", "params": {"_meta": meta, "notifications": {}}}
    routing = f"MCP-Protocol-Version: {STATELESS}", "Mcp-Method: subscriptions/listen"
    call = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"up__echo","arguments":{"a":%s}}}'
    arrays, text = call % (b"[%s1]" % (b"[]," * 5_000_000)), call % (b'"%s"' % (b"x" * 15_000_000))
    most_allowed = call % (b"[%s1]" % (b"[]," * 240_000))
    return {
        "Sessions": [(request(token, {"method": "initialize", "params": {"protocolVersion": HANDSHAKE}}), 64, 0)],
        "Streams": [(request(token, listen, *routing), 1500, 600)],
        "Connections": [(b"", 1500, 0), (request(token, b"{}")[:40], 1500, 0)],
        "Large bodies": [(request(token, body), 4, 0) for body in (arrays, text, most_allowed)],
    }


def flood(port, token, names, stop, report):
    answers = Counter()

    async def work(data, keep):
        while True:
            with contextlib.suppress(OSError):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                answers["connections"] += 1
                with contextlib.closing(writer):
                    for start in range(0, len(data), 1 << 18):
                        writer.write(data[start : start + (1 << 18)])
                        await writer.drain()
                    answer = await reader.read(4096)
                    if b"event-stream" in answer:
                        await asyncio.sleep(keep)

    async def run():
        kinds = [kind for name in names for kind in floods(token)[name]]
        workers = [asyncio.create_task(work(data, keep)) for data, count, keep in kinds for _ in range(count)]
        await asyncio.to_thread(stop.wait)
        assert not any(each.done() for each in workers)

    asyncio.run(run())
    report.put(answers["connections"])


def latencies(client):
    times, end = [], time.perf_counter() + SECONDS
    while (began := time.perf_counter()) < end:
        assert not client.request("tools/call", name="up__echo", arguments={"n": 1}).get("isError")
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times), statistics.quantiles(times, n=100)[98], max(times)


def measure(home, tokens, names):
    with launched([KOTA, "serve", "--port", port := free_port()], home) as gateway:
        client = Posted(port, token=tokens["calm"]).greet()
        client.request("tools/call", name="up__echo")
        stop, report = multiprocessing.Event(), multiprocessing.Queue()
        flooder = multiprocessing.Process(target=flood, args=(port, tokens["flood"], names, stop, report))
        flooder.start()
        time.sleep(WARM_UP_SECONDS)
        try:
            figures = latencies(client)
        finally:
            stop.set()
        connections = report.get(timeout=60)
        flooder.join()
        return *figures, megabytes(gateway, field="VmHWM"), connections


def main():
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(20_000, hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1]), hard)
    )
    with tempfile.TemporaryDirectory() as folder:
        write_config(home := Path(folder), {"up": scripted(forgetful=True)})
        env = {**os.environ, "KOTA_HOME": folder}
        tokens = {
            name: subprocess.check_output([KOTA, "token", "create", name, "--owner"], env=env, text=True).strip()
            for name in ("calm", "flood")
        }
        loads = {"Quiet": [], **{name: [name] for name in floods("")}, "All four": list(floods(""))}
        rounds = [{label: measure(home, tokens, names) for label, names in loads.items()} for _ in range(ROUNDS)]
    medians = {
        label: [statistics.median(each) for each in zip(*(one[label] for one in rounds), strict=True)]
        for label in loads
    }
    rows = [[label, median, p99, p99 / medians["Quiet"][1], *rest] for label, (median, p99, *rest) in medians.items()]
    print(
        table(
            [
                "The other token floods",
                "Median, ms",
                "99th percentile, ms",
                "Against quiet",
                "Slowest, ms",
                "Peak memory, MB",
                "Its connections",
            ],
            rows,
        )
    )


if __name__ == "__main__":
    main()
