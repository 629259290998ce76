"""The shape of a search's answer, and the order of tools that rank alike."""

import pytest
from support.servers import node_server, scripted, write_config

from kota_core import Caller
from kota_search._signatures import signature

TEXT = {"type": "string"}


def names(found, key="tools"):
    return [tool["name"] for tool in found[key]]


def tool(name, description, **fields):
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": fields}}


def test_a_signature_keeps_types_required_arguments_enums_defaults_and_the_result():
    node = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
    fields = {
        "path": TEXT,
        "mode": {"enum": ["a", 2], "default": "a"},
        "head": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 10},
        "since": {"type": ["string"], "format": "date"},
        "tree": {"allOf": [{"$ref": "#/$defs/node"}]},
        "odd one": True,
    }
    definition = {
        "inputSchema": {"properties": fields, "required": ["path"], "$defs": {"node": node}},
        "outputSchema": {
            "type": "object",
            "properties": {"lines": {"type": "array", "items": TEXT}},
            "required": ["lines"],
        },
    }
    assert signature(definition, whole=False) == (
        "(path: str, mode?: 'a'|2 = 'a', head?: int|None = 10, since?: str(date), tree?: {kids?: [{kids?: [dict]}]}, "
        "'odd one'?: any) -> {lines: [str]}"
    )
    assert signature({"inputSchema": {"properties": {"a": {"anyOf": [{"$ref": "#/properties/a"}] * 2}}}}, whole=True)


def test_more_names_the_next_tools_and_each_takes_one_search(kota, kota_home):
    long = tool("audit", "Check a report. " + "It looks at every page. " * 30, page={**TEXT, "description": "From 1."})
    write_config(kota_home, {"up": scripted({"prefix": ""}, extra=60, more_tools=[long])})
    gateway = kota("search", "stdio", "toolbox")
    found = gateway.call("kota_search", query="fetch report")
    assert len(found["tools"]) == 5 and "inputSchema" in found["tools"][0] and len(found["more"]) >= 15
    assert found["more"][0].keys() == {"name", "summary"} and not {*names(found)} & {*names(found, "more")}
    (brief,) = gateway.call("kota_search", query="check every page", limit=1, detail="signature")["tools"]
    assert brief["signature"] == "(page?: str)" and len(brief["description"]) < 130
    whole = gateway.call("kota_search", query="audit", detail="signature")["tools"][0]
    assert (whole["description"], whole["arguments"]) == (long["description"], {"page": "From 1."})


@pytest.mark.slow
@pytest.mark.parametrize("query", ["read file", "read_file", "read the complete contents of a file"])
def test_a_deprecated_tool_of_the_real_filesystem_server_ranks_below_its_successor(kota, kota_home, tmp_path, query):
    write_config(kota_home, {"files": node_server("filesystem", tmp_path)})
    gateway = kota("search", "stdio", "toolbox")
    found = names(gateway.call("kota_search", query=query, limit=20))
    assert found.index("files__read_text_file") < found.index("files__read_file")
    assert names(gateway.call("kota_search", query="files__read_file"))[0] == "files__read_file"


def test_a_tool_about_deprecated_things_is_not_one_and_use_breaks_a_tie_for_its_caller(kota, kota_home):
    tools = [tool("scan", "List deprecated packages."), tool("tally", "List deprecated packages by age.")]
    write_config(kota_home, {"one": scripted(tools=tools), "two": scripted(tools=tools)})
    gateway, ann = kota("search", "stdio", "toolbox"), Caller("ann", lambda _: True)

    def first(caller):
        params = {"name": "kota_search", "arguments": {"query": "deprecated packages"}}
        return names(gateway.request("tools/call", params, caller=caller)["structuredContent"])[0]

    assert first(ann) == "one__scan"
    gateway.request("tools/call", {"name": "two__scan"}, caller=ann)
    assert (first(ann), first(Caller())) == ("two__scan", "one__scan")


def test_the_view_names_the_servers_that_its_caller_may_use_within_a_budget(kota, kota_home):
    write_config(kota_home, {f"a-server-with-a-rather-long-name-number-{n:02}": scripted() for n in range(14)})
    gateway = kota("search", "stdio", "toolbox")
    line = gateway.tools(view="search")["kota_search"]["description"].rpartition("\n")[2]
    assert line.startswith("Behind it: a-server") and line.endswith(" more.") and len(line) < 440
    narrow = Caller("ann", lambda entry: entry.source == "search" or entry.source.endswith("07"))
    assert gateway.tools(view="search", caller=narrow)["kota_search"]["description"].endswith(
        "it: a-server-with-a-rather-long-name-number-07."
    )
