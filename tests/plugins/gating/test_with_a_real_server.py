"""The `kota` command, in front of a server made with the SDK."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from plugins.search.catalogs import write_filters
from support.processes import HANDSHAKE, KOTA, STATELESS, StdioClient, run_kota

pytestmark = [pytest.mark.slow, pytest.mark.plugins()]

SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("docker_server.py"))]}
QUERY = "I need to check the logs of my running containers"
PRUNE = "prune-every-image-that-no-running-or-stopped-service-uses"


def write_toolboxes(home, **config):
    (home / "workbench-config.json").write_text(json.dumps(config))


@pytest.fixture(autouse=True)
def lexical_ranking(kota_home):
    """The model joins in when it is ready, which would make the order depend on timing."""
    (kota_home / "context.json").write_text('{"disabled_bundles": ["embeddings"]}')


@pytest.fixture
def container_ops(kota_home):
    write_toolboxes(kota_home, mcpServers={"docker": {**SERVER, "prefix": ""}})
    write_filters(
        kota_home,
        task_type_allowlists={"container-ops": ["list-containers", "get-logs"], "storage": ["list-volumes"]},
        intent_keywords={"container-ops": ["container", "logs"], "storage": ["volume"]},
    )


def check(names, metadata):
    assert names == ["list-containers", "get-logs"]
    assert (metadata["detected_task_types"], metadata["classification_method"]) == (["container-ops"], "intent")
    assert metadata["context_size"] > 0


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
def test_a_query_lists_its_tasks_tools_over_raw_json_rpc(container_ops, version):
    with StdioClient(version=version) as client:
        result = client.result("tools/list", query=QUERY)
    check([tool["name"] for tool in result["tools"]], result["_metadata"])


def test_a_query_lists_its_tasks_tools_to_a_stock_client(container_ops, kota_home):
    async def list_tools():
        command = StdioServerParameters(command=KOTA, args=["stdio"], env={"KOTA_HOME": str(kota_home)})
        async with Client(command) as client:
            return await client.list_tools(meta={"query": QUERY})

    result = asyncio.run(list_tools())
    check([tool.name for tool in result.tools], result.meta)


def test_the_shell_shows_the_cost_the_saving_and_the_reasons(container_ops):
    report = json.loads(run_kota("tools", "--query", QUERY, "--json").stdout)
    check([tool["name"] for tool in report["tools"]], report["_metadata"])
    assert report["tokens"] == sum(tool["tokens"] for tool in report["tools"])
    assert report["saved_tokens"] == sum(tool["tokens"] for tool in report["hidden"])
    assert {tool["name"]: tool["reason"] for tool in report["hidden"]}["list-volumes"] == "hidden by TaskTypeFilter"


def test_the_search_view_reaches_a_closed_toolbox(kota_home):
    write_toolboxes(kota_home, toolboxes={"ops": {"mcpServers": {"docker": SERVER}}})
    (kota_home / "kota.toml").write_text("[search]\nwait = 60\n[large_results]\nmax_tokens = 500")
    with StdioClient("--view", "search") as client:
        assert len(client.tools()) == 3
        logs = client.value("kota_search", query="retrieve the latest logs of a container")["tools"][0]["name"]
        assert client.call("kota_call", name=logs, arguments={"container": "a"})["content"][0]["text"] == "a is up\n"
        assert "container is missing" in client.error("kota_call", name=logs)
        assert not client.call("kota_call_readonly", name="ops__docker__list-containers").get("isError")
        prune = client.value("kota_search", query="delete unused docker images")["tools"][0]
        assert prune["name"] != prune["full_name"] == f"ops__docker__{PRUNE}"
        large = client.call("kota_call", name=logs, arguments={"container": "a", "lines": 5000})
        reading = {"id": large["_meta"]["kota/storedResult"]["id"]}
        assert client.value("kota_call", name="large_results_read", arguments=reading)["total_characters"] == 40_000


def test_the_blocklist_holds_on_every_route_to_a_server(kota_home):
    write_toolboxes(kota_home, toolMode="proxy", toolboxes={"ops": {"mcpServers": {"docker": SERVER}}})
    with StdioClient() as client:
        assert PRUNE[:20] in json.dumps(client.value("workbench_open_toolbox", toolbox_name="ops"))
        short = client.value("kota_search", query="delete unused docker images")["tools"][0]["name"]
        assert client.call(short)["content"][0]["text"] == "pruned"
        write_filters(kota_home, blocklist=[PRUNE])
        client.tools()
        assert PRUNE[:20] not in json.dumps(client.value("workbench_open_toolbox", toolbox_name="ops"))
        assert PRUNE[:20] not in json.dumps(client.value("kota_search", query="delete unused docker images"))
        for name in (short, f"ops__docker__{PRUNE}"):
            assert "blocked" in client.error(name)
            assert "blocked" in client.error("kota_call", name=name)
        for name in (short, f"ops__docker__{PRUNE}", PRUNE):
            assert client.error("workbench_use_tool", toolbox_name="ops", tool_name=name, arguments={})
    assert "blocked" in run_kota("call", short, check=False).stderr
