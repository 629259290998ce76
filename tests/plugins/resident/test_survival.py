"""A resident that is killed, replaced or broken."""

import itertools
import json
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from plugins.resident.visiting import calls_seen, client_in, kill_resident, pid_of, waiting_call
from support.packages import PING, install_plugin
from support.processes import StdioClient, eventually, is_running, resident_pid, run_kota, status
from support.servers import scripted, write_config

pytestmark = [pytest.mark.slow, pytest.mark.plugins("memory")]

UPDATED = "notifications/resources/updated"
MARKER = """
@hookimpl
def kota_register(bundle):
    def mark(call: Call, name: str = ""):
        call.session.marks.update([name] * bool(name))
        return {"marks": sorted(call.session.marks), "id": call.session.id}

    bundle.add_tool(mark)
"""


@pytest.fixture(autouse=True)
def _one_server(kota_home):
    write_config(kota_home, {"up": scripted()}, toolboxes={"shed": {"mcpServers": {"saw": scripted(uris=[])}}})


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
@pytest.mark.parametrize("prefix", ["up__", ""], ids=["whole", "alone"])
def test_a_session_goes_on_with_its_server_its_handshake_and_its_subscriptions(tmp_path, version, prefix, number):
    with client_in(tmp_path / "ann", *([] if prefix else ["--server", "up"]), version=version) as client:
        client.tools()
        server, lost = pid_of(client.listen("note://shared"), prefix), waiting_call(client, prefix)
        for _ in range(2):
            kill_resident(number)
            assert client.value(f"{prefix}ask")["content"] == {"name": "ann"}
            assert pid_of(client, prefix) == server
            client.heard.clear()
            eventually(lambda: client.call(f"{prefix}touch", uri="note://shared") and client.notifications(UPDATED))
        assert ("may have run" if number == signal.SIGKILL else "stopped before") in lost.result(20)["error"]["message"]
        seen = client.value(f"{prefix}facts")["seen"]
        assert Counter(each["params"].get("name", each["method"]) for each in seen if "params" in each)["wait"] == 1
        assert [each.get("method") for each in seen].count("initialize") == 1
        assert client.unmatched.empty()
    eventually(lambda: not is_running(server))


def test_a_late_answer_of_the_server_fits_no_new_call():
    with StdioClient() as client:
        lost = [waiting_call(client, seconds=1.5, old=True) for _ in range(4)]
        kill_resident()
        new = [client.begin("tools/call", name="up__wait", arguments={"seconds": 2, "n": n}) for n in range(20)]
        assert [json.loads(each.result(30)["result"]["content"][0]["text"]).get("n") for each in new] == [*range(20)]
        assert all(each.done() for each in lost)


def test_its_id_marks_open_toolboxes_and_borrowed_bundles_stay_with_a_session(kota_home, site, tmp_path):
    install_plugin(site, "marker", MARKER)
    (kota_home / "context.json").write_text('{"disabled_bundles": ["memory"]}')
    with (
        client_in(tmp_path / "ann") as ann,
        client_in(tmp_path / "ann", "--bundles", "marker") as her_other_entry,
        client_in(tmp_path / "bob") as bob,
    ):
        ann.call("workbench_open_toolbox", toolbox_name="shed")
        ann.call("toolkit_enable_bundle", bundle="memory")
        marked = ann.value("marker_mark", name="untrusted")
        eventually(lambda: [each["marks"] for each in status()["sessions"]] == [["untrusted"], []])
        ann.process.send_signal(signal.SIGSTOP)  # so that the mark cannot come from the entry that has set it
        kill_resident()
        assert her_other_entry.value("marker_mark") == marked
        ann.process.send_signal(signal.SIGCONT)
        assert {"shed__saw__echo", "memory_list"} <= ann.tools().keys()
        assert not {"shed__saw__echo", "memory_list"} & bob.tools().keys()
        assert bob.value("marker_mark")["marks"] == []


@pytest.mark.parametrize("size", [10, 300_000])
def test_a_request_that_is_cut_in_two_is_served_or_refused_whole(size):
    with StdioClient() as client:
        request = {"method": "tools/call", "params": {"name": "up__echo", "arguments": {"text": "x" * size}}}
        line = json.dumps({**request, "jsonrpc": "2.0", "id": "cut"}).encode() + b"\n"
        client.write(b'{"jsonrpc": "2.0", "id": "before", "method": "ping"}\n' + line[: len(line) - 30])
        assert client.unmatched.get(timeout=20)["id"] == "before"
        kill_resident()
        client.write(line[len(line) - 30 :])
        answer = client.unmatched.get(timeout=20)
        assert (answer["id"], "was not run" in str(answer)) == ("cut", size > 10)
        assert [each["name"] for each in calls_seen(client)] == ["echo"] * (size == 10) + ["facts"]


def test_answers_that_a_slow_client_has_not_had_become_errors():
    class Slow(StdioClient):
        may_read = threading.Event()

        def _read(self):
            self.may_read.wait()
            self.process.stdout = (line for line in self.process.stdout if line.rstrip().endswith(b"}"))
            super()._read()

    with StdioClient() as other:
        client = Slow()
        calls = [client.begin("tools/call", name="up__bulk", arguments={"size": 200_000}) for _ in range(3)]
        eventually(lambda: any(run["state"] == "running" for s in status()["sessions"] for run in s["runs"]))
        other.call("up__wait", seconds=0.5)
        kill_resident()
        client.may_read.set()
        assert all("may have run" in each.result(20)["error"]["message"] for each in calls)
        assert client.value("up__echo", a=1) == {"a": 1}
        client.close()


