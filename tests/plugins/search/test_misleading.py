"""What a model is told when nothing fits, and of the servers and their names."""

import pytest
from plugins.search.catalogs import TEXT, Catalog, docker_tools, tool
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config


@pytest.fixture
def search(kota):
    catalog = Catalog(
        *docker_tools(),
        tool("get_top_players", "The top players of a season."),
        tool("read_query", "Execute a SELECT query on the SQLite database.", properties={"query": TEXT}),
    )
    gateway = kota("search", plugins={"test": catalog})

    def find(query):
        found = gateway.call("kota_search", query=query)
        return [each["name"] for each in found["tools"]], " ".join(found.get("notices", ()))

    return find


@pytest.mark.parametrize("query", ["create a sandwich", "list my contacts", "xyzzy", "compost the leaves"])
def test_a_query_that_nothing_fits_gets_no_tools_and_is_told_so(search, query):
    names, notices = search(query)
    assert names == []
    assert "Nothing matches." in notices


def test_one_shared_word_is_called_a_weak_match_and_two_are_not(search):
    assert "Nothing matches well" in search("bridge over a river")[1]
    for query in ("container logs", "contaner logs", "volumes", "list"):
        names, notices = search(query)
        assert names
        assert notices == ""


def test_a_question_about_figures_leads_to_a_tool_that_runs_sql(search):
    assert search("top customers by revenue")[0] == ["read_query"]
    assert search("top players of the season")[0][0] == "get_top_players"


def named(*names):
    return [{"name": name, "description": "Search the memory.", "inputSchema": {"type": "object"}} for name in names]


@pytest.mark.plugins("search", "briefing", "memory")
def test_the_instructions_say_what_each_server_is_for_and_name_only_what_can_be_done(kota_home):
    servers = {"shop": scripted({"description": "Orders and stock."}), "memory": scripted(tools=named("searchNodes"))}
    write_config(kota_home, servers)
    run_kota("refresh")
    with StdioClient("--view", "search") as client:
        said = client.hello["instructions"]
        assert "shop (Orders and stock), memory (search nodes)" in said
        assert "session://" not in said
        for text in (said, str(client.value("kota_search", query="search memory")["notices"])):
            assert "memory__* (two underscores)" in text


def test_a_name_in_another_script_is_spelled_and_its_former_short_form_still_holds(kota, kota_home):
    write_config(kota_home, {"天气": scripted(tools=named("查询", "删除"))})
    gateway = kota("toolbox", "stdio", "policy")
    tools = {name.rpartition("_")[0]: name for name in gateway.tools() if "__" in name}
    assert tools.keys() == {"TianQi__ChaXun", "TianQi__ShanChu"}
    assert gateway.call(f"_____{tools['TianQi__ChaXun'][-6:]}", city="x") == '{"city": "x"}'
