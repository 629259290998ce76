"""The view `code`."""

import json
import os
import re
import signal
import subprocess
from functools import partial

import psutil
import pytest
from support.processes import Serving, StdioClient, eventually, is_running, resident_pid, run_kota
from support.servers import scripted, write_config
from system.team.access_table import new_token

from kota_core import ToolError

pytestmark = pytest.mark.plugins("policy", "scripts", "tokens")

PEEK = {"name": "peek", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
YES = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": "Ada"}}}


@pytest.fixture(autouse=True)
def _servers(kota_home):
    write_config(kota_home, {"up": scripted(more_tools=[PEEK]), "new": scripted(era="stateless")})


def start(kota, seconds=30):
    settings = f"[scripts]\nseconds = {seconds}\nmegabytes = 20\ncalls = 50"
    return kota("scripts", "stdio", "toolbox", "policy", settings=settings)


@pytest.fixture
def gateway(kota):
    return start(kota)


def seen(client):
    return json.dumps(client.value("up__facts")["seen"])


def test_a_script_chains_calls_and_returns_only_its_value(kota_home, version):
    (kota_home / "kota.toml").write_text("[large_results]\nmax_tokens = 500")
    code = """
import asyncio
first = await call("up__echo", name="n", sizes=(1, 90_000))
texts = await asyncio.gather(*[call("up__bulk", size=size) for size in first["sizes"]])
print("got", len(texts))
shaped = await call("up__mirror", result={"content": [], "structuredContent": {"a": 1}})
asked = await asyncio.gather(call("up__ask"), call("new__ask"))
[[len(text) for text in texts], shaped, [each["content"]["name"] for each in asked]]
"""
    with StdioClient("--view", "code", version=version, answers=YES) as client:
        assert list(client.tools()) == ["kota_search", "kota_run", "kota_run_readonly"]
        assert "kota_run" in client.hello["instructions"] and "kota_call" not in str([client.hello, client.tools()])
        assert client.value("kota_search", query="up__peek")["tools"][0]["signature"] == "()"
        assert client.value("kota_run", code=code) == {
            "result": [[1, 90_000], {"a": 1}, ["Ada", "Ada"]],
            "output": "got 2\n",
        }


def test_an_error_gives_the_line_the_cause_and_what_had_run(gateway):
    code = "await call('up__peek')\nawait call('up__echo', note='paid')\nprint('so far')\n"
    code += "await call('up__mirror', result=BAD)"
    with pytest.raises(ToolError) as failure:
        gateway.call(
            "kota_run", code=code.replace("BAD", "{'isError': True, 'content': [{'type': 'text', 'text': 'No.'}]}")
        )
    for part in ("line 4", "up__mirror failed: No.", 'up__echo({"note":"paid"}) succeeded', "up__peek ×1", "so far"):
        assert part in str(failure.value)


def test_a_failed_script_shows_what_it_was_given_and_the_schema_that_it_missed(kota, kota_home):
    strict = {"name": "refuse", "inputSchema": {"type": "object", "properties": {"id": {}}, "required": ["id"]}}
    write_config(kota_home, {"up": scripted(tools=[{"name": "echo", "inputSchema": {"type": "object"}}, strict])})
    gateway = start(kota)
    with pytest.raises(ToolError) as failure:
        gateway.call("kota_run", code="(await call('up__echo', {'rows': [{'id': 1}, {'id': 2}]}, next=None))['items']")
    assert "- up__echo: {rows: [{id: int}, …2 in all], next: None}" in str(failure.value)
    assert "only reads may be made again" in str(failure.value)
    with pytest.raises(ToolError, match=r"No id\.(?s:.*)id is missing\. The inputSchema of up__refuse"):
        gateway.call("kota_run", code="await call('up__refuse', error={'code': -32602, 'message': 'No id.'})")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = 1\nx +", "line 2: SyntaxError"),
        ("open('/etc/hostname').read()", "Permission denied"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "No module"),
        ("await call('up__peek', 1)", "arguments by keyword"),
        ("await call(name='up__peek')", "arguments by keyword"),
        ("import asyncio\nawait asyncio.gather(*[call('up__peek') for _ in range(5000)])", "50 calls"),
        ("import asyncio\nawait asyncio.gather(call('up__peek'), call('nope'))", "line 2: RuntimeError: Unknown"),
        ("while True: pass", "seconds under"),
        ("import time\nwhile True: time.sleep(5)", "TimeoutError"),
        ("x = []\nwhile True: x.append(str(len(x)) * 999)", "megabytes under"),
        ("while True: await call('up__peek')", "may make 50 calls"),
        ("while True: print('x' * 1_000_000)", "Print less"),
        ("x = [1]\nfor _ in range(60): x = [x, x]\nx", "Return less"),
        ("await call('up__echo', text=['y' * 10**6] * 10**4)", "was not run"),
        ("await call('kota_call', name='kota_run', arguments={'code': '1'})", "cannot run another"),
    ],
)
def test_a_script_is_confined_and_the_next_one_runs(kota, code, said):
    # On a busy machine, a short time would run out before the limit that the case is about.
    gateway = start(kota, seconds=1 if said in ("seconds under", "TimeoutError", "Print less") else 30)
    with pytest.raises(ToolError, match=said):
        gateway.call("kota_run", code=code)
    assert gateway.call("kota_run", code="{1: {2}}") == {"result": {"1": [2]}}


