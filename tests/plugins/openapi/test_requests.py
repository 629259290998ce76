import json

import pytest
from jsonschema import Draft202012Validator
from support.processes import StdioClient, run_kota
from support.servers import write_config

pytestmark = pytest.mark.plugins()

DESCRIPTION = """\
openapi: 3.0.3
paths:
  /raw/{at}:
    get:
      parameters:
        - {name: at, in: path, style: matrix, explode: true, schema: {type: array}}
        - {name: filter, in: query, style: deepObject, schema: {$ref: "parts.yaml#/Filter"}}
        - {name: ids, in: Query, style: pipeDelimited, schema: {type: array, items: {enum: [no, on]}}}
        - {name: key, in: query}
  /broken:
    get: {parameters: [{$ref: "../outside.yaml"}]}
"""
PARTS = """\
Filter: {allOf: [{$ref: "#/Stored"}, {properties: {tag: {type: string, nullable: true}}}]}
Stored: {properties: {id: {readOnly: true}}}
"""


def test_fastapi_receives_each_kind_of_parameter_and_body(app):
    run_kota("add", "api", "--openapi", f"{app.url}/openapi.json")
    run_kota("refresh")
    with StdioClient() as client:
        for tool in client.tools().values():
            Draft202012Validator.check_schema(tool["inputSchema"])
        rest = {"tags": [1, 2], "x-trace": "t", "mood": "calm"}
        sent = {"key": "a b?é#", "tags": [1, 2], "x_trace": "t", "mood": "calm"}
        assert client.value("api__read", key=sent["key"], **rest) == sent
        child = {"name": "b", "note": None, "children": []}
        assert client.value("api__create", name="a", children=[child])["children"] == [child]
        assert client.value("api__rename", name="old", body={"name": "new"}) == ["old", "new"]
        assert client.value("api__form", word="a&b=c", numbers=[1, 2]) == ["a&b=c", [1, 2]]
        file = {"filename": "a.bin", "base64": "AP8="}
        assert client.value("api__upload", label="l", file=file) == ["l", "a.bin", [0, 255]]
        assert "HTTP 422" in (said := client.error("api__create", name=[])) and "valid string" in said
        assert "part of the path" in client.error("api__read", key="..", **rest)
        assert "another operation" in client.error("api__read", key="a/owner", **rest)
        assert "line break" in client.error("api__read", key="a", **rest | {"x-trace": "a\r\nb: c"})
        busy = {tool["annotations"]["readOnlyHint"]: name for name, tool in client.tools().items() if "busy" in name}
        assert "try 3" in client.error(busy[True]) and "try 1" in client.error(busy[False])


def test_yaml_in_two_files_with_styles_and_client_credentials(app, kota_home):
    (folder := kota_home / "api").mkdir()
    (folder / "api.yaml").write_text(DESCRIPTION, encoding="utf-8-sig", newline="\r\n")
    (folder / "parts.yaml").write_text(PARTS)
    (kota_home / "outside.yaml").write_text("{name: a, in: query}")
    oauth = {"clientId": "id", "clientSecret": "hush", "tokenUrl": f"{app.url}/token"}
    entry = {"openapi": "api/api.yaml", "baseUrl": app.url, "oauth": oauth, "query": {"key": "a-long-key"}}
    write_config(kota_home, {"api": entry})
    assert "GET /broken is left out: ../outside.yaml is outside" in run_kota("refresh").stderr
    with StdioClient() as client:
        arguments = client.tools()["api__get_raw_by_at"]["inputSchema"]["properties"]
        assert list(arguments) == ["at", "filter", "ids"] and arguments["ids"]["items"]["enum"] == ["no", "on"]
        assert arguments["filter"]["properties"] == {"tag": {"type": ["string", "null"]}}
        got = client.value("api__get_raw_by_at", at=[1, 2], filter={"tag": "x"}, ids=["no", "on"])
        assert got == ["/raw/;at=1;at=2", "filter%5Btag%5D=x&ids=no%7Con&key=***", True]
    (folder / "parts.yaml").write_text(PARTS.replace("tag", "label"))
    run_kota("refresh")
    with StdioClient() as client:
        assert "label" in json.dumps(client.tools()["api__get_raw_by_at"])


def test_json_with_comments_and_trailing_commas(app, kota_home):
    (kota_home / "api.json").write_text("""{
      "openapi": "3.1.0", /* the "newest" */
      "paths": {
        // for tests
        "/raw/a": {"get": {"summary": "See https://example.com/*/a"},},
      },
    }""")
    write_config(kota_home, {"api": {"openapi": "api.json", "baseUrl": app.url}})
    run_kota("refresh")
    with StdioClient() as client:
        assert "See https://example.com/*/a" in client.tools()["api__get_raw_a"]["description"]


def test_doctor_and_the_schema_know_its_keys(app, kota_home):
    write_config(kota_home, {"api": {"openapi": f"{app.url}/openapi.json", "baseUrl": app.url, "colour": 1}})
    report = run_kota("doctor", "--json", check=False).stdout
    assert "colour: KOTA does not act" in report and "baseUrl" not in report
    assert "baseUrl" in run_kota("schema", "workbench-config").stdout


def test_only_its_own_origin_is_reached(app, kota_home):
    elsewhere = app.url.replace("127.0.0.1", "localhost")  # the same app, as another origin
    servers = {
        "api": {"openapi": f"{app.url}/openapi.json", "headers": {"Authorization": "Bearer granted-token"}},
        "moved": {"openapi": f"{app.url}/described?server={elsewhere}"},
        "borrowing": {"openapi": f"{app.url}/described?reference={elsewhere}/described%23/x-parameter"},
    }
    write_config(kota_home, servers)
    report = run_kota("refresh", "--json", check=False).stdout
    assert "names another host than its own" in report and "on another host, which is not read" in report
    with StdioClient() as client:
        assert client.value("api__away", to="/raw/a") == ["/raw/a", "", True]
        texts = [each["text"] for each in client.call("api__away", to=f"{elsewhere}/raw/a")["content"]]
        assert texts == ["HTTP 302 Found", f"Location: {elsewhere}/raw/a"]
        assert client.call("api__picture")["content"] == [
            {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
        ]
