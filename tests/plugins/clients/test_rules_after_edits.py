"""A client's rules, after the toolbox config has given a tool another name or route."""

import json

import pytest
from support.client_files import CLIENTS, give, in_terms_of, kota, launch, load, save, words_of
from support.processes import StdioClient, run_kota
from support.servers import scripted

pytestmark = [pytest.mark.slow, pytest.mark.plugins("scripts")]

RENAME = {"toolOverrides": {"echo": {"name": "say"}, "facts": {"name": "about"}}}


def edit(home, change):
    config = load(path := home / "workbench-config.json")
    change(config)
    path.write_text(json.dumps(config))


def refusal(client, name, /, **arguments):
    """Why the call did not run; empty if it did."""
    reply = client.request("tools/call", name=name, arguments=arguments)
    return json.dumps(reply) if "error" in reply or reply["result"].get("isError") else ""


def permit(user, **permissions):
    return save(user / ".claude/settings.json", {"permissions": permissions})


@pytest.mark.parametrize(
    ("client", "in_entry", "in_file"),
    [
        ("claude-code", {}, {"permissions": {"deny": ["mcp__demo__echo"]}}),
        ("claude-code", {}, {"permissions": {"deny": ["mcp__demo__e*"], "ask": ["mcp__demo"]}}),
        ("claude-code", {}, {"hooks": {"PreToolUse": [{"matcher": "mcp__demo__echo|Bash", "hooks": []}]}}),
        ("codex", {"tools": {"echo": {"approval_mode": "prompt"}}}, {}),
        ("codex", {"disabled_tools": ["echo"]}, {}),
        ("gemini", {"excludeTools": ["echo"]}, {}),
        ("opencode", {}, {"permission": {"demo_echo": "ask"}}),
        ("opencode", {}, {"permission": {"demo_*": "deny", "demo_s*": "allow"}}),
        ("zed", {}, {"agent": {"tool_permissions": {"tools": {"mcp:demo:echo": {"default": "confirm"}}}}}),
    ],
)
def test_a_rename_after_setup_passes_no_rule(user, kota_home, client, in_entry, in_file):
    path = give(user, client, {"demo": in_terms_of(client, scripted()) | in_entry}, **in_file)
    run_kota("setup", "--yes")
    edit(kota_home, lambda config: config["mcpServers"]["demo"].update(RENAME))
    with launch(load(path)[CLIENTS[client][1]]["demo"]) as started:
        assert "does not hold for say" in refusal(started, "say")
        assert refusal(started, "about") == ""


def test_a_later_rule_holds_through_later_renames_until_it_is_written_for_the_new_name(user, kota_home):
    path = give(user, "claude-code", {"demo": scripted()})
    run_kota("setup", "--yes")
    edit(kota_home, lambda config: config["mcpServers"]["demo"].update(RENAME))
    with launch(entry := load(path)["mcpServers"]["demo"]) as client:
        assert "say" in client.tools()
    permit(user, ask=["mcp__demo__say"])
    edit(kota_home, lambda config: config["mcpServers"]["demo"].pop("toolOverrides"))
    with launch(entry) as client:
        assert "ask mcp__demo__say" in refusal(client, "echo")
    assert "ask mcp__demo__say" in run_kota("audit", "--outcome", "denied", "--json").stdout
    permit(user, ask=["mcp__demo__say", "mcp__demo__echo"])
    with launch(entry) as client:
        assert refusal(client, "echo") == ""


def test_one_clients_rule_does_not_stop_another_that_says_its_name(user, kota_home):
    give(user, "codex", {"demo": scripted({"disabled_tools": ["echo"]})})
    path = give(user, "claude-code", {"demo": scripted()})
    run_kota("setup", "--yes")
    edit(kota_home, lambda config: config["mcpServers"]["demo"].update(RENAME))
    refused = []
    for name in ("claude-code", "codex-mcp-client"):
        client = StdioClient(command=words_of(load(path)["mcpServers"]["demo"]))
        try:
            hello = {
                "protocolVersion": client.version,
                "capabilities": {},
                "clientInfo": {"name": name, "version": "1"},
            }
            client.result("initialize", **hello)
            refused.append(bool(refusal(client, "say")))
        finally:
            client.close()
    assert refused == [False, True]
    run_kota("call", "demo__say")


