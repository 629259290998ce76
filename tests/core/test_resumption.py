"""A handshake-era client whose connection breaks comes back with Last-Event-ID, and misses nothing."""

import contextlib
import http.client
import json

import pytest
from support.processes import Serving, fetch
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()


@pytest.fixture
def gateway(kota_home):
    write_config(kota_home, {"up": scripted()})
    with Serving() as gateway:
        yield gateway


@contextlib.contextmanager
def stream(gateway, client, call=None, after=None):
    """The events of one connection, each as (id, message). Leaving breaks the connection."""
    with contextlib.closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)) as connection:
        body = call and json.dumps({"jsonrpc": "2.0", "id": "mine", "method": "tools/call", "params": call})
        resumption = {"Last-Event-ID": after} if after else {}
        connection.request("POST" if call else "GET", "/mcp", body, client.headers | resumption)
        with connection.getresponse() as answer:
            yield events_of(answer)


def events_of(answer):
    fields = {}
    for line in (line.decode().strip() for line in answer):
        name, _, value = line.partition(":")
        fields[name] = value.strip()
        if not line and "data" in fields:
            yield fields["id"], json.loads(fields["data"] or "null")
            fields = {}


def test_a_call_goes_on_where_its_stream_broke_and_runs_once(gateway):
    client = gateway.client()
    call = {"name": "up__echo", "arguments": {"steps": 4, "seconds": 0.1}, "_meta": {"progressToken": 1}}
    with stream(gateway, client, call) as events:
        (_, priming), (last, first) = next(events), next(events)
    assert priming is None and first["params"]["progress"] == 1
    for _ in range(2):  # also after it has finished
        with stream(gateway, client, after=last) as events:
            *progress, response = (message for _, message in events)
        assert [each["params"]["progress"] for each in progress] == [2, 3, 4] and response["id"] == "mine"
    assert [each.get("params", {}).get("name") for each in client.value("up__facts")["seen"]].count("echo") == 1
    stranger = gateway.client().headers | {"Last-Event-ID": last}
    assert fetch(f"{gateway.url}/mcp", headers=stranger)[0] == 410


def test_a_slow_and_silent_call_can_be_resumed_too(gateway):
    client = gateway.client()
    with stream(gateway, client, {"name": "up__echo", "arguments": {"seconds": 2}}) as events:
        last, _ = next(events)
    with stream(gateway, client, after=last) as events:
        assert [message["id"] for _, message in events] == ["mine"]


def test_a_question_that_was_lost_is_asked_again(gateway):
    client = gateway.client(answers={"elicitation/create": None})
    with stream(gateway, client, {"name": "up__ask"}) as events:
        last, _ = next(events)
    with stream(gateway, client, after=last) as events:
        answer = {"jsonrpc": "2.0", "id": next(events)[1]["id"], "result": {"action": "decline"}}
        fetch(f"{gateway.url}/mcp", "POST", json.dumps(answer), client.headers)
        assert "decline" in next(events)[1]["result"]["content"][0]["text"]


def test_the_sessions_own_stream_resumes(gateway):
    client = gateway.client()
    client.tools()
    with stream(gateway, client) as events:
        last, _ = next(events)
        client.call("up__add_tool", name="new")
        lost = next(events)
    with stream(gateway, client, after=last) as events:
        assert next(events) == lost


def test_an_older_client_gets_no_event_without_data(gateway):
    call = {"name": "up__echo", "_meta": {"progressToken": 1}}
    with stream(gateway, gateway.client(version="2025-06-18"), call) as events:
        assert [bool(message) for _, message in events] == [True, True]
