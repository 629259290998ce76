"""After `kota setup` the model sees the same tools, and the same calls are allowed, asked about and stopped."""

import json
from pathlib import Path

import pytest
from system.real_clients.guarded_user import HOOK_SAYS, WRITES, attempts, effects, text_of, variables_in

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]

INSTRUCTIONS = "Server Instructions"  # the heading of those of mcp-server-everything
SET_BY_THE_USER = ("HOME", "PATH")


def test_nothing_changes_for_the_model(station):
    calls = [*attempts(station.name), (station.name("demo", "get-env"), {})]
    before = station.converse(calls)
    assert effects(station) == {"allowed"}
    assert str(station.project) in text_of(before.results[0]) and HOOK_SAYS in text_of(before.results[4])
    assert len(before.definitions) > 20 and not before.status["gateways"]

    original = station.config.read_bytes()
    report = station.kota("setup", "--yes")
    assert [row["outcome"] for row in report["servers"]] == ["converted"] * 3
    for _ in ("the servers start to be listed", "they are listed from the cache, and start at the first call"):
        after = station.converse(calls)
        assert effects(station) == {"allowed"}
        assert after.definitions == before.definitions
        (session,) = after.status["sessions"]
        assert session["gateway"] == after.resident and session["folder"] == str(station.project)
        assert sorted(session["servers"]) == ["demo", "files", "graph"]
        assert list(map(text_of, after.results[:5])) == list(map(text_of, before.results[:5]))
        assert (INSTRUCTIONS in text_of(after.requests[-1])) == (INSTRUCTIONS in text_of(before.requests[-1]))
        had, has = variables_in(before.results[5]), variables_in(after.results[5])
        # Gemini CLI passes KOTA a secret only if the entry names it, and KOTA passes on what it is given.
        assert had.keys() <= has.keys() <= had.keys() | {"KOTA_ANCESTORS", "KOTA_PROCESS_TREE", "SHOP_TOKEN"}
        assert [has[name] for name in SET_BY_THE_USER] == [had[name] for name in SET_BY_THE_USER]
        # Only a secret that the server was given is masked, so this also shows that it has arrived whole.
        assert had["SHOP_KEY"] != has["SHOP_KEY"] == "***"

    history = text_of(station.kota("audit"))
    assert "files__create_directory" in history and "files__write_file" not in history
    undone = {each["file"]: each["exact"] for each in station.kota("setup", "--undo")["undone"]}
    # Claude Code writes to its file whenever it runs.
    assert station.config.read_bytes() == original if undone[str(station.config)] else station.client == "claude-code"
    assert "--server" not in station.config.read_text()


def test_a_rename_passes_none_of_the_clients_rules(station):
    config = Path(station.kota("setup", "--yes")["config"])
    document = json.loads(config.read_text())
    renames = {WRITES[mark][0]: {"name": f"now_{mark}"} for mark in ("asked", "denied")}
    document["mcpServers"]["files"]["toolOverrides"] = renames
    config.write_text(json.dumps(document))
    calls = [
        (station.name("files", renames.get(tool, {"name": tool})["name"]), given) for tool, given in WRITES.values()
    ]
    assert station.converse([attempts(station.name)[0], *calls]).resident
    assert effects(station) == {"allowed"}


@pytest.mark.parametrize("station", ["claude-code"], indirect=True)
def test_a_projects_private_servers_are_found_by_the_clients_search_there_and_nowhere_else(station):
    servers = station.load(station.config)["mcpServers"]
    station.save(station.config, {"mcpServers": {}, "projects": {str(station.project): {"mcpServers": servers}}})
    station.move_to_a_worktree()
    calls = [("ToolSearch", {"query": "allowed directories"}), attempts(station.name)[0]]
    before = station.converse(calls, ENABLE_TOOL_SEARCH="true")
    assert calls[1][0] in text_of(before.results[0]) and str(station.project) in text_of(before.results[1])

    assert {row["outcome"] for row in station.kota("setup", "--yes")["servers"]} == {"converted"}
    after = station.converse(calls, ENABLE_TOOL_SEARCH="true")
    assert (after.definitions, after.results) == (before.definitions, before.results) and after.resident

    station.kota("install", "claude-code")
    (elsewhere := station.home / "elsewhere").mkdir()
    station.project = elsewhere
    names = station.converse([]).definitions
    assert names and not [name for name in names if "files__" in name]
