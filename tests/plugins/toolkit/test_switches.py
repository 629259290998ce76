"""`kota list`, `enable`, `disable`, and presets."""

import json

import pytest
from support.processes import Serving, StdioClient, eventually, is_running, run_kota
from support.servers import scripted, write_config
from system.team.access_table import new_token

pytestmark = pytest.mark.plugins("kwc", "memory", "policy", "tokens")


@pytest.fixture(autouse=True)
def _servers(kota_home):
    box = {"autoOpen": True, "mcpServers": {"git": scripted(), "ci": scripted()}}
    write_config(kota_home, {"home": scripted(), "old": scripted({"disabled": True})}, toolboxes={"work": box})


def listed():
    return {row["name"]: row for row in json.loads(run_kota("list", "--json").stdout)["servers"]}


def sources(client):
    return {name.rpartition("__")[0] for name in client.tools() if name.endswith("__echo")}


def test_list_shows_each_servers_state_in_any_gateway_and_starts_none(kota_home, tmp_path):
    starts = tmp_path / "starts"
    write_config(kota_home, {"up": scripted(starts=str(starts)), "down": scripted(broken=True)})
    assert listed()["up"]["tools"] is None and not starts.exists()
    run_kota("refresh", check=False)
    rows = listed()
    assert (rows["up"]["state"], rows["up"]["tools"], rows["down"]["state"]) == ("stopped", 12, "failed")
    assert rows["up"]["tokens"] and "exited with code 1" in run_kota("list").stdout
    with StdioClient("--server", "up") as client:
        client.call("echo")
        eventually(lambda: listed()["up"]["state"] == "running")


def test_a_switch_applies_at_once_in_every_gateway(version):
    with StdioClient(version=version) as whole, StdioClient("--server", "home", version=version) as alone:
        pids = whole.listen().value("home__facts")["pids"] + alone.value("facts")["pids"]
        run_kota("disable", "home", "work__git__die", "memory")
        assert "disabled" in alone.error("echo") and "Unknown" in whole.error("home__echo") and not alone.tools()
        assert "Unknown" in whole.error("work__git__die") and "memory_get" not in whole.tools()
        assert whole.notifications("notifications/tools/list_changed") and listed()["home"]["state"] == "disabled"
        eventually(lambda: not any(map(is_running, pids)))
        run_kota("enable", "home", "work__git__die", "memory")
        assert alone.value("echo") == whole.value("home__echo") == {} and "work__git__die" in whole.tools()


def test_a_server_that_is_off_from_the_start_is_never_started(kota_home, tmp_path):
    write_config(kota_home, {"up": scripted(starts=str(tmp_path / "starts"))})
    run_kota("disable", "up")
    with StdioClient("--server", "up") as alone, StdioClient() as whole:
        assert not alone.tools() and not sources(whole) and whole.error("up__echo")
    run_kota("doctor", env={"PORT": "0"})
    assert not (tmp_path / "starts").exists()


def test_one_can_be_taken_out_of_a_disabled_toolbox_or_glob():
    run_kota("disable", "work", "home__*")
    run_kota("enable", "git", "home__echo", "old")
    with StdioClient() as client:
        assert sources(client) == {"home", "old", "work__git"} and "home__die" not in client.tools()


def test_a_wrong_or_ambiguous_name_changes_nothing(kota_home):
    write_config(kota_home, {"memory": scripted(), "notes": scripted()})
    assert "Did you mean notes" in run_kota("disable", "notes", "nots", check=False).stderr
    assert "server:memory or bundle:memory" in run_kota("disable", "memory", check=False).stderr
    assert "cannot be disabled" in run_kota("disable", "policy", check=False).stderr
    rows = json.loads(run_kota("tools", "--json").stdout)["sources"]
    assert sorted(row["kind"] for row in rows if row["source"] == "memory") == ["bundle", "server"]
    assert not (kota_home / "context.json").exists()
    run_kota("disable", "server:memory")
    assert listed()["memory"]["state"] == "disabled" and run_kota("call", "memory_list").stdout


def test_a_preset_holds_for_one_endpoint_or_for_the_whole_gateway():
    run_kota("disable", "home", "memory", "work__ci__echo")
    run_kota("context", "save", "office")
    run_kota("enable", "home", "memory", "work__ci__echo")
    with Serving() as server, StdioClient("--context", "office") as piped:
        plain = server.client()
        for client in (piped, server.client("/mcp?context=office")):
            assert sources(client) == {"work__git"} and "Unknown" in client.error("memory_list")
            assert (
                "Unknown" in client.error("kota_call", name="home__echo") and "home" not in client.hello["instructions"]
            )
        assert len(sources(plain)) == 3 and "memory_list" in plain.tools()
        assert plain.value("toolkit_use_preset", name="office")["disabled_servers"] == ["home"]
        assert sources(plain) == {"work__git"}
        run_kota("context", "delete", "office")
        assert "no preset named office" in str(piped.request("tools/list")) and piped.error("work__git__echo")
    assert "no preset named office" in run_kota("stdio", "--context", "office", check=False).stderr


def test_the_model_can_switch_but_not_past_the_blocklist_a_lock_or_its_scope(kota_home):
    (kota_home / "filter-config.json").write_text('{"blocklist": ["die"]}')
    (kota_home / "kota.toml").write_text('locked_bundles = ["kwc"]')
    with StdioClient() as client:
        client.tools()
        client.value("toolkit_switch", names=["home"], on=False)
        states = {row["name"]: row["state"] for row in client.value("toolkit_list_servers")["servers"]}
        assert states["home"] == states["old"] == "disabled"
        assert "still blocked" in client.value("toolkit_switch", names=["work__git__die"], on=True)["message"]
        assert "Unknown" in client.error("work__git__die")
        assert "locked_bundles" in client.error("toolkit_switch", names=["kwc"], on=True)
        assert "in a shell" in client.error("toolkit_switch", names=["old"], on=True)
    narrow = new_token("narrow", "--admin", "--allow", "toolkit_*", "--allow", "work__*")
    with Serving() as server:
        client = server.client(token=narrow)
        assert "home" not in str(
            [client.value("toolkit_list_servers"), client.value("toolkit_get_context")["disabled_servers"]]
        )
        assert "No server" in client.error("toolkit_switch", names=["home"], on=True)
