"""Stdio sessions under rules, marks and approvals, on own, shared and locked servers, whose resident is killed again
and again. Meanwhile the rules are edited, and a locked server is updated and rolled back. Linux only; needs npm and uv.

Exits 1 if a call that was denied or never approved reaches its server, an approved one runs twice, a mark is lost or
crosses sessions, or a request gets no answer. `nox -s endurance` runs this.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from running import residents, wait_for_end
from support.processes import KOTA, Process, eventually, run_kota
from support.registries import Registries, tool
from support.ruling import IS_MARKED, OwnClient, write_rules
from support.servers import scripted, write_config

VERSIONS = ("1.0.0", "2.0.0")
RULES = [
    {"name": "never", "tools": ["*__echo"], "when": 'args.kind == "denied"', "then": "deny"},
    {"name": "asks", "tools": ["*__echo"], "when": 'args.kind in ["yes", "no"]', "then": "ask"},
    {"name": "marks", "tools": ["own__facts"], "mark": "untrusted"},
    {"name": "after a mark", "tools": ["*__echo"], "when": f'args.kind == "send" && {IS_MARKED}', "then": "deny"},
]
KINDS = {"plain": 600, "denied": 100, "send": 100, "locked": 200, "yes": 3, "no": 3}


def work(client, number, stop):
    """Gives each call's word, whether it was meant to run, and its answer. Every other session is marked."""
    rng, calls, is_marked = random.Random(number), [], number % 2
    for count in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        (kind,), mine = rng.choices(list(KINDS), KINDS.values()), f"{number}-{count}"
        name = rng.choice(["npm__version", "pypi__version"] if kind == "locked" else ["own__echo", "shared__echo"])
        response = client.request("tools/call", name=name, arguments={"kind": kind, "mine": mine})
        result = response.get("result") or {"isError": True, "content": [{"text": response["error"]["message"]}]}
        may_run = kind not in ("denied", "no") and not (kind == "send" and is_marked)
        calls.append((kind, mine, may_run, bool(result.get("isError")), result["content"][0]["text"]))
    return calls


def verdict_on(kind, mine, may_run, is_error, text, runs):
    """The words for faults are in capitals."""
    if runs > may_run:
        return f"RAN {runs} TIMES: {kind}"
    if is_error and "gateway ended" in text:
        return "UNTRUE: it ran" if runs and "was not run" in text else "interrupted, and told so"
    if is_error and kind == "locked" and ("reconfigured" in text or "its config changed" in text):
        return "met a switch of versions, and told so"
    if is_error == may_run:
        return f"WRONG: {kind} got {text[:200]}"
    if kind == "locked":
        return f"right: locked at {text}" if text in VERSIONS else f"WRONG: locked got {text[:200]}"
    if may_run and (not runs or json.loads(text)["mine"] != mine):
        return f"CROSSED: {mine} got {text[:200]}"
    return f"right: {kind}, {'ran' if may_run else 'refused'}"


def answer_questions(terminal):
    """As a person does at `kota approvals --follow`."""
    shown = b""
    while data := terminal.stdout.read1():
        if (shown := shown + data).endswith(b"skip. "):
            terminal.stdin.write(b"y\n" if b'"yes"' in shown else b"n\n")
            terminal.stdin.flush()
            shown = b""


def disturb(home, rounds):
    for number in range(rounds):
        write_rules(home, *RULES, {"name": f"edit {number}", "tools": ["own__die"], "then": "deny"}, approvals={})
        run_kota(*(["rollback"] if number % 4 > 1 else ["update", "--yes"]), ("npm", "pypi")[number % 2])
        time.sleep(2)
        (resident,) = eventually(lambda: residents(home))
        resident.kill()
        wait_for_end([resident])


def set_up(folder, registries):
    (home := folder / "home").mkdir()
    os.chdir(folder)
    os.environ.update(KOTA_HOME=str(home), KOTA_RESIDENT_LINGER="0")
    os.environ.update(npm_config_registry=registries.url, npm_config_cache=str(folder / "npm"))
    os.environ.update(UV_DEFAULT_INDEX=f"{registries.url}/simple", UV_CACHE_DIR=str(folder / "uv"))
    ways = {"forgetful": True, "ledger": str(folder / "ledger")}
    servers = {"own": scripted(**ways), "shared": scripted({"instances": "one"}, **ways)}
    servers["npm"] = {"command": "npx", "args": ["-y", "demo-server"]}
    servers["pypi"] = {"command": "uvx", "args": ["demo-server"], "instances": "one"}
    write_config(home, servers)
    write_rules(home, *RULES, approvals={})
    registries.publish(VERSIONS[0], [tool("version")])
    run_kota("lock")
    registries.publish(VERSIONS[1], [tool("version")])
    return home


def main(folder, arguments):
    with contextlib.ExitStack() as stack:
        home = set_up(folder, stack.enter_context(contextlib.closing(Registries())))
        clients = [stack.enter_context(OwnClient()) for _ in range(arguments.sessions)]
        for client in clients[1::2]:
            client.call("own__facts")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        stop, terminal = threading.Event(), stack.enter_context(Process([KOTA, "approvals", "--follow"], **pipes))
        with ThreadPoolExecutor(len(clients) + 1) as pool:
            approver = pool.submit(answer_questions, terminal.process)
            jobs = [pool.submit(work, client, number, stop) for number, client in enumerate(clients)]
            try:
                try:
                    disturb(home, arguments.rounds)
                finally:
                    stop.set()
                calls = [call for job in jobs for call in job.result()]
            finally:
                terminal.close()
            approver.result()
    runs = Counter((folder / "ledger").read_text().split())
    outcomes = Counter(verdict_on(*call, runs[call[1]]) for call in calls)
    print(f"{len(calls):,} calls of {len(clients)} sessions, and {arguments.rounds} each of edits, switches and kills:")
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:9,} {outcome}")
    return int(any(outcome[0].isupper() for outcome in outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=24)
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary).resolve(), parser.parse_args()))
