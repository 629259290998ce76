"""`kota list`, for servers that have only ever run under their own names, as after `kota setup`."""

import json

from support.processes import StdioClient, eventually, run_kota
from support.servers import scripted, write_config


def listed():
    return {row["name"]: row for row in json.loads(run_kota("list", "--json").stdout)["servers"]}


def starts():
    return run_kota("logs", "up").stdout.count("Started")


def test_it_counts_what_a_client_was_listed_and_sees_any_sessions_server_run(kota_home):
    write_config(kota_home, {"up": scripted(), "never": scripted(label="never")})
    with StdioClient("--server", "up") as first:
        first.tools()
    with StdioClient("--server", "up"), StdioClient("--server", "up") as second:
        second.call("echo")
        eventually(lambda: listed()["up"]["state"] == "running")
    eventually(lambda: listed()["up"]["state"] == "stopped")
    before, rows = starts(), listed()
    assert (rows["up"]["tools"], rows["up"]["held_back"], rows["never"]["tools"]) == (12, [], None)
    assert rows["up"]["tokens"] > 0
    assert starts() == before


def test_it_counts_the_tools_of_a_server_whose_variable_only_its_client_has(kota_home):
    write_config(kota_home, {"up": scripted({"env": {"A": "${ONLY_THERE}"}})})
    with StdioClient("--server", "up", env={"ONLY_THERE": "1"}) as client:
        client.call("echo")
        eventually(lambda: [listed()["up"][key] for key in ("state", "tools")] == ["running", 12])


def test_it_names_each_held_back_tool_with_why(kota_home):
    write_config(kota_home, {"up": scripted()})
    run_kota("approve", "--yes", "up")
    run_kota("disable", "up__wait")
    new = {"name": "novel", "inputSchema": {"type": "object"}}
    write_config(kota_home, {"up": scripted({"toolFilters": ["*", "!bulk", "!mirorr"]}, more_tools=[new])})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["up__die"]}')
    with StdioClient("--server", "up") as client:
        given = client.tools()
    row, said = listed()["up"], run_kota("list").stdout
    reasons = {each["tool"]: each["reason"] for each in row["held_back"]}
    expected = {
        "wait": "switched off",
        "bulk": "toolFilters",
        "mirror": "mirorr",
        "die": "blocklist",
        "novel": "pinned",
    }
    assert reasons.keys() == {f"up__{name}" for name in expected}
    for name, words in expected.items():
        assert words in reasons[f"up__{name}"]
        assert f"up__{name}: {reasons[f'up__{name}']}" in said
    assert row["tools"] == len(given) == 8
