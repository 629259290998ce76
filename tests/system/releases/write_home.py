"""Has a release write a whole home, and keeps it here: PYTHONPATH=tests python -m system.releases.write_home VERSION

It installs the release's commit, and runs again under that installation. It needs PostgreSQL and Redis.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.processes import KOTA, Process, Serving, eventually, fetch, run_kota
from support.releases import install_release
from support.servers import ROOT
from system.releases.surroundings import RIZE_KEY, URL, USER, VARIABLES, remote_side, replica_variables

from kota_core import new_gateway
from kota_core.testing import RunningGateway
from plugins.storage import sample_data

SETTINGS = f"""timezone = "UTC"

[audit]
arguments = true
retention_days = 0

[policy]
confirm = ["memory_delete"]

[webhooks.sources.ios]
secret = "phone-token"

[rize]
base_url = "{URL}/rize"

[spotify]
client_id = "the-app"
base_url = "{URL}/spotify"
authorize_url = "{URL}/authorize"
token_url = "{URL}/token"
"""
TOOLS = json.dumps({"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "add_tool")]})
CLIENT_FILE = '{\n  // mine\n  "mcpServers": {"notes": {"url": "http://127.0.0.1:1/mcp"}}\n}\n'
SET_UP_FILE = '{\n\t"mcpServers": {"mine": {"command": "${TEST_PYTHON}", "args": ["${TEST_UPSTREAM}", "{}"]}}\n}\n'
# What a home has from the second release on is encrypted under this.
KEY = {"KOTA_SECRET_KEY": "the passphrase of a kept home"}
COMMANDS = [("token", "list"), ("audit",), ("context", "get")]


def configure(home):
    (home / "kota.toml").write_text(SETTINGS)
    (home / ".env").write_text(f"UPSTREAM_TOOLS='{TOOLS}'\n")
    (home / "filter-config.json").write_text('{"blocklist": ["reminders_delete"]}\n')
    run_kota("add", "up", "--", "${TEST_PYTHON}", "${TEST_UPSTREAM}", "${UPSTREAM_TOOLS}")
    run_kota("add", "docs", f"{URL}/mcp", "--toolbox", "team")


def sign_in(name):
    with Process([KOTA, "auth", name, "--paste"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as command:
        url = eventually(lambda: re.search(r"(http\S+)\n", command.stderr))[1]
        command.process.communicate(fetch(url)[1]["Location"].encode() + b"\n")
        assert command.process.returncode == 0, command.stderr


def add_the_state_of_replicas(folder):
    """Only PostgreSQL holds it, so it comes into the home's database by an export."""
    with replica_variables() as variables:
        replica = {**variables, "KOTA_HOME": str(folder / "replica")}
        run_kota("context", "set", "--active", "shared", env=replica)
        run_kota("auth", "rize", stdin=RIZE_KEY, env=replica)
        run_kota("restore", "-", stdin=run_kota("export", env=replica).stdout)


def add_users_secrets_and_a_setup(home, user):
    """What the first release did not have. Returns the user's token."""
    program = ["--", "${TEST_PYTHON}", "${TEST_UPSTREAM}"]
    run_kota("add", "keyed", "--env", "WORD=${secret:word}", *program)
    run_kota("add", "own", "--env", "WORD=${user_secret:word}", *program)
    run_kota("add", "off", *program)
    run_kota("secret", "set", "word", stdin="the owner's word")
    run_kota("secret", "set", "word", "--user", "ann", stdin="the user's word")
    run_kota("disable", "off", "keyed__die")
    token = run_kota("token", "create", "ann-laptop", "--user", "ann", "--expires", "never").stdout.strip()
    with Serving() as server:
        server.client(token=token).value("memory_set", key="plant", value="azalea")
    (user / ".claude.json").write_text(SET_UP_FILE)
    run_kota("setup", "--yes", "--client", "claude-code", env={"HOME": str(user), "PATH": os.defpath})
    return token


def use(home, user, version):
    """Returns what the release then reads."""
    configure(home)
    add_the_state_of_replicas(user.parent)
    running = RunningGateway(new_gateway())
    sample_data.fill(running)
    reads = sample_data.read_back(running)
    running.close()
    run_kota("approve", "up", "--yes")
    run_kota("auth", "rize", stdin=RIZE_KEY)
    for name in ("docs", "spotify"):
        sign_in(name)
    grants = {"reader": ["--allow", "memory_*", "--read-only", "--rate", "100"], "gone": []}
    tokens = {
        name: json.loads(run_kota("token", "create", name, "--expires", "never", *flags, "--json").stdout)["token"]
        for name, flags in grants.items()
    }
    run_kota("token", "revoke", "gone")
    with Serving() as server:
        server.client(token=tokens["reader"]).value("memory_search", query="cafes")
    if version != "0.1.0":
        tokens["ann"] = add_users_secrets_and_a_setup(home, user)
    run_kota("context", "set", "--active", "work", "--disabled", "workspace")
    run_kota("context", "save", "work")
    (user / ".cursor").mkdir(parents=True)
    (user / ".cursor/mcp.json").write_text(CLIENT_FILE)
    run_kota("install", "cursor", "--no-warm", env={"HOME": str(user), "PATH": os.defpath})
    commands = {" ".join(words): json.loads(run_kota(*words, "--json").stdout) for words in COMMANDS}
    return {"tools": reads, "commands": commands, "tokens": tokens, "client_file": CLIENT_FILE}


def without_machine_paths(user):
    """A client's file names the program, and installs.json names that file and holds its digest."""

    def scrub(path):
        path.write_text(path.read_text().replace(str(user), USER).replace(sys.prefix, f"{USER}/.local"))

    scrub(record := user / ".kota/installs.json")
    for client in filter(Path.exists, (user / ".cursor/mcp.json", user / ".claude.json")):
        before = hashlib.sha256(client.read_bytes()).hexdigest()
        scrub(client)
        record.write_text(record.read_text().replace(before, hashlib.sha256(client.read_bytes()).hexdigest()))


def write(kept, folder):
    user = folder / "user"
    (home := user / ".kota").mkdir(parents=True)
    os.environ.update(VARIABLES, KOTA_HOME=str(home))
    os.environ.update({} if kept.name == "0.1.0" else KEY)
    with remote_side():
        expected = use(home, user, kept.name)
    without_machine_paths(user)
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir()
    run_kota("export", kept / "export.jsonl")
    shutil.copytree(home, kept / "home", ignore=shutil.ignore_patterns("cache", "logs", "run", "*.lock", "*-shm"))
    shutil.copytree(user / ".cursor", kept / "cursor", ignore=shutil.ignore_patterns("*.lock"))
    for path in user.glob(".claude.json*"):
        shutil.copy(path, kept / path.name.removeprefix("."))
    (kept / "expected.json").write_text(json.dumps(expected, indent=1).replace(str(user), USER) + "\n")
    for path in filter(Path.is_file, kept.rglob("*")):
        assert not [each for each in (folder, ROOT, Path.home()) if bytes(each) in path.read_bytes()], (
            f"{path} has a machine path"
        )


if __name__ == "__main__":
    version, *scratch = sys.argv[1:]
    if scratch:
        write(Path(__file__).with_name(version), Path(scratch[0]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            python = install_release(version, Path(folder)) / "python"
            env = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
            subprocess.run([python, "-m", __spec__.name, version, folder], check=True, cwd=folder, env=env)
