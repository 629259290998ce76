"""Notifications through Apprise, and answers through the real ntfy server."""

import json
import os
import subprocess

import pytest
from support.processes import Serving, eventually, fetch, run_kota
from support.ruling import messages_of, ntfy_program, ntfy_server, servers, tap, text_of, waiting, write_rules
from support.servers import write_config

from kota_core import KotaError

pytestmark = pytest.mark.plugins()

PUSHES = {"name": "pushes", "tools": ["git__push"], "then": "ask"}
TOPIC = "a-topic-that-nobody-guesses"


def push(client, branch):
    return client.begin("tools/call", name="git__push", arguments={"branch": branch, "key": "made-up-shop-token"})


def message_number(topic, number):
    return eventually(lambda: messages_of(topic)[number - 1 :], 60)[0]


@pytest.mark.slow
def test_a_button_answers_its_own_call_once_and_a_message_has_values_only_by_choice(kota_home, tmp_path):
    write_config(kota_home, servers())
    with ntfy_server(tmp_path) as ntfy:
        topic, told = f"{ntfy.url}/{TOPIC}", f"{ntfy.url}/told"
        table = {"ntfy": "${PHONE}", "notify": [f"ntfy://127.0.0.1:{ntfy.port}/told?mode=private"]}
        write_rules(kota_home, PUSHES, approvals=table)
        with Serving(env={"PHONE": topic, "SHOP_TOKEN": "made-up-shop-token"}) as server:
            response = push(client := server.client(), "private-name")
            first, notice = message_number(topic, 1), message_number(told, 1)
            assert all(
                "git__push" in each["title"] and "private-name" not in json.dumps(each) for each in (first, notice)
            )
            for guess in (waiting()[0]["id"], "allow", "A" * 32):
                fetch(f"{topic}-answers", "POST", guess)
            tap(first, "Allow")
            assert "private-name" in text_of(response)

            write_rules(kota_home, PUSHES, approvals=table | {"show_arguments": True})
            response = push(client, "private-name")
            second = message_number(topic, 2)
            assert '"branch": "private-name"\n"key": "***"' in second["message"]
            tap(first, "Allow")
            tap(second, "Deny")
            tap(second, "Allow")
            assert "the answer was no" in text_of(response)

            response = push(client, "é" * 3000)
            third = message_number(topic, 3)
            assert "too long to be shown" in third["message"]
            client.cancel(response)
            tap(third, "Allow")
            eventually(lambda: not waiting())
            assert "branch" in text_of(push(client, "é" * 3000))
            assert TOPIC not in server.stderr
    records = json.loads(run_kota("audit", "--json").stdout)["records"]
    assert [(each["caller"], each["name"]) for each in records] == [
        ("ntfy", each) for each in ("allowed", "denied", "allowed")
    ]


@pytest.mark.slow
def test_a_protected_topic_is_used_with_its_password_and_a_refusal_is_logged_without_it(kota_home, tmp_path):
    write_config(kota_home, servers())
    env = {
        **os.environ,
        "NTFY_AUTH_FILE": str(tmp_path / "auth.db"),
        "NTFY_PASSWORD": (password := "made-up-password-1"),
    }
    with ntfy_server(tmp_path, "--auth-file", env["NTFY_AUTH_FILE"], "--auth-default-access", "deny-all") as ntfy:
        for words in (
            "user add --role admin me",
            f"access everyone {TOPIC} read",
            f"access everyone {TOPIC}-answers write",
        ):
            subprocess.run([ntfy_program(), *words.split()], env=env, check=True, capture_output=True)
        write_rules(kota_home, PUSHES, approvals={"ntfy": f"http://me:{password}x@127.0.0.1:{ntfy.port}/{TOPIC}"})
        with Serving() as server:
            push(client := server.client(), "a")
            eventually(lambda: "refuses access" in server.stderr)
            write_rules(kota_home, PUSHES, approvals={"ntfy": f"http://me:{password}@127.0.0.1:{ntfy.port}/{TOPIC}"})
            response = push(client, "b")
            tap(message := message_number(f"{ntfy.url}/{TOPIC}", 1), "Allow")
            assert '"b"' in text_of(response)
            assert password not in server.stderr + json.dumps(message)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('ntfy = "my-topic"', "approvals.ntfy: expected a topic's URL"),
        ('ntfy = "http://ntfy.example.com/a"', "Use https"),
        ("timout = 5", "Did you mean timeout"),
        ("timeout = 0", "approvals.timeout"),
    ],
)
def test_a_wrong_setting_refuses_the_start(kota, line, problem):
    with pytest.raises(KotaError, match=problem):
        kota("approvals", settings=f"[approvals]\n{line}")
