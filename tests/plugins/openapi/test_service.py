import json

from support.processes import StdioClient, run_kota
from support.servers import write_config

BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
PATHS = {
    "/once-per-token": {"post": {"operationId": "once"}},
    "/bytes": {"post": {"operationId": "send", "requestBody": BYTES}},
    "/long": {"get": {"operationId": "long", "parameters": [{"name": "size", "in": "query"}]}},
}


def describe(home, app, **entry):
    (home / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": PATHS}))
    write_config(home, {"api": {"openapi": "api.json", "baseUrl": app.url, **entry}})
    run_kota("refresh")


def test_a_raw_body_is_sent_with_basic_sign_in(app, kota_home):
    describe(kota_home, app, basicAuth={"username": "me", "password": "a long password"})
    with StdioClient() as client:
        assert client.value("api__send", body={"base64": "AP8="}) == ["application/octet-stream", [0, 255], True]


def test_a_refused_token_is_renewed_and_the_call_goes_through(app, kota_home):
    describe(kota_home, app, oauth={"clientId": "id", "clientSecret": "hush", "tokenUrl": f"{app.url}/numbered-token"})
    with StdioClient() as client:
        assert [client.value("api__once") for _ in range(3)] == [1, 2, 3]


def test_a_response_past_the_limit_is_refused_and_the_next_call_works(app, kota_home):
    describe(kota_home, app, maxMessageBytes=100_000)
    with StdioClient() as client:
        assert "raise maxMessageBytes" in client.error("api__long", size=100_001)
        assert client.call("api__long", size=3)["content"] == [{"type": "text", "text": "xxx"}]


def test_a_description_past_the_limit_is_refused(app, kota_home):
    with (kota_home / "api.json").open("wb") as file:
        file.truncate(65 * 2**20)
    write_config(kota_home, {"api": {"openapi": "api.json", "baseUrl": app.url}})
    assert "64 MB" in run_kota("refresh", "--json", check=False).stdout


def test_a_description_is_parsed_again_only_when_it_has_changed(app, kota_home, tmp_path):
    def last_parsed():
        run_kota("refresh")
        (outcome,) = tmp_path.rglob("openapi/*.jsonl")
        return outcome.stat().st_mtime_ns

    describe(kota_home, app)
    assert last_parsed() == (first := last_parsed())
    (kota_home / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": PATHS}))
    assert last_parsed() > first
