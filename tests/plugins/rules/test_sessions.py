"""Marks, across a session's entries, gateways and restarts, and beside another session."""

import pytest
from plugins.resident.visiting import client_in, kill_resident
from support.processes import HANDSHAKE, KOTA, STATELESS, Serving, StdioClient, eventually, status
from support.ruling import IS_MARKED, needs_cel, servers, write_rules
from support.servers import write_config
from support.users import user_token

pytestmark = [needs_cel, pytest.mark.plugins("tokens")]


@pytest.fixture(autouse=True)
def _rules(kota_home):
    write_config(kota_home, {name: {**entry, "forUsers": True} for name, entry in servers().items()})
    strangers = {"tools": ["web__fetch"], "mark": "untrusted"}
    write_rules(kota_home, strangers, {"name": "not after", "tools": ["git__push"], "when": IS_MARKED, "then": "deny"})


def may_push(client, name="git__push"):
    return not client.call(name).get("isError")


@pytest.mark.parametrize("env", [{}, {"KOTA_RESIDENT": "0"}], ids=["resident", "a process each"])
def test_a_mark_crosses_a_clients_entries_while_its_call_runs_and_outlasts_them(tmp_path, env):
    def entry(server, folder="mine"):
        return client_in(tmp_path / folder, "--server", server, env=env)

    with entry("web") as web, entry("git") as git, entry("git", "other") as other:
        assert may_push(git, "push")
        web.begin("tools/call", name="fetch", arguments={"steps": 999, "seconds": 0.02}, _meta={"progressToken": 1})
        eventually(lambda: web.notifications("notifications/progress"))
        assert '"not after"' in git.error("push")
        assert may_push(other, "push")
    with entry("git") as reconnected:  # its model still has what it read
        assert not may_push(reconnected, "push")


def test_a_mark_crosses_entries_that_a_shell_or_a_script_starts(tmp_path):
    (script := tmp_path / "git.sh").write_text(f"'{KOTA}' stdio --server git\nexit\n")
    line = f"'{KOTA}' stdio --server web; exit"
    with StdioClient(command=("sh", "-c", line)) as web, StdioClient(command=("sh", str(script))) as git:
        web.call("fetch")
        assert not may_push(git, "push")


def test_marks_survive_the_resident(tmp_path):
    with client_in(tmp_path / "mine") as mine, client_in(tmp_path / "other") as other:
        mine.call("web__fetch")
        eventually(lambda: [each["marks"] for each in status()["sessions"]] == [["untrusted"], []])
        kill_resident()
        assert (may_push(mine), may_push(other)) == (False, True)


def test_on_http_a_mark_is_a_sessions_or_else_a_callers_and_outlasts_the_gateway():
    ann, bob = user_token("ann"), user_token("bob")
    with Serving() as server:
        first, second = (server.client(token=ann, version=HANDSHAKE) for _ in range(2))
        first.call("web__fetch")
        assert (may_push(first), may_push(second)) == (False, True)
        server.client("/mcp?server=web", token=ann, version=STATELESS).call("fetch")
        assert [may_push(server.client(token=each, version=STATELESS)) for each in (ann, bob)] == [False, True]
    with Serving() as server:
        assert [may_push(server.client(token=each, version=STATELESS)) for each in (ann, bob)] == [False, True]
