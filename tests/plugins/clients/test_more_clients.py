"""Clients' newer formats, clients that the user adds, and entries that follow `kota add` and `kota remove`."""

import json
import sys

import pytest
from support.client_files import give, imported, kota, load, save
from support.processes import run_kota
from support.servers import scripted

from kota_clients._catalog import known_clients

pytestmark = pytest.mark.plugins()


def blocklist(home):
    return load(home / "filter-config.json")["blocklist"]


def test_opencode_2_is_read_beside_its_older_keys(user, kota_home):
    new = {"type": "local", "command": ["n"], "timeout": {"startup": 45_000}}
    servers = {
        "servers": {"new": new, "off": new | {"command": ["o"], "disabled": True}},
        "timeout": {"execution": 7000},
    }
    rules = [{"action": "new_erase", "resource": "*", "effect": "deny"}]
    give(user, "opencode", servers | {"old": {"type": "local", "command": ["d"]}}, permissions=rules)
    give(user, "zed", {"zed": {"command": "z"}}, context_server_timeout=300)
    kota("import")
    assert imported(kota_home) == {
        "old": {"command": "d", "timeout": 7},
        "new": {"command": "n", "timeout": 7, "startTimeout": 45},
        "off": {"command": "o", "timeout": 7, "startTimeout": 45, "disabled": True},
        "zed": {"command": "z", "timeout": 300},
    }
    assert blocklist(kota_home) == ["new__erase"]


def test_opencode_2_gets_entries_and_rules_in_its_own_shape(user):
    entry = {"type": "local", "command": [scripted()["command"], *scripted()["args"]]}
    rule = {"action": "demo_echo", "resource": "*", "effect": "ask"}
    path = give(user, "opencode", {"servers": {"demo": entry}}, permissions=[rule])
    original = path.read_bytes()
    assert kota("setup", "--yes")["servers"][0]["outcome"] == "converted"
    assert kota("install", "opencode")["switched_off"] == ["demo"]
    document = load(path)
    assert list(document["mcp"]) == ["servers"]
    assert document["mcp"]["servers"]["demo"]["disabled"] is True
    assert document["permissions"] == [rule, rule | {"action": "kota_demo__echo"}]
    kota("install", "opencode", "--undo")
    kota("setup", "--undo")
    assert path.read_bytes() == original


def test_the_newer_clients_switches_and_rules_are_carried(user, kota_home):
    give(user, "copilot", {"all": {"command": "a", "tools": ["*"]}, "some": {"command": "s", "tools": ["ls"]}})
    save(user / ".copilot/settings.json", {"disabledMcpServers": ["all"]})
    give(user, "qwen", {"q": {"command": "q", "timeout": 3000}}, permissions={"deny": ["mcp__q__rm"]})
    give(user, "cline", {"c": {"transport": {"type": "streamableHttp", "url": "https://c.test"}, "timeout": 4000}})
    goose = {"type": "stdio", "cmd": "g", "envs": {"A": "1"}, "env_keys": ["B"], "available_tools": [], "name": "g"}
    give(user, "goose", {"developer": {"type": "builtin"}, "g": goose})
    save(user / ".config/goose/permission.yaml", {"user": {"never_allow": ["g__rm"]}})
    save(user / ".config/devin/mcp_config.json", {"mcpServers": {"d": {"command": "d"}}})
    save(user / ".config/devin/config.json", {"permissions": {"deny": ["mcp__d__rm", "Exec(sudo)"]}})
    give(user, "cursor", {"Cur": {"command": "cur"}})
    save(user / ".cursor/permissions.json", {"mcpAllowlist": ["cur:ls"]})
    give(user, "kiro", {"k": {"command": "k"}})
    save(user / ".kiro/agents/careful.json", {"allowedTools": ["@k/ls"]})
    notes = " ".join(kota("import")["notes"])
    assert imported(kota_home) == {
        "all": {"command": "a", "disabled": True},
        "some": {"command": "s", "toolFilters": ["ls"]},
        "q": {"command": "q", "timeout": 3},
        "c": {"type": "http", "url": "https://c.test", "timeout": 4000},
        "g": {"command": "g", "env": {"A": "1"}, "inheritEnv": ["B"]},
        "d": {"command": "d"},
        "Cur": {"command": "cur"},
        "k": {"command": "k"},
    }
    assert sorted(blocklist(kota_home)) == ["d__rm", "g__rm", "q__rm"]
    assert "mcpAllowlist cur:ls" in notes
    assert "allowedTools, which names k" in notes


