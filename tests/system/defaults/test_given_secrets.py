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
        {"env": {"GH": "${BARN_TOKEN}"}},
        {"more": ["${BARN_TOKEN}"]},
    ],
)
def test_a_key_is_masked_however_the_server_got_it(kota_home, given):
    entry = scripted(given)
    entry["args"] += entry.pop("more", [])
    write_config(kota_home, {"up": entry, "other": scripted()})
    with StdioClient(env={"BARN_TOKEN": "key-9f8e7d6c"}) as client:
        assert mirrored(client, "It is key-9f8e7d6c.") == "It is ***."
        assert mirrored(client, "It is key-9f8e7d6c.", "other__") == "It is key-9f8e7d6c."


KEY_OF_API = "9f8e7d6c5b4a39281706f5e4"
TOKEN = "ghp_" + "made0up" * 5


@pytest.mark.parametrize(
    ("given", "key"),
    [
        ({"env": {"MYSQL_PASS": "key-9f8e"}}, "key-9f8e"),
        ({"env": {"API_KEY_2": "key-9f8e"}}, "key-9f8e"),
        ({"env": {"HEADERS": '{"Authorization": "Bearer key-9f8e", "Version": "2022-06-28"}'}}, "key-9f8e"),
        ({"env": {"API_URL": "https://example.com/v1?region=eu&key=key%2F9f8e"}}, "key/9f8e"),
        ({"env": {"SHOP": "Server=db;User Id=app;Pwd={key;9f8e};"}}, "key;9f8e"),
        ({"env": {"SHOP": "host=db password=key-9f8e dbname=shop"}}, "key-9f8e"),
        ({"env": {"SHOP": "jdbc:sqlserver://db;password=key-9f8e;encrypt=true"}}, "key-9f8e"),
        ({"env": {"COOKIE": f"theme=dark; sid={KEY_OF_API}"}}, KEY_OF_API),
        ({"env": {"COSMOS_PRIMARY_KEY": KEY_OF_API}}, KEY_OF_API),
        ({"env": {"WEBHOOK_URL": f"https://example.com/services/T01/{KEY_OF_API}"}}, KEY_OF_API),
        ({"env": {"GITHUB": TOKEN}}, TOKEN),
        ({"env": {"SHOP": "app:key-9f8e@tcp(db:3306)/shop"}}, "key-9f8e"),
        ({"env": {"HEADERS": '{"X-Auth": "key-9f8e"}'}}, "key-9f8e"),
        ({"more": ["--header", "Authorization: Token key-9f8e"]}, "key-9f8e"),
        ({"more": ['--config={"api": {"apiKey": "key-9f8e"}}']}, "key-9f8e"),
    ],
)
def test_a_key_is_found_in_a_longer_value(kota_home, given, key):
    entry = scripted(given)
    entry["args"] += entry.pop("more", [])
    write_config(kota_home, {"up": entry})
    with StdioClient() as client:
        assert mirrored(client, f"{key} 2022-06-28 theme=dark") == "*** 2022-06-28 theme=dark"


def test_a_key_is_masked_in_the_login_that_a_server_makes_of_it(kota_home):
    write_config(kota_home, {"up": scripted({"env": {"API_KEY": KEY_OF_API}})})
    with StdioClient() as client:
        for user in ("a", "ab", "abc"):
            login = base64.b64encode(f"{user}:{KEY_OF_API}".encode()).decode()
            assert len(mirrored(client, login).replace("***", "", 1)) <= 12


def test_settings_that_are_named_like_secrets_pass_as_they_are(kota_home):
    env = {"JIRA_PROJECT_KEY": "SHOP2024", "TOKENIZER": "cl100k_base", "CREDENTIAL_TYPE": "service_account"}
    env |= {"TOKEN_ENDPOINT": "https://example.com/oauth2/token", "AUTH": "oauth2", "SECRET_NAME": "prod/db"}
    entry = scripted({"env": env})
    entry["args"] += ["--primary-key", "user_id"]
    write_config(kota_home, {"up": entry})
    text = " ".join([*env.values(), "user_id"])
    with StdioClient() as client:
        assert mirrored(client, text) == text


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
