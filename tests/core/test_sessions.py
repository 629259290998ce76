"""Sessions in one process get what each would get from a process of its own."""

import asyncio
import contextlib
import json
import random
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.packages import install_plugin
from support.processes import HANDSHAKE, KOTA, STATELESS, HttpClient, Process, StdioClient, eventually, is_running
from support.servers import HERE, scripted, write_config

from kota_core import Call, Origin, RawResult, hookimpl

PLUGINS = ("toolbox", "stdio", "search", "toolkit", "memory")
IN_FOLDER = ("sh", "-c", 'cd "$0" && exec "$@"')
VARIABLES = ("LABEL", "LANG", "ONLY_ANNS")


@pytest.fixture
def servers(kota_home):
    own = scripted({"env": {"LABEL": "${WHO}"}, "roots": "client"}, personal=True)
    write_config(
        kota_home, {"up": own}, toolboxes={"shed": {"mcpServers": {"saw": scripted(label="saw", uris=["saw://blade"])}}}
    )


@pytest.fixture
def host(kota, servers):
    """One gateway that serves every client which comes through its socket. Gives the stub's command."""

    def start(plugins=None):
        running = kota(*PLUGINS, plugins=plugins)

        async def serve(reader, writer):
            options, folder, environ = json.loads(await reader.readline())
            origin = Origin(folder=Path(folder), environ=environ, client=environ.get("CLIENT"))
            with contextlib.closing(writer):
                await running.gateway.serve_stream(reader, writer, options, origin)

        running.run(asyncio.start_unix_server(serve, path, limit=1 << 20))
        running.stub = sys.executable, "-I", "-S", HERE / "session_stub.py", path
        return running

    with tempfile.TemporaryDirectory() as short:  # a socket's path is limited to about 100 bytes
        path = f"{short}/socket"
        yield start


def client_of(who, command, tmp_path, *flags, version=HANDSHAKE, **env):
    (folder := tmp_path / who).mkdir(exist_ok=True)
    answers = {
        "roots/list": lambda _: {"roots": [{"uri": folder.as_uri()}]},
        "elicitation/create": lambda _: {"action": "accept", "content": {"name": who}},
    }
    if who == "ann":  # so that the two differ in what they can do, and in which variables they have
        answers["sampling/createMessage"] = lambda _: {"role": "assistant", "model": "ann's", "content": {}}
        env["ONLY_ANNS"] = "yes"
    env |= {"WHO": who, "LANG": f"{who}.UTF-8", "LC_ALL": "C.UTF-8"}
    return StdioClient(*flags, version=version, answers=answers, env=env, command=(*IN_FOLDER, folder, *command))


def steps_of(prefix):
    """Each takes a client and a number, and gives what that client has learned."""

    def outcome(client, name, **arguments):
        response = client.request("tools/call", name=name, arguments=arguments)
        return response.get("result", {}).get("content") or response["error"]["code"]

    def facts(client, _):
        said = client.value(f"{prefix}facts")
        hello = [each["params"] for each in said["seen"] if each.get("method") == "initialize"][-1]
        calls = [each["params"]["name"] for each in said["seen"] if each.get("method") == "tools/call"]
        return said["label"], said["cwd"], {name: said["env"].get(name) for name in VARIABLES}, hello, calls

    def add_tool(client, number):
        client.call(f"{prefix}add_tool", name=f"new_{number}")
        return eventually(lambda: f"{prefix}new_{number}" in client.tools())

    def touch(client, _):
        heard = len(client.notifications("notifications/resources/updated"))
        client.call(f"{prefix}touch", uri="note://shared")
        return eventually(lambda: client.notifications("notifications/resources/updated")[heard:])[0]["uri"]

    def listed(client, _):
        return sorted(name for name in client.tools() if not prefix or "__" in name)

    steps = [
        facts,
        add_tool,
        touch,
        listed,
        lambda client, number: outcome(client, f"{prefix}echo", number=number),
        lambda client, _: outcome(client, f"{prefix}ask"),
        lambda client, _: outcome(client, f"{prefix}ask", method="sampling/createMessage"),
        lambda client, _: outcome(client, f"{prefix}ask", method="roots/list", question={}),
        lambda client, _: sorted(
            uri for each in client.result("resources/list")["resources"] if "//co" not in (uri := each["uri"])
        ),
        lambda client, _: client.result("prompts/get", name=f"{prefix}greet", arguments={"who": "you"})["messages"],
    ]
    opening = [
        lambda client, _: outcome(client, "workbench_open_toolbox", toolbox_name="shed"),
        lambda client, _: outcome(client, "workbench_list_toolboxes"),
    ]
    return steps + opening * bool(prefix), listed