def test_killed_under_load_it_loses_crosses_and_repeats_nothing(kota_home, tmp_path):
    write_config(kota_home, {"up": scripted()})
    is_over, chance = threading.Event(), random.Random(1)

    def work(client):
        answered, failed, tags = [], [], itertools.count()
        while not is_over.is_set():
            sent = {f"{id(client)}-{next(tags)}": None for _ in range(4)}
            sent = {tag: client.begin("tools/call", name="up__echo", arguments={"tag": tag}) for tag in sent}
            for tag, call in sent.items():
                if "error" in (response := call.result(60)):
                    failed.append(response["error"]["message"])
                else:
                    assert json.loads(response["result"]["content"][0]["text"]) == {"tag": tag}
                    answered.append(tag)
            time.sleep(0.002)
        seen = Counter(each["arguments"].get("tag") for each in calls_seen(client))
        assert set(seen.values()) == {1}
        assert seen.keys() >= set(answered)
        assert all("may have run" in each for each in failed)
        return len(answered)

    with client_in(tmp_path / "ann") as ann, client_in(tmp_path / "bob") as bob, ThreadPoolExecutor() as pool:
        work_done = [pool.submit(work, client) for client in (ann, bob)]
        try:
            for _ in range(5):
                assert ann.tools()
                time.sleep(chance.uniform(0.05, 0.2))
                kill_resident()
        finally:
            is_over.set()
        assert all(each.result() for each in work_done)


def test_after_an_upgrade_new_sessions_get_the_new_code_and_the_old_ones_go_on(site):
    install_plugin(site, "first", PING)
    with StdioClient() as old:
        before, server, slow = resident_pid(), pid_of(old), waiting_call(old, seconds=1)
        install_plugin(site, "added", PING)
        with StdioClient() as new:
            assert ("added_ping" in new.tools(), "added_ping" in old.tools()) == (True, False)
            assert "result" in slow.result(20)
            assert pid_of(old) == server
            assert status()["resident"]["pid"] != before
            eventually(lambda: sorted(each["old_code"] for each in status()["sessions"]) == [False, True])
            assert "the code from before" in run_kota("status").stdout
            old.close()
            eventually(lambda: not is_running(before))
            assert new.value("added_ping")


def test_an_edit_of_an_editable_plugin_reaches_the_next_session(site):
    install_plugin(site, "mine", PING)
    with StdioClient() as old:
        source = site / "test_mine.py"
        source.write_text(source.read_text().replace('"pong"', '"changed"'))
        with StdioClient() as new:
            assert [each.value("mine_ping")["result"] for each in (old, new)] == ["pong", "changed"]


def test_a_guard_that_is_installed_reaches_open_sessions(site):
    install_plugin(site, "first", PING)
    guard = """
    @hookimpl
    def kota_rules():
        return [Rule("mine", "no echo", "deny", lambda each, _: {"up__echo"} & each.keys())]
    """
    with StdioClient() as client:
        server = pid_of(client)
        install_plugin(site, "careful", guard, keywords="kota:guard")
        eventually(lambda: "up__echo" not in client.tools())
        assert pid_of(client) == server


CRASHES = {
    "import": "import os; os._exit(3)",
    "register": "import os, signal\n@hookimpl\ndef kota_register():\n    os.kill(os.getpid(), signal.SIGKILL)",
    "lifespan": "import os\n@hookimpl\ndef kota_register(bundle):\n    bundle.add_lifespan(lambda: os._exit(3))",
}


@pytest.mark.parametrize("crash", CRASHES)
def test_a_plugin_that_crashes_it_at_each_start_is_left_out_and_named(site, crash):
    install_plugin(site, "shaky", CRASHES[crash])
    with StdioClient() as first, StdioClient() as second:
        for client in (first, second):
            assert client.value("up__echo", a=1) == {"a": 1}
            assert "shaky failed to load: it crashes or hangs the gateway" in client.stderr
    assert (site / "imported").read_text() == "shaky shaky "


def test_nothing_is_served_without_a_guard_that_crashes(site):
    install_plugin(site, "shaky", CRASHES["import"], keywords="kota:guard")
    done = run_kota("stdio", stdin='{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n', check=False)
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert "shaky failed to load" in done.stderr


def test_a_stub_gives_up_on_residents_that_keep_dying(site, tmp_path):
    later = f"""
    import os
    @hookimpl
    def kota_session_listeners():
        return [lambda _: os.path.exists({str(tmp_path / "now")!r}) and os._exit(3)]
    """
    install_plugin(site, "shaky", later)
    with StdioClient() as client:
        server = pid_of(client)
        (tmp_path / "now").touch()
        os.kill(resident_pid(), signal.SIGKILL)
        assert client.process.wait(120) == 1
        assert "each one dies as soon as it has started" in client.stderr
        assert not is_running(server)


def test_a_new_session_gives_a_plugin_that_has_failed_another_try(site, tmp_path):
    install_plugin(site, "picky", f"open({str(tmp_path / 'licence')!r}).close()\n{PING}")

    def new_session_has_it():
        with StdioClient() as client:
            return "picky_ping" in client.tools()

    with StdioClient() as first:
        assert "picky failed to load" in first.stderr
        (tmp_path / "licence").touch()
        eventually(new_session_has_it)


def test_a_session_waits_for_a_broken_file_to_be_mended_when_its_resident_dies(kota_home):
    with StdioClient() as client:
        server, resident = pid_of(client), resident_pid()
        (kota_home / "kota.toml").write_text("[audit")
        os.kill(resident, signal.SIGKILL)
        eventually(lambda: "no resident gateway starts" in client.stderr)
        (kota_home / "kota.toml").write_text("")
        assert pid_of(client) == server
