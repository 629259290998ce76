"""`kota why` names each way to hide, deny or hold a tool, and agrees with what a client then gets."""

import json

import pytest
from support.packages import install_plugin
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config

ECHO = "up__echo"
# For each way: the tool, the home's files, the flags, the verdict, and the reason's source and name.
WAYS = {
    "nothing": (ECHO, {}, [], "allow", None),
    "bundle": (
        "memory_list",
        {"context": {"disabled_bundles": ["memory"]}},
        [],
        "off",
        "context.json disabled_bundles",
    ),
    "lock": ("memory_list", {"toml": 'locked_bundles = ["memory"]'}, [], "deny", "kota.toml locked_bundles"),
    "not set up": ("github_activity_summary", {}, [], "off", "bundle github"),
    "server": (ECHO, {"context": {"disabled_servers": ["up"]}}, [], "off", "context.json disabled_servers"),
    "tool": (ECHO, {"context": {"disabled_tools": ["up__e*"]}}, [], "off", "context.json disabled_tools"),
    "preset": (
        ECHO,
        {"context": {"presets": {"work": {"disabled_tools": [ECHO]}}}},
        ["--context", "work"],
        "off",
        "context.json: presets.work disabled_tools",
    ),
    "entry": (ECHO, {"entry": {"disabled": True}}, [], "off", "workbench-config.json disabled"),
    "folders": (ECHO, {"entry": {"folders": ["/nowhere"]}}, [], "off", "the server's entry folders"),
    "without": (ECHO, {}, ["--without", "up"], "off", "the endpoint server, bundles or without"),
    "toolFilters": (ECHO, {"entry": {"toolFilters": ["!echo"]}}, [], "deny", "workbench-config.json toolFilters"),
    "blocklist": (ECHO, {"filters": {"blocklist": ["echo"]}}, [], "deny", "filter-config.json blocklist"),
    "confirm": (ECHO, {"toml": '[policy]\nconfirm = ["up__*"]'}, [], "ask", "kota.toml policy.confirm"),
    "proxy": (ECHO, {"config": {"toolMode": "proxy"}}, [], "hidden", "workbench-config.json toolMode"),
    "closed": (
        "shed__saw__echo",
        {"config": {"toolboxes": {"shed": {"mcpServers": {"saw": scripted()}}}}},
        [],
        "hidden",
        "workbench-config.json autoOpen",
    ),
    "view": (ECHO, {}, ["--view", "search"], "hidden", "view search"),
    "task type": (
        ECHO,
        {"filters": {"task_type_allowlists": {"notes": ["memory_*"]}}},
        ["--task-type", "notes"],
        "hidden",
        "filter-config.json task_type_allowlists",
    ),
    "limit": (ECHO, {"filters": {"max_tools": 3}}, [], "hidden", "filter-config.json max_tools"),
}


def write_home(home, *, entry=None, config=None, context=None, filters=None, toml=""):
    write_config(home, {"up": scripted(entry)}, **(config or {}))
    (home / "context.json").write_text(json.dumps(context or {}))
    (home / "filter-config.json").write_text(json.dumps(filters or {}))
    (home / "kota.toml").write_text(toml)


def why(*words):
    answer = json.loads(run_kota("why", *words, "--json").stdout)
    return answer["verdict"], [f"{each['source']} {each['name']}" for each in answer["reasons"]]


@pytest.mark.parametrize("way", WAYS)
def test_it_names_the_way_and_a_client_gets_what_it_says(kota_home, way):
    tool, files, flags, verdict, reason = WAYS[way]
    write_home(kota_home, **files)
    said, reasons = why(tool, *flags)
    assert (said, reasons[:1]) == (verdict, [reason] if reason else [])
    with StdioClient(*flags, answers={"elicitation/create": lambda _: {"action": "accept"}}) as client:
        is_listed, response = tool in client.tools(), client.request("tools/call", name=tool)
        was_asked = bool(client.notifications("elicitation/create"))
    assert is_listed == (verdict in ("allow", "ask"))
    assert ("result" in response) == (verdict in ("allow", "ask", "hidden"))
    assert was_asked == (verdict == "ask")


def test_it_gives_every_reason_with_the_strongest_first(kota_home):
    files = {"context": {"disabled_tools": [ECHO]}, "filters": {"blocklist": [ECHO]}}
    write_home(kota_home, toml='[policy]\nconfirm = ["*"]', **files)
    reasons = ["filter-config.json blocklist", "context.json disabled_tools", "kota.toml policy.confirm"]
    assert why(ECHO) == ("deny", reasons)
    assert run_kota("why", ECHO).stdout.startswith("deny: up__echo is denied.\nSOURCE")


def test_it_answers_for_a_tokens_holder(kota_home):
    write_home(kota_home, toml='owner_bundles = ["memory"]')
    run_kota("token", "create", "ann", "--user", "ann", "--allow", "!up__echo")
    assert why(ECHO, "--token", "ann") == ("deny", ["token allow", "the server's entry forUsers"])
    assert why("memory_list", "--token", "ann") == ("deny", ["kota.toml owner_bundles"])
    assert "no token named bob" in run_kota("why", ECHO, "--token", "bob", check=False).stderr


def test_it_names_a_tool_that_waits_for_approval(kota_home):
    write_home(kota_home)
    run_kota("approve", "--yes")
    write_config(kota_home, {"up": scripted(extra=1)})
    assert why("up__extra_0") == ("deny", ["filter PinFilter"])


def test_it_runs_nothing_and_gives_a_rule_the_arguments_and_marks(kota_home, site):
    source = """
    def risky(entries, context):
        return entries if context.session and "untrusted" in context.session.marks and context.arguments["key"] else ()

    @hookimpl
    def kota_rules():
        return [Rule("careful", "after strangers", "ask", risky)]
    """
    install_plugin(site, "careful", source)
    assert why("memory_set", "key=a", "value=b", "--mark", "untrusted") == ("ask", ["careful after strangers"])
    assert why("memory_set", "key=a", "value=b") == ("allow", [])
    assert '"a"' not in run_kota("call", "memory_list").stdout


def test_an_unknown_name_gets_the_nearest(kota_home):
    write_home(kota_home)
    done = run_kota("why", "up__ehco", check=False)
    assert done.returncode == 1
    assert "There is no tool named up__ehco. Did you mean up__echo" in done.stderr