def conversation(command, tmp_path, flags, version, seed):
    """Every step once, each for a client that the seed picks, and after each what both clients are shown."""
    chance, (steps, listed) = random.Random(seed), steps_of("" if flags else "up__")
    with (
        client_of("ann", command, tmp_path, *flags, version=version) as ann,
        client_of("bob", command, tmp_path, *flags, version=version) as bob,
    ):
        clients = [each.listen("note://shared") for each in (ann, bob) if each.tools()]
        said = []
        for number, step in enumerate(chance.sample(steps, len(steps)) + chance.sample(steps, len(steps))):
            said += [step(chance.choice(clients), number), [listed(each, 0) for each in clients]]
        return [*said, [len(each.notifications("notifications/resources/updated")) for each in clients]]


@pytest.mark.parametrize(("flags", "seed"), [([], 1), (["--server", "up"], 2)], ids=["whole", "alone"])
def test_two_sessions_get_what_two_processes_would(servers, kota_home, tmp_path, version, flags, seed):
    apart = conversation(("env", "KOTA_RESIDENT=0", KOTA, "stdio"), tmp_path, flags, version, seed)
    shutil.rmtree(kota_home / "cache")
    together = conversation((KOTA, "stdio"), tmp_path, flags, version, seed)
    assert (kota_home / "logs/resident.log").exists()
    assert together == apart
    assert "of_ann" in json.dumps(apart)
    assert "of_bob" in json.dumps(apart)


def test_a_sessions_servers_end_with_it_and_no_others(host, tmp_path):
    running = host()
    with client_of("ann", running.stub, tmp_path) as ann:
        with client_of("bob", running.stub, tmp_path) as bob:
            (anns,), (bobs,) = (each.value("up__facts")["pids"] for each in (ann, bob))
        eventually(lambda: not is_running(bobs))
        assert ann.value("up__facts")["pids"] == [anns]
    eventually(lambda: not running.gateway.process.sessions)


def test_a_bundle_that_a_session_enables_for_now_is_on_for_it_alone(host, tmp_path, kota_home):
    def sees_memory(client):
        (row,) = (each for each in client.value("toolkit_list_bundles")["bundles"] if each["key"] == "memory")
        answer = client.request("tools/call", name="memory_list", arguments={})
        (seen,) = {row["enabled"], "memory_list" in client.tools(), "result" in answer}
        return seen

    (kota_home / "context.json").write_text('{"disabled_bundles": ["memory"]}')
    running = host()
    with client_of("ann", running.stub, tmp_path) as ann:
        with client_of("bob", running.stub, tmp_path) as bob:
            assert "memory_list" in bob.value("toolkit_enable_bundle", bundle="memory")["registeredTools"]
            assert (sees_memory(ann), sees_memory(bob)) == (False, True)
            with client_of("cy", running.stub, tmp_path) as cy:
                assert not cy.value("toolkit_enable_bundle", bundle="memory")["alreadyEnabled"]
                assert sees_memory(cy)
            assert (sees_memory(ann), sees_memory(bob)) == (False, True)
        eventually(lambda: "memory_list" not in running.gateway.catalog)
        assert not sees_memory(ann)


def test_one_sessions_model_cannot_undo_anothers_switch_unasked(host, tmp_path):
    running = host()
    with client_of("ann", running.stub, tmp_path) as ann, StdioClient(command=running.stub) as unattended:
        ann.call("toolkit_switch", names=["up"], on=False)
        assert "kota enable" in unattended.error("toolkit_switch", names=["up"], on=True)
        ann.answers.clear()
        assert ann.value("toolkit_switch", names=["up"], on=True)["changed"]


