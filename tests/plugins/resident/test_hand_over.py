"""What a session keeps though one process serves them all, and when that process starts and ends."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from plugins.resident.visiting import client_in, pid_of, waiting_call
from support.packages import install_plugin
from support.processes import KOTA, StdioClient, eventually, is_running, resident_pid, run_kota, status
from support.servers import scripted, write_config

pytestmark = [pytest.mark.plugins("memory"), pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
# A client of its own, which starts its arguments as a child.
CLIENT = (sys.executable, "-S", "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))", KOTA, "stdio")


@pytest.fixture(autouse=True)
def _one_server(kota_home):
    write_config(kota_home, {"up": scripted(), "other": scripted()})


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.fresh
def test_a_server_is_its_stubs_child_and_the_resident_keeps_nothing_of_its_starter(tmp_path):
    limited = ("sh", "-c", 'ulimit -n 321; exec 7</dev/zero nice -n 3 "$@"', "sh", KOTA, "stdio")
    with (
        client_in(tmp_path / "ann", "--server", "up", env={"ANNS": "her own", "LANG": "de_DE.UTF-8"}) as ann,
        client_in(tmp_path / "bob", "--server", "up", env={"LANG": "C.UTF-8"}, command=limited) as bob,
    ):
        anns, bobs = ann.value("facts"), bob.value("facts")
        assert (anns["cwd"], anns["env"]["LANG"], anns["env"]["ANNS"]) == (
            str(tmp_path / "ann"),
            "de_DE.UTF-8",
            "her own",
        )
        assert (bobs["cwd"], bobs["env"]["LANG"], bobs["env"].get("ANNS")) == (str(tmp_path / "bob"), "C.UTF-8", None)
        assert parent_of(server := bobs["pids"][0]) == bob.process.pid
        assert " 321 " in Path(f"/proc/{server}/limits").read_text()
        assert os.getpriority(os.PRIO_PROCESS, server) == min(19, os.getpriority(os.PRIO_PROCESS, 0) + 3)
        (resident,) = (each["pid"] for each in status()["gateways"])
        assert os.readlink(f"/proc/{resident}/cwd") == "/"
        assert not {b"ANNS", b"LANG"} & {
            e.partition(b"=")[0] for e in Path(f"/proc/{resident}/environ").read_bytes().split(b"\0")
        }
        assert parent_of(resident) not in (ann.process.pid, os.getpid())
        assert os.getsid(resident) != os.getsid(ann.process.pid)


@pytest.mark.fresh
def test_a_stub_imports_next_to_nothing():
    def imported(*command):
        env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        done = subprocess.run(command, env=env, input=PING, capture_output=True, text=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    with StdioClient():
        stub = imported(sys.executable, "-c", "from kota_resident._stub import main; main()", "stdio")
    more = stub - imported(sys.executable, "-c", "")
    assert "kota_resident._stub.session" in more
    assert {name for name in more if not name.startswith("kota_resident")} <= {"__future__", "_socket", "errno"}


def test_status_shows_each_clients_entries_as_one_session(tmp_path):
    with (
        client_in(tmp_path / "shop", "--server", "up") as up,
        client_in(tmp_path / "elsewhere", "--server", "other"),  # an entry with a cwd of its own
        client_in(tmp_path / "blog", "--server", "up"),  # the same entry again, for another project
        client_in(tmp_path / "shop", "--server", "up", command=CLIENT) as apart,
    ):
        server = pid_of(up, "")
        sessions = eventually(lambda: [s for s in [status()["sessions"]] if len(s) == 3 and s[0]["runs"][1]["pids"]])[0]
        assert [(each["client"], Path(each["folder"]).name, each["servers"], each["marks"]) for each in sessions] == [
            ("test", "shop", ["other", "up"], []),
            ("test", "blog", ["up"], []),
            ("test", "shop", ["up"], []),
        ]
        assert {"name": "up", "state": "running", "pids": [server]}.items() <= sessions[0]["runs"][1].items()
        assert sessions[0]["memory"] > sessions[0]["runs"][1]["memory"] > 1 << 20
        said = run_kota("status").stdout
        assert f"Resident gateway {resident_pid()}" in said
        assert ", up (running)" in said
        apart.process.stdin.close()
        eventually(lambda: len(status()["sessions"]) == 2)


def test_two_stubs_that_race_get_one_resident(site):
    install_plugin(site, "counted", "import time; time.sleep(0.3)")
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        clients = list(pool.map(stack.enter_context, [StdioClient() for _ in range(6)]))
        assert [each.value("up__echo", a=1) for each in clients] == [{"a": 1}] * 6
    assert (site / "imported").read_text() == "counted "


@pytest.mark.slow
@pytest.mark.parametrize("how", ["end of input", "SIGTERM", "SIGKILL"])
def test_a_sessions_servers_end_with_it_and_no_others(kota_home, how):
    write_config(kota_home, {"up": scripted(clingy=True)})
    with StdioClient() as staying, StdioClient() as leaving:
        kept, pids = pid_of(staying), leaving.value("up__facts")["pids"]
        leaving.process.stdin.close() if how == "end of input" else leaving.process.send_signal(getattr(signal, how))
        assert leaving.process.wait(10) == (-9 if how == "SIGKILL" else 0)
        eventually(lambda: not any(map(is_running, pids)), 20 if how == "SIGKILL" else 1)
        assert pid_of(staying) == kept


@pytest.mark.slow
@pytest.mark.parametrize("resident", ["1", "0"])
@pytest.mark.parametrize(("key", "ends"), [({}, False), ({"endDetached": True}, True)])
def test_under_server_a_process_that_was_detached_stays(kota_home, resident, key, ends):
    write_config(kota_home, {"up": scripted(key, clingy=True)})
    with StdioClient("--server", "up", env={"KOTA_RESIDENT": resident}) as client:
        *own, detached = client.value("facts")["pids"]
    eventually(lambda: not any(map(is_running, [*own, *[detached] * ends])))
    if not ends:
        assert is_running(detached)
        os.kill(detached, signal.SIGKILL)


@pytest.mark.parametrize("resident", ["0", "1"])
def test_an_interrupt_ends_a_session_that_a_shell_started_in_the_background(monkeypatch, resident):
    monkeypatch.setenv("KOTA_RESIDENT", resident)
    with StdioClient(command=("sh", "-c", 'trap "" INT; exec "$@"', "sh", KOTA, "stdio")) as client:
        server = pid_of(client)
        client.process.send_signal(signal.SIGINT)
        eventually(lambda: client.process.poll() is not None and not is_running(server))


def test_it_outlives_its_last_session_for_as_long_as_it_is_told(monkeypatch):
    monkeypatch.setenv("KOTA_RESIDENT_LINGER", "3")
    with StdioClient():
        first = resident_pid()
    with StdioClient():
        assert resident_pid() == first
    eventually(lambda: not is_running(first))


@pytest.mark.parametrize("has_a_session", [False, True])
def test_by_default_it_stays_until_its_home_is_gone(kota_home, monkeypatch, has_a_session):
    monkeypatch.delenv("KOTA_RESIDENT_LINGER")
    with StdioClient() as client:
        server, resident = pid_of(client), resident_pid()
        if not has_a_session:
            client.close()
            time.sleep(0.6)
        assert is_running(resident)
        kota_home.rename(kota_home.with_name("old"))
        eventually(lambda: not is_running(resident) and not is_running(server))
        assert client.process.wait(10) == has_a_session
    assert not kota_home.exists()


def test_a_home_that_is_deleted_right_after_its_last_session_stays_so(kota_home, monkeypatch):
    monkeypatch.delenv("KOTA_RESIDENT_LINGER")
    with StdioClient() as client:
        resident = resident_pid()
        time.sleep(0.3)
        client.close()
        kota_home.rename(kota_home.with_name("old"))
    eventually(lambda: not is_running(resident))
    assert not kota_home.exists()


@pytest.mark.plugins("memory", "audit")
def test_nothing_is_written_to_the_home_once_the_last_session_has_ended(kota_home, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in kota_home.rglob("*") if path.is_file()}

    monkeypatch.delenv("KOTA_RESIDENT_LINGER")
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    with StdioClient() as client:
        pid_of(client), pid_of(client, "other__")
    at_the_end = files()
    time.sleep(0.8)
    assert files() == at_the_end
    assert run_kota("stop").returncode == 0


def test_stop_finishes_the_calls_and_ends_the_sessions():
    assert "No resident" in run_kota("stop").stdout
    with StdioClient() as busy, StdioClient() as idle, ThreadPoolExecutor() as pool:
        resident, server, call = resident_pid(), pid_of(busy), waiting_call(busy, seconds=2)
        stopping = pool.submit(run_kota, "stop", "--json")
        assert idle.process.wait(20) == 0
        assert "result" in call.result(20)
        assert json.loads(stopping.result().stdout) == {"stopped": [{"pid": resident, "sessions": 1}]}
        assert busy.process.wait(5) == 0
        eventually(lambda: not is_running(resident) and not is_running(server), 2)
    assert status() == {"resident": None, "sessions": [], "gateways": []}


@pytest.mark.parametrize("value", ["0", "false"])
def test_it_can_be_turned_off(kota_home, value):
    with StdioClient(env={"KOTA_RESIDENT": value}) as client:
        assert parent_of(pid_of(client)) == client.process.pid
        assert eventually(lambda: status()["sessions"])[0]["gateway"] == client.process.pid
        assert status()["resident"] is None
    assert not (kota_home / "resident").exists()


def test_a_long_home_path_and_a_stale_socket_are_no_obstacle(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_HOME", str(home := kota_home / ("deep " * 20) / ("é" * 60)))
    with StdioClient() as first:
        os.kill(first.process.pid, signal.SIGSTOP)  # so that it starts no successor
        os.kill(dead := resident_pid(), signal.SIGKILL)
        first.process.kill()
    (stale,) = home.glob("resident/*.sock")
    os.utime(stale, (0, 0))
    with StdioClient() as client:
        assert client.tools()
        assert resident_pid() != dead
        assert not stale.exists()
        assert "has ended" in run_kota("stop").stdout


def test_files_and_streams_that_do_not_block_are_served_as_pipes_are(tmp_path):
    ping = '{"jsonrpc":"2.0","id":%s,"method":"ping","params":{"text":"%s"}}'
    lines = ["nonsense", "", "[]", '{"id":[1],"method":"ping"}', ping % (7, "x" * (65 << 20)), ping % ('"é"', "")]
    (tmp_path / "in").write_text(text := "\r\n".join(lines))
    own, handed = (run_kota("stdio", stdin=text, env={"KOTA_RESIDENT": each}).stdout for each in "01")
    with open(tmp_path / "in") as requests, open(tmp_path / "out", "w") as answers:
        subprocess.run([KOTA, "stdio"], stdin=requests, stdout=answers, check=True)
    assert own == handed == (tmp_path / "out").read_text()
    assert "larger than 64 MiB" in own
    assert '"id":"é","result"' in own
    unblock = (
        "import os, sys; os.set_blocking(0, False); os.set_blocking(1, False); os.execv(sys.argv[1], sys.argv[1:])"
    )
    with StdioClient(command=(sys.executable, "-c", unblock, KOTA, "stdio")) as client:
        assert len(client.value("up__echo", text="x" * 1_000_000)["text"]) == 1_000_000


@pytest.mark.parametrize(
    "flags", [["--server", "nots"], ["--view", "none"], ["--server", "up", "--without", "up"], ["-x"]]
)
def test_a_wrong_command_line_is_refused_as_by_a_process_of_its_own(flags):
    with StdioClient() as other:
        own, handed = (run_kota("stdio", *flags, env={"KOTA_RESIDENT": each}, check=False) for each in "01")
        assert (handed.returncode, handed.stderr) == (own.returncode, own.stderr)
        assert own.returncode
        assert other.tools()


def test_a_sessions_log_and_secrets_stay_with_it(kota_home):
    write_config(kota_home, {"up": scripted({"env": {"MY_TOKEN": "${MY_TOKEN}"}})})
    with StdioClient(env={"MY_TOKEN": "anns-long-secret"}) as ann, StdioClient() as bob:
        ann.tools()
        assert "***" in ann.error("up__die", words="anns-long-secret")
        assert "MY_TOKEN is not set" in bob.error("up__echo")
        assert ("exited with code 3" in ann.stderr, "MY_TOKEN is not set" in ann.stderr) == (True, False)
        assert ("exited with code 3" in bob.stderr, "MY_TOKEN is not set" in bob.stderr) == (False, True)
        write_config(kota_home, {"new": scripted({"env": {"A": "${MY_TOKEN}"}}, broken=True)})
        ann.tools()
        eventually(lambda: "no licence key" in ann.stderr and "new.env.A: MY_TOKEN is not set" in bob.stderr)
        assert ("is not set" in ann.stderr, "no licence key" in bob.stderr) == (False, False)
        assert "anns-long-secret" not in ann.stderr + bob.stderr + (kota_home / "logs/resident.log").read_text()


READER = """
import os, subprocess

