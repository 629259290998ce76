import pytest
from plugins.search.catalogs import TEXT, Catalog, docker_tools, found, tool

import kota_core

TOOLS = [
    *docker_tools(),
    tool("getPullRequest", "Fetch one by its number.", source="GitHub"),
    tool("put_object", "Upload a file to S3."),
    tool("put_blob", "Upload a file to Azure."),
    tool("lookup", "Look up a record.", properties={"who": {"type": "object", "properties": {"passport": TEXT}}}),
    tool("convert", "Convert a value.", properties={"unit": {"enum": ["kelvin", "celsius"]}}),
    tool("query", "Run a query.", source="pg", source_description="The billing database"),
    tool("tickets", "查询火车余票信息"),
    tool("menu", "What the café serves."),
    tool("download", "Save what is at a URL."),
    tool("kubernetes_scale", "Change the replica count."),
]


@pytest.fixture
def start(kota):
    return lambda *tools, **plugins: kota("search", plugins={"test": Catalog(*tools), **plugins})


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pull requests", "getPullRequest"),
        ("github", "getPullRequest"),
        ("deleting CONTAINERS", "remove-container"),
        ("upload to s3", "put_object"),
        ("passport", "lookup"),
        ("in kelvin", "convert"),
        ("billing", "query"),
        ("我想买火车票", "tickets"),
        ("cafe", "menu"),
        ("https://example.com/docker/containers/logs", "download"),
        ("kubernets", "kubernetes_scale"),
        ("list-volumes", "list-volumes"),
    ],
)
def test_the_right_tool_comes_first(start, query, expected):
    assert found(start(*TOOLS), query)[0] == expected


def test_unrelated_tools_are_left_out_and_the_model_is_told(start):
    result = start(*TOOLS).call("kota_search", query="the zebra")
    assert result == {
        "tools": [],
        "more": [],
        "notices": ["Nothing matches. Try other words once, and then tell the user that no tool does this."],
    }


def test_a_change_of_the_catalog_shows_in_the_next_search(kota):
    catalog = Catalog(tool("old", "Bake bread."))
    gateway = kota("search", plugins={"test": catalog})
    assert found(gateway, "bread") == ["old"]
    gateway.run(catalog.replace(tool("new", "Slice bread.")))
    assert found(gateway, "bread") == ["new"]


def test_a_narrow_caller_finds_its_tool_behind_many_better_ones(start):
    crowd = [tool(f"report_{number}", "Report.") for number in range(700)]
    gateway = start(*crowd, tool("mine", "Among many other things, it can make a report."))
    caller = kota_core.Caller("narrow", lambda entry: entry.name in ("kota_search", "mine"))
    result = gateway.request("tools/call", {"name": "kota_search", "arguments": {"query": "report"}}, caller=caller)
    assert [each["name"] for each in result["structuredContent"]["tools"]] == ["mine"]


def test_odd_definitions_and_queries_do_no_harm(start):
    odd = {"description": None, "annotations": 3, "inputSchema": {"properties": [1], "items": True, "enum": 2}}
    gateway = start(tool("odd", extra=odd), tool("long", "word " * 100_000 + "\ud83d"), *docker_tools())
    assert found(gateway, "odd") == ["odd"]
    assert found(gateway, "logs \ud83d (*[ " + "x" * 100_000)[0] == "get-logs"


class Rankers:
    """A third party's ranker, which gives the score of `judge` to each tool."""

    name = "custom"
    weight = 2.0

    def __init__(self, judge):
        self.judge, self.indexed = judge, 0

    @kota_core.hookimpl
    def kota_rankers(self):
        return [self]

    def index(self, tools):
        self.tools = tools
        self.indexed += 1
        return self

    def scores(self, query, allowed, limit):
        return {position: self.judge(each) for position, each in enumerate(self.tools)}


def test_a_plugins_ranker_is_fused_with_the_lexical_one(start):
    gateway = start(*docker_tools(), custom=Rankers(lambda each: 900 * (each.name == "list-volumes")))
    assert found(gateway, "logs") == ["list-volumes", "get-logs"]


def test_a_ranker_cannot_reveal_a_denied_tool(start):
    gateway = start(*docker_tools(), custom=Rankers(lambda each: 1))
    caller = kota_core.Caller("narrow", lambda entry: entry.name in ("kota_search", "get-logs"))
    result = gateway.request("tools/call", {"name": "kota_search", "arguments": {"query": "list"}}, caller=caller)
    assert [each["name"] for each in result["structuredContent"]["tools"]] == ["get-logs"]


def test_a_failing_ranker_is_named_and_the_search_goes_on(start):
    result = start(*docker_tools(), custom=Rankers(lambda each: 1 / 0)).call("kota_search", query="logs")
    assert result["tools"][0]["name"] == "get-logs"
    assert "without custom" in result["notices"][0]


def test_entries_that_say_the_same_are_not_indexed_again(kota):
    catalog, ranker = Catalog(tool("bake", "Bake bread.", listed=False)), Rankers(lambda each: 0)
    gateway = kota("search", plugins={"test": catalog, "custom": ranker})
    found(gateway, "bread")
    gateway.run(catalog.replace(tool("bake", "Bake bread.", read_only=True)))
    assert gateway.call("kota_search", query="bread")["tools"][0]["read_only"] is True
    assert ranker.indexed == 1