def test_a_first_call_reaches_the_sessions_own_server_and_not_the_gateways(host, tmp_path):
    running = host()
    shared = json.loads(running.call("shed__saw__facts"))
    with contextlib.closing(client_of("ann", running.stub, tmp_path, version=STATELESS)) as ann:  # with no greeting
        own = ann.value("shed__saw__facts")
    assert own["pids"] != shared["pids"]
    assert own["cwd"] == str(tmp_path / "ann")


def test_a_variable_that_only_one_session_lacks_fails_only_its_server(host, tmp_path):
    running = host()
    with client_of("ann", running.stub, tmp_path) as ann, StdioClient(command=running.stub) as nobody:
        assert "WHO is not set" in nobody.error("up__echo")
        assert ann.value("up__facts")["label"] == "ann"


def test_an_edit_of_the_config_reaches_every_session(host, tmp_path, kota_home):
    running = host()
    with client_of("ann", running.stub, tmp_path) as ann, client_of("bob", running.stub, tmp_path) as bob:
        write_config(kota_home, {"new": scripted({"env": {"LABEL": "${WHO}-2"}}, personal=True)})
        eventually(lambda: "new__of_ann-2" in ann.tools())
        assert "new__of_bob-2" in bob.tools()
        assert not [name for name in ann.tools() if "bob" in name or name.startswith("up__")]


def test_a_client_that_stops_reading_holds_up_only_its_own_servers(host, tmp_path):
    running = host()
    with client_of("ann", running.stub, tmp_path) as ann, client_of("bob", running.stub, tmp_path) as bob:
        ann.call("up__echo")
        slow = ann.begin("tools/call", name="up__bulk", arguments={"size": 8_000_000, "seconds": 0.5})
        ann.call("up__echo")  # so the stub has passed that on
        ann.process.send_signal(signal.SIGSTOP)
        try:
            sessions = list(running.gateway.process.sessions.values())
            held = eventually(lambda: [each for each in sessions if any(c.is_congested for c in each.connections)])
            assert [each.folder.name for each in held] == ["ann"]
            assert len(bob.call("up__bulk", size=8_000_000)["content"][0]["text"]) == 8_000_000
        finally:
            ann.process.send_signal(signal.SIGCONT)
        assert len(slow.result(30)["result"]["content"][0]["text"]) == 8_000_000
        assert ann.value("up__echo", a=1) == {"a": 1}


class Count:
    calls = 0


class Watcher:
    """Keeps a count on each session, and notes when sessions open and close."""

    def __init__(self):
        self.events = []

    @hookimpl
    def kota_register(self, bundle):
        def count(call: Call):
            call.session.state(Count).calls += 1
            facts = {
                "id": call.session.id,
                "who": call.session.environ.get("WHO"),
                "can": sorted(call.session.capabilities),
            }
            return {"calls": call.session.state(Count).calls, **facts}

        bundle.add_tool(count)

    @hookimpl
    def kota_session_listeners(self):
        def opened(session):
            self.events.append(("opened", session.id))
            session.on_close(lambda: self.events.append(("closed", session.id)))

        return [opened]


def test_the_connections_of_one_client_are_one_session(host, tmp_path):
    running = host({"watcher": (watcher := Watcher())})
    with client_of("ann", running.stub, tmp_path, CLIENT="1") as first:
        with (
            client_of("ann", running.stub, tmp_path, CLIENT="1") as second,
            client_of("bob", running.stub, tmp_path) as bob,
        ):
            anns, again, bobs = (each.value("watcher_count") for each in (first, second, bob))
            assert first.value("up__facts")["pids"] != second.value("up__facts")["pids"]
        assert anns == {"calls": 1, "id": again["id"], "who": "ann", "can": ["elicitation", "roots", "sampling"]}
        assert (again["calls"], bobs["calls"], bobs["who"]) == (2, 1, "bob")
        eventually(lambda: ("closed", bobs["id"]) in watcher.events)
        assert first.value("watcher_count")["calls"] == 3
    eventually(lambda: len(watcher.events) == 4)
    assert watcher.events == [
        ("opened", anns["id"]),
        ("opened", bobs["id"]),
        ("closed", bobs["id"]),
        ("closed", anns["id"]),
    ]


