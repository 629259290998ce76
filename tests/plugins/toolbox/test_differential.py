"""Five public servers answer the same through KOTA as they do directly."""

import subprocess

import pytest
from support.processes import HANDSHAKE, META, STATELESS, StdioClient
from support.servers import node_server, python_server, write_config

pytestmark = pytest.mark.slow

ANSWERS = {
    "elicitation/create": lambda params: {"action": "decline"},
    "sampling/createMessage": lambda params: {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "hi"},
    },
}
LISTS = {"tools": "tools", "prompts": "prompts", "resources": "resources", "resourceTemplates": "resources/templates"}


def call(tool, **arguments):
    return "tools/call", {"name": tool, "arguments": arguments}


def everything(folder):
    return node_server("everything"), [
        call("echo", message="é 😀"),
        call("echo", message=3),
        call("get-sum", a=0.1, b=2**53),
        call("get-tiny-image"),
        call("get-annotated-message", messageType="error", includeImage=True),
        call("get-structured-content", location="Chicago"),
        call("get-resource-links", count=4),
        call("trigger-sampling-request", prompt="x"),
        call("trigger-elicitation-request"),
        ("prompts/get", {"name": "args-prompt", "arguments": {"city": "Oslo"}}),
        ("prompts/get", {"name": "args-prompt"}),
        ("resources/read", {"uri": "demo://resource/static/document/architecture.md"}),
        (
            "completion/complete",
            {
                "ref": {"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"},
                "argument": {"name": "resourceId", "value": "1"},
            },
        ),
    ]


def filesystem(folder):
    path = str(folder / "note.txt")
    return node_server("filesystem", folder), [
        call("write_file", path=path, content="line\r\n\u2028"),
        call("read_text_file", path=path),
        call("read_text_file", path=str(folder / "absent")),
        call("list_allowed_directories"),
    ]


def memory(folder):
    return node_server("memory", env={"MEMORY_FILE_PATH": str(folder / "graph.jsonl")}), [
        call("create_entities", entities=[{"name": "tea", "entityType": "drink", "observations": ["hot"]}]),
        call("search_nodes", query="hot"),
        call("delete_entities", entityNames=["tea"]),
    ]


def git(folder):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], [*author, "commit", "-q", "--allow-empty", "-m", "Begin"]):
        subprocess.run(["git", "-C", folder, *command], check=True)
    calls = [call("git_status", repo_path=str(folder)), call("git_log", repo_path=str(folder)), call("git_show")]
    return python_server("mcp-server-git"), calls


def time(folder):
    return python_server("mcp-server-time", "--local-timezone", "UTC"), [
        call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Kathmandu"),
        call("get_current_time", timezone="Nowhere/Land"),
    ]


def without_envelope(response):
    """What a response says, less what its era adds to every one."""
    result = {k: v for k, v in response.get("result", {}).items() if k not in ("resultType", "ttlMs", "cacheScope")}
    meta = {key: value for key, value in result.pop("_meta", {}).items() if key != f"{META}serverInfo"}
    return result, meta, response.get("error")


def connect_directly(entry, version):
    """In this era if the server speaks it, with the capabilities that KOTA offers."""
    for era in dict.fromkeys([version, HANDSHAKE]):
        client = StdioClient(
            *entry["args"], command=[entry["command"]], env=entry.get("env"), version=era, answers=ANSWERS
        )
        client.capabilities["elicitation"] = {"form": {}, "url": {}}
        if era == HANDSHAKE or "result" in client.request("server/discover"):
            return client
        client.close()
    raise AssertionError


@pytest.mark.parametrize("server", [everything, filesystem, memory, git, time])
def test_answers_are_equal(kota_home, tmp_path, server, version):
    (folder := tmp_path / "data").mkdir()
    entry, requests = server(folder)
    write_config(kota_home, {"s": entry})
    with connect_directly(entry, version) as direct:
        lists = {key: direct.request(f"{method}/list").get("result", {}).get(key, []) for key, method in LISTS.items()}
        expected = [without_envelope(direct.request(method, **params)) for method, params in requests]
    assert lists["tools"] and any(result.get("content") and not result.get("isError") for result, _, _ in expected)
    with StdioClient(version=version, answers=ANSWERS) as client:
        for key, method in LISTS.items():
            renamed = [
                {**item, "name": f"s__{item['name']}"} if key in ("tools", "prompts") else item for item in lists[key]
            ]
            listed = client.result(f"{method}/list")[key]
            assert listed[len(listed) - len(renamed) :] == renamed
        for (method, params), answer in zip(requests, expected, strict=True):
            params = {**params, "name": f"s__{params['name']}"} if "name" in params else params
            assert without_envelope(client.request(method, **params)) == answer


def test_a_tool_that_must_run_as_a_task_works_for_a_stateless_client(kota_home):
    write_config(kota_home, {"s": node_server("everything")})
    with StdioClient(version=STATELESS) as client:
        assert client.tools()["s__simulate-research-query"]["execution"] == {"taskSupport": "required"}
        assert "tides" in client.call("s__simulate-research-query", topic="tides")["content"][0]["text"]
