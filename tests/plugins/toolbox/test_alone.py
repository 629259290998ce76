"""One server alone, and the other ways in which an endpoint narrows what a client sees."""

import contextlib
import json
import subprocess

import pytest
from support.processes import HANDSHAKE, STATELESS, Serving, StdioClient, eventually, is_running, run_kota
from support.servers import node_server, scripted, write_config

pytestmark = pytest.mark.plugins("memory", "tasks")

LISTS = {"tools": "tools", "prompts": "prompts", "resources": "resources", "resources/templates": "resourceTemplates"}


def view_of(client):
    seen = {key: client.result(f"{method}/list")[key] for method, key in LISTS.items()}
    return seen | {"instructions": client.hello["instructions"], "capabilities": set(client.hello["capabilities"])}


def client_in(folder, *arguments, roots=None, **options):
    folder.mkdir(exist_ok=True, parents=True)
    answers = {"roots/list": lambda _: {"roots": [{"uri": roots.as_uri()}]}} if roots else None
    with contextlib.chdir(folder):
        return StdioClient(*arguments, answers=answers, **options)


@pytest.fixture
def shared(kota_home):
    (kota_home / "kota.toml").write_text("[bridge]\nlinger = 0.2")
    return "--shared"


@pytest.mark.parametrize("era", ["handshake", "stateless"])
def test_a_server_alone_looks_as_it_does_directly(kota_home, version, era):
    entry = scripted(label="notes", era=era)
    write_config(kota_home, {"notes": entry, "other": scripted()})
    with StdioClient(
        command=[entry["command"], *entry["args"]], version=STATELESS if era == "stateless" else HANDSHAKE
    ) as direct:
        expected = view_of(direct)
    with StdioClient("--server", "notes", version=version) as client, Serving() as server:
        for each in (client, server.client("/mcp?server=notes", version=version)):
            assert view_of(each) == expected
            assert each.value("echo", word="hi") == {"word": "hi"}
            assert "notes greets you" in str(each.result("prompts/get", name="greet", arguments={"who": "you"}))
            assert each.result("resources/read", uri="note://day/1")["contents"][0]["uri"] == "note://day/1"


def test_a_cached_server_starts_at_the_first_call_and_gets_none_of_kotas_secrets(kota_home, tmp_path):
    starts = tmp_path / "starts"
    write_config(kota_home, {"notes": scripted(starts=str(starts)), "other": scripted(starts=str(starts))})
    (kota_home / ".env").write_text("SLACK_TOKEN=xoxb-kept-from-servers")
    given = {"FROM_THE_CLIENT": "yes", "MCP_AUTH_TOKEN": "kept-from-servers"}
    with client_in(tmp_path / "project", "--server", "notes") as client:
        client.tools()
    with client_in(tmp_path / "project", "--server", "notes", env=given) as client:
        assert "echo" in client.tools() and len(starts.read_text().split()) == 1
        facts = client.value("facts")
    assert facts["cwd"] == str(tmp_path / "project") and facts["env"]["FROM_THE_CLIENT"] == "yes"
    assert "kept-from-servers" not in json.dumps(facts["env"]) and len(starts.read_text().split()) == 2


def test_guards_and_history_go_by_the_names_of_the_full_gateway(kota_home):
    write_config(kota_home, {"notes": scripted()})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["notes__die"]}')
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"')
    with StdioClient("--server", "notes") as client:
        assert "die" not in client.tools() and "Unknown or blocked tool: die" in client.error("die")
        client.call("echo")
    assert {each["name"] for each in json.loads(run_kota("audit", "--json").stdout)["records"]} == {
        "notes__die",
        "notes__echo",
    }


def test_an_unknown_server_is_refused_with_the_nearest_name(kota_home):
    write_config(kota_home, {"notes": scripted()})
    done = run_kota("stdio", "--server", "nots", check=False)
    assert done.returncode and "Did you mean notes?" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--server", "files"], []], ids=["alone", "gateway"])
def test_the_real_filesystem_server_has_its_clients_roots_at_the_first_call(kota_home, tmp_path, version, flags):
    write_config(kota_home, {"files": node_server("filesystem", **({} if flags else {"roots": "auto"}))})
    run_kota("refresh")
    for project in (tmp_path / "first", tmp_path / "second"):
        with client_in(project, *flags, roots=project, version=version) as client:
            answer = client.call(f"{'' if flags else 'files__'}list_allowed_directories")["content"][0]["text"]
            assert answer.splitlines()[1:] == [str(project)]


