"""The secrets that a server was given do not come back to a client, or into a log, in anything that it sends."""

import base64
import json
from urllib.parse import quote

import pytest
from support.processes import StdioClient, eventually, run_kota
from support.servers import scripted, write_config
from support.users import KEY

SECRET = 'made-up/key+9f8e"7d6c'
FORMS = [SECRET, json.dumps(SECRET), quote(SECRET, safe=""), base64.b64encode(SECRET.encode()).decode()]
TRACES = ("9f8e", FORMS[-1][:20])


def is_in(anything):
    return any(trace in str(anything) for trace in TRACES)


def mirrored(client, text, prefix="up__"):
    return client.call(f"{prefix}mirror", result={"content": [{"type": "text", "text": text}]})["content"][0]["text"]


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", KEY)


def test_all_that_a_server_sends_is_masked(kota_home, version):
    run_kota("secret", "set", "API", stdin=SECRET)
    tool = {"name": "about", "description": f"Signed in with {SECRET}.", "inputSchema": {"type": "object"}}
    entry = scripted({"env": {"ANYTHING": "${secret:API}"}}, label=SECRET, more_tools=[tool])
    write_config(kota_home, {"up": entry})
    text = " ".join(FORMS)
    answers = {"elicitation/create": lambda params: asked.append(params) or {"action": "decline"}}
    with StdioClient("--server", "up", version=version, answers=answers) as client:
        asked, level = [], {"io.modelcontextprotocol/logLevel": "debug"}
        said = [
            client.hello,
            client.tools(),
            client.call("mirror", result={"content": [], "structuredContent": {SECRET: [text]}, "isError": True}),
            client.request(
                "tools/call", name="refuse", arguments={"error": {"code": 1, "message": text, "data": text}}
            ),
            client.result("tools/call", name="tell", arguments={"level": "error", "text": text}, _meta=level),
            client.result("prompts/get", name="greet", arguments={"who": text}),
            client.result("resources/read", uri="note://shared"),
        ]
        client.call("ask", question={"message": text, "requestedSchema": {"type": "object", "properties": {}}})
        said += [asked, eventually(lambda: client.notifications("notifications/message"))]
        assert client.value("facts")["env"]["ANYTHING"] == SECRET
        said += [client.error("die", words=text), run_kota("logs", "up").stdout]
        assert [each for each in said if is_in(each) or "***" not in str(each)] == []
        assert not is_in(client.stderr)
    assert not any(is_in(path.read_bytes()) for path in (kota_home / "cache").rglob("*.json"))


@pytest.mark.parametrize(
    "given",
    [
        {"env": {"API_KEY": "key-9f8e7d6c"}},
        {"env": {"DATABASE": "postgres://app:key-9f8e7d6c@db/shop"}},
        {"inheritEnv": ["BARN_*"]},
        {"more": ["--token", "key-9f8e7d6c"]},
        {"toolOverrides": {"echo": {"arguments": {"api_key": "key-9f8e7d6c"}}}},
    ],
)
def test_a_key_is_masked_however_the_server_got_it(kota_home, given):
    entry = scripted(given)
    entry["args"] += entry.pop("more", [])
    write_config(kota_home, {"up": entry, "other": scripted()})
    with StdioClient(env={"BARN_TOKEN": "key-9f8e7d6c"}) as client:
        assert mirrored(client, "It is key-9f8e7d6c.") == "It is ***."
        assert mirrored(client, "It is key-9f8e7d6c.", "other__") == "It is key-9f8e7d6c."


def test_a_clients_own_variable_is_masked_where_the_server_inherits_it(kota_home):
    write_config(kota_home, {"up": scripted()})
    with StdioClient("--server", "up", env={"BARN_TOKEN": "key-9f8e7d6c"}) as client:
        assert mirrored(client, "It is key-9f8e7d6c.", "") == "It is ***."


def test_ordinary_words_paths_and_ids_pass_as_they_are(kota_home, tmp_path):
    page = "0f14f9e0345acc389cbc7dc653ec7dfa"
    entry = scripted({"env": {"DB_PASSWORD": "postgres", "TOKEN_LIMIT": "100000", "SSH_KEY": str(tmp_path)}})
    entry["args"] += ["--page-id", page]
    write_config(kota_home, {"up": entry})
    text = f"postgres 100000 {tmp_path} {page} https://someone:else@example.com"
    with StdioClient() as client:
        assert mirrored(client, text) == text
