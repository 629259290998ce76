"""Who can reach the resident, and what a client does that cannot."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from plugins.resident.visiting import pid_of
from support.processes import KOTA, StdioClient, eventually, resident_pid, status
from support.servers import need, scripted, write_config

from kota_resident._stub.link import Link

pytestmark = [pytest.mark.plugins(), pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

NOBODY = 65534
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can be another user")


@pytest.fixture(autouse=True)
def _one_server(kota_home):
    write_config(kota_home, {"up": scripted()})


def test_its_folder_is_closed_to_others_whatever_it_was(kota_home):
    (kota_home / "resident").mkdir()
    (kota_home / "resident").chmod(0o777)
    with StdioClient():
        private = [kota_home / "resident", *kota_home.glob("resident/*.sock"), kota_home / "logs/resident.log"]
        assert [path.stat().st_mode & 0o077 for path in private] == [0, 0, 0]


@as_root
def test_another_user_gets_nothing_though_the_folder_is_open(monkeypatch):
    with tempfile.TemporaryDirectory() as home:
        monkeypatch.setenv("KOTA_HOME", home)
        with StdioClient() as client, socket.socket(socket.AF_UNIX) as stranger:
            (path,) = Path(home).glob("resident/*.sock")
            for each in (Path(home), path.parent, path):
                each.chmod(0o777)
            os.seteuid(NOBODY)
            try:
                stranger.connect(str(path))
            finally:
                os.seteuid(0)
            stranger.settimeout(20)
            assert Link(stranger).receive() is None
            assert client.tools()


@as_root
def test_a_folder_of_another_users_is_not_trusted(kota_home):
    (kota_home / "resident").mkdir()
    os.chown(kota_home / "resident", NOBODY, NOBODY)
    with StdioClient() as client:
        assert client.value("up__echo", a=1) == {"a": 1}
        assert "is another user's" in client.stderr
    assert not list(kota_home.glob("resident/*"))


@pytest.mark.slow
@pytest.mark.parametrize("may_write", [False, True])
def test_a_confined_client_stays_confined_and_loses_nothing(kota_home, may_write):
    binds = ["--bind", kota_home, kota_home] * may_write
    jail = (need("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", *binds, "--unshare-net", KOTA, "stdio")
    write_config(kota_home, {"up": scripted({"instances": "one"})})
    with StdioClient() as free, StdioClient(command=jail) as confined:
        networks = [os.readlink(f"/proc/{pid_of(each)}/ns/net") for each in (free, confined)]
        assert os.readlink("/proc/self/ns/net") == networks[0] != networks[1]
        assert ("a gateway of its own" in confined.stderr) != may_write
        eventually(lambda: len(status()["gateways"]) == 1 + may_write)
        confined.process.stdin.close()


@pytest.mark.slow
def test_a_confined_program_that_picks_the_socket_itself_gets_no_session(kota_home):
    program = (
        "import sys; from kota_resident._stub.address import connect\n"
        "link = connect(*sys.argv[1:])\n"
        "link.send(('session', {'environ': {}, 'is_resumed': False})); print(link.receive()[0])"
    )
    with StdioClient():
        assert resident_pid()
        (path,) = kota_home.glob("resident/*.sock")
        command = [sys.executable, "-c", program, path.parent, path.name]
        jail = [need("bwrap"), "--ro-bind", "/", "/", "--unshare-net"]
        assert [subprocess.check_output([*each, *command], text=True) for each in ([], jail)] == [
            "welcome\n",
            "alone\n",
        ]
