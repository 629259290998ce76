import json
import os
import pty
import subprocess

import pytest
from support.client_files import CLIENTS, give, imported, in_terms_of, kota, launch, load, save, words_of
from support.processes import KOTA, StdioClient, run_kota
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()


@pytest.mark.parametrize("client", CLIENTS)
def test_import_install_call_and_undo(user, client):
    name, section = CLIENTS[client]
    path = save(user / name, {"font": 12, section: {"demo": in_terms_of(client, scripted())}}, "utf-8-sig", "\r\n")
    original = path.read_bytes()
    assert [row["outcome"] for row in kota("import")["servers"]] == ["imported"]
    report = kota("install", client)
    assert report["switched_off"] == ["demo"] and report["servers"][0]["tools"] == 12

    document = load(path)
    entry, copy = document[section]["kota"], document[section].get("demo", {"disabled": True})
    assert os.path.isabs(words_of(entry)[0]) and document["font"] == 12
    assert copy.get("disabled") or copy["enabled"] is False
    data = path.read_bytes()
    assert data.startswith(original[:11]) and data.count(b"\n") == data.count(b"\r\n")
    with launch(entry) as started:
        assert started.value("demo__facts")["label"] == "up"

    assert not kota("install", client, "--no-warm")["changed"]
    assert [row["outcome"] for row in kota("import")["servers"]] == ["skipped"]
    assert [backup.read_bytes() for backup in path.parent.glob("*.bak")] == [original]
    run_kota("install", client, "--undo")
    assert path.read_bytes() == original


def test_each_dialect_is_translated_and_nothing_starts(user, kota_home):
    mark = user / "started"
    give(user, "claude-desktop", {"wrap": {"command": "w", "args": ["Key:${KEY}", "${OTHER}"], "env": {"KEY": "k"}}})
    give(user, "cursor", {"env": {"command": "touch", "args": [str(mark), "${env:A}"], "autoApprove": ["x"]}})
    give(user, "vscode", {"asks": {"type": " HTTP", "url": "https://a.test ", "headers": {"K": "${input:api-key}"}}})
    remote = {"url": "https://b.test", "bearer_token_env_var": "B", "env_http_headers": {"X": "C"}, "enabled": False}
    local = {"command": "c", "enabled_tools": ["a", "b"], "disabled_tools": ["b"], "tool_timeout_sec": 9}
    give(user, "codex", {"a.b": remote, "local": {**local, "startup_timeout_ms": 1500, "env_vars": ["D"]}})
    gemini = {"g": {"httpUrl": "https://g.test/$WHO", "timeout": "2000"}, "out": {"command": "o"}}
    give(user, "gemini", gemini, mcp={"excluded": ["out"]})
    give(user, "windsurf", {"w": {"serverUrl": "https://w.test", "disabledTools": ["rm"]}})
    give(user, "zed", {"z": {"command": {"path": "z", "args": ["1"], "env": None}}, "extension": {"settings": {}}})
    report = kota("import")
    assert imported(kota_home) == {
        "wrap": {"command": "w", "args": ["Key:$${KEY}", "$${OTHER}"], "env": {"KEY": "k"}},
        "env": {"command": "touch", "args": [str(mark), "${A}"]},
        "asks": {"type": "http", "url": "https://a.test", "headers": {"K": "${API_KEY}"}},
        "a.b": {"url": "https://b.test", "headers": {"X": "${C}", "Authorization": "Bearer ${B}"}, "disabled": True},
        "local": {
            "command": "c",
            "toolFilters": ["a", "b", "!b"],
            "timeout": 9,
            "startTimeout": 1.5,
            "inheritEnv": ["D"],
        },
        "g": {"type": "http", "url": "https://g.test/${WHO:-}", "timeout": 2},
        "out": {"command": "o", "disabled": True},
        "w": {"url": "https://w.test", "toolFilters": ["*", "!rm"]},
        "z": {"command": "z", "args": ["1"]},
    }
    notes = " ".join(report["notes"])
    assert "autoApprove: not carried over" in notes and "needs API_KEY" in notes
    assert report["servers"][-1]["reason"] == "it has neither a command nor a URL"
    assert not mark.exists()
    assert "imported" not in {row["outcome"] for row in kota("import")["servers"]}


