import json
import re
import subprocess
import sys

import pytest
from support.processes import KOTA, Process, StdioClient, eventually, fetch, run_kota
from support.servers import sdk_server, write_config

pytestmark = pytest.mark.plugins()

BROWSER = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"


@pytest.fixture
def server(kota_home):
    with sdk_server("streamable-http", None, "oauth") as server:
        write_config(kota_home, toolboxes={"team": {"mcpServers": {"docs": {"url": f"{server.url}/mcp"}}}})
        yield server


def status():
    return json.loads(run_kota("auth", "status", "--json").stdout)["logins"]


def test_tokens_refresh_survive_a_restart_and_stay_private(server, kota_home, tmp_path, version):
    (browser := tmp_path / "browser.py").write_text(BROWSER)
    with StdioClient(version=version) as client:
        assert "Run `kota auth team/docs`" in client.error("team__docs__add", a=1, b=2)
        run_kota("auth", "docs", env={"BROWSER": f"{sys.executable} {browser} %s"})
        assert client.value("team__docs__expire") == 1
        assert client.value("team__docs__expire") == 2
    assert {"name": "team/docs", "status": "signed in"} in status()
    with StdioClient(version=version) as client:
        assert client.value("team__docs__expire", refresh_too=True) >= 3
        assert "kota auth" in client.error("team__docs__add", a=1, b=2)
        assert not re.search("(access|refresh)-[0-9a-f]", client.stderr + run_kota("logs", "docs").stdout)
    secrets = list(kota_home.glob("credentials/*.secret"))
    assert secrets and not any(path.stat().st_mode & 0o077 for path in [*secrets, secrets[0].parent])
    run_kota("auth", "logout", "docs")
    assert {"name": "team/docs", "status": "not signed in"} in status()


@pytest.mark.parametrize("tampered", [False, True])
def test_signing_in_by_pasting_the_address(server, tampered):
    with Process([KOTA, "auth", "docs", "--paste"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as command:
        url = eventually(lambda: re.search(r"(http\S+)\n", command.stderr))[1]
        address = fetch(url)[1]["Location"]
        command.process.communicate((address.replace("state=", "state=x") if tampered else address).encode() + b"\n")
        assert command.process.returncode == tampered and "Traceback" not in command.stderr
    assert run_kota("call", "team__docs__add", '{"a": 1, "b": 2}', check=False).returncode == tampered


def test_damaged_records_count_as_signed_out_and_signing_in_mends_them(server, kota_home, tmp_path):
    (browser := tmp_path / "browser.py").write_text(BROWSER)
    with_browser = {"BROWSER": f"{sys.executable} {browser} %s"}
    run_kota("auth", "docs", env=with_browser)
    for path in kota_home.glob("credentials/*.secret"):
        path.write_bytes(b'{"a\xff')
    assert {"name": "team/docs", "status": "not signed in"} in status()
    assert "kota auth team/docs" in run_kota("call", "team__docs__add", "a=1", "b=2", check=False).stderr
    run_kota("auth", "docs", env=with_browser)
    assert run_kota("call", "team__docs__add", "a=1", "b=2").stdout == "3\n"
