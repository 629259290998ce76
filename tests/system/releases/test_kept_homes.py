"""What each release stored opens whole today. write_home.py makes the folders beside this file."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from plugins.storage.sample_data import STORES, read_back
from support.databases import engine as engine
from support.processes import KOTA, Serving, StdioClient, fetch, run_kota
from support.releases import COMMITS
from support.servers import write_config
from system.releases.surroundings import USER, VARIABLES, remote_side, replica_variables
from system.releases.write_home import KEY, SET_UP_FILE, sign_in

from kota_core import JsonFile

pytestmark = pytest.mark.slow

GUARDS = ("audit", "pinning", "policy", "replicas", "tokens")
first_release = pytest.mark.parametrize("kept", ["0.1.0"], indirect=True)
later_releases = pytest.mark.parametrize("kept", list(COMMITS)[1:], indirect=True)


@pytest.fixture(params=COMMITS)
def kept(request, monkeypatch):
    for name, value in {} if request.param == "0.1.0" else KEY.items():
        monkeypatch.setenv(name, value)
    return Path(__file__).with_name(request.param)


@pytest.fixture
def expected(kept):
    return json.loads((kept / "expected.json").read_text())


@pytest.fixture
def home(kept, kota_home, monkeypatch):
    shutil.copytree(kept / "home", kota_home, dirs_exist_ok=True)
    for path in [kota_home, *kota_home.rglob("*")]:  # git keeps no such modes
        path.chmod(0o700 if path.is_dir() else 0o600)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    return kota_home


def shown(*words, **options):
    return json.loads(run_kota(*words, "--json", **options).stdout)


def cut_to(old, new):
    """`new` without the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def tables_of(export):
    tables, heading = {}, None
    for record in map(json.loads, export.splitlines()):
        if isinstance(record, list):
            tables[heading["table"]].append(dict(zip(heading["columns"], record, strict=True)))
        elif "table" in record:
            heading = record
            tables.setdefault(record["table"], [])  # a user's part has the same tables again
    return tables


def check_the_data(kota, kept, expected):
    for command in ("token list", "audit"):
        assert cut_to(expected["commands"][command], shown(*command.split())) == expected["commands"][command]
    then, now = tables_of((kept / "export.jsonl").read_text()), tables_of(run_kota("export").stdout)
    for name, rows in then.items():
        assert sorted(map(repr, cut_to(rows, now[name]))) == sorted(map(repr, rows))
    # Last, since these calls may go on record.
    running = kota(*STORES, *GUARDS)
    assert cut_to(expected["tools"], read_back(running)) == expected["tools"]
    running.close()


def test_the_kept_home_has_rows_in_every_table(kept, home):
    tables = tables_of((kept / "export.jsonl").read_text())
    with contextlib.closing(sqlite3.connect(home / "kota.db")) as connection:
        owned = dict(connection.execute("SELECT owner, tables FROM kota_schema"))
    assert owned.keys() >= {*STORES, *GUARDS} - {"policy"}
    assert {name for names in owned.values() for name in json.loads(names)} == tables.keys()
    assert [name for name, rows in tables.items() if not rows] == []


def test_every_table_opens(kota, kept, home, expected):
    check_the_data(kota, kept, expected)


def test_the_export_restores(kota, kept, expected, engine):
    run_kota("restore", kept / "export.jsonl")
    check_the_data(kota, kept, expected)


def test_the_config_files_and_approvals_hold(home, expected):
    context = json.loads(json.dumps(expected["commands"]["context get"]).replace(f"{USER}/.kota", str(home)))
    assert cut_to(context, shown("context", "get")) == context
    run_kota("context", "set", "--active")
    run_kota("context", "use", "work")
    assert shown("context", "get")["active_contexts"] == ["work"]
    with StdioClient(answers={"elicitation/create": lambda _: {"action": "decline"}}) as client:
        assert not client.call("up__echo").get("isError")
        client.call("up__add_tool", name="unapproved")
        assert not {"up__unapproved", "reminders_delete", "workspace_map"} & client.tools().keys()
        client.error("up__unapproved")
        client.error("memory_delete", key="favourite café")
        assert client.heard and "東京" in str(client.value("memory_get", query="favourite café"))


def test_tokens_keep_their_scope_and_stay_revoked(home, expected):
    with Serving() as server:
        tools = server.client(token=expected["tokens"]["reader"]).tools()
        assert "memory_search" in tools and not {"memory_set", "reminders_list"} & tools.keys()
        for headers in ({}, {"Authorization": f"Bearer {expected['tokens']['gone']}"}):
            assert fetch(f"{server.url}/mcp", "POST", "{}", {"Content-Type": "application/json", **headers})[0] == 401


def test_the_marks_of_guards_still_keep_a_home_shut(home):
    (home / "kota.db").unlink()
    with Serving() as server:
        assert fetch(f"{server.url}/mcp", "POST", "{}", {"Content-Type": "application/json"})[0] in (401, 503)


