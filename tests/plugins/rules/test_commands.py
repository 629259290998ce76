"""`kota why`, `kota rules init` and `kota rules test`."""

import json
import tomllib

import pytest
from plugins.resident.visiting import client_in
from support.processes import run_kota
from support.ruling import IS_MARKED, needs_cel, servers, tool, write_rules
from support.servers import scripted, write_config

from kota_core import ToolError

pytestmark = [needs_cel, pytest.mark.plugins()]


def as_json(*words, **options):
    return json.loads(run_kota(*words, "--json", **options).stdout)


def test_why_and_call_apply_the_rules_in_the_shells_folder(kota_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(kota_home, servers())
    rules = [
        {"name": "stay here", "tools": ["git__echo"], "when": "under(args.path, session.folder)", "then": "allow"},
        {"name": "marked", "when": IS_MARKED, "then": "ask"},
    ]
    write_rules(kota_home, *rules, policy={"default": "deny"})

    def why(*words):
        answer = as_json("why", "git__echo", *words)
        return answer["verdict"], [each["name"] for each in answer["reasons"]]

    assert why("path=a") == ("allow", ["stay here"])
    assert why("path=../a") == ("deny", ["policy.default"])
    assert why("path=a", "--mark", "untrusted") == ("ask", ["marked", "stay here"])
    assert [run_kota("call", "git__echo", f"path={each}", check=False).returncode for each in ("a", "../a")] == [0, 1]


def test_init_proposes_and_writes_only_after_a_yes_and_keeps_what_the_user_wrote(kota_home, tmp_path):
    entries = {
        "web": scripted(tools=[tool("get_page", "pageUrl", read_only=True)]),
        "files": scripted(tools=[tool("read_file", "path", read_only=True), tool("write_file", "path")]),
        "tracker": scripted(tools=[tool("get_issue", read_only=True), tool("add_comment"), tool("frobnicate")]),
    }
    write_config(kota_home, entries)
    (settings := kota_home / "kota.toml").write_bytes(mine := b'# mine\r\ntimezone = "UTC"')
    assert "Nothing was written" in run_kota("rules", "init").stdout
    assert settings.read_bytes() == mine
    run_kota("rules", "init", stdin="y\n")
    assert settings.read_bytes().startswith(mine)
    written = tomllib.loads(settings.read_text())
    assert "timeout" in written["approvals"]
    assert [sorted(rule["tools"]) for rule in written["rules"]] == [
        ["tracker__get_issue", "web__get_page"],
        ["files__read_file", "tracker__get_issue"],
        ["tracker__add_comment", "tracker__frobnicate", "web__get_page"],
        ["files__read_file", "files__write_file"],
    ]
    with client_in(tmp_path / "project") as client:
        assert "KOTA's own files" in client.error("files__read_file", path=str(settings))
        client.value("files__read_file", path="notes")
        client.value("web__get_page")
        assert not client.notifications("elicitation/create")
        client.value("web__get_page")
        assert len(client.notifications("elicitation/create")) == 1
    write_config(kota_home, entries | {"mail": scripted(tools=[tool("send")])})
    before, again = settings.read_bytes(), as_json("rules", "init", "--yes")
    assert (list(again["not_covered"].values()), settings.read_bytes()) == ([["mail__send"]], before)


def test_the_proposed_rule_keeps_every_path_argument_out_of_the_home(kota, kota_home, tmp_path):
    tools = [tool("move_file", "source", "destination"), tool("read_files", "paths"), tool("open", "filePath", "xpath")]
    write_config(kota_home, {"files": scripted(tools=tools)})
    run_kota("rules", "init", "--yes")
    own, other = str(kota_home / "kota.toml"), str(tmp_path / "other")
    (running := kota("rules", "toolbox", "stdio")).tools()
    for name, arguments in [
        ("move_file", {"source": own, "destination": other}),
        ("move_file", {"source": other, "destination": own}),
        ("move_file", {"source": str(kota_home.parent), "destination": "/absent"}),
        ("read_files", {"paths": [other, own]}),
        ("read_files", {"paths": own}),
        ("open", {"filePath": own}),
    ]:
        with pytest.raises(ToolError, match=r"KOTA's own files\"\.$"):
            running.call(f"files__{name}", **arguments)
    running.call("files__move_file", source=other, destination=other)
    running.call("files__read_files", paths=[other])
    running.call("files__open", filePath=None, xpath=own)


@pytest.mark.parametrize("keeps_arguments", [True, False])
def test_the_history_is_replayed_session_by_session(kota_home, tmp_path, keeps_arguments):
    write_config(kota_home, servers())
    write_rules(kota_home, audit=(audit := {"record": "all", "arguments": keeps_arguments}))
    with client_in(tmp_path / "one") as one, client_in(tmp_path / "two") as two:
        for client, name, branch in [(one, "web__fetch", ""), (two, "git__push", "a"), (one, "git__push", "b")]:
            client.value(name, branch=branch)
        two.value("git__log", branch="main")
    rules = [
        {"tools": ["web__fetch"], "mark": "untrusted"},
        {"name": "marked", "tools": ["git__push"], "when": IS_MARKED, "then": "ask"},
        {"name": "no main", "tools": ["git__log"], "when": 'args.branch == "main"', "then": "deny"},
    ]
    write_rules(kota_home, *rules, audit=audit)
    found = as_json("rules", "test", "--since", "1h")
    stopped = [("git__push", "ask", "marked"), *[("git__log", "deny", "no main")] * keeps_arguments]
    assert [(each["tool"], each["verdict"], each["rule"]) for each in found["stopped"]] == stopped
    assert (found["calls"], found["allow"], found["unknown"]) == (4, 2, not keeps_arguments)
    assert "Of 4 calls" in run_kota("rules", "test").stdout
    assert as_json("rules", "test", "--since", "2999-01-01")["calls"] == 0


def test_a_command_of_a_guard_that_cannot_load_gives_the_cause(kota_home):
    write_rules(kota_home, policy={"default": "Ask"})
    assert as_json("rules")["default"] == "ask"
    write_rules(kota_home, policy={"default": "perhaps"})
    assert "policy.default" in run_kota("rules", check=False).stderr
