"""`kota restart`, the key `watch`, and `kota logs --frames`."""

import json
import subprocess

import pytest
from plugins.resident.visiting import client_in, pid_of
from support.edited_server import EditedServer
from support.processes import KOTA, Process, Serving, eventually, is_running, run_kota
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()

CHANGED = "notifications/tools/list_changed"


@pytest.fixture
def edited(tmp_path):
    return EditedServer(tmp_path / "server")


def slow_call(client, name):
    call = client.begin("tools/call", name=name, arguments={"seconds": 0.1, "steps": 15}, _meta={"progressToken": 1})
    eventually(lambda: client.notifications("notifications/progress"))
    return call


def test_a_restart_reaches_every_session_and_lets_calls_finish(kota_home, tmp_path, edited, version):
    write_config(kota_home, {"up": edited.entry(), "other": scripted()})
    with (
        client_in(tmp_path / "a", "--server", "up", version=version) as busy,
        client_in(tmp_path / "b", version=version) as idle,
        Serving() as server,
    ):
        remote = server.client(version=version)
        clients = [each.listen() for each in (busy, idle, remote)]
        idle.tools()
        before, other, call = [pid_of(busy, ""), pid_of(remote)], pid_of(remote, "other__"), slow_call(busy, "wait")
        for each in clients:
            each.heard.clear()
        edited.write("fresh")
        assert "Restarted up" in run_kota("restart", "up").stdout
        assert not call.result(60)["result"].get("isError")
        eventually(lambda: all(each.notifications(CHANGED) for each in clients))
        assert ["fresh" in busy.tools(), "up__fresh" in idle.tools(), "up__fresh" in remote.tools()] == [True] * 3
        assert (any(map(is_running, before)), pid_of(remote, "other__")) == (False, other)

        edited.code.write_text("{ broken")
        failed = run_kota("restart", "up", check=False)
        assert (failed.returncode, "JSONDecodeError" in failed.stderr) == (1, True)
        edited.write("mended")
        run_kota("restart", "up")
        assert busy.value("mended") == {}


def test_a_restart_with_no_session_renews_what_the_next_one_is_shown(kota_home, tmp_path, edited):
    write_config(kota_home, {"up": edited.entry()})
    with client_in(tmp_path, "--server", "up") as client:
        client.tools()
    edited.write("fresh")
    run_kota("restart", "up")
    with client_in(tmp_path, "--server", "up") as client:
        assert "fresh" in client.tools()
    assert "Did you mean up?" in run_kota("restart", "upp", check=False).stderr


def test_an_edit_of_a_watched_file_restarts_the_server_once_its_calls_are_done(kota_home, edited):
    write_config(kota_home, {"up": edited.entry(watch=["src", "!**/*.log"])})
    with client_in(edited.folder, "--server", "up") as client:
        first, call = pid_of(client, ""), slow_call(client, "wait")
        edited.write("fresh")
        assert not call.result(60)["result"].get("isError")
        eventually(lambda: client.notifications(CHANGED) and "fresh" in client.tools())
        assert not is_running(first)
        (edited.folder / "src/own.log").write_text("ignored")
        edited.code.write_text("{ broken")
        eventually(lambda: "exited with code 1" in client.stderr)
        edited.write("mended")
        eventually(lambda: "mended" in client.tools())
    assert "own.log" not in run_kota("logs", "up").stdout
    edited.write("while_away")
    with client_in(edited.folder, "--server", "up") as client:
        assert "while_away" in client.tools()


def test_frames_are_shown_in_both_directions_masked_and_only_while_they_are_read(kota_home, tmp_path):
    write_config(kota_home, {"up": scripted({"env": {"SHOP_TOKEN": "made-up-shop-token"}}), "other": scripted()})
    with client_in(tmp_path) as client:
        client.call("up__echo", said="before")
        with Process([KOTA, "logs", "up", "--follow", "--frames", "--json"], stdout=subprocess.PIPE) as following:
            eventually(lambda: "Following" in following.stderr)
            client.call("other__echo", said="elsewhere")
            client.call("up__ask", said="made-up-shop-token")
            lines = (json.loads(line) for line in following.process.stdout)
            frames = [next(each for each in lines if "message" in each) for _ in range(4)]
            client.call("up__tell", level="error", text="a line of its log")
            assert "a line of its log" in next(each["log"] for each in lines if "log" in each)
        client.call("up__echo", said="afterwards")
    assert [(each["direction"], each["message"].get("method")) for each in frames] == [
        ("sent", "tools/call"),
        ("received", "elicitation/create"),
        ("sent", None),
        ("received", None),
    ]
    assert frames[0]["message"]["params"]["arguments"] == {"said": "***"}
    assert [path.name for path in (kota_home / "logs/servers").iterdir() if "frames" in path.name] == []
