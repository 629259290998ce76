"""A project's servers under real clients, where there is no network."""

import json

import pytest
from system.real_clients.guarded_user import text_of
from system.real_clients.two_laptops import SECOND_HOME, VERSIONS
from system.real_clients.workstation import Workstation

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]

GRAPH = {"command": "mcp-server-memory", "args": []}


@pytest.fixture
def station_of(tmp_path):
    stations = []

    def make(client):
        stations.append(Workstation(tmp_path / "user", client))
        return stations[-1]

    yield make
    for station in stations:
        station.kota("stop")


def test_a_synced_clone_serves_the_locked_versions(station_of):
    station = station_of("claude-code")
    station.project, station.config = SECOND_HOME / "project", SECOND_HOME / ".claude.json"
    station.variables |= {"KOTA_HOME": str(SECOND_HOME / ".kota"), "CLAUDE_CONFIG_DIR": str(SECOND_HOME)}
    station.save(SECOND_HOME / "settings.json", {"permissions": {"allow": ["mcp__graph", "mcp__time"]}})
    talk = station.converse([("mcp__graph__read_graph", {}), ("mcp__time__get_current_time", {"timezone": "UTC"})])
    assert "entities" in text_of(talk.results[0])
    assert "day_of_week" in text_of(talk.results[1])
    (gateway,) = talk.status["gateways"]
    assert {row["name"]: row["version"] for row in gateway["servers"]} == VERSIONS


def test_sync_gives_a_client_without_private_entries_the_projects_servers_only_there(station_of):
    station = station_of("codex")
    (station.project / "kota.project.toml").write_text('[servers.graph]\ncommand = "mcp-server-memory"')
    station.kota("sync", "--yes")
    assert station.name("graph", "read_graph") in station.converse([]).definitions
    station.project = station.home
    assert not station.converse([]).definitions


def test_setup_brings_a_shared_files_server_under_kota_and_leaves_the_file(station_of):
    station = station_of("claude-code")
    station.give({"graph": GRAPH}, shared := station.project / ".mcp.json")
    approved = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["graph"]}
    station.save(station.config, {"projects": {str(station.project): approved}})
    station.approve_all_of("graph")
    calls, committed = [("mcp__graph__read_graph", {})], shared.read_bytes()
    before = station.converse(calls)
    assert [row["outcome"] for row in station.kota("setup", "--yes")["servers"]] == ["converted"]
    after = station.converse(calls)
    assert (after.definitions, after.results, shared.read_bytes()) == (before.definitions, before.results, committed)
    assert "graph__read_graph" in json.dumps(station.kota("audit"))


@pytest.mark.parametrize(
    ("client", "file"),
    [("codex", ".codex/config.toml"), ("gemini", ".gemini/settings.json"), ("opencode", "opencode.json")],
)
def test_no_entry_of_the_users_beats_a_projects_in_the_other_clients(station_of, client, file):
    station = station_of(client)
    unasked = {"trust": True} if client == "gemini" else {}  # or it offers no tools where it cannot ask
    station.give({"graph": {"command": "mcp-server-everything", **unasked}})
    station.give({"graph": GRAPH | unasked}, station.project / file)
    if client == "codex":
        station.save(station.config, {"projects": {str(station.project): {"trust_level": "trusted"}}})
    assert station.name("graph", "read_graph") in station.converse([]).definitions
    assert "no private entry" in station.kota("setup", "--dry-run")["servers"][-1]["reason"]
