import json
import re

import pytest
from support.processes import KOTA, StdioClient, eventually, is_running, run_kota
from support.servers import scripted, write_config

CHANGED = "notifications/tools/list_changed"


def toolbox(**servers):
    return {"description": "For work", "mcpServers": servers}


def meta_tools(client):
    return sorted(name.removeprefix("workbench_") for name in client.tools() if name.startswith("workbench_"))


def test_dynamic_mode_adds_a_toolboxs_tools_when_it_is_opened(kota_home, tmp_path, version):
    starts = tmp_path / "starts"
    write_config(kota_home, toolboxes={"dev": toolbox(a=scripted(starts=str(starts)), b=scripted())})
    with StdioClient(version=version) as client:
        assert meta_tools(client.listen()) == ["list_toolboxes", "open_toolbox"]
        closed = {"name": "dev", "description": "For work", "tool_count": None, "is_open": False}
        assert client.value("workbench_list_toolboxes") == {"toolboxes": [closed], "total_count": 1, "open_count": 0}
        assert not starts.exists()

        opens = [
            client.begin("tools/call", name="workbench_open_toolbox", arguments={"toolbox_name": "dev"})
            for _ in range(5)
        ]
        results = [each.result(60)["result"]["structuredContent"] for each in opens]
        assert results == [client.value("workbench_open_toolbox", toolbox_name="dev")] * 5
        assert (results[0]["servers_connected"], results[0]["tools_registered"]) == (2, 24)
        assert len(starts.read_text().split()) == 1 and client.notifications(CHANGED)
        assert "dev__b__echo" in client.tools() and client.value("dev__a__echo", n=1) == {"n": 1}
        assert client.value("workbench_list_toolboxes")["toolboxes"] == [{**closed, "tool_count": 24, "is_open": True}]
        assert "Did you mean dev" in client.error("workbench_open_toolbox", toolbox_name="deb")


def test_proxy_mode_needs_no_list_change(kota_home):
    only = {"name": "only", "inputSchema": {"type": "object"}}
    servers = toolbox(a=scripted(label="a"), b=scripted(label="b", more_tools=[only]))
    write_config(kota_home, toolMode="proxy", toolboxes={"dev": servers})
    with StdioClient() as client:
        before = client.tools()
        assert meta_tools(client) == ["list_toolboxes", "open_toolbox", "use_tool"]
        row = {**only, "name": "dev__b__only", "description": "", "source_server": "b", "toolbox_name": "dev"}
        assert row in client.value("workbench_open_toolbox", toolbox_name="dev")["tools"]
        assert client.tools() == before and not client.notifications(CHANGED)

        def use(name, how=client.value, **rest):
            return how("workbench_use_tool", toolbox_name="dev", tool_name=name, **rest)

        assert use("dev__a__facts")["label"] == "a" and use("b__facts")["label"] == "b"
        assert use("only", arguments='{"n": 1}') == {"n": 1}
        assert "dev__a__facts, dev__b__facts" in use("facts", client.error)
        assert '"arguments":{"n":1}' in use("only", client.error, n=1)
        assert "must be a JSON object" in use("only", client.error, arguments="{n: 1")
        calls = [message for message in use("b__facts")["seen"] if message.get("params", {}).get("name") == "only"]
        assert len(calls) == 1


def test_the_servers_of_a_toolbox_start_in_parallel(kota_home, tmp_path):
    # Each waits for the other to have started.
    a, b = str(tmp_path / "a"), str(tmp_path / "b")
    write_config(kota_home, toolboxes={"dev": toolbox(a=scripted(starts=a, needs=b), b=scripted(starts=b, needs=a))})
    with StdioClient() as client:
        assert client.value("workbench_open_toolbox", toolbox_name="dev")["servers_connected"] == 2