def test_nobody_has_to_sign_in_again(home):
    with remote_side(), StdioClient() as client:
        assert client.call("team__docs__whoami")["content"][0]["text"] == "signed in"
        assert client.value("spotify_get_current") == {"playing": True}
        assert client.value("rize_current_user") == {"name": "Me"}


def add_entries_for_the_signed_in_url(home, *names):
    config = JsonFile(home / "workbench-config.json")
    servers = config.read()["toolboxes"]["team"]["mcpServers"]
    write_config(home, toolboxes={"team": {"mcpServers": servers | dict.fromkeys(names, servers["docs"])}})


def test_a_later_entry_does_not_get_a_kept_sign_in(home):
    assert shown("auth", "status", "docs")["logins"][0]["status"] == "signed in"
    add_entries_for_the_signed_in_url(home, "other")
    with remote_side(), StdioClient() as client:
        assert "kota auth team/other" in client.error("team__other__whoami")
        assert client.call("team__docs__whoami")["content"][0]["text"] == "signed in"


@first_release
def test_entries_that_shared_a_kept_sign_in_keep_it_aloud_until_each_has_its_own(home):
    add_entries_for_the_signed_in_url(home, "second", "third")
    with remote_side(), StdioClient() as client:
        assert not client.call("team__third__whoami").get("isError") and "act as one account" in client.stderr
        assert shown("auth", "status", "docs")["logins"][0]["status"].endswith("as team/second, team/third")
        sign_in("second")
        run_kota("auth", "logout", "third")
        assert "kota auth team/third" in client.error("team__third__whoami")
        assert not any(client.call(f"team__{name}__whoami").get("isError") for name in ("docs", "second"))
    assert shown("auth", "status", "docs")["logins"][0]["status"] == "signed in"


def test_an_install_is_undone_to_the_byte(kept, home, expected, tmp_path):
    shutil.copytree(kept / "cursor", tmp_path / "user/.cursor")
    record = home / "installs.json"
    record.write_text(record.read_text().replace(USER, str(tmp_path / "user")))
    run_kota("install", "cursor", "--undo", env={"HOME": str(tmp_path / "user")})
    assert (tmp_path / "user/.cursor/mcp.json").read_text() == expected["client_file"]


def test_replicas_find_their_context_and_credentials(kept):
    with replica_variables() as variables:
        run_kota("restore", kept / "export.jsonl", env={"KOTA_DATABASE_URL": variables["KOTA_DATABASE_URL"]})
        assert shown("context", "get", env=variables)["active_contexts"] == ["shared"]
        logins = shown("auth", "status", env=variables)["logins"]
        assert [each["status"] for each in logins if each["name"] == "rize"] == ["signed in"]


@later_releases
def test_users_secrets_and_switches_hold(home, expected):
    with Serving(env={"MCP_AUTH_TOKEN": "the-owners"}) as server:
        owner, ann = (server.client(token=each) for each in ("the-owners", expected["tokens"]["ann"]))
        assert [each.value("own__facts")["env"]["WORD"] for each in (owner, ann)] == [
            "the owner's word",
            "the user's word",
        ]
        assert owner.value("keyed__facts")["env"]["WORD"] == "the owner's word"
        assert [each.value("memory_get", query="plant").get("value") for each in (owner, ann)] == [None, "azalea"]
        assert not {"off__echo", "keyed__die"} & owner.tools().keys()
        assert "keyed__echo" not in ann.tools()


def test_a_stored_token_without_a_user_is_still_the_owners(home, expected):
    with Serving() as server:
        assert "東京" in str(
            server.client(token=expected["tokens"]["reader"]).value("memory_get", query="favourite café")
        )


def test_a_pinned_servers_prompts_and_instructions_wait_for_one_approval(home):
    run_kota("refresh", "up")
    assert {each["kind"] for each in shown("approve", "up", "--yes")["changes"]} == {"prompt", "instructions"}
    with StdioClient("--server", "up") as client:
        assert client.hello["instructions"] == "Notes of up."
        assert client.result("prompts/list")["prompts"]


@later_releases
def test_a_setup_still_serves_and_is_undone_to_the_byte(kept, home, tmp_path):
    (user := tmp_path / "user").mkdir()
    for path in kept.glob("claude.json*"):
        shutil.copy(path, user / f".{path.name}")
    record = home / "installs.json"
    record.write_text(record.read_text().replace(f"{USER}/.claude", str(user / ".claude")))
    entry = json.loads((user / ".claude.json").read_text())["mcpServers"]["mine"]
    with StdioClient(command=[KOTA, *entry["args"]], env={"HOME": str(user)}) as client:
        assert client.value("echo", a=1) == {"a": 1}
    run_kota("setup", "--undo", "--client", "claude-code", env={"HOME": str(user)})
    assert (user / ".claude.json").read_text() == SET_UP_FILE
