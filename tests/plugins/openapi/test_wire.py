"""What goes over the wire for the less usual parts of a description, and what the model reads of the answer."""

import json
from urllib.parse import parse_qs

import pytest
from support.fake_services.raw_replies import reply
from support.processes import StdioClient
from support.servers import write_config

pytestmark = pytest.mark.plugins("scripts")

TEXT = {"type": "string"}
BOOK = {"properties": {"title": TEXT, "shelf": {"properties": {"title": TEXT}}, "tags": {"type": "array"}}}
FORM, PATCH, MERGE = "application/x-www-form-urlencoded", "application/json-patch+json", "application/merge-patch+json"


def operation(name, *parameters, body=None, **more):
    content = {"requestBody": {"content": body}} if body else {}
    return {"operationId": name, "parameters": list(parameters), **content, **more}


def step(name, **more):
    return {"name": name, "in": "path", "schema": TEXT, **more}


def books(*types):
    return {media: {"schema": BOOK} for media in types}


PAGE = {"headers": {"X-Cursor": {}, "Set-Cookie": {}}, "content": {"application/vnd.books+json": {}}}
PATHS = {
    "/v1/{+name}": {"get": operation("shelf", step("name", schema={"pattern": "^shelves/[^/]+$"}))},
    "/v2/{name=shelves/*/books/*}": {"get": operation("book")},
    "/arm/{scope}/locks": {"get": operation("locks", step("scope", **{"x-ms-skip-url-encoding": True}))},
    "/files/{path}": {
        "get": operation("file", step("path", allowReserved=True), {"name": "q", "in": "query", "allowReserved": True})
    },
    "/files/{path}:acl": {"get": operation("acl", step("path", allowReserved=True))},
    "/plain/{name}": {"get": operation("plain")},
    "/books": {
        "get": operation("list", responses={"200": {"$ref": "#/components/responses/Page"}}),
        "head": operation("peek"),
        "post": operation("create", body=books("application/json", "application/xml") | {"image/png": {}}),
        "put": operation("form", body=books(FORM)),
        "patch": operation(
            "change", {"name": "If-Match", "in": "header"}, body=books(PATCH, MERGE, "x/own-patch+json")
        ),
        "delete": operation("clear", body=books("application/json")),
        "query": operation("query", body=books("application/json")),
        "additionalOperations": {"COPY": operation("copy"), "TRACE": operation("trace")},
    },
    "/styled": {
        "put": operation("styled", body={FORM: {"schema": BOOK, "encoding": {"shelf": {"style": "deepObject"}}}}),
        "get": operation("whole_query", {"name": "all", "in": "querystring", "content": books(FORM)}),
    },
}


@pytest.fixture
def client(kota_home, service):
    description = {"openapi": "3.2.0", "paths": PATHS, "components": {"responses": {"Page": PAGE}}}
    (kota_home / "api.json").write_text(json.dumps(description))
    write_config(kota_home, {"api": {"openapi": "api.json", "baseUrl": service.url, "prefix": ""}})
    with StdioClient() as client:
        yield client


@pytest.fixture
def sent(client, service):
    def call(tool, /, **arguments):
        service.replies = [reply(204)]
        result = client.call(tool, **arguments)
        assert "204" in json.dumps(result), result
        return service.last

    return call


def test_slashes_stay_where_the_description_says_so_and_reach_no_other_operation(client, sent):
    assert sent("shelf", name="shelves/a b").path == "/v1/shelves/a%20b"
    assert sent("book", name="shelves/a/books/b").path == "/v2/shelves/a/books/b"
    assert sent("locks", scope="/groups/a").path == "/arm/groups/a/locks"
    assert sent("file", path="a/b?c#d%20%", q="x/y:z&k=v").path == "/files/a/b%3Fc%23d%20%25?q=x/y:z%26k%3Dv"
    assert sent("plain", name="a/b").path == "/plain/a%2Fb"
    assert "another operation. Use acl" in client.error("file", path="a/b:acl")
    assert "part of the path" in client.error("file", path="a/%2e%2e/%2e%2e/books")
    assert "shelves/*" in client.error("shelf", name="shelves/a/b")


def test_the_body_goes_in_the_type_that_suits_it(client, sent):
    steps = [{"op": "remove", "path": "/title"}]
    for tool, arguments, media, body in [
        ("change", {"title": "a"}, MERGE, b'{"title":"a"}'),
        ("change", {"title": "a", "contentType": "x/own-patch+json"}, "x/own-patch+json", b'{"title":"a"}'),
        ("change", {"body": steps}, PATCH, json.dumps(steps, separators=(",", ":")).encode()),
        ("create", {"body": {"base64": "AP8="}}, "image/png", b"\x00\xff"),
        ("create", {}, "application/json", b"{}"),
        ("clear", {}, None, b""),
        ("styled", {"shelf": {"title": "b"}}, FORM, b"shelf%5Btitle%5D=b"),
    ]:
        request = sent(tool, **arguments)
        assert (request.headers["content-type"], request.body) == (media, body)
    assert "one or the other" in client.error("change", title="a", body=steps)
    form = parse_qs(sent("form", title="a", shelf={"title": "b"}, tags=[1, {"c": 2}]).body.decode())
    assert form == {"title": ["a"], "shelf": ['{"title":"b"}'], "tags": ["1", '{"c":2}']}


def test_the_operations_and_parameters_of_3_2_are_read(client, sent):
    tools = client.tools()
    assert tools["query"]["annotations"]["readOnlyHint"]
    assert "trace" not in tools
    assert [sent(tool).command for tool in ("query", "copy")] == ["QUERY", "COPY"]
    assert sent("whole_query", all={"title": "a&b", "tags": [1, 2]}).path == "/styled?title=a%26b&tags=1&tags=2"
    assert sent("list").headers["accept"].startswith("application/vnd.books+json,")


def test_the_model_reads_declared_headers_and_a_script_still_gets_the_value(client, service):
    headers = {"x_cursor": "c2", "x_total_count": 9, "etag": '"v7"', "set_cookie": "id=1", "x_other": "o"}
    service.replies = [reply(200, b"[1]", content_type="application/json", **headers)] * 2 + [reply(200, etag="e")]
    body, notes = client.call("list")["content"]
    assert (body["text"], notes["text"]) == ("[1]", 'X-Total-Count: 9\nX-Cursor: c2\nETag: "v7"')
    assert client.value("kota_run", code='(await call("list"))[0]')["result"] == 1
    assert "ETag: e" in client.call("peek")["content"][1]["text"]


def test_text_is_text_whatever_its_type_is_called(client, service):
    for media, content, kind in [
        ("application/jsonl", b'{"a":1}\n', "text"),
        ("application/json-seq", b'\x1e{"a":1}\n', "text"),
        ("application/toml", "a = 'é'".encode(), "text"),
        ("application/octet-stream", b"# notes\n", "text"),
        ("application/octet-stream", b"\x00\x01", "resource"),
        ("application/pdf", b"%PDF-1.0", "resource"),
    ]:
        service.replies = [reply(200, content, content_type=media)]
        assert client.call("list")["content"][0]["type"] == kind