def test_each_bad_server_is_explained_and_spares_the_rest(kota_home):
    bad = {
        "unset": (
            scripted({"env": {"TOKEN": "${NO_SUCH}"}}),
            "toolboxes.dev.mcpServers.unset.env.TOKEN: NO_SUCH is not",
        ),
        "absent": ({"command": "no-such-program", "env": {"PATH": "/nowhere"}}, "not found on PATH (/nowhere)"),
        "spaced": ({"command": "not-installed -y thing"}, "command: not-installed was not found"),
        "typed": ({"command": "x", "args": "-y"}, "typed.args: expected a list of strings"),
        "empty": ({}, 'give either "command"'),
        "asks": (scripted({"env": {"K": "${input:key}"}}), "cannot prompt"),
        "typo": (scripted({"toolFilter": ["echo"]}), "Did you mean toolFilters"),
        "folder": (scripted({"cwd": "nowhere"}), "folder.cwd:"),
        "kind": ({"type": "pigeon"}, "no enabled connector serves pigeon"),
        "dies": (scripted(broken=True), "exited with code 1.\nIts last lines on stderr:\nno licence key"),
        "mute": (scripted({"startTimeout": 0.5}, mute=True), "did not start within 0.5 s"),
    }
    write_config(kota_home, toolboxes={"dev": toolbox(good=scripted(), **{key: bad[key][0] for key in bad})})
    with StdioClient() as client:
        result = client.value("workbench_open_toolbox", toolbox_name="dev")
        errors = {failure["server"]: failure["error"] for failure in result["servers_failed"]}
        assert {key: errors[key] for key in bad if bad[key][1] not in errors[key]} == {}
        assert result["servers_connected"] == 1 and client.value("dev__good__echo") == {}
        assert "NO_SUCH is not set" in client.error("dev__unset__echo")


def test_variables_expand_in_every_string(kota_home, tmp_path):
    (kota_home / ".env").write_text("FROM_FILE=file\n")
    env = {
        "A": "${SET}-${env:SET}",
        "B": "${EMPTY:-no}",
        "C": "${UNSET:-${FROM_FILE}}",
        "D": "$${SET}",
        "E": "${TRICK}",
    }
    write_config(kota_home, {"up": scripted({"env": {**env, "F": 8}, "cwd": "${PLACE}"}, label="${SET}")})
    with StdioClient(env={"SET": "set", "EMPTY": "", "TRICK": "${SET}; ls", "PLACE": str(tmp_path)}) as client:
        facts = client.value("up__facts")
    assert [facts["env"][key] for key in "ABCDEF"] == ["set-set", "", "file", "${SET}", "${SET}; ls", "8"]
    assert (facts["label"], facts["cwd"]) == ("set", str(tmp_path))


def test_a_clients_own_file_works_as_it_stands(tmp_path):
    entry = scripted()
    servers = {
        "plain": {**entry, "type": "stdio", "env": None, "autoApprove": [], "disabledTools": ["die"]},
        "zed": {"command": {"path": entry["command"], "args": entry["args"]}, "includeTools": ["echo"]},
        "off": {**entry, "disabled": True},
        "gateway": {"command": KOTA, "args": ["stdio", "--config", "mcp.json"]},
    }
    text = "// mine\n" + json.dumps({"inputs": [], "servers": servers}, indent=1)[:-1] + ",}"
    (tmp_path / "mcp.json").write_text(text, "utf-16", newline="\r\n")
    with StdioClient("--config", tmp_path / "mcp.json") as client:
        names = [name for name in client.tools() if "__" in name]
        assert "plain__echo" in names and "plain__die" not in names and names[-1:] == ["zed__echo"]
        assert [box["name"] for box in client.value("workbench_list_toolboxes")["toolboxes"]] == ["plain", "zed"]


def test_a_loop_through_a_wrapper_script_ends_at_once(kota_home, tmp_path):
    (script := tmp_path / "start.sh").write_text(f'KOTA_HOME="{kota_home}" exec "{KOTA}" stdio\n')
    write_config(kota_home, {"loop": {"command": "sh", "args": [str(script)]}})
    assert "names KOTA itself" in run_kota("refresh", check=False).stdout


def test_the_config_is_never_taken_from_the_working_directory(tmp_path, monkeypatch):
    path = write_config(tmp_path, {"up": scripted()})
    monkeypatch.chdir(tmp_path)
    assert "up__echo" not in run_kota("tools").stdout
    assert "up__echo" in run_kota("tools", env={"WORKBENCH_CONFIG": str(path)}).stdout
    assert "no such file" in run_kota("tools", "--config", "other.json", check=False).stderr