@pytest.mark.slow
def test_clients_of_a_shared_gateway_keep_their_own_folders_and_roots(kota_home, tmp_path, shared, version):
    write_config(kota_home, {"files": node_server("filesystem"), "notes": scripted()})
    first, second = tmp_path / "first", tmp_path / "second"
    with contextlib.ExitStack() as stack:
        for folder in (first, second, first):
            files = stack.enter_context(client_in(folder, shared, "--server", "files", roots=folder, version=version))
            assert files.call("list_allowed_directories")["content"][0]["text"].splitlines()[1:] == [str(folder)]
        whole = [stack.enter_context(client_in(each, shared, version=version)) for each in (first, second, second)]
        facts = [client.value("notes__facts") for client in whole]
        assert [each["cwd"] for each in facts] == [str(first), str(second), str(second)]
        assert facts[1]["pids"] == facts[2]["pids"]
    eventually(lambda: not any(is_running(each["pids"][0]) for each in facts))


def test_a_server_with_folders_is_offered_only_there(kota_home, tmp_path):
    write_config(kota_home, {"notes": scripted({"folders": [str(tmp_path / "work")]}), "other": scripted()})
    with client_in(tmp_path / "work" / "deep") as inside, client_in(tmp_path / "workshop") as outside:
        assert inside.value("notes__echo") == {} and "notes" in inside.hello["instructions"]
        assert "other__echo" in outside.tools() and not any("notes__" in name for name in outside.tools())
        assert "Unknown" in outside.error("notes__echo") and "notes" not in outside.hello["instructions"]


def test_a_projects_git_worktrees_count_as_its_folder(kota_home, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", tmp_path]
    subprocess.run([*git, "init", "--quiet", "shop"], check=True)
    subprocess.run([*git, "-C", "shop", "commit", "--quiet", "--allow-empty", "--message", "first"], check=True)
    subprocess.run([*git, "-C", "shop", "worktree", "add", "--quiet", "../mend"], check=True)
    write_config(kota_home, {"notes": scripted({"folders": [str(tmp_path / "shop")]})})
    with client_in(tmp_path / "mend") as inside, client_in(tmp_path / "other") as outside:
        assert "notes__echo" in inside.tools() and "notes__echo" not in outside.tools()


def test_an_endpoint_can_have_only_some_bundles_or_lack_some_servers(kota_home):
    write_config(kota_home, {"notes": scripted(), "other": scripted()})
    with StdioClient("--bundles", "memory,tasks") as bundles, StdioClient("--without", "notes") as without:
        assert {name.partition("_")[0] for name in bundles.tools()} == {"memory", "tasks"}
        assert "other__echo" in without.tools() and "Unknown" in without.error("notes__echo")


def test_instructions_are_short_and_a_servers_own_go_with_its_tools(kota_home):
    write_config(kota_home, {f"server{n}": scripted(label=str(n) * 400) for n in range(8)})
    run_kota("refresh")
    with StdioClient() as everything, StdioClient("--view", "search") as searching:
        for client in (everything, searching):
            said = client.hello["instructions"]
            assert len(said) < 2500 and all(f"server{n}" in said for n in range(8))
            named = {word.strip(".,:;()") for word in said.split()} & everything.tools().keys()
            assert named <= client.tools().keys()
        assert "7" * 400 in str(everything.call("workbench_open_toolbox", toolbox_name="server7"))
        assert "7" * 400 in str(searching.call("kota_search", query="server7__echo"))


def test_geminis_own_argument_fails_no_tool_of_kotas_and_another_unknown_one_does(kota_home):
    write_config(kota_home, {"notes": scripted()})
    with StdioClient() as client, StdioClient("--view", "search") as searching:
        assert client.value("toolkit_list_bundles", wait_for_previous=True)["bundles"]
        assert client.value("workbench_list_toolboxes", wait_for_previous=True)
        assert searching.value("kota_call", name="notes__echo", arguments={"a": 1}, wait_for_previous=True) == {"a": 1}
        assert "wait_for_next" in client.error("toolkit_list_bundles", wait_for_next=True)
