"""Calls that wait for a yes, and who may give it."""

import json
import os
import pty
import select
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from plugins.resident.visiting import kill_resident
from support.processes import HANDSHAKE, KOTA, STATELESS, HttpClient, Process, Serving, eventually, fetch, run_kota
from support.ruling import OwnClient, servers, terminal, text_of, the_waiting_call, waiting, write_rules
from support.servers import write_config
from support.users import AccountsPage, user_token

from kota_approvals import WaitingCalls

pytestmark = pytest.mark.plugins("tokens", "scripts")

PUSHES = {"name": "pushes", "tools": ["git__push"], "then": "ask"}
TABLES = {"approvals": {}, "audit": {"record": "all"}}


@pytest.fixture(autouse=True)
def _rules(kota_home):
    write_config(kota_home, {name: {**entry, "forUsers": True} for name, entry in servers().items()})
    write_rules(kota_home, PUSHES, **TABLES)


@pytest.fixture
def server():
    with Serving(env={"SHOP_TOKEN": "made-up-shop-token"}) as server:
        yield server


def push(client, **arguments):
    return client.begin("tools/call", name="git__push", arguments=arguments, _meta={"progressToken": 7})


def pushes_seen(client):
    seen = (each.get("params", {}) for each in client.value("git__facts")["seen"])
    return [each["arguments"] for each in seen if each.get("name") == "push"]


def test_a_call_waits_with_progress_and_runs_once_after_a_yes_that_is_on_record(server, version):
    client = server.client(version=version)
    response = push(client, branch="ma\u202ein", key="made-up-shop-token", count=1234567890123456789)
    call = the_waiting_call()
    assert (call["tool"], call["rule"], call["arguments"]["key"]) == ("git__push", "pushes", "***")
    assert all(each in run_kota("approvals").stdout for each in ('"ma\\u202ein"', "1234567890123456789"))
    eventually(lambda: client.notifications("notifications/progress"))
    assert pushes_seen(client) == []
    run_kota("approvals", "allow", call["id"])
    assert json.loads(text_of(response))["branch"] == "ma\u202ein"
    assert "No call waits as" in run_kota("approvals", "allow", call["id"], check=False).stderr
    records = [
        each for each in json.loads(run_kota("audit", "--json").stdout)["records"] if "facts" not in each["name"]
    ]
    assert [(each["name"], each["approver"] or each["caller"], each["session"]) for each in records] == [
        ("git__push", terminal(), call["session"]),
        ("allowed", terminal(), call["session"]),
    ]


def test_a_no_and_silence_run_nothing(server, kota_home):
    response = push(client := server.client())
    run_kota("approvals", "deny", the_waiting_call()["id"], "--reason", "Open a pull request.")
    assert "the answer was no. The reason given: Open a pull request." in text_of(response)
    write_rules(kota_home, PUSHES, approvals={"timeout": 0.2}, audit=TABLES["audit"])
    assert "nobody has answered in time" in client.error("git__push")
    assert (waiting(), pushes_seen(client)) == ([], [])


def test_a_retry_finds_its_question_or_its_answer_and_no_other_call_does(server):
    client, other = server.client(), server.client()
    first = push(client, branch="a")
    call = the_waiting_call()
    client.cancel(first)
    second = push(client, branch="a")
    eventually(
        lambda: len({each["progress"] for each in client.notifications("notifications/progress")}) < len(client.heard)
    )
    assert the_waiting_call()["id"] == call["id"]
    client.cancel(second)
    run_kota("approvals", "allow", call["id"])
    push(other, branch="a"), push(client, branch="b")
    eventually(lambda: len(waiting()) == 2)
    assert pushes_seen(client) == []
    assert client.value("git__push", branch="a") == {"branch": "a"}
    push(client, branch="a")
    eventually(lambda: len(waiting()) == 3)
    assert pushes_seen(client) == [{"branch": "a"}]


