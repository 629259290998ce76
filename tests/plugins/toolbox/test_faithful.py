"""What passes through, for each era of client against each era of server."""

import threading

import pytest
from support.processes import HANDSHAKE, META, STATELESS, Serving, StdioClient, eventually
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()

ANSWERS = {
    "elicitation/create": lambda params: {"action": "accept", "content": {"name": params["message"]}},
    "sampling/createMessage": lambda params: {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "hi"},
    },
    "roots/list": lambda params: {"roots": [{"uri": "file:///from-client"}]},
}
RICH_TOOL = {
    "name": "rich",
    "title": "Rich",
    "inputSchema": {"type": "object", "if": {"$ref": "#/$defs/x"}, "$defs": {"x": True}, "maximum": 10**30},
    "outputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True, "future": 1},
    "icons": [{"src": "data:,"}],
    "_meta": {"vendor/key": None},
    "unheard-of": [1.0],
}


@pytest.fixture(params=["handshake", "stateless"], ids="to-{}".format)
def era(request):
    return request.param


@pytest.fixture
def client(kota_home, version, era):
    app = {"name": "app", "inputSchema": {"type": "object"}, "_meta": {"ui": {"resourceUri": "ui://panel"}}}
    servers = {name: scripted(era=era, label=name, more_tools=[RICH_TOOL, app], page=5) for name in ("one", "two")}
    write_config(kota_home, servers)
    with StdioClient(version=version, answers=ANSWERS) as client:
        client.tools()
        yield client


def test_definitions_results_errors_and_meta_are_unchanged(client):
    assert client.tools()["one__rich"] == {**RICH_TOOL, "name": "one__rich"}
    content = [
        {"type": "text", "text": "\u2028 \ud83d half a pair", "annotations": {"priority": 0.5}},
        {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "https://example.com/a", "name": "a"},
        {"type": "resource", "resource": {"uri": "note://shared", "blob": "AA=="}},
        {"type": "hologram"},
    ]
    sent = {"content": content, "structuredContent": {"n": -(2**200), "x": None}, "isError": True, "odd": 1}
    seen = client.call("one__mirror", result={**sent, "_meta": {"vendor/out": 1}})
    assert seen.pop("_meta")["vendor/out"] == 1
    assert seen == ({**sent, "resultType": "complete"} if client.version == STATELESS else sent)

    error = {"code": 4711, "message": "no", "data": [2**70]}
    assert client.request("tools/call", name="one__refuse", arguments={"error": error})["error"] == error

    meta = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01", "vendor/in": 2**80}
    client.result("tools/call", name="one__rich", arguments={"fits no schema": 1}, _meta=meta)
    received = client.value("one__facts")["seen"][-2]["params"]
    assert received["arguments"] == {"fits no schema": 1} and meta.items() <= received["_meta"].items()


def test_resources_prompts_and_completions_of_twin_servers_do_not_collide(client):
    def read(uri):
        (contents,) = client.result("resources/read", uri=uri)["contents"]
        assert contents["uri"] == uri
        return contents["text"]

    uris = [each["uri"] for each in client.result("resources/list")["resources"] if each["uri"].startswith("note:")]
    assert uris[0] == "note://shared" and [read(uri) for uri in uris] == [
        "one has note://shared",
        "two has note://shared",
    ]
    templates = [each["uriTemplate"] for each in client.result("resources/templates/list")["resourceTemplates"]]
    assert [read(each.replace("{day}", "9")) for each in templates] == ["one has note://day/9", "two has note://day/9"]
    for name in ("two", "one"):
        link = {"content": [{"type": "resource_link", "uri": "made://7", "name": "7"}]}
        assert read(client.call(f"{name}__mirror", result=link)["content"][0]["uri"]) == f"{name} has made://7"
        panel = client.tools()[f"{name}__app"]["_meta"]["ui"]["resourceUri"]
        assert panel.startswith("ui://") and read(panel) == f"{name} has ui://panel"

    prompt = client.result("prompts/get", name="two__greet", arguments={"who": "you"})
    assert prompt["messages"][0]["content"]["text"] == "two greets you"
    for ref, own in [
        ({"type": "ref/prompt", "name": "two__greet"}, "greet"),
        ({"type": "ref/resource", "uri": templates[1]}, templates[0]),
    ]:
        values = client.result("completion/complete", ref=ref, argument={"name": "x", "value": ""})["completion"][
            "values"
        ]
        assert values == ["two", own]
    not_found = client.request("resources/read", uri="nowhere://x")["error"]["code"]
    assert not_found == (-32602 if client.version == STATELESS else -32002)

    client.listen(uris[1])
    for name in ("one", "two"):
        client.call(f"{name}__touch", uri="note://shared")
    assert [
        each["uri"] for each in eventually(lambda: client.notifications("notifications/resources/updated"))
    ] == uris[1:]
    assert "Notes of two." in client.greet().hello["instructions"]


