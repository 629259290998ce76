"""`kota ui` has the resident serve the console."""

import contextlib
import json
import os
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from support.fake_services.remote_server import RemoteServer
from support.processes import KOTA, Process, Serving, StdioClient, eventually, fetch, run_kota, status
from support.servers import free_port, is_listening, scripted, write_config
from system.team.access_table import new_token


@pytest.fixture(autouse=True)
def _servers(kota_home):
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    write_config(kota_home, {"shared": scripted({"instances": "one"}), "own": scripted(label="own")})


class Tab:
    def __init__(self, link):
        self.url, _, self.key = link.strip().partition("#code=")
        self.port = urlsplit(self.url).port
        self.key = self.ask("sign_in")["key"]

    def post(self, action, **given):
        return fetch(f"{self.url}/owner/{action}", "POST", json.dumps(given), {"x-kota-console": self.key})

    def ask(self, action, **given):
        return json.loads(self.post(action, **given)[2])

    def facts(self, server):
        return json.loads(self.ask("call", name=f"{server}__facts", arguments={})["result"]["content"][0]["text"])


@contextlib.contextmanager
def console(*flags, env=None):
    with Process([KOTA, "ui", "--no-browser", *flags], env, stdout=subprocess.PIPE) as command:
        yield command.process, Tab(command.process.stdout.readline().decode())


def test_it_shows_and_reaches_the_sessions_servers_and_leaves_them_when_it_ends():
    with StdioClient("--server", "shared") as one, StdioClient("--server", "own") as other:
        shared, own = one.value("facts")["pids"], other.value("facts")["pids"]
        with console() as (command, tab):
            rows = lambda: [(row["state"], row["tools"]) for row in tab.ask("overview")["servers"]]  # noqa: E731
            eventually(lambda: rows() == [("running", 12)] * 2)
            assert tab.facts("shared")["pids"] == shared
            assert tab.facts("own")["pids"] != own
            eventually(lambda: len(tab.ask("history", before=0, filters={})["records"]) == 4)
            assert [each["endpoint"] for each in status()["gateways"]] == ["stdio"]
        assert command.returncode == 0
        assert not is_listening(tab.port)
        assert [each.value("facts")["pids"] for each in (one, other)] == [shared, own]
        with console("--port", str(tab.port)) as (_, later):
            assert (later.post("overview")[0], tab.post("overview")[0]) == (200, 401)


def test_its_servers_get_the_folder_of_the_command(tmp_path, monkeypatch):
    with StdioClient():
        (folder := tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(folder)
        with console() as (_, tab):
            assert tab.facts("own")["cwd"] == str(folder)


def test_no_token_opens_its_port():
    headers = {"authorization": f"Bearer {new_token('admin', '--admin')}"}
    with console() as (_, tab):
        for path in ("/mcp", "/status", "/ui/admin/overview", "/ui/user/accounts"):
            assert fetch(tab.url.removesuffix("/ui") + path, "POST", "{}", headers)[0] == 401
        assert fetch(tab.url, headers={"host": "other.example"})[0] == 403


def test_it_is_back_on_its_port_after_the_resident_was_killed_and_closes_with_a_killed_command():
    with StdioClient(), console() as (command, tab):
        killed = eventually(lambda: status()["resident"])["pid"]
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: (status()["resident"] or {"pid": killed})["pid"] != killed and is_listening(tab.port))
        eventually(lambda: tab.post("overview")[0] == 200)
        again = Tab(run_kota("ui", "--no-browser").stdout)
        assert (again.port, again.facts("own")["label"]) == (tab.port, "own")
        command.kill()
        eventually(lambda: not is_listening(tab.port))


def test_kota_serve_is_preferred_and_a_taken_port_is_refused():
    with console() as (_, tab), Serving() as server:
        assert run_kota("ui", "--no-browser").stdout.startswith(f"{server.url}/ui#")
        assert "Cannot listen" in run_kota("ui", "--port", str(tab.port), check=False).stderr


def test_without_a_resident_it_serves_by_itself():
    with console("--port", str(port := free_port()), env={"KOTA_RESIDENT": "0"}) as (command, tab):
        assert (tab.port, tab.facts("own")["label"]) == (port, "own")
        assert eventually(lambda: status()["gateways"])[0]["pid"] == command.pid


def test_a_server_is_no_longer_failed_after_a_sign_in(kota_home):
    with RemoteServer(guarded=True) as remote:
        write_config(kota_home, {"far": {"url": remote.url}})
        with console() as (_, tab), StdioClient() as client:
            row = lambda: tab.ask("overview")["servers"][0]  # noqa: E731
            client.tools()
            eventually(lambda: "kota auth" in (row()["last_error"] or ""))
            remote.sign_in("far")
            eventually(lambda: row()["last_error"] is None)
            assert client.value("far__who") == "me"