def test_one_yes_runs_one_of_two_identical_calls_and_one_for_the_session_runs_all(server):
    client, other = server.client(), server.client()
    for flags, runs in (([], 1), (["--for-session"], 2)):
        client.heard.clear()
        responses = [push(client), push(client)]
        eventually(lambda: [each["params"]["progress"] for each in client.heard].count(1e-6) == 2)
        run_kota("approvals", "allow", the_waiting_call()["id"], *flags)
        assert [text_of(each) for each in responses].count("{}") == runs
    assert [client.value("git__push") for _ in range(3)] == [{}] * 3
    push(other), push(client, branch="b")
    eventually(lambda: len(waiting()) == 2)


def test_a_yes_expires(server, kota_home):
    write_rules(kota_home, PUSHES, approvals={"timeout": 3}, audit=TABLES["audit"])
    response = push(client := server.client())
    call = the_waiting_call()
    client.cancel(response)
    run_kota("approvals", "allow", call["id"])
    assert "in time" in client.error("git__push", branch="meanwhile")
    push(client)
    assert the_waiting_call()["id"] != call["id"]


def test_the_rules_are_checked_again_after_the_wait(server, kota_home):
    response = push(client := server.client())
    call = the_waiting_call()
    write_rules(kota_home, PUSHES, PUSHES | {"name": "newer"}, **TABLES)
    run_kota("approvals", "allow", call["id"])
    again = eventually(lambda: [each for each in waiting() if each["rule"] == "pushes, newer"])[0]
    write_rules(kota_home, PUSHES | {"name": "never", "then": "deny"}, **TABLES)
    run_kota("approvals", "allow", again["id"])
    assert '"never"' in text_of(response)
    assert pushes_seen(client) == []


def test_a_client_that_can_answer_is_asked_and_one_that_has_nobody_waits(server, version):
    actions = iter(["accept", "decline", "cancel"])
    client = server.client(version=version, answers={"elicitation/create": lambda _: {"action": next(actions)}})
    assert client.value("git__push") == {}
    assert "declined" in client.error("git__push")
    assert waiting() == []
    with ThreadPoolExecutor() as pool:
        value = pool.submit(client.value, "git__push", branch="a")
        run_kota("approvals", "allow", the_waiting_call()["id"])
        assert value.result(60) == {"branch": "a"}


def test_a_question_that_its_client_leaves_open_can_be_answered_elsewhere(kota, kota_home, monkeypatch):
    monkeypatch.setattr("kota_approvals._approver.AWAY_SECONDS", 0.05)
    running, is_back = kota("approvals", "rules", "toolbox", "stdio"), threading.Event()
    calls = running.gateway.service(WaitingCalls)
    answers = {"elicitation/create": lambda _: is_back.wait(60) and {"action": "decline"}}
    client = HttpClient(f"{running.serve()}/mcp", HANDSHAKE, answers).greet()
    response = push(client)
    calls.answer(eventually(calls.pending)[0]["id"], allow=True, by="a test")
    eventually(lambda: pushes_seen(client))
    is_back.set()
    assert text_of(response) == "{}"
    is_back.clear()
    response = push(client)
    eventually(calls.pending)
    is_back.set()
    assert "declined" in text_of(response)
    eventually(lambda: not calls.pending())


def test_a_script_waits_longer_than_it_may_run(kota_home):
    write_rules(kota_home, PUSHES, **TABLES, scripts={"seconds": 0.5})
    with Serving() as server:
        code = {"code": "await call('git__push', branch='a')"}
        response = (client := server.client()).begin(
            "tools/call", name="kota_run", arguments=code, _meta={"progressToken": 1}
        )
        eventually(lambda: len(client.notifications("notifications/progress")) > 1)
        run_kota("approvals", "allow", the_waiting_call()["id"])
        assert json.loads(text_of(response)) == {"result": {"branch": "a"}}


