"""100,000 calls from 50 clients under abuse, then a client that stops reading and a server that floods. On loopback.

Exits 1 if an answer is lost or crossed, or if memory, descriptors or tasks grow. `nox -s endurance` runs this.
"""

import contextlib
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clients import Posted
from running import launched, median_ms, megabytes
from support.packages import install_plugin
from support.processes import KOTA
from support.servers import free_port, scripted, write_config

CLIENTS, CALLS, STAGES = 50, 100_000, 10
PROBE = """
import asyncio

async def tasks():
    return len(asyncio.all_tasks())

@hookimpl
def kota_register(bundle):
    bundle.add_tool(tasks)
"""
# What a call is told when its server is killed or reconfigured under it, or is backing off after that.
EXPLAINED = ("SIGKILL", "its config changed", "reconfigured")


def value(client, name, **arguments):
    return json.loads(client.request("tools/call", name=name, arguments=arguments)["content"][0]["text"])


def configure(home, edit):
    servers = {name: scripted(forgetful=True) for name in ("steady", "killed", "flooding")}
    write_config(
        home, {**servers, "edited": scripted(forgetful=True, label=str(edit), era=["", "stateless"][edit % 2])}
    )


def work(port, seed, calls):
    rng, outcomes, stateless = random.Random(seed), Counter(), seed % 2
    client = Posted(port, stateless).greet()
    for number in range(calls):
        server, sent = rng.choice(["steady", "killed", "edited"]), {"mine": [seed, number]}
        if rng.random() < 0.02:
            client.send(
                slow := client.message("tools/call", {"name": f"{server}__wait", "arguments": {"seconds": 0.3}})
            )
            client.close()
            client.connect()
            if not stateless:
                client.notify("notifications/cancelled", requestId=slow["id"])
            outcomes["cancellations"] += 1
        if rng.random() < 0.01:
            client.close()
            client = Posted(port, stateless).greet()
            outcomes["reconnections"] += 1
        result = client.request("tools/call", name=f"{server}__echo", arguments=sent)
        text = result["content"][0]["text"]
        if not result.get("isError"):
            outcomes["right" if json.loads(text) == sent else "WRONG"] += 1
        else:
            outcomes["explained errors" if server != "steady" and any(w in text for w in EXPLAINED) else "WRONG"] += 1
    client.close()
    return outcomes


def disturb(home, port, stop, events):
    with contextlib.closing(Posted(port, stateless=True)) as client:
        while not stop.wait(0.5):
            configure(home, events["edits"] + 1)
            os.kill(value(client, "killed__facts")["pids"][0], signal.SIGKILL)
            events.update(["edits", "kills"])


def at_rest(process, client):
    time.sleep(1.5)
    for server in ("steady", "killed", "edited"):
        value(client, f"{server}__echo")
    time.sleep(0.5)
    return megabytes(process), len(os.listdir(f"/proc/{process.pid}/fd")), value(client, "probe_tasks")["result"]


def soak(home, port, process, client):
    outcomes, readings, seeds = Counter(), [], itertools.count()
    for _ in range(STAGES):
        stop = threading.Event()
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            disturbing = pool.submit(disturb, home, port, stop, events := Counter(edits=outcomes["edits"]))
            try:
                jobs = [pool.submit(work, port, next(seeds), CALLS // STAGES // CLIENTS) for _ in range(CLIENTS)]
                for job in jobs:
                    outcomes.update(job.result())
            finally:
                stop.set()
            disturbing.result()
        outcomes["edits"], outcomes["kills"] = events["edits"], outcomes["kills"] + events["kills"]
        readings.append(at_rest(process, client))
        print("{:.1f} MB, {} descriptors, {} tasks".format(*readings[-1]), flush=True)
    print(dict(outcomes))
    warm, last = readings[2], readings[-1]
    flat = last[0] <= warm[0] * 1.05 and last[1] <= warm[1] + 2 and last[2] <= warm[2] + 2
    return flat and outcomes["right"] + outcomes["explained errors"] == CALLS


def neighbours(port, process, client):
    def report(when):
        latency, grown = median_ms(lambda: value(client, "steady__echo"), 2), megabytes(process) - before
        print(f"{when}: another client's call takes {latency:.2f} ms; memory {grown:+.0f} MB")
        return grown < 32

    before = megabytes(process)
    report("At rest")
    with contextlib.closing(Posted(port).greet()) as deaf:
        steps = {
            "name": "flooding__wait",
            "arguments": {"seconds": 0, "steps": 10**8},
            "_meta": {"progressToken": "x" * 999},
        }
        deaf.send(deaf.message("tools/call", steps))
        time.sleep(5)
        bounded = report("Progress floods a client that does not read")
    with contextlib.closing(Posted(port).greet()) as other:
        other.send(other.message("tools/call", {"name": "killed__bulk", "arguments": {"lines": 20_000_000}}))
        time.sleep(2)
        return report("A second server floods its stdout too") and bounded


def main(home):
    install_plugin(home / "site", "probe", PROBE)
    configure(home, 0)
    port = free_port()
    with launched([KOTA, "serve", "--port", port], home, {"PYTHONPATH": str(home / "site")}) as process:
        client = Posted(port, stateless=True)
        return int(not all([soak(home, port, process, client), neighbours(port, process, client)]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
