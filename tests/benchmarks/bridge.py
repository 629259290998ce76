"""Three clients with 15 servers, each with its own gateway and through the bridge: processes, and the time of a call.

uv run --all-packages --group dev python tests/benchmarks/bridge.py
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.processes import StdioClient
from support.servers import scripted, write_config

CLIENTS, SERVERS, CALLS = 3, 15, 1000


def measure(*flags):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, contextlib.ExitStack() as stack:
        os.environ.update(KOTA_HOME=home, KOTA_BRIDGE_LINGER="0")
        write_config(Path(home), {f"s{n}": scripted(forgetful=True) for n in range(SERVERS)})
        clients = [stack.enter_context(StdioClient(*flags)) for _ in range(CLIENTS)]
        pids = {client.value(f"s{n}__facts")["pids"][0] for client in clients for n in range(SERVERS)}
        seconds = []
        for _ in range(CALLS):
            began = time.perf_counter()
            clients[0].call("s0__echo", text="hi")
            seconds.append(time.perf_counter() - began)
    line = " ".join(["kota stdio", *flags])
    print(f"{line}: {len(pids)} server processes, median call {statistics.median(seconds) * 1000:.2f} ms")


if __name__ == "__main__":
    measure()
    measure("--shared")