def test_a_user_answers_for_their_own_calls_and_an_admin_where_the_rule_says_so(kota_home):
    write_rules(kota_home, PUSHES, {"name": "pages", "tools": ["web__*"], "then": "ask", "approver": "admin"}, **TABLES)
    tokens = {"ann": user_token("ann"), "bob": user_token("bob"), "eve": user_token("eve", "--admin")}
    with Serving() as server:
        ann, bob, eve = (AccountsPage(server.url, token) for token in tokens.values())
        response = push(server.client(token=tokens["ann"], version=STATELESS))
        yes = {"id": the_waiting_call()["id"], "allow": True, "for_session": False, "reason": ""}
        assert (bob.do("waiting_calls")["calls"], bob.post("answer_call", **yes)[0]) == ([], 400)
        ann.do("answer_call", **yes)
        assert text_of(response) == "{}"

        eager = server.client(token=tokens["ann"], answers={"elicitation/create": lambda _: {"action": "accept"}})
        response = eager.begin("tools/call", name="web__fetch")
        (call,) = eventually(lambda: ann.do("waiting_calls")["calls"])
        assert "only an admin" in ann.post("answer_call", **yes | {"id": call["id"]})[1]["error"]
        eve.do("answer_call", **yes | {"id": call["id"]})
        assert text_of(response) == "{}"


@pytest.mark.slow
@pytest.mark.fresh
def test_what_its_client_starts_cannot_answer_and_a_question_outlasts_the_resident_but_not_its_session(tmp_path):
    tries = f"until [ -s {tmp_path}/id ]; do sleep 0.1; done; {KOTA} approvals allow $(cat {tmp_path}/id)"
    with OwnClient(
        then=f"{tries}; exec {KOTA} ui --no-browser >{tmp_path}/link & echo $! >{tmp_path}/ui; wait"
    ) as client:
        response = push(client)
        (tmp_path / "id").write_text(key := the_waiting_call()["id"])
        eventually(lambda: "started by the client whose call waits" in client.stderr)
        url, code = (
            eventually(lambda: (tmp_path / "link").exists() and (tmp_path / "link").read_text()).strip().split("#code=")
        )
        try:
            signed_in = {
                "x-kota-console": json.loads(fetch(f"{url}/owner/sign_in", "POST", "{}", {"x-kota-console": code})[2])[
                    "key"
                ]
            }
            yes = json.dumps({"id": key, "allow": True, "for_session": False, "reason": ""})
            assert b"started by the client" in fetch(f"{url}/owner/answer_call", "POST", yes, signed_in)[2]
        finally:
            os.kill(int((tmp_path / "ui").read_text()), signal.SIGTERM)
        kill_resident()
        assert "error" in response.result(60)
        run_kota("approvals", "allow", key)
        assert client.value("git__push") == {}
        push(client)
        the_waiting_call()
    assert waiting() == []


def at_a_terminal(command, question, answer):
    """What it has printed, and its exit code."""
    own, theirs = pty.openpty()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            shown = b""
            while question not in shown:
                assert select.select([own], [], [], 60)[0], shown
                shown += os.read(own, 4096)
            os.write(own, answer)
            return shown.decode(), process.wait(60)
        finally:
            process.kill()
            os.close(own)
            os.close(theirs)


@pytest.mark.slow
@pytest.mark.fresh
@pytest.mark.parametrize("flags", [[], ["--shared"]])
def test_kota_call_asks_at_its_terminal_and_waits_without_one(flags):
    command = [KOTA, "call", *flags, "git__push", "branch=a"]
    for answer, code in ((b"y\n", 0), (b"\n", 1)):
        shown, ended = at_a_terminal(command, b"[y/N]", answer)
        assert ('"branch": "a"' in shown, ended) == (True, code)
    with Process(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as call:
        run_kota("approvals", "allow", the_waiting_call()["id"])
        assert json.loads(call.process.stdout.read()) == {"branch": "a"}


def test_follow_asks_about_each_call(server):
    client = server.client()
    with Process([KOTA, "approvals", "--follow"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as follow:
        for word, ending in ((b"y\n", '{"branch": "a"}'), (b"n\n", "the answer was no")):
            response = push(client, branch="a")
            next(line for line in follow.process.stdout if b'"branch": "a"' in line)
            follow.process.stdin.write(word)
            follow.process.stdin.flush()
            assert ending in text_of(response)
