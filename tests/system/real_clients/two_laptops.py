"""A project with real servers, as one user has locked it and another has synced it. This needs the registries."""

import os
import shutil
import subprocess
import sys

from support.processes import KOTA
from support.servers import DOWNLOADS, download_once

FOLDER = DOWNLOADS / "two-laptops"
SECOND_HOME = FOLDER / "second"
VERSIONS = {"graph": "2025.9.25", "time": "2026.10.19"}


def prepare():
    download_once("two-laptops", [sys.executable, "-m", __name__, repr(VERSIONS)])


def _run(user, *words):
    """The package managers keep their own settings and caches, and only KOTA and the clients get a new home."""
    variables = {"KOTA_HOME": str(FOLDER / user / ".kota"), "CLAUDE_CONFIG_DIR": str(FOLDER / user)}
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = [*git, *words[1:]] if words[0] == "git" else [KOTA, *words]
    options = {"env": os.environ | variables, "cwd": FOLDER / user / "project", "stdout": subprocess.PIPE}
    return subprocess.run(command, check=True, text=True, **options).stdout


def _play():
    shutil.rmtree(FOLDER, ignore_errors=True)
    for user in ("first", "second"):
        (FOLDER / user / "project").mkdir(parents=True)
    _run("first", "git", "init", "--quiet")
    graph = f"@modelcontextprotocol/server-memory@{VERSIONS['graph']}"
    _run("first", "add", "graph", "--project", "--", "npx", "-y", graph)
    _run("first", "add", "time", "--project", "--", "uvx", f"mcp-server-time@{VERSIONS['time']}")
    _run("first", "lock")
    locked = (FOLDER / "first/project/kota.lock").read_text()
    for name, other in (("graph", "2026.8.31"), ("time", "2026.8.18")):
        assert "Switched" in _run("first", "update", name, "--to", other, "--yes")
        _run("first", "rollback", name)
    assert (FOLDER / "first/project/kota.lock").read_text() == locked
    _run("first", "git", "add", ".")
    _run("first", "git", "commit", "--message", "Add our servers")
    _run("second", "git", "clone", "--quiet", str(FOLDER / "first/project"), ".")
    _run("second", "sync", "--yes", "--client", "claude-code")


if __name__ == "__main__":
    _play()
