"""Replies that are odd, cut or very large."""

import json

import pytest
from support.fake_services.raw_replies import reply
from support.processes import StdioClient
from support.servers import write_config

pytestmark = pytest.mark.plugins()

JSON = "application/json"


@pytest.fixture
def client(kota_home, service):
    paths = {"/it": {"get": {"operationId": "read"}, "post": {"operationId": "write"}}}
    (kota_home / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    write_config(kota_home, {"api": {"openapi": "api.json", "baseUrl": service.url, "maxMessageBytes": 1_000_000}})
    with StdioClient("--server", "api") as client:
        yield client


def test_a_write_that_was_taken_succeeds_whatever_is_odd_about_its_reply(client, service):
    for said, *replies in [
        ("made", reply(201, b"made", link='<http://[host]/2>; rel="next"')),
        ("http://[host]/1", reply(201, location="http://[host]/1")),
        ("made", reply(201, b"made", content_type="text/plain; charset=base64")),
        ("made", reply(201, b"made", content_type="text/plain; charset=idna")),
        ("made", reply(201, b"made", retry_after="1 Jan 99999999999 00:00 GMT")),
        ("HTTP 201", reply(201, b"ma", content_length=4)),
        ("HTTP 201", reply(201, b"made", content_encoding="gzip")),
        ("maxMessageBytes", reply(201, b"x" * 1_000_001)),
        ("HTTP 303", reply(303, location="/made"), reply(404)),
        ("HTTP 303", reply(303, location="/made")),
    ]:
        service.replies, service.methods = replies, []
        result = client.call("write")
        assert not result.get("isError"), result
        assert said in str(result["content"])
        assert service.methods.count("POST") == 1


def test_a_write_whose_fate_is_unknown_is_said_to_be_so(client, service):
    for answer in (
        b"",
        b"nonsense\r\n\r\n",
        reply(302, location="/made"),
        reply(302, location="//[host]:x"),
        reply(502),
    ):
        service.replies, service.methods = [answer], []
        assert "may have been carried out" in client.error("write")
        assert service.methods == ["POST"]


def test_a_reply_of_too_many_values_or_levels_is_given_as_text_alone(client, service):
    for inner, is_structured in [
        ("[" + "1," * 90_000 + "1]", True),
        ("[" + "1," * 110_000 + "1]", False),
        ("[" * 400 + "]" * 400, False),
    ]:
        service.replies = [reply(200, (text := f'{{"a":{inner}}}').encode(), content_type=JSON)]
        result = client.call("read")
        assert result["content"][0]["text"] == text
        assert ("structuredContent" in result) == is_structured
