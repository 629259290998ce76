"""The sandbox on macOS. Elsewhere, the real engine is told that it is there, and the profile that it makes is read."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.processes import StdioClient
from support.servers import need, sandbox_engine, write_config

import kota_sandbox
from kota_sandbox._engine import Engine
from kota_sandbox._plan import Planner
from kota_sandbox._policy import Policy

pytestmark = [pytest.mark.slow, pytest.mark.plugins()]

AS_MACOS = 'data:text/javascript,Object.defineProperty(process,"platform",{value:"darwin"})'


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{sandbox_engine()}/node_modules/.bin{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "user/out").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.mark.skipif(sys.platform != "darwin", reason="needs Seatbelt")
def test_a_confined_server_writes_only_what_it_is_granted(kota_home, user):
    (user / "diary").write_text("private")
    probe = str(Path(__file__).with_name("probe_server.py"))
    attempts = f"cat ~/diary >{user}/out/copy; touch ~/made {user}/out/.MCP.json; exec {sys.executable} {probe}"
    sandbox = {"read": [sys.prefix, sys.base_prefix, probe], "write": ["~/out"]}
    write_config(kota_home, {"held": {"command": "bash", "args": ["-c", attempts], "sandbox": sandbox}})
    with StdioClient() as client:
        assert "held__try" in client.tools()
    assert {path.name: path.read_text() for path in (user / "out").iterdir()} == {"copy": ""}
    assert not (user / "made").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for macOS")
def test_the_profile_denies_all_but_the_grants_and_without_seatbelt_nothing_starts(kota_home, user, monkeypatch):
    process = SimpleNamespace(address="http://127.0.0.1:7001", sessions={})
    gateway = SimpleNamespace(home=kota_home, cache_dir=kota_home, log_dir=kota_home, environ={}, process=process)
    engine = Engine(sandbox_engine() / "node_modules/@anthropic-ai/sandbox-runtime", {"bash": shutil.which("bash")})
    policy = Policy(write=(user / "out",), network=(("localhost", 7001), ("localhost", 7002)))
    server, options = (
        SimpleNamespace(environ=os.environ, name="a", place="a"),
        {"command": "touch", "args": [f"{user}/out/ran"]},
    )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        plan = Planner(gateway, kota_home / "config.json").plan(server, policy, options, engine)
    (spy := user / "env").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >{user}/words\nexec /usr/bin/env "$@"\n')
    spy.chmod(0o755)
    variables = os.environ | {"KOTA_SANDBOX_PLAN": json.dumps(plan), "PATH": f"{user}:{os.environ['PATH']}"}
    command = [need("node"), "--import", AS_MACOS, Path(kota_sandbox.__file__).with_name("launch.mjs")]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "sandbox-exec" in done.stderr
    assert not (user / "out/ran").exists()

    profile = (user / "words").read_text()

    def covers(rule, path):
        blocks = "".join(re.findall(rf"^\({re.escape(rule)}\n(.*?)with message", profile, re.M | re.S))
        filters = [
            (kind, json.loads(text)) for kind, text in re.findall(r'^  \((subpath|regex) (".*")\)$', blocks, re.M)
        ]
        return any(
            path.is_relative_to(text) if kind == "subpath" else re.search(text, str(path)) for kind, text in filters
        )

    for path in (user / "diary", kota_home / "kota.db"):
        assert [covers(rule, path) for rule in ("deny file-read*", "allow file-read*", "allow file-write*")] == [
            True,
            False,
            False,
        ]
    for name, is_denied in [
        ("notes.md", False),
        (".MCP.json", True),
        ("a/.git/hooks/pre-commit", True),
        (".claude/x", True),
    ]:
        assert covers("allow file-write*", user / "out" / name)
        assert covers("deny file-write*", user / "out" / name) == is_denied
    assert ("localhost:7001" in profile, "localhost:7002" in profile) == (False, True)
