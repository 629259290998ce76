"""A server is edited under a client that stays open."""

import pytest
from support.edited_server import EditedServer
from support.processes import eventually
from system.real_clients.guarded_user import text_of
from system.real_clients.workstation import Workstation

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]


def test_claude_code_sees_and_calls_a_new_tool_in_the_same_session(tmp_path):
    station, edited = Workstation(tmp_path / "user", "claude-code"), EditedServer(tmp_path / "server")
    station.give({"demo": edited.entry()})
    station.approve_all_of("demo")
    config = station.home / station.kota("setup", "--yes")["config"]
    station.save(
        config, {"mcpServers": {"demo": station.load(config)["mcpServers"]["demo"] | {"watch": [str(edited.code)]}}}
    )

    def edit(turn):
        if turn == 1:
            edited.write("fresh")
            eventually(lambda: sum("Started" in line for line in station.kota("logs", "demo")["lines"]) > starts, 60)

    starts = 1 + sum("Started" in line for line in station.kota("logs", "demo")["lines"])
    calls = [(station.name("demo", name), {"seconds": 1}) for name in ("echo", "echo", "fresh")]
    conversation = station.converse(calls, edit)
    station.kota("stop")
    assert station.name("demo", "fresh") not in text_of(conversation.requests[0])
    assert station.name("demo", "fresh") in conversation.definitions
    assert conversation.results[2] == conversation.results[0]
