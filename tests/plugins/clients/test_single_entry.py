import hashlib
import json

import pytest
from support.client_files import give, in_terms_of, kota, launch, load, save
from support.processes import run_kota
from support.servers import scripted, write_config

from kota_core import estimate_tokens

pytestmark = pytest.mark.slow

TWO = {"one": scripted(), "two": scripted(label="two")}


def install(client, *flags):
    run_kota("import")
    return kota("install", client, *flags)


def test_rules_are_written_again_for_shortened_names_too_and_undone(user):
    long = {"name": "erase_" + "all_" * 14, "inputSchema": {"type": "object"}}
    give(user, "claude-code", {"one": scripted(more_tools=[long])})
    rules = {"ask": ["mcp__one"], "allow": ["mcp__one__echo"]}
    original = (settings := save(user / ".claude/settings.json", {"permissions": rules})).read_bytes()
    report = install("claude-code")
    with launch(report["entry"]) as client:
        (short,) = [name for name in client.tools() if "erase" in name]
    now = load(settings)["permissions"]
    assert now["allow"] == ["mcp__one__echo", "mcp__kota__one__echo"]
    assert "mcp__kota__one__*" in now["ask"] and (short.startswith("one__") or f"mcp__kota__{short}" in now["ask"])
    assert not kota("install", "claude-code")["changed"]
    refused = run_kota("install", "claude-code", "--view", "search", check=False)
    assert refused.returncode == 1 and "would not hold for a call through kota_call" in refused.stderr
    run_kota("install", "claude-code", "--undo")
    assert settings.read_bytes() == original


@pytest.mark.parametrize(
    ("matcher", "moved"),
    [("Write|Edit", ["one", "two"]), ("mcp__one__echo", ["two"]), ("mcp__t.*", ["one"]), (".*die", []), ("*", [])],
)
def test_a_server_that_a_hook_watches_stays_and_is_left_out_of_the_entry(user, matcher, moved):
    path = give(user, "claude-code", TWO)
    save(user / ".claude/settings.json", {"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": []}]}})
    report = install("claude-code")
    assert report["switched_off"] == moved and load(path)["mcpServers"].keys() == {"kota", *TWO} - {*moved}
    with launch(report["entry"]) as client:
        assert [name for name in TWO if f"{name}__echo" in client.tools()] == moved


def test_a_tool_that_asks_stays_out_of_reach_of_the_proxy_tool(user, kota_home):
    write_config(kota_home, toolMode="proxy")
    give(user, "codex", TWO | {"one": scripted({"tools": {"echo": {"approval_mode": "prompt"}}})})
    report = install("codex")
    assert report["switched_off"] == ["two"] and "workbench_use_tool" in report["staying"][0]["reason"]
    with launch(report["entry"]) as client:
        assert "no toolbox" in client.error("workbench_use_tool", toolbox_name="one", tool_name="echo")


def test_an_allowance_of_all_of_kota_is_not_extended_to_a_server_that_asked(user):
    give(user, "claude-code", TWO)
    save(user / ".claude/settings.json", {"permissions": {"allow": ["mcp__kota", "mcp__two"]}})
    assert install("claude-code")["switched_off"] == ["two"]


def test_a_denial_with_an_exception_keeps_its_server_in_the_client(user):
    servers = {name: in_terms_of("opencode", entry) for name, entry in TWO.items()}
    path = give(user, "opencode", servers, permission={"one_*": "deny", "one_echo": "allow", "two_*": "ask"})
    assert install("opencode")["switched_off"] == ["two"]
    assert list(load(path)["permission"].items())[-1] == ("kota_two__*", "ask")


def test_a_projects_file_is_neither_emptied_nor_given_a_path(user):
    shared = save(user / "shop/.mcp.json", {"mcpServers": {"one": scripted()}})
    original = shared.read_bytes()
    run_kota("import", "--project", shared.parent)
    report = kota("install", "claude-code", "--project", shared.parent)
    assert shared.read_bytes() == original and report["entry"]["args"] == ["stdio", "--without", "one"]
    run_kota("install", "claude-code", "--file", shared)
    portable = {"type": "stdio", "command": "kota", "args": ["stdio", "--without", "one"]}
    assert load(shared)["mcpServers"] == {"one": scripted(), "kota": portable}