def test_duplicates_merge_strictly_and_clashes_are_renamed(user, kota_home):
    same = {"command": "x", "args": ["1"]}
    give(
        user,
        "claude-code",
        {"one": {"type": "stdio", **same, "env": {}}, "kota": {"command": "kota", "args": ["stdio"]}},
    )
    give(user, "cursor", {"uno": {**same, "disabledTools": ["rm"]}, "one": {"command": "y"}})
    give(user, "gemini", {"eins": {**same, "includeTools": ["ls", "rm"]}})
    run_kota("import", "--dry-run")
    assert not (kota_home / "workbench-config.json").exists()
    assert "the same as one" in run_kota("import").stdout
    assert imported(kota_home) == {"one": {**same, "toolFilters": ["ls", "rm", "!rm"]}, "one-cursor": {"command": "y"}}


def test_a_projects_servers_stay_unless_asked_for(user, kota_home):
    shop = user / "shop"
    save(shop / ".vscode/mcp.json", {"servers": {"files": {"command": "f", "args": ["${workspaceFolder}/src"]}}})
    (shop / "server.py").touch()
    own = {"mcpServers": {"local": {"command": "python", "args": ["server.py"]}}}
    path = give(user, "claude-code", {}, projects={str(shop): own})
    give(user, "cursor", {"anywhere": {"command": "f", "args": ["${workspaceFolder}"]}})
    assert {row["outcome"] for row in kota("import")["servers"]} == {"skipped"}
    run_kota("import", "--project", shop)
    assert imported(kota_home) == {
        "local": {"command": "python", "args": ["server.py"], "cwd": str(shop), "folders": [str(shop)]},
        "files": {"command": "f", "args": [f"{shop}/src"], "folders": [str(shop)]},
    }
    run_kota("install", "claude-code", "--no-warm")
    assert load(path)["projects"][str(shop)] == own
    assert kota("install", "claude-code", "--no-warm", "--project", shop)["switched_off"] == ["local"]


def test_deny_rules_block_and_the_other_rules_are_named(user, kota_home):
    give(user, "claude-code", {"my.demo": scripted(), "other": scripted(label="other")})
    rules = {"deny": ["mcp__my_demo__die", "mcp__other", "Bash(rm:*)", "mcp__gone__x"], "ask": ["mcp__my_demo__job"]}
    save(user / ".claude/settings.json", {"permissions": rules})
    save(kota_home / "filter-config.json", {"blocklist": ["old"]})
    (note,) = kota("import")["notes"]
    assert "ask mcp__my_demo__job" in note and "my.demo__job" in note
    assert load(kota_home / "filter-config.json") == {"blocklist": ["old", "my.demo__die", "other__*"]}
    with StdioClient() as client:
        assert client.value("my.demo__facts")["label"] == "up"
        assert "blocked" in client.error("my.demo__die") and "blocked" in client.error("other__facts")

    save(user / ".claude/settings.json", {"permissions": {"deny": ["mcp__my_demo__bulk"]}})
    assert kota("install", "claude-code", "--no-warm")["blocked"] == ["my.demo__bulk"]


