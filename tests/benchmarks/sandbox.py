"""What the sandbox adds to a server's start, and to a call. Needs `srt` on PATH.

uv run --all-packages --group dev python tests/benchmarks/sandbox.py
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config

STARTS, CALLS = 7, 300


def timed(client, server):
    began = time.perf_counter()
    client.value(f"{server}__echo")
    return (time.perf_counter() - began) * 1000


with tempfile.TemporaryDirectory() as home:
    os.environ.update(KOTA_HOME=home, KOTA_RESIDENT_LINGER="0")
    servers = {"unconfined": scripted(), "confined": scripted({"sandbox": True})}
    write_config(Path(home), servers)
    run_kota("refresh")
    starts, calls = {name: [] for name in servers}, {name: [] for name in servers}
    for _ in range(STARTS):
        with StdioClient() as client:
            for turn in range(1 + CALLS):
                for name in servers:
                    (calls if turn else starts)[name].append(timed(client, name))
    for name in servers:
        first, later = statistics.median(starts[name]), statistics.median(calls[name])
        print(f"{name}: first call {first:.0f} ms, later calls {later:.2f} ms")