def test_questions_progress_logs_cancellation_and_list_changes_pass(client):
    assert client.value("one__ask") == {"action": "accept", "content": {"name": "Name?"}}
    assert client.value("one__ask", method="sampling/createMessage")["model"] == "m"

    stateless = client.version == STATELESS
    if not stateless:
        client.result("logging/setLevel", level="warning")
    for level in ("info", "error"):
        meta = {f"{META}logLevel": "warning"} if stateless else {}
        client.result("tools/call", name="one__tell", arguments={"level": level, "text": level}, _meta=meta)
    assert client.notifications("notifications/message") == [{"level": "error", "data": "error"}]

    slow = client.begin(
        "tools/call", name="one__wait", arguments={"seconds": 0.1, "steps": 500}, _meta={"progressToken": "p"}
    )
    assert eventually(lambda: client.notifications("notifications/progress"))[0] == {
        "progressToken": "p",
        "progress": 1,
    }
    client.cancel(slow)
    seen = client.value("one__facts")["seen"]
    cancelled = [each["params"]["requestId"] for each in seen if each.get("method") == "notifications/cancelled"]
    assert cancelled == [each["id"] for each in seen if each.get("params", {}).get("name") == "wait"]

    client.listen().heard.clear()
    client.call("one__add_tool", name="late")
    assert "one__late" in client.tools() and client.notifications("notifications/tools/list_changed")


def test_tasks_of_two_servers_with_one_id_are_kept_apart(kota_home, version):
    stateless = version == STATELESS
    write_config(kota_home, {name: scripted(era="stateless" * stateless, label=name) for name in ("one", "two")})
    with StdioClient(version=version) as client:
        made = [client.result("tools/call", name=f"{name}__job", task={}) for name in ("one", "two")]
        ids = [each["taskId"] if stateless else each["task"]["taskId"] for each in made]
        states = [client.result("tasks/get", taskId=each) for each in ids]
        assert [(each["taskId"], each["statusMessage"]) for each in states] == [("1", "one 1"), (ids[1], "two 1")]
        assert client.request("tasks/get", taskId="other")["error"]["code"] == -32602
        if not stateless:
            assert [task["taskId"] for task in client.result("tasks/list")["tasks"]] == ids
            assert "two finished" in client.result("tasks/result", taskId=ids[1])["content"][0]["text"]


@pytest.mark.parametrize(("roots", "expected"), [(["/given"], "file:///given"), ("client", "file:///from-client")])
def test_roots_come_from_where_the_config_says(kota_home, version, era, roots, expected):
    write_config(kota_home, {"up": scripted({"roots": roots}, era=era)})
    with StdioClient(version=version, answers=ANSWERS) as client:
        assert client.value("up__ask", method="roots/list") == {"roots": [{"uri": expected}]}


