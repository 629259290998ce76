"""100,000 calls from 50 clients under abuse, then a client that stops reading and a server that floods. On loopback.

The calls go to local, remote and confined servers, to scripts, and to users' own data and credentials.
Exits 1 if an answer is lost or crossed, or if memory, descriptors or tasks grow. `nox -s endurance` runs this.
"""

import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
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
from support.servers import DOWNLOADS, download_once, free_port, need, scripted, write_config

CLIENTS, CALLS, STAGES, USERS = 50, 100_000, 10, 10
OWNERS_TOKEN, REMOTE_PORT = os.urandom(16).hex(), free_port()
SERVERS = ("steady", "killed", "edited", "remote", "confined")
KINDS = {**dict.fromkeys(SERVERS, 15), "own key": 15, "script": 5, "memory": 5}
SCRIPT = """
import asyncio
await asyncio.gather(call("steady__echo", mine={0}), call("remote__echo", mine={0}))
"""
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
    result = client.request("tools/call", name=name, arguments=arguments)
    assert not result.get("isError"), result
    return json.loads(result["content"][0]["text"])


def configure(home, edit):
    servers = {name: scripted(forgetful=True) for name in ("steady", "killed", "flooding")}
    servers["confined"] = scripted({"sandbox": True}, forgetful=True)
    servers["remote"] = {"url": f"http://127.0.0.1:{REMOTE_PORT}/mcp"}
    servers["own"] = {**servers["remote"], "headers": {"X-Key": "${user_secret:KEY}"}}
    servers["edited"] = scripted(forgetful=True, label=str(edit), era=["", "stateless"][edit % 2])
    write_config(home, {name: {**entry, "forUsers": True} for name, entry in servers.items()})


def is_right(client, kind, user, mine):
    """Make one call of this kind. None if it failed for a stated limit, or as its server was killed or replaced."""
    if kind == "own key" and user:
        return value(client, "own__who") == user
    if kind == "script":
        text = client.request("tools/call", name="kota_run", arguments={"code": SCRIPT.format(mine)})["content"][0][
            "text"
        ]
        return None if "Too many scripts" in text else json.loads(text)["result"] == [{"mine": mine}] * 2
    if kind == "memory" and mine[1] % 10 == 0:
        value(client, "memory_set", key="me", value=user or "owner")
    if kind == "memory":
        return value(client, "memory_get", query="me")["value"] == (user or "owner")
    server = kind if kind in SERVERS else "remote"
    client.send(asked := client.message("tools/call", {"name": f"{server}__echo", "arguments": {"mine": mine}}))
    response = client.receive()
    assert response["id"] == asked["id"], response
    if "error" in response:  # a token is not told of a server whose tools are unknown, as they are just after an edit
        assert user and server == "edited" and "Unknown or blocked tool" in response["error"]["message"], response
        return None
    text = (result := response["result"])["content"][0]["text"]
    if not result.get("isError"):
        return json.loads(text) == {"mine": mine}
    return None if server in ("killed", "edited") and any(words in text for words in EXPLAINED) else False


