"""Stdio sessions under load, with own and shared servers, whose resident is killed again and again. Linux only.

Exits 1 if an answer is wrong or crossed, a call reaches a server twice, a request gets no answer or two, or a session
does not go on. `nox -s endurance` runs this.
"""

import argparse
import contextlib
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clients import Piped
from running import launched, residents, wait_for_end
from support.processes import KOTA, eventually
from support.servers import scripted, write_config

IN_FLIGHT, PATIENCE_SECONDS = 4, 30
SERVERS = {"own": "per-session", "shared": "one"}
# Beyond the first, they take a while, or more than one read and one write.
KINDS = {"echo": ({}, 88), "slow": ({"seconds": 0.02}, 6), "large": ({"padding": "x" * 100_000}, 2), "facts": ({}, 4)}
TOLD = {"may have run": "may have run", "was not run": "not run"}


class Session(Piped):
    """Keeps a few calls in flight, and notes every answer. Each call has a word, `mine`, that no other has."""

    def __init__(self, process, folder, stateless):
        super().__init__(process, stateless)
        self.process, self.folder = process, folder
        self.asked, self.verdicts, self.own_pids, self.cut_lines = {}, defaultdict(list), set(), 0
        self.last_right = dict.fromkeys(SERVERS, 0.0)
        self._open, self._room, self._rng = set(), threading.Semaphore(IN_FLIGHT), random.Random(folder.name)
        self.greet().tool_names()
        threading.Thread(target=self._read, daemon=True).start()

    def work(self, stop):
        with contextlib.suppress(BrokenPipeError):
            while not stop.is_set():
                self._room.acquire(timeout=2)  # a request that is lost must not hold its place for ever
                (kind,) = self._rng.choices(list(KINDS), [weight for _, weight in KINDS.values()])
                server, mine = self._rng.choice(list(SERVERS)), f"{self.folder.name}-{len(self.asked)}"
                params = {"name": f"{server}__{'facts' if kind == 'facts' else 'echo'}"}
                message = self.message("tools/call", params | {"arguments": {"mine": mine, **KINDS[kind][0]}})
                self.asked[message["id"]] = server, kind, mine
                self._open.add(message["id"])
                self.send(message)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._open and time.monotonic() < deadline:
            time.sleep(0.05)

    def _read(self):
        for line in self.process.stdout:
            try:
                message = json.loads(line)
            except ValueError:
                self.cut_lines += bool(line.strip())
                continue
            if "method" not in message:
                self.verdicts[message["id"]].append(self._judge(message))
                self._open.discard(message["id"])
                self._room.release()

    def _judge(self, response):
        if response["id"] not in self.asked:
            return f"WRONG: nobody asked for {str(response)[:200]}"
        server, kind, mine = self.asked[response["id"]]
        text = response["error"]["message"] if "error" in response else response["result"]["content"][0]["text"]
        if "error" in response or response["result"].get("isError"):
            return next((TOLD[words] for words in TOLD if words in text), f"UNEXPLAINED: {text[-200:]}")
        value = json.loads(text)
        if kind != "facts":
            is_right = value == {"mine": mine, **KINDS[kind][0]}
        elif (is_right := value.get("label") == server) and server == "own":
            is_right = value["cwd"] == value["env"]["FOLDER"] == str(self.folder)
            self.own_pids.add(value["pids"][0])
        self.last_right[server] = time.monotonic()
        return "right" if is_right else f"WRONG: {mine} got {text[:200]}"


def kill_again_and_again(home, sessions, kills):
    """Gives the seconds from each kill until every session had an answer from each of its servers."""
    rng, pauses = random.Random(0), []

    def kill():
        (resident,) = eventually(lambda: residents(home), PATIENCE_SECONDS)
        resident.kill()
        wait_for_end([resident])
        return time.monotonic()

    while kills > 0:
        time.sleep(rng.uniform(0.5, 1.5))  # a stub gives up on residents that all die within a second
        killed, kills = kill(), kills - 1
        if kills and rng.random() < 0.3:  # the next one too, while it takes the sessions over
            eventually(lambda: residents(home), PATIENCE_SECONDS)
            time.sleep(rng.uniform(0, 0.1))
            killed, kills = kill(), kills - 1
        # Answers of the dead one may still be read in the first moments.
        while min(min(each.last_right.values()) for each in sessions) < killed + 0.1:
            if time.monotonic() > killed + PATIENCE_SECONDS:
                return [*pauses, float("inf")]
            time.sleep(0.01)
        pauses.append(time.monotonic() - killed)
    return pauses


def tally(sessions, reached):
    """The words for faults are in capitals."""
    outcomes = Counter()
    for session in sessions:
        for number in session.asked.keys() | session.verdicts.keys():
            server, kind, mine = session.asked.get(number, ("no", "no", None))
            verdicts, about = session.verdicts.get(number, []), f"{kind} call, {server} server"
            if len(verdicts) == 1:
                outcomes[verdicts[0]] += 1
            else:
                outcomes[f"ANSWERED {len(verdicts)} TIMES: {about}, {verdicts}, ran {reached[mine]} times"] += 1
            if reached[mine] > 1:
                outcomes[f"RAN TWICE: {about}"] += 1
            if (reached[mine] and "not run" in verdicts) or (not reached[mine] and "right" in verdicts):
                outcomes[f"UNTRUE: {about}, {verdicts}, ran {reached[mine]} times"] += 1
        if session.process.poll() is not None:
            outcomes["ENDED: a session"] += 1
    return outcomes


def main(folder, arguments):
    (home := folder / "home").mkdir()
    ways = {"forgetful": True, "ledger": str(ledger := folder / "ledger")}
    servers = {name: scripted({"instances": how}, label=name, **ways) for name, how in SERVERS.items()}
    servers["own"]["env"] = {"FOLDER": "${FOLDER}"}
    write_config(home, servers)
    with contextlib.ExitStack() as stack:
        sessions, stop = [], threading.Event()
        for number in range(arguments.sessions):
            (project := folder / f"project{number}").mkdir()
            process = stack.enter_context(launched([KOTA, "stdio"], home, {"FOLDER": str(project)}, project))
            sessions.append(Session(process, project, stateless=number % 2))
        with ThreadPoolExecutor(len(sessions)) as pool:
            jobs = [pool.submit(session.work, stop) for session in sessions]
            try:
                pauses = sorted(kill_again_and_again(home, sessions, arguments.kills))
            finally:
                stop.set()
            for job in jobs:
                job.result()
        outcomes = tally(sessions, Counter(ledger.read_text().split()))
    if pauses[-1] > PATIENCE_SECONDS:
        outcomes["STUCK: a session did not go on after a kill"] += 1
    print(f"{sum(len(each.asked) for each in sessions):,} calls of {len(sessions)} sessions, {arguments.kills} kills:")
    for outcome, count in outcomes.most_common():
        print(f"{count:9,} {outcome}")
    print(f"All sessions went on {pauses[len(pauses) // 2]:.2f} s after a kill, and at worst after {pauses[-1]:.2f} s.")
    restarts = sum(len(each.own_pids) - 1 for each in sessions)
    print(f"Lines cut: {sum(each.cut_lines for each in sessions)}. Restarts of a session's own server: {restarts}.")
    return int(not outcomes.keys() <= {"right", *TOLD.values()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=8)
    parser.add_argument("--kills", type=int, default=100)
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary).resolve(), parser.parse_args()))
