"""Old and sloppy servers and entries, and what differs between clients."""

import contextlib
import json
import shlex
import sys
from pathlib import Path

import pytest
from support.processes import HANDSHAKE, STATELESS, StdioClient, eventually, run_kota
from support.servers import scripted, write_config

from kota_core import ConfigError
from kota_toolbox import split_command_line

pytestmark = pytest.mark.plugins()

VISIT = {"mode": "url", "url": "https://pay.example/7", "message": "Pay first."}


def sent(client, method):
    return [each.get("params") for each in client.value("up__facts")["seen"] if each.get("method") == method]


def opening_urls(version, action="accept"):
    client = StdioClient(
        version=version, answers={"elicitation/create": lambda asked: {"action": action, "saw": asked}}
    )
    client.capabilities["elicitation"] = {"form": {}, "url": {}}
    return client


@pytest.mark.parametrize("way", ["refuses", "exits", "hangs"])
def test_a_strict_older_server_is_offered_less_and_that_is_remembered(kota_home, tmp_path, way):
    write_config(kota_home, {"up": scripted(strict=way, starts=str(starts := tmp_path / "starts"))})
    run_kota("call", "up__echo")
    starts.unlink()
    with StdioClient() as client:
        (hello,) = sent(client, "initialize")
    assert hello["capabilities"] == {"elicitation": {}, "sampling": {}} and len(starts.read_text().split()) == 1


def test_empty_objects_and_lists_are_read_as_what_they_must_be(kota_home):
    nested = {"type": "object", "properties": {"any": [], "inner": {"properties": []}, "tags": {"default": []}}}
    schemas = {"bare": [], "empty": {"type": "object", "properties": [], "required": {}}, "nested": nested}
    tools = [{"name": name, "inputSchema": schema, "annotations": []} for name, schema in schemas.items()]
    write_config(kota_home, {"up": scripted(tools=tools)})
    with StdioClient() as client:
        listed = {name: client.tools()[f"up__{name}"]["inputSchema"] for name in schemas}
    assert listed["bare"] == {"type": "object"}
    assert listed["empty"] == {"type": "object", "properties": {}, "required": []}
    assert listed["nested"]["properties"] == {"any": {}, "inner": {"properties": {}}, "tags": {"default": []}}


def test_a_union_at_the_top_is_named_and_can_be_merged(kota_home):
    text, number = {"type": "string"}, {"type": "number"}
    schema = {
        "type": "object",
        "anyOf": [{"properties": {"page": text, "body": text}, "required": ["page", "body"]}, {"$ref": "#/$defs/link"}],
        "$defs": {"link": {"properties": {"page": number, "url": text}, "required": ["page", "url"]}},
    }
    tools = [{"name": "attach", "description": "Attach.", "inputSchema": schema}]
    write_config(kota_home, {"up": scripted(tools=tools)})
    for command in ("refresh", "doctor"):
        assert "attach" in (said := run_kota(command, check=False).stdout) and "flattenSchemas" in said
    write_config(kota_home, {"up": scripted({"flattenSchemas": True}, tools=tools)})
    assert "attach" not in run_kota("refresh").stdout
    with StdioClient() as client:
        tool = client.tools()["up__attach"]
        assert client.value("up__attach", page="a", url="b") == {"page": "a", "url": "b"}
    merged = {"properties": {"page": {"anyOf": [text, number]}, "body": text, "url": text}, "required": ["page"]}
    assert tool["inputSchema"] == {"type": "object", "$defs": schema["$defs"], **merged}
    assert tool["description"] == "Attach. Give body, or url."


def test_a_command_line_in_one_string_runs_as_in_a_shell(kota_home, tmp_path):
    (python := tmp_path / "my python").symlink_to(sys.executable)
    arguments = [*scripted()["args"], "~/notes", "--in=~/a b", "a~/b", "~user"]
    forms = {
        "line": {"command": shlex.join([str(python), *arguments])},
        "path": {"command": str(python), "args": arguments},
    }
    write_config(kota_home, {**forms, "list": {"command": [str(python), *arguments]}})
    with StdioClient() as client:
        for name in (*forms, "list"):
            given = client.value(f"{name}__facts")["argv"][2:]
            assert given == [f"{Path.home()}/notes", f"--in={Path.home()}/a b", "a~/b", "~user"]


