"""What twenty rules add to a call through `kota stdio --server`, beside a gateway with none.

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

ROUNDS, CALLS = 15, 200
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
            "tools": ["up__echo" if number < about_this_tool else f"other{number}__*"],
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
    }
    arguments = {"branch": "topic", "path": f"{folder}/src/a.py", "url": "https://example.com/a", "query": "SELECT 1"}
    clients, numbers = {}, itertools.count()
    times = {(name, is_new): [] for name in setups for is_new in (False, True)}
    with contextlib.ExitStack() as stack:
        for number, (name, rules) in enumerate(setups.items()):
            (home := folder / f"home{number}").mkdir()
            write_config(home, {"up": scripted()})
            (home / "kota.toml").write_text(toml(*rules))
            clients[name] = Piped(stack.enter_context(launched([KOTA, "stdio", "--server", "up"], home))).greet()
        for name, is_new in [*times] * (ROUNDS + 1):
            own = []
            for _ in range(CALLS):
                given = arguments | {"branch": f"topic-{next(numbers) * is_new}"}
                began = time.perf_counter()
                assert not clients[name].request("tools/call", name="echo", arguments=given).get("isError")
                own.append(time.perf_counter() - began)
            times[name, is_new].append(statistics.median(own) * 1000)
    medians = {key: statistics.median(each[1:]) for key, each in times.items()}
    print("| Rules | A call with the same values as the last, ms | With a new value, ms |\n|---|---|---|")
    for name in setups:
        cells = (
            f"{medians[name, new]:.3f} ({medians[name, new] / medians['No rules', new]:.2f})" for new in (False, True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