def work(port, tokens, seed, calls):
    rng, outcomes, stateless = random.Random(seed), Counter(), seed % 2
    user = list(tokens)[seed // 2 % len(tokens)] if seed % 5 else None
    client = Posted(port, stateless, tokens[user]).greet()
    for number in range(calls):
        (kind,) = rng.choices(list(KINDS), KINDS.values())
        if rng.random() < 0.02:
            name = f"{rng.choice(['steady', 'killed', 'edited', 'confined'])}__wait"
            client.send(slow := client.message("tools/call", {"name": name, "arguments": {"seconds": 0.3}}))
            client.close()
            client.connect()
            if not stateless:
                client.notify("notifications/cancelled", requestId=slow["id"])
            outcomes["cancellations"] += 1
        if rng.random() < 0.01:
            client.close()
            client = Posted(port, stateless, tokens[user]).greet()
            outcomes["reconnections"] += 1
        verdict = is_right(client, kind, user, [seed, number])
        outcomes[{True: "right", None: f"explained: {kind}", False: f"WRONG: {kind}"}[verdict]] += 1
    client.close()
    return outcomes


def disturb(home, port, stop, events):
    with contextlib.closing(Posted(port, True, OWNERS_TOKEN)) as client:
        while not stop.wait(0.5):
            configure(home, events["edits"] + 1)
            os.kill(value(client, "killed__facts")["pids"][0], signal.SIGKILL)
            events.update(["edits", "kills"])


def at_rest(process, client):
    time.sleep(4.5)  # until unused connections to the remote server have closed
    client.close()
    client.connect()  # the gateway may have closed it as idle
    for server in ("steady", "killed", "edited"):
        value(client, f"{server}__echo")
    time.sleep(0.5)
    are_databases = Counter(each.resolve().suffix == ".db" for each in Path(f"/proc/{process.pid}/fd").iterdir())
    return megabytes(process), are_databases[False], value(client, "probe_tasks")["result"], are_databases[True]


def soak(home, port, process, client, tokens):
    outcomes, readings, seeds = Counter(), [], itertools.count()
    for _ in range(STAGES):
        stop = threading.Event()
        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            disturbing = pool.submit(disturb, home, port, stop, events := Counter(edits=outcomes["edits"]))
            try:
                jobs = [
                    pool.submit(work, port, tokens, next(seeds), CALLS // STAGES // CLIENTS) for _ in range(CLIENTS)
                ]
                for job in jobs:
                    outcomes.update(job.result())
            finally:
                stop.set()
            disturbing.result()
        outcomes["edits"], outcomes["kills"] = events["edits"], outcomes["kills"] + events["kills"]
        readings.append(at_rest(process, client))
        print("{:.1f} MB, {} descriptors, {} tasks, {} descriptors of databases".format(*readings[-1]), flush=True)
    print(dict(outcomes))
    # Pools and caches fill in the first half. Peaks are compared, since the processes of scripts come and go.
    halves = readings[: STAGES // 2], readings[STAGES // 2 :]
    warm, last = ([max(column) for column in zip(*half, strict=True)] for half in halves)
    flat = last[0] <= warm[0] * 1.05 and last[1] <= warm[1] + 2 and last[2] <= warm[2] + 2
    # SQLite keeps a closed connection's descriptor for the next one, so these follow the most that were open at once.
    flat = flat and last[3] <= CLIENTS
    return flat and sum(n for key, n in outcomes.items() if key.startswith(("right", "explained"))) == CALLS


def neighbours(port, process, client):
    def report(when):
        latency, grown = median_ms(lambda: value(client, "steady__echo"), 2), megabytes(process) - before
        print(f"{when}: another client's call takes {latency:.2f} ms; memory {grown:+.0f} MB")
        return grown < 32

    before = megabytes(process)
    report("At rest")
    with contextlib.closing(Posted(port, token=OWNERS_TOKEN).greet()) as deaf:
        steps = {
            "name": "flooding__wait",
            "arguments": {"seconds": 0, "steps": 10**8},
            "_meta": {"progressToken": "x" * 999},
        }
        deaf.send(deaf.message("tools/call", steps))
        time.sleep(5)
        bounded = report("Progress floods a client that does not read")
    with contextlib.closing(Posted(port, token=OWNERS_TOKEN).greet()) as other:
        other.send(other.message("tools/call", {"name": "killed__bulk", "arguments": {"lines": 20_000_000}}))
        time.sleep(2)
        return report("A second server floods its stdout too") and bounded


def add_users(env):
    """Gives each one's token, and for None the owner's."""

    def kota(*words, stdin=None):
        return subprocess.run([KOTA, *words], env=env, input=stdin, capture_output=True, text=True, check=True).stdout

    tokens = {None: OWNERS_TOKEN}
    for user in (f"user{number}" for number in range(USERS)):
        kota("secret", "set", "KEY", "--user", user, stdin=f"key-of-{user}")
        tokens[user] = json.loads(kota("token", "create", user, "--user", user, "--json"))["token"]
    return tokens


def main(home):
    engine = DOWNLOADS / "sandbox-runtime"
    download_once("srt", [need("npm"), "install", "--silent", "--prefix", str(engine), "@anthropic-ai/sandbox-runtime"])
    env = {**os.environ, "KOTA_HOME": str(home), "PYTHONPATH": str(home / "site"), "MCP_AUTH_TOKEN": OWNERS_TOKEN}
    env |= {"KOTA_SECRET_KEY": os.urandom(32).hex(), "KOTA_SANDBOX_ENGINE": str(engine / "node_modules/.bin/srt")}
    install_plugin(home / "site", "probe", PROBE)
    configure(home, 0)
    # The default of 256 would still be filling at the end, and look like a leak.
    (home / "kota.toml").write_text(f"[storage]\nopen_user_files = {USERS}\n")
    tokens, port = add_users(env), free_port()
    with (
        launched([sys.executable, Path(__file__).with_name("remote_echo.py"), REMOTE_PORT], home),
        launched([KOTA, "serve", "--port", port], home, env) as process,
    ):
        for user, token in tokens.items():
            with contextlib.closing(Posted(port, True, token)) as client:
                value(client, "memory_set", key="me", value=user or "owner")
        client = Posted(port, True, OWNERS_TOKEN)
        return int(not all([soak(home, port, process, client, tokens), neighbours(port, process, client)]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary)))
