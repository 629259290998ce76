import os
import subprocess
import sys

import pytest
from support.processes import Process, eventually
from support.servers import need

ON_THE_BUS = """
import sys, secretstorage
collection = secretstorage.get_collection_by_alias(secretstorage.dbus_init(), "default")
collection.lock() if sys.argv[1] == "lock" else sys.exit(collection.is_locked())
"""
DAEMON = """
printf password | gnome-keyring-daemon --unlock --foreground --components=secrets >/dev/null & daemon=$!
until dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.NameHasOwner \
    string:org.freedesktop.secrets | grep -q true; do sleep 0.05; done
echo "$DBUS_SESSION_BUS_ADDRESS"; cat >/dev/null; kill $daemon
"""


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "a long passphrase for the tests")
    return os.environ["KOTA_SECRET_KEY"]


@pytest.fixture
def lock_keyring(user, monkeypatch):
    """Runs GNOME Keyring, unlocked, on a session bus of its own. Gives the function that locks it."""

    def on_the_bus(action):
        return subprocess.run([sys.executable, "-c", ON_THE_BUS, action], capture_output=True).returncode == 0

    need("gnome-keyring-daemon")
    command = [need("dbus-run-session"), "--", "sh", "-c", DAEMON]
    screenless = {"XDG_RUNTIME_DIR": str(user), "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    with Process(command, screenless, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bus:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", bus.process.stdout.readline().decode().strip())
        eventually(lambda: on_the_bus("wait"))
        yield lambda: on_the_bus("lock")
        bus.process.communicate(timeout=15)
