"""Servers with `instances`."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from plugins.resident.visiting import client_in, kill_resident, pid_of, waiting_call
from support.fake_services.remote_server import RemoteServer
from support.packages import install_plugin
from support.processes import StdioClient, eventually, is_running, run_kota
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()

ONE = {"instances": "one"}
UPDATED = "notifications/resources/updated"


@pytest.fixture
def pair(kota_home, tmp_path):
    """Ann's whole gateway, and Bob's entry for the one server that they share."""
    with contextlib.ExitStack() as stack:

        def start(entry=None, **options):
            write_config(kota_home, {"up": entry or scripted(ONE)})
            ann = stack.enter_context(client_in(tmp_path / "ann", **options))
            return ann, stack.enter_context(client_in(tmp_path / "bob", "--server", "up", **options))

        yield start


def groups(pids):
    return [pids.index(pid) for pid in pids]


@pytest.mark.parametrize(
    ("key", "flags", "expected"),
    [
        ({}, [], [0, 1, 2]),
        ({"instances": "per-folder"}, [], [0, 0, 2]),
        (ONE, [], [0, 0, 0]),
        ({}, ["--shared"], [0, 0, 2]),
        ({"instances": "per-session"}, ["--shared"], [0, 1, 2]),
    ],
)
def test_sessions_share_as_the_entry_says_until_the_last_has_gone(kota_home, tmp_path, key, flags, expected):
    write_config(kota_home, {"up": scripted(key)})
    (kota_home / "kota.toml").write_text("[bridge]\nlinger = 0")
    folders = [tmp_path / name for name in ("shop", "shop", "blog")]
    with StdioClient("--without", "up"), contextlib.ExitStack() as stack:
        clients = [stack.enter_context(client_in(each, "--server", "up", *flags)) for each in folders]
        facts = [each.value("facts") for each in clients]
        pids = [each["pids"][0] for each in facts]
        assert groups(pids) == expected
        wanted = [kota_home / "cache/no-folder"] * 3 if key == ONE else folders
        assert [each["cwd"] for each in facts] == list(map(str, wanted))
        clients[0].close()
        assert [pid_of(each, "") for each in clients[1:]] == pids[1:]
        stack.close()
        eventually(lambda: not any(map(is_running, pids)))


def test_sessions_whose_variables_or_programs_differ_never_share(kota_home, tmp_path):
    entry = scripted(ONE | {"env": {"ACCOUNT": "${ACCOUNT}"}, "inheritEnv": ["PASSED"], "toolFilters": ["${TOOLS}"]})
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "server").write_text(f'#!/bin/sh\nexec "{entry["command"]}" "$@"')
        (tmp_path / name / "server").chmod(0o755)
    write_config(kota_home, {"up": entry | {"command": "server"}})
    usual = {"ACCOUNT": "work", "PASSED": "1", "TOOLS": "*", "PATH": tmp_path / "old", "PRIVATE_TOKEN": "only-anns"}
    changes = [
        {},
        {"PRIVATE_TOKEN": "other"},
        {"ACCOUNT": "home"},
        {"PASSED": "2"},
        {"TOOLS": "f*"},
        {"PATH": tmp_path / "new"},
    ]
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(StdioClient("--server", "up", env=usual | each)) for each in changes]
        facts = [client.value("facts") for client in clients]
    assert groups([each["pids"] for each in facts]) == [0, 0, 2, 3, 4, 5]
    assert [each["env"]["ACCOUNT"] for each in facts] == ["work", "work", "home", "work", "work", "work"]
    assert not any("PRIVATE_TOKEN" in each["env"] for each in facts)


@pytest.mark.parametrize("era", ["handshake", "stateless"])
def test_questions_and_progress_reach_the_session_that_called(pair, version, era):
    ann, bob = pair(scripted(ONE, era=era), version=version)

    def converse(client, prefix):
        asked = [client.value(f"{prefix}ask", seconds=0.02)["content"]["name"] for _ in range(5)]
        steps = {"seconds": 0.02, "steps": 3 if prefix else 5}
        client.result("tools/call", name=f"{prefix}wait", arguments=steps, _meta={"progressToken": "same"})
        return asked, [each["progress"] for each in client.notifications("notifications/progress")]

    with ThreadPoolExecutor() as pool:
        anns, bobs = pool.map(converse, (ann, bob), ("up__", ""))
    assert (anns, bobs) == ((["ann"] * 5, [1, 2, 3]), (["bob"] * 5, [1, 2, 3, 4, 5]))
    assert pid_of(ann) == pid_of(bob, "")


def test_a_long_call_holds_up_no_other_sessions_and_gets_none_of_its_questions(pair):
    ann, bob = pair()
    long = waiting_call(ann, seconds=2)
    assert bob.value("echo", a=1) == {"a": 1}
    assert not long.done()
    assert bob.value("ask")["content"] == {"name": "bob"}
    assert not ann.notifications("elicitation/create")


def test_a_question_that_may_be_a_cancelled_calls_is_put_to_nobody(pair):
    ann, bob = pair()
    bobs = waiting_call(bob, "", seconds=1.5)
    anns = ann.begin("tools/call", name="up__ask", arguments={})
    eventually(lambda: '"ask"' in json.dumps(ann.value("up__facts")["seen"]))
    ann.cancel(anns)
    assert "result" in bobs.result(20)
    assert not ann.notifications("elicitation/create") + bob.notifications("elicitation/create")


def test_one_sessions_flood_leaves_room_for_the_other(pair):
    ann, bob = pair()
    assert pid_of(ann)
    flood = [ann.begin("tools/call", name="up__wait", arguments={"seconds": 60}) for _ in range(600)]
    assert "128 calls of this session" in str(flood[-1].result(20))
    assert bob.value("echo", a=1) == {"a": 1}


def test_updates_and_changed_lists_reach_those_who_asked_for_as_long_as_they_do(pair, version):
    ann, bob = pair(version=version)
    for client in (ann, bob):
        client.tools()
    ann.listen("note://shared", "note://day/1"), bob.listen("note://shared")
    bob.call("touch", uri="note://day/1"), bob.call("touch", uri="note://shared"), bob.call("add_tool", name="new")
    eventually(lambda: len(ann.notifications(UPDATED)) == 2 and bob.notifications(UPDATED))
    assert [each["uri"] for each in bob.notifications(UPDATED)] == ["note://shared"]
    eventually(lambda: all(each.notifications("notifications/tools/list_changed") for each in (ann, bob)))
    assert ("up__new" in ann.tools(), "new" in bob.tools()) == (True, True)
    ann.close()

    def ended():
        return [
            each["params"]["uri"]
            for each in bob.value("facts")["seen"]
            if each.get("method") == "resources/unsubscribe"
        ]

    assert eventually(ended) == ["note://day/1"]
    bob.call("touch", uri="note://shared")
    eventually(lambda: len(bob.notifications(UPDATED)) == 2)


def test_a_server_never_holds_another_sessions_roots(kota_home, tmp_path):
    write_config(kota_home, {"up": scripted(ONE)})
    with (
        client_in(tmp_path / "ann", "--server", "up", roots=tmp_path / "ann") as ann,
        client_in(tmp_path / "bob", "--server", "up", roots=tmp_path / "bob") as bob,
        client_in(tmp_path / "cy", roots=tmp_path / "cy") as whole,
    ):
        assert pid_of(ann, "") == pid_of(bob, "") == pid_of(whole)
        for client, name in ((ann, "ann"), (bob, "bob"), (ann, "ann")):
            assert client.value("ask", method="roots/list", question={})["roots"] == [
                {"uri": (tmp_path / name).as_uri()}
            ]
        assert "refused" in whole.value("up__ask", method="roots/list", question={})
        assert len({pid_of(ann, ""), pid_of(bob, ""), pid_of(whole)}) == 3


def test_an_edit_moves_every_session_to_the_new_run_with_its_subscriptions(pair, kota_home):
    ann, bob = pair()
    first = pid_of(ann)
    for client in (ann, bob):
        client.listen("note://shared")
    write_config(kota_home, {"up": scripted(ONE, label="new")})
    eventually(lambda: bob.value("facts")["label"] == "new")
    assert pid_of(ann) == pid_of(bob, "") != first
    eventually(lambda: not is_running(first))
    eventually(lambda: "resources/subscribe" in json.dumps(bob.value("facts")["seen"]))
    bob.call("touch", uri="note://shared")
    eventually(lambda: ann.notifications(UPDATED) and bob.notifications(UPDATED))
    write_config(kota_home, {"up": scripted(label="new")})
    eventually(lambda: pid_of(ann) != pid_of(bob, ""))


def test_it_starts_again_after_the_resident_and_the_shell_reaches_it_too(pair):
    ann, bob = pair()
    first = pid_of(ann)
    assert json.loads(run_kota("call", "--shared", "up__facts").stdout)["pids"] == [first]
    assert eventually(lambda: "up (running, shared, " in run_kota("status").stdout)
    kill_resident()
    assert pid_of(ann) == pid_of(bob, "") != first
    eventually(lambda: not is_running(first))


@pytest.mark.plugins("http")
def test_sessions_share_a_remote_server_and_status_says_so(kota_home, tmp_path):
    with RemoteServer() as remote:
        write_config(kota_home, {"far": {"url": remote.url, "instances": "one"}})
        with client_in(tmp_path / "a") as one, client_in(tmp_path / "b") as other:
            assert [each.value("far__who") for each in (one, other)] == ["nobody", "nobody"]
            assert len(remote.sessions) == 1
            assert eventually(lambda: run_kota("status").stdout.count("far (running, shared)") == 2)


def test_the_shell_keeps_its_server_by_default_and_leaves_the_plugins_to_the_resident(kota_home, site):
    write_config(kota_home, {"up": scripted()})
    install_plugin(site, "heavy", "")
    first, second = (json.loads(run_kota("call", "--shared", "up__facts").stdout)["pids"] for _ in range(2))
    assert first == second
    assert (site / "imported").read_text().split() == ["heavy"]
    run_kota("stop")
