"""What the local bundles' tests share: the database engines, a clock that they can set, and other plugins.

A test module takes a fixture with `from databases import engine as engine`.
"""

import atexit
import contextlib
import datetime as dt
import functools
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import kota_core
from support.lanes import refuse_in_quick_lane

NOON = dt.datetime(2031, 3, 12, 12, tzinfo=dt.UTC)  # A Wednesday.

_numbers = itertools.count()


def postgresql_programs():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class PostgreSQL:
    """A private server that listens only on a socket in its own temporary folder."""

    def __init__(self, programs):
        self._programs = programs
        self.folder = Path(tempfile.mkdtemp(prefix="kota-pg-"))
        self._as_user = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self._as_user["user"] = "nobody"
            shutil.chown(self.folder, "nobody")
        options = ["--username=kota", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run([programs / "initdb", "data", *options], check=True, capture_output=True, **self._as_user)
        self.start()

    def start(self):
        import psycopg

        command = [self._programs / "postgres", "-D", "data", "-k", self.folder, "-h", "", "-F", "-N", "200"]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)
        deadline = time.monotonic() + 60
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                return self.execute("SELECT 1")
            assert self._process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.05)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def execute(self, statement):
        import psycopg

        with psycopg.connect(host=str(self.folder), user="kota", dbname="postgres", autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test_{next(_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql://kota@/{name}?host={self.folder}"


def postgresql():
    """The test process's one server. Without PostgreSQL the test is skipped, or under CI it fails."""
    refuse_in_quick_lane("PostgreSQL")
    return _start_postgresql()


@functools.cache
def _start_postgresql():
    if (programs := postgresql_programs()) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    server = PostgreSQL(programs)
    atexit.register(server.close)
    return server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def engine(request, kota_home, monkeypatch):
    """Runs the test once on each engine, with an empty database, in UTC."""
    monkeypatch.setenv("KOTA_TIMEZONE", "UTC")
    if request.param == "postgresql":
        monkeypatch.setenv("KOTA_DATABASE_URL", postgresql().new_database())
    return request.param


@pytest.fixture
def clock(time_machine):
    """Stops this process's wall clock at `NOON`. It has `shift(timedelta)` and `move_to(datetime)`."""
    time_machine.move_to(NOON, tick=False)
    return time_machine


def offering(hook, *items):
    """Another plugin, whose one hook returns these items."""
    return type("Plugin", (), {hook: kota_core.hookimpl(lambda self: items)})()