def move_into_a_toolbox(config):
    config["toolboxes"] = {"work": {"autoOpen": True, "mcpServers": {"demo": config["mcpServers"].pop("demo")}}}


@pytest.mark.parametrize("decision", ["ask", "deny"])
@pytest.mark.parametrize(
    ("change", "prefix"),
    [
        (lambda config: config["mcpServers"]["demo"].update(prefix="d"), "d__"),
        (lambda config: config["mcpServers"].update(other=config["mcpServers"].pop("demo")), "other__"),
        (move_into_a_toolbox, "work__demo__"),
    ],
    ids=["prefix", "server", "toolbox"],
)
def test_a_new_prefix_after_install_passes_no_rule(user, kota_home, decision, change, prefix):
    give(user, "claude-code", {"demo": scripted()})
    permit(user, **{decision: ["mcp__demo__echo"]})
    run_kota("import")
    entry = kota("install", "claude-code")["entry"]
    (kota_home / "tool-names.json").unlink(missing_ok=True)  # release 0.2.0 kept none
    edit(kota_home, change)
    with launch(entry) as client:
        assert refusal(client, f"{prefix}facts") == ""
        assert refusal(client, f"{prefix}echo") != ""


@pytest.mark.parametrize(
    ("view", "route", "arguments"),
    [
        ("all", "workbench_use_tool", lambda tool: {"toolbox_name": "demo", "tool_name": tool}),
        ("search", "kota_call", lambda tool: {"name": f"demo__{tool}"}),
        ("code", "kota_run", lambda tool: {"code": f"await call('demo__{tool}')"}),
    ],
)
def test_a_new_mode_or_view_after_install_passes_no_rule(user, kota_home, view, route, arguments):
    path = give(user, "claude-code", {"demo": scripted()})
    permit(user, ask=["mcp__demo__echo"])
    run_kota("import")
    entry = kota("install", "claude-code")["entry"]
    entry["args"] += ["--view", view]
    save(path, {"mcpServers": {"kota": entry}})
    edit(kota_home, lambda config: config.update(toolMode="proxy" if view == "all" else "dynamic"))
    with launch(entry) as client:
        assert refusal(client, route, **arguments("facts")) == ""
        assert f"does not hold for {route}" in refusal(client, route, **arguments("echo"))
    permit(user, ask=["mcp__demo__echo", f"mcp__kota__{route}"])
    with launch(entry) as client:
        assert refusal(client, route, **arguments("echo")) == ""


def test_a_server_that_is_imported_after_install_passes_no_rule(user):
    path = give(user, "claude-code", {})
    entry = kota("install", "claude-code")["entry"]
    save(path, {"mcpServers": {"kota": entry, "demo": scripted()}})
    permit(user, ask=["mcp__demo__echo"])
    run_kota("import")
    with launch(entry) as client:
        assert "kota install claude-code" in refusal(client, "demo__echo")
        assert refusal(client, "demo__facts") == ""
    with launch(kota("install", "claude-code")["entry"]) as client:
        assert refusal(client, "demo__echo") == ""


def test_rules_that_cannot_be_read_stop_only_the_calls_that_could_pass_them(user, kota_home):
    path = give(user, "claude-code", {"demo": scripted()})
    run_kota("setup", "--yes")
    edit(kota_home, lambda config: config["mcpServers"]["demo"].update(toolOverrides={"echo": {"name": "say"}}))
    (settings := permit(user)).write_text("{")
    with launch(load(path)["mcpServers"]["demo"]) as client:
        assert str(settings) in refusal(client, "say")
        assert refusal(client, "facts") == ""