def test_a_line_that_needs_a_shell_is_not_guessed_at(kota_home):
    write_config(kota_home, {"up": {"command": f"{sys.executable} one.py && two"}})
    assert 'Put its arguments in "args"' in run_kota("call", "up__echo", check=False).stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A=1 run 'b c'", {"env": {"A": "1"}, "command": "run", "args": ["b c"]}),
        ("run http://host?a=1&b=2 name>=2", {"command": "run", "args": ["http://host?a=1&b=2", "name>=2"]}),
        ("run -c 'a && b' '|'", {"command": "run", "args": ["-c", "a && b", "|"]}),
        ('run "{\\"a\\": \\"x | y\\"}" (a) p$(w', {"command": "run", "args": ['{"a": "x | y"}', "(a)", "p$(w"]}),
        ("/no/such folder/run", {"command": "/no/such folder/run"}),
        *((line, None) for line in ("a b&&c", "cd a; b", "a | b", "a 2>log", "a <in", "a &", "a $(b)", "a 'b")),
    ],
)
def test_a_line_is_split_only_where_no_shell_is_needed(line, expected):
    with contextlib.nullcontext() if expected else pytest.raises(ConfigError, match=r"needs a shell|unclosed quote"):
        assert split_command_line({"command": line}) == expected


def test_null_arguments_reach_a_server_as_none(kota_home):
    write_config(kota_home, {"up": scripted()})
    with StdioClient() as client:
        client.result("tools/call", name="up__echo", arguments=None)
        assert sent(client, "tools/call")[0].get("arguments", {}) == {}


@pytest.mark.parametrize(("version", "era"), [(HANDSHAKE, "stateless"), (STATELESS, "handshake")])
def test_a_url_question_has_an_id_only_in_the_era_that_has_them(kota_home, version, era):
    write_config(kota_home, {"up": scripted(era=era)})
    question = VISIT if era == "stateless" else {**VISIT, "elicitationId": "7"}
    with opening_urls(version) as client:
        saw = client.value("up__ask", question=question)["saw"]
    assert bool(saw.pop("elicitationId", None)) == (version == HANDSHAKE) and saw == VISIT


def test_a_client_with_only_forms_is_told_of_a_url_and_never_sent_one(kota_home, version):
    write_config(kota_home, {"up": scripted(visit=VISIT)})
    with StdioClient(version=version, answers={"elicitation/create": lambda _: {"action": "accept"}}) as client:
        assert VISIT["url"] in client.value("up__ask", question=VISIT)["refused"]["message"]
        result = client.call("up__wait")
        assert result["isError"] and VISIT["url"] in result["content"][0]["text"]


@pytest.mark.parametrize("action", ["accept", "decline"])
def test_a_required_visit_is_a_question_to_a_stateless_client(kota_home, action):
    write_config(kota_home, {"up": scripted(visit=VISIT)})
    with opening_urls(STATELESS, action) as client:
        assert bool(client.call("up__wait").get("isError")) == (action == "decline")
        assert [each["name"] for each in sent(client, "tools/call")].count("wait") == 1 + (action == "accept")


def test_a_required_visit_passes_to_a_client_that_knows_the_error(kota_home):
    write_config(kota_home, {"up": scripted(visit=VISIT)})
    with opening_urls(HANDSHAKE) as client:
        assert client.request("tools/call", name="up__wait")["error"]["code"] == -32042


@pytest.mark.parametrize("ending", ["cancelled", "cancelled before it has an id", "timed out"])
def test_a_task_ends_with_the_call_that_it_stands_behind(kota_home, ending):
    job = {"name": "job", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}
    options = {"timeout": 1} if ending == "timed out" else {}
    tools = [job, {"name": "facts", "inputSchema": {"type": "object"}}]
    write_config(kota_home, {"up": scripted(options, tools=tools, ignores="tasks/result")})
    with StdioClient(version=STATELESS) as client:
        is_early = "before" in ending
        call = client.begin("tools/call", name="up__job", arguments={"seconds": 1} if is_early else {})
        eventually(
            lambda: '"job"' in json.dumps(sent(client, "tools/call")) if is_early else sent(client, "tasks/result")
        )
        if ending != "timed out":
            client.cancel(call)
        assert eventually(lambda: sent(client, "tasks/cancel")) == [{"taskId": "1"}]
