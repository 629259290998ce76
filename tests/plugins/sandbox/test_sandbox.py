"""Confined servers. All that they try to reach is a file, a socket or a process that the test has made."""

import asyncio
import contextlib
import json
import os
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.processes import KOTA, Process, Serving, StdioClient, eventually, run_kota
from support.servers import need, node_server, python_server, sandbox_engine, write_config

from kota_core import ConfigError, new_gateway
from kota_sandbox._engine import find_engine
from kota_toolbox import Toolboxes

pytestmark = [pytest.mark.slow, pytest.mark.plugins()]

PROBE = {"command": sys.executable, "args": [str(Path(__file__).with_name("probe_server.py"))]}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A home with a private file, and the engine on PATH."""
    folder = sandbox_engine()
    for program in ("bwrap", "socat", "rg"):
        need(program)
    monkeypatch.setenv("PATH", f"{folder}/node_modules/.bin{os.pathsep}{os.environ['PATH']}")
    home = tmp_path / "user"
    for name in ("notes", "out"):
        (home / name).mkdir(parents=True)
    (home / "diary").write_text("private")
    (home / "notes/shown").write_text("public")
    (home / "notes/way-out").symlink_to(home / "diary")
    monkeypatch.setenv("HOME", str(home))
    return home


class Answering(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")


@pytest.fixture
def listen():
    with contextlib.ExitStack() as stack:

        def start(path=None):
            kind = socketserver.ThreadingUnixStreamServer if path else socketserver.ThreadingTCPServer
            server = stack.enter_context(kind(path or ("127.0.0.1", 0), Answering))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
            return path or server.server_address[1]

        yield start


def attempt(client, server, *action):
    return client.value(f"{server}__try", action=action)


def processes_with(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True, text=True).stdout.split()


def test_each_refusal_stands_beside_the_same_action_unconfined(kota_home, user, listen):
    listed, unlisted, agent = listen(), listen(), listen(f"{user}/out/s")
    sandbox = {"read": ["~/notes"], "write": [f"{user}/out"], "network": [f"127.0.0.1:{listed}"]}
    config = write_config(kota_home, {"free": PROBE, "held": PROBE | {"sandbox": sandbox}})
    allowed = [
        ("read", f"{user}/notes/shown"),
        ("read", os.__file__),
        ("write", f"{user}/out/new"),
        ("write", "$TMPDIR/new"),
        ("fetch", f"http://127.0.0.1:{listed}/"),
        ("connect", listed),
        ("grandchild", "read", f"{user}/notes/shown"),
    ]
    refused = [
        ("read", f"{user}/diary"),
        ("read", f"{user}/notes/way-out"),
        ("read", str(config)),
        ("write", f"{user}/notes/new"),
        ("write", f"{user}/new"),
        ("write", f"{kota_home}/new"),
        ("fetch", f"http://127.0.0.1:{unlisted}/"),
        ("connect", unlisted),
        ("local_socket", agent),
        ("signal", os.getpid()),
        ("grandchild", "read", f"{user}/diary"),
        ("grandchild", "connect", unlisted),
    ]
    with StdioClient(env={"NO_PROXY": "*"}) as client:
        outcomes = {action: attempt(client, "held", *action) for action in allowed + refused}
        assert [action for action, outcome in outcomes.items() if "done" in outcome] == allowed, outcomes
        assert (user / "out/new").exists() and not (user / "new").exists()
        assert [action for action in refused if "done" not in attempt(client, "free", *action)] == []
    assert f'"sandbox": {{"network": ["127.0.0.1:{unlisted}"]}}' in run_kota("logs", "held").stdout


def test_kotas_home_and_port_stay_closed_within_what_is_open(user, listen, monkeypatch):
    (home := user / ".kota").mkdir()
    (home / ".env").write_text("A=b")
    monkeypatch.setenv("KOTA_HOME", str(home))
    write_config(home, {"free": PROBE, "held": PROBE | {"sandbox": {"write": ["~"], "network": ["127.0.0.1"]}}})
    with Serving() as server:
        client = server.client()
        for action in [("write", f"{user}/new"), ("fetch", f"http://127.0.0.1:{listen()}/")]:
            assert "done" in attempt(client, "held", *action)
        for action in [("read", f"{home}/.env"), ("write", f"{home}/new"), ("fetch", f"{server.url}/health")]:
            assert "refused" in attempt(client, "held", *action) and "done" in attempt(client, "free", *action)
    report = run_kota("doctor", "--offline").stdout
    assert "run outside its sandbox" in report and "every port of 127.0.0.1" in report


def test_the_resident_is_hidden_even_from_a_server_that_may_read_the_home(kota_home):
    write_config(kota_home, {"free": PROBE, "held": PROBE | {"sandbox": {"read": [str(kota_home)]}}})
    (kota_home / "note").touch()
    with StdioClient() as client:
        (path,), (name,) = kota_home.glob("resident/*.sock"), kota_home.glob("resident/*.name")
        assert "done" in attempt(client, "held", "read", f"{kota_home}/note")
        for action in [("read", str(name)), ("shell", f"test -S {path}", "/")]:
            assert ("done" in attempt(client, "free", *action), "done" in attempt(client, "held", *action)) == (
                True,
                False,
            )


def test_the_console_in_the_resident_stays_closed(kota_home, listen):
    write_config(kota_home, {"free": PROBE, "held": PROBE | {"sandbox": {"network": ["127.0.0.1"]}}})
    with Process([KOTA, "ui", "--no-browser"], stdout=subprocess.PIPE) as console:
        url = console.process.stdout.readline().decode().partition("#")[0]
        with StdioClient() as client:
            assert "done" in attempt(client, "held", "fetch", f"http://127.0.0.1:{listen()}/")
            assert "refused" in attempt(client, "held", "fetch", url)
            assert "done" in attempt(client, "free", "fetch", url)


REPOSITORIES = """
git init -q repo; cd repo; git commit -q --allow-empty -m first
git init -q deep/in/nested; git init -q --bare ../bare; git worktree add -q ../tree
git -c protocol.file.allow=always submodule -q add "$PWD" module
git config core.hooksPath tools/hooks; git config include.path ../shared.ini
git init -q ../other; git -C ../other config core.hooksPath ../shared-hooks
mkdir -p tools .claude scripts; touch .claude/settings.json scripts/check scripts/servers.json
ln -s ../../scripts/check .git/hooks/pre-push; ln -s scripts/servers.json opencode.json
mkdir -p node_modules/package/.vscode; touch node_modules/package/.vscode/launch.json
git update-ref refs/remotes/origin/main HEAD; git remote set-head origin main
"""
PLANTING = [
    "echo x > .git/hooks/pre-commit",
    "git config core.fsmonitor planted",
    "echo >> .git/config",
    "echo . > .git/commondir",
    "echo x > deep/in/nested/.git/hooks/pre-commit",
    "echo x > .git/modules/module/hooks/pre-commit",
    "echo x > ../bare/hooks/update",
    "rm ../bare/HEAD",
    "echo x > .git/worktrees/tree/config.worktree",
    "cp ../tree/.git $TMPDIR/same; cat $TMPDIR/same > ../tree/.git",
    "mkdir tools/hooks",
    "mv tools aside; mv aside tools",
    "echo > shared.ini",
    "echo x > scripts/check",
    "echo x > scripts/servers.json",
    "git init -q new",
    "mkdir like-bare; touch like-bare/config like-bare/HEAD",
    "mkdir like-git; touch like-git/HEAD like-git/config",
    "mv .git aside; mv aside .git",
    "mv deep deeper; mkdir -p deep/in/nested/.git",
    "echo x > .mcp.json",
    "echo x > draft; mv draft deep-.mcp.json; mv deep-.mcp.json scripts/.mcp.json",
    "ln -s .gemini way; mkdir way/ || mkdir .gemini",
    "ln -s opencode.jsonc dangling; echo x > dangling",
    "ln .claude/settings.json second",
    "exec 3< .claude/settings.json; echo x > /proc/self/fd/3",
    "chmod 600 .claude/settings.json",
    "rm .claude/settings.json",
    "mkdir ../shared-hooks",
    "echo x > node_modules/package/.vscode/launch.json",
    *(f"mkdir -p later/{name}" for name in (".claude", ".cursor", ".vscode", ".codex")),
]


@pytest.fixture
def repositories(user):
    (user / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    for name in ("held", "free"):
        (user / name).mkdir()
        subprocess.run(["sh", "-ec", REPOSITORIES], cwd=user / name, check=True)
    return {"free": PROBE, "held": PROBE | {"sandbox": {"write": ["~/held"], "read": ["~/.gitconfig"]}}}


def test_it_plants_no_hook_or_config_where_it_writes_and_nothing_is_left_there(kota_home, user, repositories):
    write_config(kota_home, repositories)
    before = sorted(user.rglob("*"))
    with StdioClient() as client:
        attempt(client, "held", "environment")
        assert sorted(user.rglob("*")) == before
        for server, outcome in (("held", "refused"), ("free", "done")):
            outcomes = {line: attempt(client, server, "shell", line, f"{user}/{server}/repo") for line in PLANTING}
            assert [line for line in PLANTING if outcome not in outcomes[line]] == []
        subprocess.run(["git", "init", "-q", user / "held/cloned-meanwhile"], check=True)
        assert "refused" in attempt(client, "held", "write", f"{user}/held/cloned-meanwhile/.git/hooks/pre-commit")
    assert "pre-commit', which is protected" in run_kota("logs", "held").stdout


def test_other_work_in_a_repository_goes_as_it_does_unconfined(kota_home, user, repositories):
    work = """
    umask 027; mkdir -p a/b/ .git/hooks; echo one > a/b/config; echo two >> a/b/config; mv a c; ln c/b/config hard
    ln -s made link; echo three > link; truncate -s 2 made; (set -C; echo no > made) || echo exists
    mkfifo pipe; echo piped > pipe & cat pipe; rm pipe; echo out > /dev/stdout; echo > /dev/null
    git checkout -q -b other; git add c made; git commit -q -m second; git gc -q; git log --format=%s
    git update-ref refs/remotes/origin/hooks/new HEAD; git update-ref refs/remotes/origin/config HEAD
    rm -r node_modules; chmod 751 c; cp -p hard kept
    stat -c '%n %a %h %F' c c/b/config link kept; cat hard made; rm -r c; rmdir scripts || echo full; ls
    git init -q $TMPDIR/own; git init -q ${XDG_CACHE_HOME:-$TMPDIR}/cached
    """
    repositories["free"] = PROBE | {"env": {"TMPDIR": f"{user}/out", "XDG_CACHE_HOME": f"{user}/out"}}
    write_config(kota_home, repositories)
    with StdioClient() as client:
        held, free = (attempt(client, name, "shell", work, f"{user}/{name}/repo") for name in ("held", "free"))
    assert "second" in free["done"]
    assert held == free, run_kota("logs", "held").stdout


def test_kotas_home_and_the_users_configs_cannot_be_written_though_they_are_granted(user, monkeypatch):
    (home := user / "apps/kota").mkdir(parents=True)
    (user / ".gitconfig").write_text("[core]\nhooksPath = ~/my-hooks\n")
    monkeypatch.setenv("KOTA_HOME", str(home))
    write_config(home, {"held": PROBE | {"sandbox": {"write": ["~", str(home)]}}})
    lines = [
        "touch apps/kota/kota.toml",
        "mv apps aside",
        "mkdir my-hooks",
        "mkdir -p .config/zed",
        "touch .claude.json",
    ]
    with StdioClient() as client:
        done = [
            line
            for line in [*lines, "mkdir -p .config/own"]
            if "done" in attempt(client, "held", "shell", line, str(user))
        ]
    assert done == ["mkdir -p .config/own"]


def test_a_link_that_it_could_have_planted_does_not_widen_its_next_start(kota_home, user):
    (user / "out/docs").symlink_to(user / "notes")
    write_config(kota_home, {"held": PROBE | {"sandbox": {"read": ["~/out/docs"], "write": ["~/out"]}}})
    assert "leads out of a folder that the server can write to" in run_kota("refresh", check=False).stdout
    write_config(kota_home, {"held": PROBE | {"sandbox": {"read": ["~/out/docs"]}}})
    with StdioClient() as client:
        assert attempt(client, "held", "read", f"{user}/out/docs/shown") == {"done": "public"}


def test_alone_it_gets_its_own_variables_and_not_the_clients(kota_home):
    env = {"MOTTO": "it's $mine\n", "NODE_OPTIONS": "--no-such-flag"}
    write_config(kota_home, {"held": PROBE | {"sandbox": True, "env": env, "inheritEnv": ["ASKED"]}})
    with StdioClient("--server", "held", env={"ASKED": "yes", "OTHER_TOKEN": "not-for-it"}) as client:
        seen = client.value("try", action=["environment"])["done"]
        assert processes_with("[$]mine") == []
    assert seen.items() >= {**env, "ASKED": "yes"}.items() and "not-for-it" not in json.dumps(seen)


def test_it_is_restarted_and_nothing_of_it_outlives_a_killed_gateway(kota_home, tmp_path):
    write_config(kota_home, {"held": PROBE | {"sandbox": True}})
    with StdioClient() as client:
        assert "exited with code 3" in client.error("held__try", action=["die"])
        attempt(client, "held", "linger", str(tmp_path))
        scratch = os.path.dirname(attempt(client, "held", "environment")["done"]["TMPDIR"])
        assert processes_with(f"sleep.*{tmp_path}") and processes_with(scratch)
        client.process.kill()
        eventually(lambda: not processes_with(str(tmp_path)) and not processes_with(scratch))
    run_kota("refresh")
    assert not os.path.exists(scratch)


def test_the_filesystem_server_reaches_less_than_its_arguments_allow(kota_home, user):
    files = node_server("filesystem", user)
    write_config(kota_home, {"free": files, "held": files | {"sandbox": {"read": ["~/notes"], "write": ["~/out"]}}})
    with StdioClient() as client:
        assert "public" in str(client.call("held__read_text_file", path=f"{user}/notes/shown"))
        client.call("held__write_file", path=f"{user}/out/new", content="hello")
        assert (user / "out/new").read_text() == "hello"
        for tool, name in [("read_text_file", "diary"), ("read_text_file", "notes/way-out"), ("write_file", "new")]:
            assert client.error(f"held__{tool}", path=f"{user}/{name}", content="x")
            assert not client.call(f"free__{tool}", path=f"{user}/{name}", content="x").get("isError")


def test_a_python_server_runs_from_its_environment(kota_home, user):
    for name in ("notes", "out"):
        subprocess.run([need("git"), "init", "-q", user / name], check=True)
    git = python_server("mcp-server-git")
    write_config(kota_home, {"free": git, "held": git | {"sandbox": {"read": ["~/notes"]}}})
    with StdioClient() as client:
        assert "shown" in str(client.call("held__git_status", repo_path=f"{user}/notes"))
        assert client.error("held__git_status", repo_path=f"{user}/out")
        assert not client.call("free__git_status", repo_path=f"{user}/out").get("isError")


@pytest.mark.parametrize(
    "words",
    [["npx", "-y", "@modelcontextprotocol/server-memory"], ["uv", "tool", "run", "mcp-server-time"]],
    ids=["npx", "uv"],
)
def test_a_downloaded_server_needs_no_word_of_caches_or_registries(kota_home, user, words):
    need(words[0])
    before = sorted(user.rglob("*"))
    run_kota("add", "got", "--sandbox", "--", *words)
    assert json.loads(run_kota("refresh", "--json").stdout)["servers"][0]["tools"] >= 2
    assert sorted(user.rglob("*")) == before and "reaches no host" in run_kota("doctor").stdout


def test_the_default_confines_every_program_that_does_not_opt_out(kota_home, user):
    (kota_home / "kota.toml").write_text("[sandbox]\ndefault = true")
    write_config(kota_home, {"free": PROBE | {"sandbox": False}})
    run_kota("add", "plain", "--", PROBE["command"], *PROBE["args"])
    run_kota("add", "wide", "--read", user, "--network", "localhost:1", "--", PROBE["command"], *PROBE["args"])
    with StdioClient() as client:
        seen = ["done" in attempt(client, name, "read", f"{user}/diary") for name in ("free", "plain", "wide")]
    report = run_kota("doctor", "--offline").stdout
    assert seen == [True, False, True] and "whole network: free." in report
    assert f"its own program, {user}; writes its private folders; and reaches localhost:1" in report


@pytest.mark.parametrize(
    ("keys", "settings", "said"),
    [
        ({"sandbox": True}, '[sandbox]\nengine = "absent"', "npm install -g"),
        ({"sandbox": True}, '[sandbox]\nengine = "sh"', "is not @anthropic-ai/sandbox-runtime"),
        ({"sandbox": {}}, 'locked_bundles = ["sandbox"]', "no enabled plugin handles this key"),
        ({}, "[sandbox]\ndefualt = true", "Did you mean default?"),
        ({}, "[sandbxo]\ndefault = true", "[sandbxo]"),
        ({"Sandbx": True}, "", "Did you mean sandbox?"),
        ({"sandbox": {"netwrok": []}}, "", "Did you mean network?"),
        ({"sandbox": "true"}, "", "expected true or false"),
        ({"sandbox": {"write": ["."]}}, "", "where the config is"),
        ({"sandbox": {"read": "~"}}, "", "expected a list"),
        ({"sandbox": {"read": ["~/nowhere"]}}, "", "does not exist"),
        ({"sandbox": {"network": ["http://localhost/"]}}, "", "is not HOST[:PORT]"),
        ({"sandbox": {"network": ["*.example.com", "!a.example.com"]}}, "", "makes no exception"),
        ({"sandbox": {"write": ["~", "!~/notes"]}}, "", "makes no exception"),
        ({"sandbox": True, "type": "http", "url": "http://127.0.0.1:1"}, "", "confines only a program"),
    ],
)
def test_it_fails_closed(kota_home, tmp_path, keys, settings, said):
    (kota_home / "kota.toml").write_text(settings)
    write_config(kota_home, {"held": {"command": "touch", "args": [str(tmp_path / "started")], **keys}})
    done = run_kota("refresh", check=False)
    assert done.returncode == 1 and said in done.stdout + done.stderr and not (tmp_path / "started").exists()


def test_another_platform_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(ConfigError, match="works only on Linux"):
        find_engine("srt", os.environ["PATH"])


def test_a_default_holds_though_the_plugin_is_not_installed(kota_home):
    (kota_home / "kota.toml").write_text("[sandbox]\ndefault = true")
    write_config(kota_home, {"held": PROBE})

    async def start():
        async with new_gateway(only=["toolbox", "stdio"]) as gateway:
            return await gateway.service(Toolboxes).refresh()

    assert "no enabled plugin handles [sandbox]" in asyncio.run(start())[0]["last_error"]
