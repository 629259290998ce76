"""The main job on Windows Python, under Wine. `nox -s windows` runs this."""

import contextlib
import json
import socket

import pytest
from support import wine
from support.processes import STATELESS, StdioClient, eventually
from support.servers import HERE, need, write_config
from support.wine import windows_path

from kota_resident._stub.link import framed

pytestmark = [pytest.mark.windows, pytest.mark.timeout(300)]

DECLINED = {"action": "decline"}
DATABASE = "postgres://me:secret@db.example/app?sslmode=require&application_name=kota"
# Without a %, since the cmd.exe of Wine expands what a variable or an argument has given it.
AWKWARD = [
    DATABASE,
    "a|b<c>d^e",
    "wow!",
    "two words",
    "",
    "C:\\my folder\\",
    '{"a": "b&c"}',
    "(x),y;z=1",
]


@pytest.fixture(scope="module", autouse=True)
def _installed(tmp_path_factory):
    wine.install(tmp_path_factory.mktemp("build"))


@pytest.fixture
def variables(kota_home, tmp_path):
    yield (own := {**wine.VARIABLES, "KOTA_HOME": windows_path(kota_home), "CLAUDE_CONFIG_DIR": windows_path(tmp_path)})
    if list(kota_home.glob("resident/*.sock")):
        kota(own, "stop")


class WindowsClient(StdioClient):
    def __init__(self, *arguments, variables, command=(wine.KOTA, "stdio"), folder=None, **options):
        # Python under Wine refuses a file as its stderr.
        piped = ["bash", "-c", 'exec "$@" 2> >(cat >&2)', "-", need("wine"), *command]
        if folder:
            folder.mkdir()
            piped = ["env", "--chdir", folder, *piped]
        super().__init__(*arguments, command=piped, env=variables, **options)

    def close(self):
        self.process.stdin.close()
        self.process.wait(30)


def program(**ways):
    return {
        "command": "python",
        "args": ["-I", "-S", "-X", "utf8", windows_path(HERE / "upstream.py"), json.dumps(ways)],
    }


def batch_file(tmp_path, *arguments, **ways):
    (folder := tmp_path / "my tools").mkdir()
    (folder / "server.cmd").write_text(f'@echo off\r\npython -I -S "{windows_path(HERE / "upstream.py")}" %*\r\n')
    return {"command": windows_path(folder / "server.cmd"), "args": [json.dumps(ways), *arguments]}


def kota(variables, *words):
    """What a command prints, less its warnings."""
    output = wine.run(wine.KOTA, "--json", *words, env=variables)
    return json.loads(output[output.index("{") :])


def kill(pid):
    wine.run("taskkill", "/F", "/PID", str(pid))


def running():
    """The Windows ids of all processes."""
    listed = wine.run("wmic", "process", "get", "processid")
    return {int(word) for word in listed.replace("\0", "").split() if word.isdecimal()}


def test_a_server_answers_asks_and_is_restarted_after_a_crash(kota_home, variables, version):
    write_config(kota_home, {"up": program()})
    answers = {"elicitation/create": lambda _: DECLINED}
    with WindowsClient(variables=variables, version=version, answers=answers) as client:
        assert client.value("up__echo", text="café\r\n") == {"text": "café\r\n"}
        assert client.value("up__ask") == DECLINED
        assert "exited with code 3" in client.error("up__die")
        assert client.value("up__facts")["cwd"].startswith("Z:\\")
        assert kota(variables, "status")["resident"]