@pytest.mark.parametrize(
    "call",
    [
        "'up__echo'",
        "'kota_call', name='up__echo'",
        "'kota_call_readonly', name='up__echo'",
        "'workbench_use_tool', toolbox_name='up', tool_name='echo'",
        "'kota_run', code='1'",
    ],
)
def test_the_read_only_tool_reaches_no_other_by_any_route(gateway, call):
    assert gateway.call("kota_run_readonly", code="await call('up__peek', a=1)") == {"result": {"a": 1}}
    with pytest.raises(ToolError, match=r"read-only|Unknown"):
        gateway.call("kota_run_readonly", code=f"await call({call})")
    assert '"name": "echo"' not in json.dumps(json.loads(gateway.call("up__facts"))["seen"])


def test_content_is_returned_and_too_long_a_value_is_marked(gateway):
    image = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
    code = f"{{'chart': (await call('up__mirror', result={{'content': [{image}]}}))[0]}}"
    result = gateway.request("tools/call", {"name": "kota_run", "arguments": {"code": code}})
    assert result["content"][1:] == [image] and result["structuredContent"] == {"result": {"chart": "[image 1]"}}
    long = gateway.call("kota_run", code="'y' * 200_000")
    assert len(long["result"]) == 100_000 and "200,002 characters" in long["notices"][0]
    assert "not awaited" in gateway.call("kota_run", code="call('up__peek')")["notices"][0]


def test_every_guard_holds_for_each_of_a_scripts_calls(kota_home):
    (kota_home / "filter-config.json").write_text('{"blocklist": ["die"]}')
    (kota_home / "kota.toml").write_text('[policy]\nconfirm = ["up__tell"]')
    token = new_token("ci", "--allow", "up__*", "--rate", "12", "--concurrency", "1")
    with Serving() as server:
        client = server.client("/mcp?view=code", token=token)
        together = "import asyncio\nawait asyncio.gather(*[call('up__wait', seconds=0.05) for _ in range(3)])"
        assert len(client.value("kota_run", code=together)["result"]) == 3
        for name, said in {"up__die": "Unknown", "new__echo": "Unknown", "up__tell": "confirmation"}.items():
            assert said in client.error("kota_run", code=f"await call('{name}')")
        said = client.error("kota_run", code="while True: await call('up__peek')")
        assert "Rate limit" in said and "up__peek ×5" in said
    records = json.loads(run_kota("audit", "--json", "--name", "up__wait").stdout)["records"]
    assert [(each["caller"], each["via"]) for each in records] == [("token:ci", "kota_run")] * 3


def test_progress_is_passed_on_and_cancelling_a_script_cancels_its_calls():
    code = "await call('up__wait', steps=2)\nawait call('up__wait', seconds=0.05, steps=9999)"
    with StdioClient("--view", "code") as client:
        running = client.begin("tools/call", name="kota_run", arguments={"code": code}, _meta={"progressToken": "p"})
        reports = eventually(lambda: (heard := client.notifications("notifications/progress"))[3:] and heard[:4])
        assert [(each["progress"], each["message"][-1]) for each in reports] == [(1, "1"), (2, "2"), (3, "1"), (4, "2")]
        client.cancel(running)
        eventually(lambda: "notifications/cancelled" in seen(client))


