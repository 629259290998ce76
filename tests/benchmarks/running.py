"""Starting a gateway for a measurement, and reading what it uses. Linux only."""

import contextlib
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

import psutil

ALONE = {"KOTA_RESIDENT": "0"}


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def residents(home):
    """Those that run on this home, by the names of their sockets. `kota status` would disturb a measurement."""
    found = set()
    for path in Path(home).glob("resident/*.sock"):
        with contextlib.suppress(psutil.Error, FileNotFoundError):
            process = psutil.Process(int(path.name.partition("-")[0]))
            if "kota_resident" in process.cmdline() and process.create_time() < path.stat().st_mtime + 2:
                found.add(process)
    return found


def wait_for_end(processes):
    deadline = time.monotonic() + 30
    while left := list(filter(is_alive, processes)):
        assert time.monotonic() < deadline, f"{left} should have ended"
        time.sleep(0.005)


@contextlib.contextmanager
def launched(command, home, env=None, cwd=None):
    """A `kota stdio` is warm while another is open on its home. Otherwise it is cold, and its resident ends with it."""
    environment = {**os.environ, "KOTA_HOME": str(home), "KOTA_RESIDENT_LINGER": "0", **(env or {})}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    is_cold = not residents(home)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 1 << 16}
    process = subprocess.Popen(list(map(str, command)), env=environment, cwd=cwd, start_new_session=True, **streams)
    try:
        yield process
    finally:
        own = residents(home) if is_cold else ()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(10)
        wait_for_end(own)


def megabytes(*processes, field="VmRSS"):
    """Their sum. For `kota stdio`, give the stub and `residents(home)`."""
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(status.partition(f"{field}:")[2].split()[0]) for status in statuses) / 1024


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