def test_by_default_a_server_is_offered_no_roots(kota_home):
    write_config(kota_home, {"up": scripted()})
    with StdioClient(answers=ANSWERS) as client:
        assert "refused" in client.value("up__ask", method="roots/list")
        assert "roots" not in client.value("up__facts")["seen"][0]["params"]["capabilities"]


def test_a_client_that_cannot_be_asked_is_not(kota_home, version):
    write_config(kota_home, {"up": scripted()})
    with StdioClient(version=version) as client:
        assert "does not support elicitation" in client.value("up__ask")["refused"]["message"]


def test_nothing_goes_to_another_client(kota_home, version):
    write_config(kota_home, {"up": scripted()})
    with Serving() as server:
        waiting, asking = server.client(answers=ANSWERS).listen(), server.client(version=version, answers=ANSWERS)
        assert asking.value("up__ask")["action"] == "accept"
        arguments = {"seconds": 0.05, "steps": 2000}
        slow = waiting.begin("tools/call", name="up__wait", arguments=arguments, _meta={"progressToken": 1})
        eventually(lambda: waiting.notifications("notifications/progress"))
        asking.heard.clear()
        asking.result(
            "tools/call", name="up__tell", arguments={"level": "error", "text": "private"}, _meta={"progressToken": 1}
        )
        assert len(asking.notifications("notifications/progress")) == 1
        assert "several clients" in asking.value("up__ask")["refused"]["message"]
        waiting.cancel(slow)
        # The server may still be working on the cancelled call.
        assert "refused" in asking.value("up__ask")
        assert {message["method"] for message in waiting.heard} <= {"notifications/progress"} | {
            f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")
        }


def test_a_serial_server_can_ask_each_of_several_clients(kota_home):
    write_config(kota_home, {"up": scripted({"serial": True})})
    with Serving() as server:
        results = {}

        def ask(name):
            answers = {"elicitation/create": lambda _: {"action": "accept", "content": {"name": name}}}
            client = server.client(version=[HANDSHAKE, STATELESS][name % 2], answers=answers)
            results[name] = client.value("up__ask", seconds=0.1)["content"]["name"]

        threads = [threading.Thread(target=ask, args=(name,)) for name in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert results == {name: name for name in range(4)}


def test_a_question_about_a_task_goes_to_the_tasks_client(kota_home):
    write_config(kota_home, {"up": scripted()})
    answers = {"elicitation/create": lambda _: {"action": "decline"}}
    with Serving() as server:
        starter, other = server.client(answers=answers).listen(), server.client(answers=ANSWERS)
        starter.result("tools/call", name="up__job", task={})
        assert other.value("up__ask", about_task="1") == {"action": "decline"}
        assert "refused" in other.value("up__ask", about_task="unknown") and not other.notifications(
            "elicitation/create"
        )


def test_a_client_that_leaves_during_a_question_frees_the_server(kota_home):
    write_config(kota_home, {"up": scripted({"serial": True})})
    with Serving() as server:
        asked, released = threading.Event(), threading.Event()
        leaver = server.client(answers={"elicitation/create": lambda _: asked.set() or released.wait()})
        call = leaver.begin("tools/call", name="up__ask")
        assert asked.wait(30)
        call.socket.shutdown(2)
        assert server.client(answers=ANSWERS).value("up__ask")["action"] == "accept"
        released.set()


def test_a_uri_that_clients_have_seen_keeps_its_server(kota_home):
    write_config(kota_home, {"b": scripted(label="b")}, toolboxes={"x": {"mcpServers": {"a": scripted(label="a")}}})
    with StdioClient() as client:
        client.result("resources/list")
        client.value("workbench_open_toolbox", toolbox_name="x")
        texts = [
            client.result("resources/read", uri=uri)["contents"][0]["text"] for uri in ("note://shared", "note://day/1")
        ]
        assert texts == ["b has note://shared", "b has note://day/1"]
        assert client.request("resources/delete", uri="note://shared")["error"]["message"].startswith(
            "Method not found"
        )
