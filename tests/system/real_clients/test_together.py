"""Two real clients at once on one resident, each with its own folder, variables and servers."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from system.real_clients.guarded_user import effects, furnish, text_of, variables_in
from system.real_clients.workstation import Workstation

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]


@pytest.mark.parametrize("clients", [("claude-code", "codex"), ("gemini", "opencode")], ids="+".join)
def test_two_clients_share_the_resident_and_nothing_else(tmp_path, clients):
    stations = [Workstation(tmp_path / "user", client, project=f"of_{number}") for number, client in enumerate(clients)]
    for station in stations:
        furnish(station)
        station.variables["SHELL_SETTING"] = f"from the shell of {station.client}"
        if station.client == "gemini":  # which passes on only the variables that an entry names
            servers = station.load(station.config)["mcpServers"]
            servers["demo"]["env"]["SHELL_SETTING"] = "${SHELL_SETTING}"
            station.give(servers)
    assert [row["outcome"] for row in stations[0].kota("setup", "--yes")["servers"]] == ["converted"] * 6
    in_step = threading.Barrier(2, timeout=120)

    def converse(station):
        calls = [("files", "list_allowed_directories", {}), ("demo", "get-env", {})]
        calls += [("files", "create_directory", {"path": "allowed" if station is stations[0] else "other"})]
        calls = [(station.name(server, tool), arguments) for server, tool, arguments in calls]
        return station.converse(calls, lambda number: number <= len(calls) and in_step.wait())

    try:
        with ThreadPoolExecutor() as pool:
            conversations = list(pool.map(converse, stations))
    finally:
        stations[0].kota("stop")

    assert conversations[0].resident == conversations[1].resident
    for station, conversation in zip(stations, conversations, strict=True):
        assert set(re.findall(r"/of_\d", text_of(conversation.results[0]))) == {f"/{station.project.name}"}
        assert variables_in(conversation.results[1])["SHELL_SETTING"] == station.variables["SHELL_SETTING"]
    assert [effects(station) for station in stations] == [{"allowed"}, set()]
    assert [(station.project / "other").exists() for station in stations] == [False, True]
    sessions = conversations[0].status["sessions"]
    assert sorted(each["folder"] for each in sessions) == [str(station.project) for station in stations]
    first, second = ({pid for run in each["runs"] for pid in run["pids"]} for each in sessions)
    assert first and second and not first & second