def test_on_http_a_session_is_its_id_or_else_its_caller_until_idle(kota, monkeypatch):
    url = kota(plugins={"watcher": (watcher := Watcher())}).serve()
    with_ids = [HttpClient(url).greet().value("watcher_count") for _ in range(2)]
    without = [HttpClient(url, STATELESS).value("watcher_count") for _ in range(2)]
    assert [each["calls"] for each in (*with_ids, *without)] == [1, 1, 1, 2]
    monkeypatch.setattr("kota_serve._session_table.IDLE_SECONDS", 0)
    assert HttpClient(url, STATELESS).value("watcher_count")["calls"] == 1
    assert ("closed", without[0]["id"]) in watcher.events


def test_a_nested_call_keeps_its_session_its_parent_and_its_client(host, tmp_path, version):
    @hookimpl
    def kota_register(bundle):
        async def outer(call: Call):
            inner = await bundle.gateway.call("nest_inner")
            return {"same": inner["structuredContent"] == {"session": call.session.id, "parent": "nest_outer"}}

        def inner(call: Call):
            return {"session": call.session.id, "parent": call.parent.entry.name}

        async def relay(tool: str):
            return RawResult(await bundle.gateway.call(tool))

        for tool in (outer, inner, relay):
            bundle.add_tool(tool)

    running = host({"nest": SimpleNamespace(kota_register=kota_register)})
    with client_of("ann", running.stub, tmp_path, version=version) as ann:
        assert ann.value("nest_outer") == {"same": True}
        assert ann.value("nest_relay", tool="up__facts")["pids"] == ann.value("up__facts")["pids"]
        assert ann.value("nest_relay", tool="up__ask")["content"] == {"name": "ann"}


@pytest.mark.parametrize(("resident", "threads"), [("0", "ThreadPoolExecutor()"), ("1", "None")])
def test_a_call_from_a_plugins_thread_reaches_the_clients_server(servers, site, tmp_path, resident, threads):
    source = f"""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    @hookimpl
    def kota_register(bundle):
        async def relay():
            loop = asyncio.get_running_loop()
            work = lambda: asyncio.run_coroutine_threadsafe(bundle.gateway.call("up__facts"), loop).result()
            return RawResult(await loop.run_in_executor({threads}, work))

        bundle.add_tool(relay)
    """
    install_plugin(site, "threaded", source)
    with client_of("ann", (KOTA, "stdio"), tmp_path, KOTA_RESIDENT=resident) as ann:
        assert ann.value("threaded_relay")["pids"] == ann.value("up__facts")["pids"]


def test_a_question_that_nobody_came_back_to_ends_with_its_connection(host, tmp_path):
    ended = []

    @hookimpl
    def kota_register(bundle):
        async def ask(call: Call):
            try:
                await call.ask("elicitation/create", {"message": "Well?", "requestedSchema": {"type": "object"}})
            finally:
                ended.append(True)

        bundle.add_tool(ask)

    running = host({"curious": SimpleNamespace(kota_register=kota_register)})
    with client_of("ann", running.stub, tmp_path, version=STATELESS) as ann:
        assert ann.begin("tools/call", name="curious_ask").result(20)["result"]["resultType"] == "input_required"
        assert not ended
    eventually(lambda: ended)


@pytest.mark.parametrize("resident", ["1", "0"])
def test_one_socket_may_be_both_streams(monkeypatch, resident):
    monkeypatch.setenv("KOTA_RESIDENT", resident)
    ours, theirs = socket.socketpair()
    with ours, theirs, Process([KOTA, "stdio"], stdin=theirs, stdout=theirs), ours.makefile("rwb", 0) as lines:
        ours.settimeout(20)
        for number in range(3):
            lines.write(b'{"jsonrpc": "2.0", "id": %d, "method": "ping"}\n' % number)
            assert json.loads(lines.readline())["id"] == number
