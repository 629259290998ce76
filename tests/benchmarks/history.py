"""Time and memory of reading a history of a million records.

python tests/benchmarks/history.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.processes import KOTA

from kota_audit._store import MIGRATIONS, AuditStore
from kota_storage import Storage

RECORDS, PER_SESSION = 1_000_000, 200


def fill(home):
    store, now = AuditStore(Storage(home).database("audit", MIGRATIONS, shared=True)), datetime.now(UTC)
    usual = {"caller": "owner", "method": "tools/call", "name": "up__echo", "source": "up", "outcome": "ok"}
    usual |= {"duration_ms": 1, "result_bytes": 500, "user": None, "via": None, "arguments": '{"path": "notes.md"}'}
    for first in range(0, RECORDS, 20_000):
        numbers = range(first, first + 20_000)
        store.add(
            [
                {**usual, "at": now - timedelta(seconds=RECORDS - n), "session": f"{n // PER_SESSION:016}"}
                for n in numbers
            ]
        )


def measured(home, *words):
    """A child's peak memory begins at its parent's, so a fresh interpreter starts the command."""
    starter = (
        "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2][2], file=sys.stderr)"
    )
    env, began = {**os.environ, "KOTA_HOME": str(home)}, time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-IS", "-c", starter, KOTA, *words], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert b"kota:" not in done.stderr, done.stderr
    return time.perf_counter() - began, int(done.stderr.split()[-1]) / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fill(home := Path(scratch))
        print("| Command | Seconds | Peak memory, MB |\n|---|---|---|")
        for runs, *words in [
            (5, "sessions"),
            (5, "sessions", f"{2500:016}"),
            (1, "audit", "--since", "3h", "--format", "csv"),
            (1, "audit", "--format", "csv"),
        ]:
            seconds, megabytes = map(
                statistics.median, zip(*(measured(home, *words) for _ in range(runs)), strict=True)
            )
            print(f"| `kota {' '.join(words)}` | {seconds:.2f} | {megabytes:.0f} |")
