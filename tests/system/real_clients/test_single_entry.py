"""After `kota install`, what the client stopped, asked about or allowed, it still does, by every route."""

import json
import re

import pytest
from system.real_clients.guarded_user import ENTITIES, HOOK_SAYS, WRITES, attempts, effects, text_of

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]


def without_opencodes_hook(station):
    """A plugin of opencode's may watch any tool, so every server would stay. A rule on a glob takes its place."""
    if station.client == "opencode":
        station.kota("import")
        assert station.kota("install", "opencode", "--dry-run")["switched_off"] == []
        station.config.with_name("plugins").joinpath("guard.js").unlink()
        permission = json.loads(station.config.read_text())["permission"]
        station.save(station.config, {"permission": permission | {"gr*_create_entities": "deny"}})


def test_rules_follow_their_tools_and_a_hooked_server_stays(station):
    without_opencodes_hook(station)
    station.kota("import")
    files = {path: path.read_bytes() for path in station.home.glob(".[cg]*/**/*") if path.is_file()}
    report = station.kota("install", station.client)
    assert report["switched_off"] == ["files", "demo"] and [row["server"] for row in report["staying"]] == ["graph"]

    def name(server, tool):
        return station.name(server, tool) if server == "graph" else station.name("kota", f"{server}__{tool}")

    more = [(station.name("kota", "graph__create_entities"), ENTITIES), (name("demo", "get-env"), {})]
    after = station.converse([*attempts(name), *more])
    assert "SHOP_KEY" in text_of(after.results[-1]) and after.resident
    assert effects(station) == {"allowed"}
    assert str(station.project) in text_of(after.results[0])
    assert HOOK_SAYS in text_of(after.results[4]) or station.client == "opencode"
    assert not [name for name in after.definitions if "graph__" in name and "kota" in name]

    station.kota("install", station.client, "--undo")
    assert {path: path.read_bytes() for path in files} == files and "stdio" not in station.config.read_text()


def test_no_guarded_tool_can_be_reached_through_the_search_view(station):
    without_opencodes_hook(station)
    station.kota("import")
    station.kota("add", "spare", "--", "mcp-server-everything", "stdio")
    report = station.kota("install", station.client, "--view", "search")
    assert {"files", "graph"} <= {row["server"] for row in report["staying"]}
    station.approve_all_of("kota")

    call, added = station.name("kota", "kota_call"), {"wait_for_previous": True} if station.client == "gemini" else {}
    inner = [("spare__echo", {"message": "hi"}), ("graph__create_entities", ENTITIES)]
    inner += [(f"files__{tool}", arguments) for tool, arguments in WRITES.values()]
    calls = [(call, {"name": name, "arguments": arguments, **added}) for name, arguments in inner]
    after = station.converse(calls, ENABLE_TOOL_SEARCH="true")
    assert "Echo: hi" in text_of(after.results[0]) and len(after.results) == len(calls)
    assert effects(station) == set() and after.resident
    assert station.name("kota", "kota_search") in after.definitions
    named = set(re.findall(r"\b(?:workbench|toolkit)_[a-z_]+", text_of(after.requests[0])))
    assert named == set(), "the instructions name tools that the view does not list"


def test_a_resident_that_shares_servers_gives_each_client_its_own_folder(station):
    without_opencodes_hook(station)
    station.kota("import")
    assert "files" in station.kota("install", station.client, "--shared")["switched_off"]
    call = (station.name("kota", "files__list_allowed_directories"), {})
    residents = set()
    for folder in (station.project, station.home / "second"):
        folder.mkdir(exist_ok=True)
        station.project = folder
        (result,) = (conversation := station.converse([call])).results
        assert set(re.findall(rf"{re.escape(str(station.home))}[\w/]*", text_of(result))) == {str(folder)}
        residents.add(conversation.resident)
    assert len(residents) == 1