def test_arguments_reach_a_batch_file_as_text(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": batch_file(tmp_path, *AWKWARD)})
    with WindowsClient(variables=variables) as client:
        assert client.value("up__facts")["argv"][2:] == AWKWARD


def test_a_line_break_is_refused_before_a_batch_file_could_run_what_follows(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": batch_file(tmp_path, "one\ntwo")})
    with WindowsClient(variables=variables) as client:
        assert "args[1]: a batch file cannot be given a line break" in client.error("up__facts")


def test_a_database_url_reaches_a_server_behind_npx(kota_home, tmp_path, variables):
    # The launcher that npm writes for a package does not run under Wine. So npx is to find `node` in the project.
    (tmp_path / "node_modules/.bin").mkdir(parents=True)
    (tmp_path / "node_modules/.bin/node").touch()
    (tmp_path / "package.json").write_text("{}")
    env = {"npm_config_cache": windows_path(tmp_path / "cache"), "npm_config_update_notifier": "false"}
    url = DATABASE.replace("me:secret@", "")  # a password would come back masked
    arguments = ["--offline", "node", windows_path(HERE / "arguments_server.js"), url]
    entry = {"command": "npx", "args": arguments, "env": env, "cwd": windows_path(tmp_path)}
    write_config(kota_home, {"up": entry})
    with WindowsClient(variables=variables) as client:
        assert client.value("up__arguments") == [url]


@pytest.mark.parametrize("ending", ["killed", "stopped"])
@pytest.mark.parametrize("resident", ["1", "0"], ids=["resident", "alone"])
def test_no_descendant_outlives_its_session(kota_home, tmp_path, variables, ending, resident):
    write_config(kota_home, {"up": batch_file(tmp_path, clingy=True)})
    # Not through kota.exe, whose launcher has a job object of its own.
    main = "from importlib.metadata import entry_points as e; e(group='console_scripts')['kota'].load()()"
    variables |= {"KOTA_RESIDENT": resident, "KOTA_RESIDENT_LINGER": "300"}
    with WindowsClient(variables=variables, command=(wine.PYTHON, "-c", main, "stdio")) as client:
        descendants = set(client.value("up__facts")["pids"])
        assert len(descendants) == 3 and descendants <= running()
        status = kota(variables, "status")
        assert bool(status["resident"]) == (resident == "1")
        if ending == "killed":
            kill(status["sessions"][0]["pids"][0] if status["resident"] else status["gateways"][0]["pid"])
    eventually(lambda: not descendants & running())


def test_two_sessions_in_one_resident_have_their_own_variables_and_folders(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": program() | {"env": {"WHO": "${WHO}"}}})
    with (
        WindowsClient(variables=variables | {"WHO": "ann"}, folder=tmp_path / "ann") as ann,
        WindowsClient(variables=variables | {"WHO": "bob"}, folder=tmp_path / "bob", version=STATELESS) as bob,
    ):
        facts = {"ann": ann.value("up__facts"), "bob": bob.value("up__facts")}
        for name, each in facts.items():
            assert (each["env"]["WHO"], each["cwd"]) == (name, windows_path(tmp_path / name))
        status = kota(variables, "status")
        assert [each["gateway"] for each in status["sessions"]] == [status["resident"]["pid"]] * 2
        runs = {each["folder"]: each["runs"][0]["pids"] for each in status["sessions"]}
        assert runs == {each["cwd"]: each["pids"] for each in facts.values()}
        assert windows_path(tmp_path / "ann") in wine.run(wine.KOTA, "status", env=variables)
        ann.close()
        eventually(lambda: facts["ann"]["pids"][0] not in running())
        assert bob.value("up__facts")["pids"] == facts["bob"]["pids"]
    eventually(lambda: status["resident"]["pid"] not in running())


def test_large_messages_and_many_at_once_pass_the_relay(kota_home, variables):
    write_config(kota_home, {"up": program(forgetful=True)})
    with WindowsClient(variables=variables) as client:
        texts = [str(number) * (3_000_000 if number % 50 == 0 else 10) for number in range(101)]
        calls = [client.begin("tools/call", name="up__echo", arguments={"text": text}) for text in texts]
        assert [json.loads(each.result(90)["result"]["content"][0]["text"])["text"] for each in calls] == texts


def test_sessions_go_on_when_the_resident_is_killed_with_a_call_in_flight(kota_home, tmp_path, variables, version):
    write_config(kota_home, {"up": program(ledger=windows_path(ledger := tmp_path / "ledger"))})
    options = {"variables": variables, "version": version, "answers": {"elicitation/create": lambda _: DECLINED}}
    with WindowsClient(**options) as busy, WindowsClient(**options, folder=tmp_path / "other") as idle:
        for name in ("first", "second"):
            (server,) = busy.value("up__facts", mine="facts")["pids"]
            call = busy.begin("tools/call", name="up__wait", arguments={"seconds": 200, "mine": name})
            eventually(lambda name=name: name in ledger.read_text())
            kill(killed := kota(variables, "status")["resident"]["pid"])
            assert "may have run" in call.result(90)["error"]["message"]
            assert [each.value("up__ask", mine="ask") for each in (busy, idle)] == [DECLINED] * 2
            assert not {killed, server} & running()
            assert ledger.read_text().count(name) == 1
        status = kota(variables, "status")
        assert [each["gateway"] for each in status["sessions"]] == [status["resident"]["pid"]] * 2
        assert busy.unmatched.empty() and idle.unmatched.empty()


def test_a_shared_instance_outlives_the_session_that_started_it(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": program() | {"instances": "one"}})
    with WindowsClient(variables=variables) as first:
        pids = first.value("up__facts")["pids"]
        with WindowsClient(variables=variables, folder=tmp_path / "other") as second:
            assert second.value("up__facts")["pids"] == pids
            first.close()
            assert second.value("up__facts")["pids"] == pids
    eventually(lambda: not set(pids) & running(), 40)


def test_stubs_that_start_at_once_get_one_resident(kota_home, variables):
    write_config(kota_home, {"up": program()})
    with contextlib.ExitStack() as stack:
        for client in [WindowsClient(variables=variables) for _ in range(4)]:
            stack.enter_context(client)
        assert [each["is_resident"] for each in kota(variables, "status")["gateways"]] == [True]


def test_the_resident_serves_one_shell_command_after_another(kota_home, variables):
    write_config(kota_home, {"up": program()})
    first, second = (kota(variables, "call", "--shared", "up__facts") for _ in range(2))
    assert json.loads(first["content"][0]["text"])["pids"] == json.loads(second["content"][0]["text"])["pids"]


def test_stop_lets_a_call_finish_and_ends_the_resident_with_its_sessions(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": program(ledger=windows_path(ledger := tmp_path / "ledger"))})
    with WindowsClient(variables=variables | {"KOTA_RESIDENT_LINGER": "300"}) as client:
        call = client.begin("tools/call", name="up__wait", arguments={"seconds": 6, "mine": "slow"})
        eventually(ledger.exists)
        (stopped,) = kota(variables, "stop")["stopped"]
        assert stopped["sessions"] == 1 and not call.result(30)["result"].get("isError")
        assert client.process.wait(30) == 0
    eventually(lambda: stopped["pid"] not in running())
    assert kota(variables, "status")["resident"] is None


def test_a_wrong_knock_gets_nothing(kota_home, variables):
    write_config(kota_home, {"up": program()})
    with WindowsClient(variables=variables) as client:
        (door,) = kota_home.glob("resident/*.sock")
        port, knock, answer = door.read_bytes().split()

        def reply_to(words):
            with socket.create_connection(("127.0.0.1", int(port)), 30) as visitor:
                visitor.sendall(words)
                with contextlib.suppress(ConnectionResetError):
                    return visitor.recv(100)
            return b""

        for wrong in (b"", knock[:-1], answer, b"0" * len(knock) + framed(("stop",)), framed(("stop",))):
            assert reply_to(wrong) == b""
        assert reply_to(knock) == answer
        assert client.value("up__echo", n=1) == {"n": 1}
        assert kota(variables, "status")["resident"]["pid"] == int(door.name.partition("-")[0])


def test_the_port_of_a_resident_that_was_killed_may_be_anothers(kota_home, variables):
    write_config(kota_home, {"up": program()})
    with WindowsClient(variables=variables | {"KOTA_RESIDENT_LINGER": "300"}):
        (door,) = kota_home.glob("resident/*.sock")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        kill(kota(variables, "status")["resident"]["pid"])
        door.write_bytes(b" ".join([b"%d" % silent.getsockname()[1], *door.read_bytes().split()[1:]]))
        with WindowsClient(variables=variables):
            assert kota(variables, "status")["resident"]
        assert not door.exists()


def test_more_sockets_are_heard_than_one_select_takes():
    script = """if True:
        import asyncio, socket
        from kota_resident._polling import new_poller

        async def main():
            pairs, heard = [socket.socketpair() for _ in range(600)], asyncio.Queue()
            for ours, theirs in pairs:
                ours.setblocking(False)
                new_poller().add_reader(ours.fileno(), lambda ours=ours: heard.put_nowait(ours.recv(1)))
            for ours, theirs in pairs:
                theirs.send(b"!")
            print(len([await asyncio.wait_for(heard.get(), 30) for _ in pairs]))

        asyncio.run(main())
    """
    assert wine.run(wine.PYTHON, "-c", script).strip() == "600"


def test_setup_puts_kota_under_a_client_and_is_undone(tmp_path, variables):
    original = (
        json.dumps({"mcpServers": {"up": batch_file(tmp_path, DATABASE)}}, indent=2).replace("\n", "\r\n").encode()
    )
    (file := tmp_path / ".claude.json").write_bytes(original)
    wine.run(wine.KOTA, "setup", "--client", "claude-code", "--yes", env=variables)
    entry = json.loads(file.read_bytes())["mcpServers"]["up"]
    assert entry["command"].lower().endswith("kota.exe")
    with WindowsClient(variables=variables, command=(entry["command"], *entry["args"])) as client:
        assert client.value("facts")["argv"][2:] == [DATABASE]
    wine.run(wine.KOTA, "setup", "--undo", "--yes", env=variables)
    assert file.read_bytes() == original