def test_bad_syntax_stops_start_up(kota_home):
    (kota_home / "workbench-config.json").write_text('{\n "toolboxes": {]\n}')
    done = run_kota("stdio", check=False)
    assert done.returncode == 1 and "workbench-config.json: line 2, column 16" in done.stderr


def test_tool_filters_deny_on_every_route(kota_home):
    filtered = scripted({"toolFilters": ["e*", "facts", "!extra_1"]}, extra=2)
    write_config(kota_home, toolMode="proxy", toolboxes={"dev": toolbox(up=filtered)})
    with StdioClient() as client:
        tools = client.value("workbench_open_toolbox", toolbox_name="dev")["tools"]
        assert [tool["name"] for tool in tools] == [f"dev__up__{name}" for name in ("echo", "facts", "extra_0")]
        for name in ("extra_1", "dev__up__extra_1"):
            assert "Unknown" in client.error(name)
            assert "Unknown" in client.error("workbench_use_tool", toolbox_name="dev", tool_name=name)
    assert run_kota("call", "dev__up__extra_1", check=False).returncode == 1
    assert run_kota("call", "dev__up__echo", '{"n": 1}').stdout == '{"n": 1}\n'


def test_long_and_odd_names_get_stable_short_forms(kota_home):
    own = ["x" * 60 + "a", "x" * 60 + "b", "list.files", "list/files", "查找", "create_pull_request_review_comment"]
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in own]
    write_config(kota_home, {"a-server-with-quite-a-long-name": scripted(tools=tools)})
    with StdioClient() as client:
        names = [name for name in client.tools() if "__" in name]
    assert len(set(names)) == len(own) and all(re.fullmatch(r"[\w-]{1,52}", name, re.A) for name in names)
    assert own[-1] in names[-1]
    write_config(kota_home, {"a-server-with-quite-a-long-name": scripted(tools=tools[::-1])})
    with StdioClient() as client:
        assert client.value(names[0], n=1) == client.value(f"a-server-with-quite-a-long-name__{own[4]}", n=1)
        assert [name for name in client.tools() if "__" in name] == names[::-1]


def test_a_prefix_replaces_what_stands_before_the_name_and_a_built_in_tool_wins(kota_home):
    twin = {"name": "toolkit_get_context", "inputSchema": {"type": "object"}}
    write_config(kota_home, {"a": scripted({"prefix": "my_"}), "b": scripted({"prefix": ""}, more_tools=[twin])})
    with StdioClient() as client:
        assert {"my_echo", "echo"} <= client.tools().keys() and "exists" in client.value("toolkit_get_context")
        assert "toolkit and b both have a tool named toolkit_get_context" in client.stderr


@pytest.mark.parametrize(("filters", "reaches"), [(["*"], True), (["!die"], False)])
def test_an_unlisted_name_reaches_only_an_unprefixed_server_with_nothing_denied(kota_home, filters, reaches):
    write_config(kota_home, {"up": scripted({"prefix": "", "toolFilters": filters})})
    with StdioClient() as client:
        assert ("result" in client.request("tools/call", name="DIE")) is reaches


def test_an_edit_applies_live_and_restarts_only_what_changed(kota_home):
    write_config(kota_home, {"same": scripted(), "changed": scripted(), "gone": scripted()})
    with StdioClient() as client:
        before = {name: client.value(f"{name}__facts")["pids"][0] for name in ("same", "changed", "gone")}
        client.tools()
        same = scripted({"toolFilters": ["facts"], "timeout": 9})
        path = write_config(kota_home, {"same": same, "changed": scripted(label="new"), "added": scripted()})
        names = client.tools()
        assert "added__echo" in names and "gone__echo" not in names and "same__echo" not in names
        assert client.value("same__facts")["pids"] == [before["same"]]
        assert client.value("changed__facts")["label"] == "new"
        eventually(lambda: not is_running(before["changed"]) and not is_running(before["gone"]))
        path.write_text("{")
        assert client.tools() == names and "last good state" in client.stderr
