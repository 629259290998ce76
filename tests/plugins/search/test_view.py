import asyncio
import json

import pytest
from plugins.search.catalogs import TEXT, Catalog, docker_tools, found, tool
from support.processes import HttpClient, eventually

import kota_core
from kota_core import ToolError

FAILED = {"isError": True, "content": [{"type": "text", "text": "It broke."}]}
PICTURE = {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}], "_meta": {"a": 1}, "odd": [1]}
COLOUR = {"colour": {"type": "string", "enum": ["red"]}}


@pytest.fixture
def gateway(kota):
    catalog = Catalog(
        *docker_tools(),
        tool("read", "Read a file.", properties={"path": TEXT}, required=["path"], read_only=True, listed=False),
        tool("short_1a2b", "Water plants.", aliases=("a_very_long_name",)),
        tool("picture", answer=PICTURE),
        tool("paint", properties=COLOUR, answer=FAILED),
        tool("strict", properties=COLOUR, answer=kota_core.ProtocolError(-32602, "Bad colour.")),
    )
    return kota("search", plugins={"test": catalog}, settings='[search]\npinned = ["list-v*"]')


def test_the_view_lists_its_three_tools_and_the_pinned(gateway):
    client = HttpClient(gateway.serve() + "/mcp?view=search").greet()
    assert list(client.tools()) == ["kota_search", "kota_call", "kota_call_readonly", "list-volumes"]
    assert client.tools()["kota_call_readonly"]["annotations"]["readOnlyHint"] is True
    assert not [name for name in gateway.tools() if name.startswith("kota_")]


def test_a_result_has_what_a_call_needs(gateway):
    result = gateway.request("tools/call", {"name": "kota_search", "arguments": {"query": "read file", "limit": 1}})
    schema = {"type": "object", "properties": {"path": TEXT}, "required": ["path"]}
    expected = {"tools": [{"name": "read", "description": "Read a file.", "inputSchema": schema, "read_only": True}]}
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == {**expected, "more": []}


def test_a_shortened_name_comes_with_the_full_one_and_both_are_callable(gateway):
    [first] = gateway.call("kota_search", query="plants")["tools"]
    assert (first["name"], first["full_name"]) == ("short_1a2b", "a_very_long_name")
    assert gateway.call("kota_call", name="a_very_long_name")["tool"] == "short_1a2b"


def test_search_does_not_find_itself(gateway):
    assert not [name for name in found(gateway, "kota_search call a tool") if name.startswith("kota_")]


def test_an_empty_query_is_refused(gateway):
    with pytest.raises(ToolError, match="query is empty"):
        found(gateway, " ")


def test_a_call_gives_the_tools_own_result(gateway):
    assert gateway.request("tools/call", {"name": "kota_call", "arguments": {"name": "picture"}}) == PICTURE


def test_arguments_may_be_a_json_string(gateway):
    assert gateway.call("kota_call", name="read", arguments='{"path": "a"}')["arguments"] == {"path": "a"}


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"name": "get-logs", "tail": 5}, '"arguments":{"tail":5}'),
        ({"name": "get-logs", "arguments": "{oops"}, "must be a JSON object"),
        ({"arguments": {}}, 'needs {"name"'),
        ({"name": "get-log"}, "Did you mean get-logs"),
        ({"name": "read"}, 'path is missing. The inputSchema of read: {"type":"object"'),
        ({"name": "read", "arguments": {"path": 3}}, "path must be of type string. The inputSchema"),
        ({"name": "paint", "arguments": {"colour": "blue"}}, 'It broke.\nThe inputSchema of paint: {"type"'),
        ({"name": "strict"}, "Bad colour.\nThe inputSchema of strict"),
    ],
)
def test_a_wrong_call_is_told_how_to_be_right(gateway, given, told):
    with pytest.raises(ToolError) as raised:
        gateway.call("kota_call", **given)
    assert told in str(raised.value)


def test_a_failure_with_right_arguments_is_left_as_it_is(gateway):
    arguments = {"name": "paint", "arguments": {"colour": "red"}}
    assert gateway.request("tools/call", {"name": "kota_call", "arguments": arguments}) == FAILED


def test_the_read_only_call_runs_only_read_only_tools(gateway):
    assert gateway.call("kota_call_readonly", name="read", arguments={"path": "a"})["tool"] == "read"
    for name, arguments in [("remove-container", {}), ("kota_call", {"name": "remove-container"})]:
        with pytest.raises(ToolError, match="not known to be read-only"):
            gateway.call("kota_call_readonly", name=name, arguments=arguments)


class LateServer(kota_core.Source):
    def __init__(self):
        self.arrived = asyncio.Event()

    @kota_core.hookimpl
    def kota_register(self, bundle):
        self.bundle = bundle
        bundle.add_source(self)

    async def discover(self, call, timeout):
        await asyncio.sleep(min(timeout, 0.01))
        return () if self.arrived.is_set() else ["late"]

    async def arrive(self):
        self.bundle.publish("late", [tool("bake", "Bake bread.", listed=False)])
        self.arrived.set()


def test_servers_that_are_not_listed_yet_are_named(kota):
    late = LateServer()
    gateway = kota("search", plugins={"late": late})
    assert gateway.call("kota_search", query="bread")["pending"] == ["late"]
    gateway.run(late.arrive())
    assert eventually(lambda: found(gateway, "bread")) == ["bake"]
    assert "pending" not in gateway.call("kota_search", query="bread")