def test_a_key_with_the_name_of_one_of_kotas_is_not_copied_and_a_confined_server_stays(user, kota_home):
    rules = {"filesystem": {"allowWrite": ["/a"]}}
    servers = {
        "confined": {"command": "a", "sandboxEnabled": True, "sandbox": rules},
        "managed": {"url": "https://a.test", "oauth": {"clientId": "c", "enterpriseManaged": True}},
        "ruled": {"command": "b", "toolPolicy": {"rm": "never"}},
        "open": {"command": "c", "sandbox": rules, "forUsers": True, "prefix": 3, "description": ["x"]},
    }
    give(user, "vscode", servers)
    reasons = [row.get("reason", "") for row in kota("import")["servers"]]
    assert all(map(str.__contains__, reasons, ["sandboxEnabled", "enterpriseManaged", "toolPolicy"]))
    assert imported(kota_home) == {"open": {"command": "c"}}


def test_places_on_macos_and_windows(user, kota_home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user / "xdg"))
    monkeypatch.setattr(sys, "platform", "darwin")
    clients = known_clients(kota_home)
    assert clients["vscode"].path == user / "Library/Application Support/Code/User/mcp.json"
    assert clients["zed"].path == user / ".config/zed/settings.json"
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("LOCALAPPDATA", str(user / "Local"))
    assert known_clients(kota_home)["claude-desktop"].path.parent == user / "AppData/Roaming/Claude"
    (packaged := user / "Local/Packages/Claude_abc/LocalCache/Roaming/Claude").mkdir(parents=True)
    assert known_clients(kota_home)["claude-desktop"].files == (packaged / "claude_desktop_config.json",)


def test_an_unknown_file_is_not_held_to_the_section_of_a_client_that_it_resembles(user):
    path = save(user / "other.json", {"permissions": {}, "mcp": {"servers": {"demo": scripted()}}})
    assert kota("setup", "--file", str(path), "--dry-run")["servers"][0]["outcome"] == "converted"


def test_any_other_client_is_set_up_by_its_file_or_by_a_few_lines(user, kota_home):
    other = save(user / "amp.json", {"amp.mcpServers": {"demo": scripted()}})
    mine = save(user / ".mine/config.json", {"tools": {"mcp": {}}})
    original = other.read_bytes()
    assert kota("setup", "--file", str(other), "--yes")["servers"][0]["outcome"] == "converted"
    assert load(other)["amp.mcpServers"]["demo"]["args"][:3] == ["stdio", "--server", "demo"]
    (kota_home / "clients.toml").write_text('[mine]\nfiles = "~/.mine/config.json"\nsections = [["tools", "mcp"]]\n')
    assert [row["outcome"] for row in kota("setup", "--add", "demo", "--yes")["servers"]] == ["already", "added"]
    assert "demo" in load(mine)["tools"]["mcp"]
    kota("setup", "--undo", "--file", str(other))
    assert other.read_bytes() == original


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[a]\nfile = 'x'", "a.file: unknown key"),
        ("[a]\ntitle = 'A'", "a.files: is missing"),
        ("[zed]\noff = 1", "zed.off"),
    ],
)
def test_a_slip_in_the_users_clients_is_named(kota_home, text, said):
    (kota_home / "clients.toml").write_text(text)
    assert f"clients.toml: {said}" in run_kota("import", check=False).stderr


def test_yaml_keeps_its_comments_and_indents(user):
    (path := user / ".config/goose/config.yaml").parent.mkdir(parents=True)
    before = "# mine\nGOOSE_MODE: 'auto'  # why\nGOOSE_SEARCH_PATHS:\n    - /opt\n"
    before += "extensions:\n    todo:\n        type: builtin\n"
    path.write_text(before)
    run_kota("add", "demo", "--client", "goose", "--", "true")
    assert path.read_text().startswith(before)
    assert load(path)["extensions"]["demo"].items() >= {"name": "demo", "type": "stdio", "enabled": True}.items()


def test_clients_entries_follow_add_and_remove(user, kota_home):
    cursor = give(user, "cursor", {"demo": scripted()})
    kota("setup", "--yes")
    foreign = {"command": "kota", "args": ["stdio", "--server", "demo"], "env": {"KOTA_HOME": str(user / "another")}}
    kiro = give(user, "kiro", {"demo": foreign})
    assert "To give it to Cursor: kota setup --add one" in kota("add", "one", "--", "true")["notes"]
    kota("add", "two", "--client", "all", "--", "false")
    assert list(load(cursor)["mcpServers"]) == ["demo", "two"]
    kota("remove", "two")
    assert str(kiro) in json.dumps(kota("remove", "demo")["notes"])
    assert load(cursor)["mcpServers"] == {}
    assert load(kiro)["mcpServers"] == {"demo": foreign}
    kota("setup", "--undo")
    assert load(cursor)["mcpServers"] == {"demo": scripted()}
