"""Starting a gateway for a measurement, and reading what it uses. Linux only."""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path


@contextlib.contextmanager
def launched(command, home, env=None):
    environment = {**os.environ, "KOTA_HOME": str(home), **(env or {})}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 1 << 16}
    process = subprocess.Popen(list(map(str, command)), env=environment, start_new_session=True, **streams)
    try:
        yield process
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(10)


def megabytes(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def median_ms(action, seconds=0.7):
    times, end = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def table(columns, rows):
    def cell(value):
        if isinstance(value, str) or value is None:
            return value or ""
        return f"{value:.2f}" if value < 10 and isinstance(value, float) else f"{value:,.0f}"

    lines = [columns, ["---"] * len(columns), *([cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
