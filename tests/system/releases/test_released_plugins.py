"""The plugins of each release, unchanged, on today's core. `nox -s install` runs these."""

import json
import subprocess

import pytest
from support.processes import Serving, StdioClient, eventually, fetch
from support.releases import COMMITS, install_release
from support.servers import ROOT, scripted, sdk_server, write_config

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


@pytest.fixture(scope="module", params=COMMITS)
def program(request, tmp_path_factory):
    return install_release(request.param, tmp_path_factory.mktemp("release"), core=ROOT) / "kota"


@pytest.fixture
def run(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PORT", "0")

    def run(*words):
        done = subprocess.run([program, *map(str, words)], input="", capture_output=True, text=True)
        assert done.returncode == 0 and "warn" not in done.stderr.lower(), done.stdout + done.stderr
        return done.stdout

    return run


def test_all_load_with_no_warning(program, run):
    script = """
import asyncio, json, kota_core
async def main():
    async with kota_core.Gateway() as gateway:
        print(json.dumps([gateway.bundles.describe()["bundles"], list(gateway.warnings)]))
asyncio.run(main())
"""
    done = subprocess.run([program.with_name("python"), "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    bundles, warnings = json.loads(done.stdout)
    released = {path.name for path in program.parents[2].glob("source/plugins/*")}
    assert {each["key"] for each in bundles if each["enabled"] and "error" not in each} == released and not warnings


def test_calls_go_through_bundles_toolboxes_and_search(program, run, kota_home, version):
    with sdk_server("streamable-http") as remote:
        toolboxes = {"web": {"mcpServers": {"sdk": {"url": f"{remote.url}/mcp"}}}}
        write_config(kota_home, {"up": scripted()}, toolboxes=toolboxes)
        answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": "Ada"}}}
        with StdioClient(command=[program, "stdio"], version=version, answers=answers) as client:
            client.value("reminders_create", title="Water the fern", due_date="today")
            assert "Water the fern" in str(client.result("resources/read", uri="session://context"))
            assert "hello" in str(client.call("up__echo", text="hello"))
            assert client.value("workbench_open_toolbox", toolbox_name="web")["servers_connected"] == 1
            assert client.value("web__sdk__add", a=1, b=2) == 3
            assert "Ada" in str(client.call("up__ask"))
            assert client.value("kota_search", query="list reminders")["tools"][0]["name"].startswith("reminders_")
            client.value("toolkit_disable_bundle", bundle="reminders")
            assert "reminders_list" not in client.tools()


def test_guards_refuse_limit_and_record(program, run, kota_home):
    write_config(kota_home, {"up": scripted()})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["up__die"]}')
    run("approve", "up", "--yes")
    flags = ["--allow", "up__*", "--allow", "/metrics", "--rate", 3, "--json"]
    token = json.loads(run("token", "create", "ci", *flags))["token"]
    with Serving(command=[program, "serve"]) as server:
        assert fetch(f"{server.url}/metrics")[0] == 401
        client = server.client(token=token)
        assert "up__echo" in (tools := client.tools()) and not {"up__die", "memory_set"} & tools.keys()
        assert [bool(client.call("up__echo").get("isError")) for _ in range(3)] == [False] * 3
        client.error("up__echo")
        eventually(lambda: run("audit", "--caller", "token:ci").count("up__echo") == 4)


def test_commands_run(program, run, tmp_path):
    run("add", "up", "--", scripted()["command"], *scripted()["args"])
    run("refresh")
    run("call", "memory_set", '{"key": "colour", "value": "green"}')
    run("export", "all.jsonl")
    run("call", "memory_delete", '{"key": "colour"}')
    run("restore", "all.jsonl", "--replace")
    assert "green" in run("call", "memory_get", '{"query": "colour"}')
    assert "up__echo" in run("tools") and "memory" in run("plugins", "list")
    run("install", "cursor")
    assert "kota" in json.loads((tmp_path / ".cursor/mcp.json").read_text())["mcpServers"]
    run("new-plugin", "dice")
    assert "dice: tools: 1" in run("check-plugin", "dice")
    assert "spotify" in run("auth", "status") and "timezone" in run("schema", "kota")
    assert not [each for each in json.loads(run("doctor", "--json"))["findings"] if each["level"] == "error"]