def test_deny_rules_of_the_other_clients(user):
    give(user, "cursor", {"c": {"command": "c"}})
    save(user / ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(c:drop)"]}})
    give(user, "gemini", {"g_x": {"command": "g"}}, tools={"exclude": ["mcp_g_x_drop"]})
    save(user / ".gemini/policies/own.toml", {"rule": [{"mcpName": "g_x", "toolName": "wipe", "decision": "deny"}]})
    profiles = {"write": {"context_servers": {"z": {"tools": {"wipe": False, "read": True}}}}}
    agent = {"tool_permissions": {"tools": {"mcp:z:drop": {"default": "deny"}}}, "profiles": profiles}
    give(user, "zed", {"z": {"command": "z"}}, agent=agent)
    assert kota("import")["blocked"] == ["c__drop", "g_x__drop", "g_x__wipe", "z__drop", "z__wipe"]


def test_a_broken_file_is_named_and_holds_up_no_other(user, kota_home):
    broken = give(user, "cursor", {})
    broken.write_text('{"mcpServers": {"a": }}')
    give(user, "zed", {"z": {"command": "z"}, "odd": {"command": "o", "args": "-v"}})
    done = run_kota("import", check=False)
    assert done.returncode == 1 and f"{broken}: line 1, column 22" in done.stderr
    assert list(imported(kota_home)) == ["z"] and "its args is not a list" in done.stdout
    assert run_kota("install", "cursor", check=False).returncode == 1
    assert broken.read_text() == '{"mcpServers": {"a": }}'
    assert "no such file" in run_kota("import", "nothing.json", check=False).stderr


def test_install_takes_away_only_what_kota_can_serve(user):
    servers = {"works": scripted(), "asks": {"command": "a", "env": {"KEY": "${input:key}"}}}
    run_kota("import", give(user, "vscode", servers))
    path = give(user, "vscode", {**servers, "new": {"command": "n"}})
    before = path.read_bytes()
    assert "Would switch off its own copies of: works" in run_kota("install", "vscode", "--dry-run").stdout
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
    assert "own config" in run_kota("install", "vscode", "--config", path, check=False).stderr
    assert "Unknown view" in run_kota("install", "vscode", "--view", "serch", check=False).stderr
    assert path.read_bytes() == before
    run_kota("install", "vscode", "--no-warm")
    assert list(load(path)["servers"]) == ["asks", "new", "kota"]


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_undo_keeps_later_edits(user, client):
    path, section = give(user, client, {"demo": scripted()}, runs=1), CLIENTS[client][1]
    run_kota("import")
    run_kota("install", client, "--no-warm")
    save(path, {**load(path), "runs": 2})
    run_kota("install", client, "--no-warm", "--view", "search")
    run_kota("install", client, "--undo")
    assert load(path) == {"runs": 2, section: {"demo": scripted()}}
    assert "nothing to undo" in run_kota("install", client, "--undo", check=False).stderr


def test_a_client_without_a_file_gets_one_with_the_variables_that_servers_need(user, kota_home):
    write_config(kota_home, {"demo": scripted({"env": {"TOKEN": "${DEMO_TOKEN}"}})})
    run_kota("install", "codex", "--no-warm", env={"DEMO_TOKEN": "hunter2hunter2"})
    path = user / CLIENTS["codex"][0]
    assert load(path)["mcp_servers"]["kota"]["env_vars"] == ["DEMO_TOKEN"] and "hunter2" not in path.read_text()
    run_kota("install", "codex", "--undo")
    assert not path.exists()


def test_many_tools_bring_the_offer_of_the_search_view(user, kota_home):
    write_config(kota_home, {"big": scripted(extra=100)})
    report = kota("install", "cursor")
    everything, search = report["views"]
    assert everything["tools"] > 100 and search["tools"] == 3 and search["tokens"] < everything["tokens"]
    assert "approving kota_call approves every tool" in report["notes"][-1]
    assert report["entry"]["args"] == ["stdio"]

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    subprocess.run([KOTA, "install", "cursor"], stdin=terminal, stdout=terminal, check=True)
    assert b"approving kota_call" in os.read(keyboard, 1 << 16)
    os.close(keyboard), os.close(terminal)
    with launch(load(user / ".cursor/mcp.json")["mcpServers"]["kota"]) as client:
        assert "kota_search" in client.tools() and "big__echo" not in client.tools()


def test_add_and_remove(kota_home):
    config = save(kota_home / "workbench-config.json", {"toolMode": "dynamic"})
    server = scripted()
    run_kota("add", "demo", "--env", "A=b=c", "--", server["command"], *server["args"])
    run_kota("add", "docs", "https://docs.test/mcp", "--toolbox", "work", "--header", "Authorization: Bearer ${T}")
    assert json.loads(run_kota("call", "demo__facts").stdout)["env"]["A"] == "b=c"
    docs = {"url": "https://docs.test/mcp", "headers": {"Authorization": "Bearer ${T}"}}
    assert load(config)["toolboxes"] == {"work": {"mcpServers": {"docs": docs}}}
    for words, advice in [
        (["add", "demo", "x"], "--replace"),
        (["add", "work", "x"], "another name"),
        (["add", "loop", "kota", "stdio"], "KOTA itself"),
        (["add", "one", "npx -y thing"], "words of their own"),
        (["remove", "dem"], "Did you mean demo?"),
    ]:
        assert advice in run_kota(*words, check=False).stderr
    assert kota("remove", "docs")["removed"] == "work/docs"
    run_kota("remove", "demo")
    assert imported(kota_home) == {} and config.read_text().startswith("// mine")


def test_the_doctor_notices_a_client_that_cannot_start_kota(user):
    run_kota("install", "cursor", "--no-warm")
    give(user, "cursor", {"kota": {"command": "/moved/kota", "args": ["stdio"]}})
    done = run_kota("doctor", check=False, env={"PORT": "0"})
    assert done.returncode == 1 and "/moved/kota, which does not exist" in done.stdout


def test_the_users_own_denials_hold_for_a_projects_servers(user, kota_home):
    shop = user / "shop"
    names = ("toggled", "rejected", "fine")
    save(shop / ".mcp.json", {"mcpServers": {name: {"command": name} for name in names}})
    state = {"mcpServers": {"local": {"command": "local"}}, "disabledMcpServers": ["toggled", "local"]}
    give(user, "claude-code", {}, projects={str(shop): state})
    save(user / ".claude/settings.json", {"disabledMcpjsonServers": ["rejected"]})
    save(shop / ".cursor/mcp.json", {"mcpServers": {"c": {"command": "c"}}})
    save(user / ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(c:drop)"]}})
    save(shop / ".gemini/settings.json", {"mcpServers": {name: {"command": name} for name in ("g", "out", "off")}})
    give(user, "gemini", {}, mcp={"excluded": ["out"]}, tools={"exclude": ["mcp_g_drop"]})
    save(user / ".gemini/mcp-server-enablement.json", {"off": {"enabled": False}})
    save(shop / ".zed/settings.json", {"context_servers": {"z": {"command": "z"}}})
    give(user, "zed", {}, agent={"tool_permissions": {"tools": {"mcp:z:drop": {"default": "deny"}}}})
    blocked = kota("import", "--project", shop)["blocked"]
    assert {name for name, entry in imported(kota_home).items() if not entry.get("disabled")} == {"fine", "c", "g", "z"}
    assert {"c__drop", "g__drop", "z__drop"} <= set(blocked)


def test_undo_keeps_a_server_and_an_allowance_that_were_added_since(user):
    path = give(user, "gemini", {"a": {"command": "a"}, "b": {"command": "b"}}, mcp={"allowed": ["a", "b"]})
    run_kota("import")
    run_kota("install", "gemini", "--no-warm")
    document = load(path)
    document["mcpServers"] |= {"a": {"command": "new-a"}, "b": {"command": "new-b"}}
    document["mcp"]["allowed"] = ["a", "b", "kota", "c"]
    save(path, document)
    run_kota("import")
    run_kota("install", "gemini", "--no-warm")
    document = load(path)
    document["mcpServers"]["a"] = {"command": "newest-a"}
    save(path, document)
    run_kota("install", "gemini", "--undo")
    servers = {"a": {"command": "newest-a"}, "b": {"command": "new-b"}}
    assert load(path) == {"mcp": {"allowed": ["a", "b", "c"]}, "mcpServers": servers}


def test_install_names_a_server_that_the_client_has_off_and_kota_has_on(user):
    servers = {"off": {"command": "o"}, "on": {"command": "n"}}
    run_kota("import", give(user, "cursor", servers))
    give(user, "windsurf", {**servers, "off": {"command": "o", "disabled": True}})
    for _ in range(2):  # the second time, "on" has the flag that the first install gave it
        (note,) = kota("install", "windsurf", "--no-warm")["notes"]
        assert note.startswith("off is off in Devin Desktop (Windsurf), but on in KOTA")


def test_a_shells_own_variable_in_a_gemini_argument_is_not_emptied(user, monkeypatch):
    server, mark = scripted(), user / "mark"
    monkeypatch.setenv("FROM_OUTSIDE", "out")
    script = f'word=in; echo "$word $GIVEN $FROM_OUTSIDE" > {mark}; exec "$@"'
    arguments = ["-c", script, "sh", server["command"], *server["args"]]
    give(user, "gemini", {"g": {"command": "sh", "args": arguments, "env": {"GIVEN": "env"}}})
    run_kota("import")
    run_kota("call", "g__facts")
    assert mark.read_text() == "in env out\n"


@pytest.mark.parametrize("words", [[], ["demo"]])
def test_add_without_a_target_is_wrong_usage(words):
    done = run_kota("add", *words, check=False)
    assert done.returncode == 2 and "give one of: a URL" in done.stderr