AT_IMPORT = os.environ.get("AT_IMPORT")

@hookimpl
def kota_register(bundle):
    at_register = bundle.gateway.environ.get("AT_REGISTER")

    def read():
        of_child = subprocess.check_output(["sh", "-c", "echo $LATE"], env=os.environ, text=True).strip()
        late = [os.getenv("LATE"), bundle.gateway.environ.get("LATE"), of_child]
        return {"early": [AT_IMPORT, at_register], "late": late, "pid": os.getpid()}

    bundle.add_tool(read)
"""


def test_a_plugin_reads_its_own_clients_variables_whenever_it_does(site):
    install_plugin(site, "reader", READER)
    given = [("a", "b", "1"), ("a", "b", "2"), ("a", "other", "3"), ("other", "b", "4"), ("a", "other", "5")]
    with contextlib.ExitStack() as stack:
        environs = (dict(zip(("AT_IMPORT", "AT_REGISTER", "LATE"), each, strict=True)) for each in given)
        clients = [stack.enter_context(StdioClient(env=env)) for env in environs]
        read = [client.value("reader_read") for client in clients]
    assert [(*each["early"], *set(each["late"])) for each in read] == given
    assert [[each["pid"] for each in read].index(each["pid"]) for each in read] == [0, 0, 2, 3, 2]


@pytest.mark.plugins("large_results")
def test_a_stored_result_is_for_its_own_session(kota_home, tmp_path):
    (kota_home / "kota.toml").write_text("[large_results]\nmax_tokens = 500")
    with client_in(tmp_path / "a") as maker, client_in(tmp_path / "b") as other:
        stored = maker.call("up__bulk", size=50_000)["_meta"]["kota/storedResult"]
        key = stored["id"] if isinstance(stored, dict) else stored
        assert maker.value("large_results_read", id=key)["total_characters"] == 50_000
        assert "no stored result" in other.error("large_results_read", id=key)


def test_what_a_plugins_own_thread_says_reaches_no_other_session(kota_home, site, tmp_path):
    source = """
    import logging, threading

    def say(words: str):
        for way in (print, logging.getLogger("kota.talker").warning):
            (thread := threading.Thread(target=way, args=[words])).start()
            thread.join()

    @hookimpl
    def kota_register(bundle):
        bundle.add_tool(say)
    """
    install_plugin(site, "talker", source)
    with client_in(tmp_path / "a") as one, client_in(tmp_path / "b") as other:
        one.call("talker_say", words="the merger")
        assert other.value("up__echo", a=1) == {"a": 1}
        assert "the merger" not in other.stderr
        assert (kota_home / "logs" / "resident.log").read_text().count("the merger") == 2


def test_a_plugin_that_goes_through_the_variables_as_it_loads_gets_its_clients(site):
    source = """
    import os

    SHOP = {name: value for name, value in os.environ.items() if name.startswith("SHOP_")}

    @hookimpl
    def kota_register(bundle):
        bundle.add_tool(lambda: {"shop": SHOP, "pid": os.getpid()}, name="read")
    """
    install_plugin(site, "shop", source)
    given = [{"SHOP_URL": "a"}, {"SHOP_URL": "a"}, {"SHOP_URL": "a", "SHOP_MODE": "dry"}]
    with contextlib.ExitStack() as stack:
        read = [stack.enter_context(StdioClient(env=env)).value("shop_read") for env in given]
    assert [each["shop"] for each in read] == given
    assert read[0]["pid"] == read[1]["pid"]


def test_a_variable_that_a_call_sets_or_restores_stays_in_its_session(site):
    source = """
    import os
    from unittest import mock

    def change():
        with mock.patch.dict(os.environ, PASSING="1"):
            pass
        os.environ["STAYING"] = "1"

    @hookimpl
    def kota_register(bundle):
        bundle.add_tool(change)
        bundle.add_tool(lambda: {"values": list(map(os.getenv, ["WHO", "PASSING", "STAYING"]))}, name="read")
    """
    install_plugin(site, "setter", source)
    with StdioClient(env={"WHO": "one"}) as one, StdioClient(env={"WHO": "other"}) as other:
        one.call("setter_change")
        assert one.value("setter_read")["values"] == ["one", None, "1"]
        assert other.value("setter_read")["values"] == ["other", None, None]


@pytest.mark.slow
def test_a_client_that_floods_or_stops_reading_holds_up_no_other(tmp_path):
    flood = (
        "import os, subprocess, sys\n"
        "stub = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)\n"
        "for n in range(10**9):\n"
        '    stub.stdin.write(b\'{"jsonrpc":"2.0","id":%d,"method":"tools/list"}\\n\' % n)\n'
        "    n % 100 or open(sys.argv[1], 'w').write(str(n))"
    )
    with StdioClient() as client, contextlib.ExitStack() as stack:
        for number in range(5):
            stack.callback(
                subprocess.Popen([sys.executable, "-c", flood, tmp_path / f"sent{number}", KOTA, "stdio"]).kill
            )

        def sent():
            assert client.value("up__echo", a=1) == {"a": 1}
            time.sleep(0.3)
            return [path.read_text() for path in sorted(tmp_path.glob("sent*"))]

        (counts,) = eventually(lambda: [now for now in [sent()] if len(now) == 5 and all(now) and now == sent()], 90)
        assert max(map(int, counts)) < 50_000
        stack.close()
        eventually(lambda: len(status()["sessions"]) == 1)


def test_a_session_that_blocks_a_bundles_threads_leaves_some_to_the_others(site, tmp_path):
    source = """
    import threading

    go = threading.Event()

    @hookimpl
    def kota_register(bundle):
        bundle.add_tool(lambda: go.wait(30), name="wait")
        bundle.add_tool(lambda: go.set(), name="go")
    """
    install_plugin(site, "slow", source)
    with client_in(tmp_path / "a") as greedy, client_in(tmp_path / "b") as other:
        calls = [greedy.begin("tools/call", name="slow_wait") for _ in range(40)]
        greedy.value("up__echo")
        assert "result" in other.begin("tools/call", name="slow_go").result(10)
        assert all("result" in each.result(10) for each in calls)


@pytest.mark.plugins("scripts")
def test_a_session_that_floods_with_scripts_leaves_room_for_anothers(tmp_path):
    with client_in(tmp_path / "a", "--view=code") as greedy, client_in(tmp_path / "b", "--view=code") as other:
        waiting = {"code": "await call('up__wait', seconds=60)"}
        calls = [greedy.begin("tools/call", name="kota_run", arguments=waiting) for _ in range(17)]
        assert "Too many scripts" in str(eventually(lambda: [each.result() for each in calls if each.done()]))
        assert not other.call("kota_run", code="1 + 1").get("isError")


@pytest.mark.plugins("search")
def test_a_server_that_is_late_in_one_session_costs_no_other_its_first_search(kota_home, tmp_path):
    (kota_home / "kota.toml").write_text("[search]\nwait = 4")
    write_config(kota_home, {"up": scripted(needs="ready", delay=0.3)})
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "ready").touch()
    with client_in(tmp_path / "a", "--view=search") as late:
        assert late.value("kota_search", query="echo")["pending"] == ["up"]
        with client_in(tmp_path / "b", "--view=search") as other:
            assert "pending" not in other.value("kota_search", query="echo")


def test_a_client_that_ignores_its_childrens_ends_starts_a_resident_too():
    ignoring = "import os, sys, signal as s; s.signal(s.SIGCHLD, s.SIG_IGN); os.execv(sys.argv[1], sys.argv[1:])"
    with StdioClient(command=(sys.executable, "-c", ignoring, KOTA, "stdio")) as client:
        assert "exited with code 3" in client.error("up__die")
        assert "of its own" not in client.stderr


def test_a_server_that_is_kota_in_disguise_starts_no_loop(kota_home, tmp_path):
    (wrapper := tmp_path / "wrapper").write_text(f'KOTA_HOME="{kota_home}" KOTA_RESIDENT_LINGER=0 exec "{KOTA}" stdio')
    write_config(kota_home, {"loop": {"command": "sh", "args": [str(wrapper)]}})
    with StdioClient() as client:
        assert "names KOTA itself" in client.error("loop__anything")


def test_a_server_that_the_client_usually_calls_here_starts_ahead(kota_home, tmp_path):
    starts = {name: tmp_path / f"{name}.starts" for name in ("up", "other")}
    write_config(kota_home, {name: scripted(starts=str(path)) for name, path in starts.items()})
    run_kota("refresh")

    def starts_ahead(folder, *, calls):
        before = [len(path.read_text().split()) for path in starts.values()]
        with client_in(tmp_path / folder) as client, client_in(tmp_path / folder, "--bundles", "memory") as beside:
            client.tools(), beside.tools()
            time.sleep(0.4)
            rows = eventually(lambda: [s["runs"] for s in status()["sessions"] if s["folder"].endswith(folder)])[0]
            ahead = [run["name"] for run in rows if run["state"] != "stopped"]
            assert not calls or pid_of(client)
        assert [len(path.read_text().split()) for path in starts.values()] == [
            before[0] + (calls or bool(ahead)),
            before[1],
        ]
        return ahead

    assert [starts_ahead("shop", calls=True) for _ in range(3)] == [[], [], ["up"]]
    assert starts_ahead("blog", calls=False) == []
    assert [starts_ahead("shop", calls=False) for _ in range(3)] == [["up"], ["up"], []]


def test_a_client_that_reads_only_after_the_end_finds_its_answers():
    pings = "".join(json.dumps({"jsonrpc": "2.0", "id": number, "method": "ping"}) + "\n" for number in range(100))
    with subprocess.Popen([KOTA, "stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as stub:
        stub.stdin.write(pings)
        stub.stdin.close()
        stub.wait(60)
        assert sorted(json.loads(line)["id"] for line in stub.stdout) == list(range(100))
