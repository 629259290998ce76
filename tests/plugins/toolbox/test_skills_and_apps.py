"""The skills extension in the full gateway, and the visibility of an app's tools."""

import json

import pytest
from support.processes import STATELESS, StdioClient
from support.servers import puppet, scripted, write_config

from kota_core import Caller, ProtocolError, ToolError

SKILLS, APPS = "io.modelcontextprotocol/skills", "io.modelcontextprotocol/ui"
TIDY = "skill://tidy/SKILL.md"


def skill(name, *files):
    listed = [{"uri": f"skill://{name}/{each}", "digest": "sha256:00", "size": 1} for each in ("SKILL.md", *files)]
    return {"uri": listed[0]["uri"], "frontmatter": {"name": name, "description": "Helps."}, "resources": listed}


def with_skills(label, first, *more):
    results = {"skills/list": {"skills": [first], "nextCursor": "2"}, "skills/list 2": {"skills": list(more)}}
    for each in (first, *more):
        folder = each["uri"].rpartition("/")[0]
        results[f"skills/get {each['uri']}"] = {"skill": each}
        results[f"resources/directory/read {folder}"] = {"resources": [{"uri": f["uri"]} for f in each["resources"]]}
        for file in each["resources"]:
            results[f"resources/read {file['uri']}"] = {"contents": [{"uri": file["uri"], "text": label}]}
    return puppet(
        hello={"capabilities": {"resources": {}, "extensions": {SKILLS: {"directoryRead": True}}}}, results=results
    )


@pytest.fixture
def servers(kota_home):
    first, second = with_skills("a", skill("tidy"), skill("sort")), with_skills("b", skill("tidy", "more.md"))
    write_config(kota_home, {"a": first, "b": second, "plain": scripted(), "broken": scripted(broken=True)})


@pytest.mark.plugins()
def test_every_servers_skills_are_listed_and_each_file_leads_to_its_own_server(servers, version):
    with StdioClient(version=version) as client:
        assert SKILLS in client.hello["capabilities"]["extensions"]
        listed = client.result("skills/list")
        assert ("ttlMs" in listed) == (version == STATELESS)
        assert listed["skills"][:2] == [skill("tidy"), skill("sort")]
        for each, label in zip(listed["skills"], "aab", strict=True):
            folder, files = each["uri"].removesuffix("/SKILL.md"), [file["uri"] for file in each["resources"]]
            assert folder.endswith(f"/{each['frontmatter']['name']}")
            assert client.result("skills/get", uri=each["uri"])["skill"] == each
            assert [
                child["uri"] for child in client.result("resources/directory/read", uri=folder)["resources"]
            ] == files
            for uri in files:
                assert uri.startswith(f"{folder}/")
                assert client.result("resources/read", uri=uri)["contents"] == [{"uri": uri, "text": label}]
        for uri in ("skill://absent/SKILL.md", "note://shared"):
            assert client.request("skills/get", uri=uri)["error"]["code"] == -32602


def test_a_skill_is_found_without_a_list_and_only_within_the_callers_scope(kota, servers):
    gateway = kota("toolbox", "stdio")
    assert gateway.request("skills/get", {"uri": TIDY})["skill"] == skill("tidy")
    scoped = Caller("narrow", lambda entry: not entry.source or entry.name.startswith("skill://sort/"))
    assert gateway.request("skills/list", {}, caller=scoped)["skills"] == [skill("sort")]
    with pytest.raises(ProtocolError, match="not found"):
        gateway.request("skills/get", {"uri": TIDY}, caller=scoped)


def shop(**options):
    def tool(name, *visibility):
        ui = {"resourceUri": "ui://shop/cart", **({"visibility": visibility} if visibility else {})}
        return {"name": name, "description": "The order.", "inputSchema": {"type": "object"}, "_meta": {"ui": ui}}

    return scripted(options, tools=[tool("show_order"), tool("place_order", "app"), tool("explain_order", "model")])


def test_a_model_neither_finds_nor_runs_a_tool_that_is_for_an_apps_buttons(kota, kota_home):
    write_config(kota_home, {"shop": shop()}, toolMode="proxy")
    gateway = kota("toolbox", "stdio", "search", "scripts")
    for found in (
        gateway.call("kota_search", query="place order"),
        gateway.call("workbench_open_toolbox", toolbox_name="shop"),
    ):
        assert "show_order" in json.dumps(found)
        assert "place_order" not in json.dumps(found)
    for name, arguments in (
        ("kota_call", {"name": "shop__place_order"}),
        ("kota_run", {"code": "await call('shop__place_order')"}),
        ("workbench_use_tool", {"toolbox_name": "shop", "tool_name": "place_order"}),
    ):
        with pytest.raises(ToolError, match="Unknown or blocked"):
            gateway.call(name, **arguments)


@pytest.mark.plugins()
def test_only_a_client_with_apps_is_left_to_hide_it(kota_home):
    write_config(kota_home, {"shop": shop()})
    host = StdioClient()
    host.capabilities["extensions"] = {APPS: {}}
    with host, StdioClient() as plain:
        assert host.tools().keys() - plain.tools().keys() == {"shop__place_order"}
        assert host.value("place_order") == {}
        assert "Unknown" in host.error("explain_order")
