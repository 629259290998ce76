"""Copilot CLI, Qwen Code and Cline show the model the same tools and results after `kota setup`."""

import pytest
from system.real_clients.guarded_user import text_of
from system.real_clients.workstation import MORE_CONFIGS, Workstation

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]


@pytest.fixture(params=MORE_CONFIGS)
def station(request, tmp_path):
    yield (station := Workstation(tmp_path / "user", request.param))
    station.kota("stop")


def test_nothing_changes_for_the_model(station):
    server = {"command": "mcp-server-filesystem", "args": [str(station.project)]}
    shapes = {
        "copilot": {"type": "local", **server, "tools": ["list_allowed_directories", "read_text_file"]},
        "qwen": {**server, "excludeTools": ["move_file"]},
        "cline": {"transport": {"type": "stdio", **server}},
    }
    station.give({"files": shapes[station.client]})
    calls = [(station.name("files", "list_allowed_directories"), {})]
    before = station.converse(calls)
    assert str(station.project) in text_of(before.results[0])
    assert (station.name("files", "move_file") in before.definitions) == (station.client == "cline")

    assert [row["outcome"] for row in station.kota("setup", "--yes")["servers"]] == ["converted"]
    after = station.converse(calls)
    assert after.resident
    assert after.definitions == before.definitions
    assert after.results == before.results
    assert "files__list_allowed_directories" in text_of(station.kota("audit"))
