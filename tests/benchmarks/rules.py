"""What twenty rules, the history and masking add to a call through `kota stdio --server`.

python tests/benchmarks/rules.py
"""

import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.clients import Piped
from benchmarks.running import launched
from support.processes import KOTA
from support.ruling import toml
from support.servers import scripted, write_config

ROUNDS = 15
CALLS = {"same": 200, "new": 200, "large": 8}
ALL_ON = "Twenty about this tool, with the history and a secret to mask"
CONDITIONS = [
    'args.branch in ["main", "release-{}"]',
    '"mark-{}" in session.marks',
    'args.branch.startsWith("hotfix-{}/")',
    "has(args.force{})",
    'args.branch.matches("^v{}[.][0-9]+$")',
]
FUNCTIONS = ['under(args.path, "{folder}/{}")', 'host(args.url) == "{}.example.com"', "!sql_reads_only(args.query)"]


def twenty(conditions, folder, about_this_tool=20):
    """None of them matches, so each must be worked out."""
    return [
        {
            "tools": ["up__*" if number < about_this_tool else f"other{number}__*"],
            "when": conditions[number % len(conditions)].format(number, folder=folder),
            "then": "deny",
        }
        for number in range(20)
    ]


def main(folder):
    for number in range(20):
        (folder / str(number)).mkdir()
    setups = {
        "No rules": [],
        "Twenty, of which three are about this tool": twenty([FUNCTIONS[0], *CONDITIONS], folder, 3),
        "Twenty about this tool": twenty(CONDITIONS, folder),
        "Twenty about this tool, of which seven call a function": twenty([*FUNCTIONS, *CONDITIONS], folder),
        ALL_ON: twenty(CONDITIONS, folder),
    }
    arguments = {"branch": "topic", "path": f"{folder}/src/a.py", "url": "https://example.com/a", "query": "SELECT 1"}
    clients, numbers = {}, itertools.count()
    times = {(name, kind): [] for name in setups for kind in CALLS}
    with contextlib.ExitStack() as stack:
        for number, (name, rules) in enumerate(setups.items()):
            (home := folder / f"home{number}").mkdir()
            write_config(home, {"up": scripted({"env": {"TOKEN": "made-up-shop-token"}} if name == ALL_ON else {})})
            (home / "kota.toml").write_text(toml(*rules, audit={"record": "all" if name == ALL_ON else "team"}))
            clients[name] = Piped(stack.enter_context(launched([KOTA, "stdio", "--server", "up"], home))).greet()
        for name, kind in [*times] * (ROUNDS + 1):
            own, (tool, more) = [], ("bulk", {"size": 1 << 20}) if kind == "large" else ("echo", {})
            for _ in range(CALLS[kind]):
                given = arguments | more | {"branch": f"topic-{next(numbers) * (kind == 'new')}"}
                began = time.perf_counter()
                assert not clients[name].request("tools/call", name=tool, arguments=given).get("isError")
                own.append(time.perf_counter() - began)
            times[name, kind].append(statistics.median(own) * 1000)
    medians = {key: statistics.median(each[1:]) for key, each in times.items()}
    print("| Rules | A call like the last, ms | With a new value, ms | A 1 MB result, ms |\n|---|---|---|---|")
    for name in setups:
        cells = (f"{medians[name, kind]:.3f} ({medians[name, kind] / medians['No rules', kind]:.2f})" for kind in CALLS)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