def test_a_crashed_interpreter_fails_its_script_alone():
    with StdioClient("--view", "code") as client:
        running = client.begin(
            "tools/call", name="kota_run", arguments={"code": "await call('up__echo')\nwhile True: pass"}
        )
        eventually(lambda: '"name": "echo"' in seen(client))
        (pid,) = subprocess.check_output(["pgrep", "-P", str(resident_pid()), "monty"], text=True).split()
        subprocess.run(["kill", "-KILL", pid], check=True)
        assert "crashed" in str(running.result(20)) and client.value("kota_run", code="2") == {"result": 2}


@pytest.mark.parametrize("killed", ["resident", "stub"])
def test_the_interpreter_ends_with_a_gateway_or_a_session_that_is_killed(kota_home, killed):
    (kota_home / "kota.toml").write_text("[scripts]\nseconds = 600")
    with StdioClient("--view", "code") as client, StdioClient():
        client.begin("tools/call", name="kota_run", arguments={"code": "while True: pass"})
        # One that has only begun might still find its gateway gone.
        resident = psutil.Process(resident_pid())
        (busy,) = eventually(
            lambda: [p for p in resident.children() if p.name() == "monty" and p.cpu_times().user > 0.1], 200
        )
        os.kill(resident.pid if killed == "resident" else client.process.pid, signal.SIGKILL)
        eventually(lambda: not is_running(busy.pid))


def test_a_call_runs_only_once_it_is_awaited(gateway):
    code = """
import asyncio
len = str = 0
never, last = call("up__echo", step="never"), call_raw("up__echo", step="last")
together = asyncio.gather(call("new__echo", step="never"))
await call("up__echo", step="first")
await last
"""
    notices = gateway.call("kota_run", code=code)["notices"]
    assert notices == ["A call of up__echo, new__echo was not awaited, so it was not run."]
    heard = json.loads(gateway.call("up__facts"))["seen"] + json.loads(gateway.call("new__facts"))["seen"]
    assert re.findall(r'"step": "(\w+)"', json.dumps(heard)) == ["first", "last"]


def test_gathered_calls_run_sixteen_at_a_time_also_after_one_has_failed():
    code = """
import asyncio
try:
    await asyncio.gather(call("nope"), *[call("up__echo") for _ in range(40)])
except RuntimeError:
    pass
len(await asyncio.gather(*[call("up__ask") for _ in range(32)]))
"""
    questions = []

    class Hesitant(StdioClient):
        def _hear(self, message):
            if "id" in message:
                questions.append(partial(super()._hear, message))

    with Hesitant("--view", "code", answers=YES) as client:
        running = client.begin("tools/call", name="kota_run", arguments={"code": code})
        for asked in (16, 32):
            eventually(lambda asked=asked: len(questions) >= asked)
            assert seen(client).count('"name": "ask"') == asked
            for answer in questions[-16:]:
                answer()
        assert running.result(60)["result"]["structuredContent"] == {"result": 32}


def test_waiting_calls_keep_their_arguments_in_the_interpreter_and_running_ones_are_bounded():
    gathering = "import asyncio\ntext = 'x' * {}\nlen(await asyncio.gather(*[call('up__bulk', {}) for _ in range(80)]))"
    with StdioClient("--view", "code") as client:
        assert client.value("kota_run", code=gathering.format(1_000_000, "text=text")) == {"result": 80}
        said = client.error("kota_run", code=gathering.format(5_000_000, "texts=[text] * 3, seconds=60"))
        assert "more than 64 MiB" in said


def test_a_text_of_very_many_values_is_still_parsed(kota):
    code = "await call('up__mirror', result={'content': [{'type': 'text', 'text': '[' + '1,' * 150_000 + END}]})"
    code = f"[len({code.replace('END', repr('1]'))}), len({code.replace('END', repr(''))})]"
    assert kota("scripts", "stdio", "toolbox").call("kota_run", code=code) == {"result": [150_001, 300_001]}


def test_kota_run_runs_a_file(tmp_path):
    (script := tmp_path / "job.py").write_bytes(b"\xef\xbb\xbfprint('hi')\r\nawait call('up__echo', a=1)\r\n")
    assert run_kota("run", script).stdout.split() == ["hi", "{", '"a":', "1", "}"]
    refused = run_kota("run", "--read-only", script, check=False)
    assert refused.returncode == 1 and "line 2" in refused.stderr