def test_each_client_gets_the_view_and_the_cost_that_suit_it(user, kota_home):
    write_config(kota_home, {"big": scripted(extra=100)}, toolboxes={"closed": {"mcpServers": {"one": scripted()}}})
    claude = kota("install", "claude-code")
    assert claude["view"] == "all" and claude["notes"] == []
    assert claude["views"][0]["tokens_up_front"] < claude["views"][0]["tokens"] / 2
    assert kota("install", "claude-code", "--view", "search")["entry"]["alwaysLoad"] is True
    windsurf, codex = (kota("install", client) for client in ("windsurf", "codex"))
    assert (windsurf["view"], codex["view"]) == ("search", "search")
    with launch(codex["entry"]) as client:
        instructions = estimate_tokens(client.hello["instructions"])
    once, repeated = windsurf["views"][1], codex["views"][1]
    assert repeated["tokens"] == once["tokens"] + instructions * (once["tools"] - 1)


@pytest.mark.parametrize("is_edited", [False, True])
def test_the_record_of_release_0_1_0_is_undone(user, kota_home, is_edited):
    backup = save(user / "mcp.json.kota-1.bak", {"mcpServers": {"one": scripted()}})
    path = give(user, "cursor", {"kota": {"command": "/opt/kota", "args": ["stdio"]}})
    changes = [
        {"place": ["mcpServers", "one"], "was": scripted(), "removed": True},
        {"place": ["mcpServers", "kota"], "was": None},
    ]
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    record = {"client": "cursor", "backup": str(backup), "digest": digest, "changes": changes}
    (kota_home / "installs.json").write_text(json.dumps({"files": {str(path): record}}))
    path.write_text(path.read_text() + "\n" * is_edited)
    assert kota("install", "cursor", "--undo")["undone"] == [{"file": str(path), "exact": not is_edited}]
    assert load(path) == load(backup)


def test_geminis_rules_about_its_own_tools_hold_no_server_back(user):
    path = give(user, "gemini", TWO | {"one": scripted({"trust": True})}, tools={"exclude": ["run_shell_command"]})
    assert install("gemini")["switched_off"] == ["one", "two"]
    allowed = load(path)["tools"]["allowed"]
    assert len(allowed) == 12 and "mcp_kota_one__echo" in allowed


def test_undo_takes_back_what_install_blocked_and_filtered(user, kota_home):
    give(user, "gemini", {"one": scripted({"excludeTools": ["facts"]})}, tools={"exclude": ["mcp_one_die"]})
    run_kota("setup", "--yes")
    original = (config := kota_home / "workbench-config.json").read_bytes()
    with launch(kota("install", "gemini")["entry"]) as client:
        assert {"one__echo", "one__facts", "one__die"} & set(client.tools()) == {"one__echo"}
    run_kota("install", "zed", "--no-warm")
    run_kota("install", "gemini", "--undo")
    assert load(kota_home / "filter-config.json") == {"blocklist": ["one__die"]}
    run_kota("install", "zed", "--undo")
    assert config.read_bytes() == original and not (kota_home / "filter-config.json").exists()


def test_the_entry_waits_as_long_as_the_slowest_server_that_moved(user):
    give(user, "codex", {"one": scripted({"tool_timeout_sec": 900}), "two": TWO["two"] | {"tool_timeout_sec": 5}})
    assert install("codex")["entry"]["tool_timeout_sec"] == 900
    assert not kota("install", "codex")["changed"]


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_another_clients_copy_of_a_guarded_server_is_no_way_around_its_rules(user, client):
    give(user, client, TWO | {"one": scripted({"tools": {"die": {"approval_mode": "prompt"}}})})
    give(user, "cursor", {f"{name}b": entry | {"env": {"A": "b"}} for name, entry in TWO.items()})
    save(user / ".claude/settings.json", {"permissions": {"ask": ["mcp__one__die"]}})
    report = install(client)
    assert report["switched_off"] == ["one", "two"] and report["entry"]["args"] == ["stdio", "--without", "oneb"]
    assert not kota("install", client)["changed"]
