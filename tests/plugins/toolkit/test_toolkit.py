import json
import subprocess

import pytest
from support.packages import PING, imported, install_plugin
from support.processes import KOTA, StdioClient, eventually, run_kota

CHANGED = "notifications/tools/list_changed"


@pytest.fixture
def context(site, kota_home):
    for key in ("alpha", "beta"):
        install_plugin(site, key, PING)
    return kota_home / "context.json"


def pings(client):
    return [name for name in client.tools() if name.endswith("_ping")]


def test_with_no_file_everything_is_enabled_and_nothing_is_written(context):
    with StdioClient() as client:
        assert pings(client) == ["alpha_ping", "beta_ping"]
        empty = {"active_contexts": [], "disabled_bundles": [], "updated": None}
        assert client.value("toolkit_get_context") == {**empty, "config_path": str(context), "exists": False}
    assert not context.exists()


def test_set_context_is_stored_applied_and_keeps_what_is_not_given(context):
    with StdioClient() as client:
        result = client.value("toolkit_set_context", active_contexts=["work"], disabled_bundles=["alpha", "alpa"])
        assert (result["success"], result["persisted"], result["restart_required"]) == (True, True, False)
        assert "Did you mean alpha" in result["warnings"][0]
        assert client.notifications(CHANGED) and pings(client) == ["beta_ping"]
        client.value("toolkit_set_context", active_contexts=["home"])
    with StdioClient() as client:
        stored = client.value("toolkit_get_context")
        assert (stored["active_contexts"], stored["disabled_bundles"]) == (["home"], ["alpha", "alpa"])
        assert stored["exists"] and stored["updated"].endswith("Z") and "no bundle named alpa" in client.stderr


@pytest.mark.parametrize(("persist", "stored"), [(False, ["alpha"]), (True, [])])
def test_enabling_applies_at_once_and_is_stored_on_request(context, persist, stored):
    run_kota("bundles", "disable", "alpha")
    with StdioClient() as client:
        result = client.value("toolkit_enable_bundle", bundle="alpha", persist=persist)
        assert (result["enabled"], result["alreadyEnabled"], result["persisted"]) == (True, False, persist)
        assert result["registeredTools"] == ["alpha_ping"] and client.notifications(CHANGED)
        assert json.loads(context.read_text())["disabled_bundles"] == stored
        client.value("toolkit_set_context", active_contexts=["work"])
        assert client.value("toolkit_enable_bundle", bundle="alpha")["alreadyEnabled"]
        assert client.value("toolkit_disable_bundle", bundle="alpha")["disabled"]
        assert "Unknown" in client.error("alpha_ping")


def test_a_wrong_key_and_the_toolkit_itself_are_refused(context):
    with StdioClient() as client:
        assert "Did you mean alpha" in client.error("toolkit_disable_bundle", bundle="alpah")
        assert "cannot be disabled" in client.error("toolkit_disable_bundle", bundle="toolkit")
    assert not context.exists()


def test_a_hand_edit_applies_at_once_and_a_broken_one_changes_nothing(context, version):
    with StdioClient(version=version) as client:
        client.listen()
        context.write_text('{"disabled_bundles": ["alpha",], /* for now */}')
        eventually(lambda: client.notifications(CHANGED))
        assert pings(client) == ["beta_ping"]
        for broken in ("", '{"disabled_bundles": [', '{"disabled_bundles": "beta"}'):
            context.write_text(broken)
            assert pings(client) == ["beta_ping"]
        assert "disabled_bundles: expected a list" in client.value("toolkit_get_context")["error"]
        client.value("toolkit_set_context", active_contexts=["work"])
        assert json.loads(context.read_text())["disabled_bundles"] == ["alpha"]


def test_a_file_that_is_broken_at_start_enables_all_and_is_kept_on_the_next_write(context, site):
    context.write_text(text := '{"disabled_bundles": ["alpha" "beta"]}')
    with StdioClient() as client:
        assert f"{context}: line 1, column 31" in client.stderr and imported(site) == {"alpha", "beta"}
        client.value("toolkit_disable_bundle", bundle="beta")
    assert [backup.read_text() for backup in context.parent.glob("context.json.*.bak")] == [text]


def test_a_read_only_file_gives_a_clear_error_and_changes_nothing(context):
    context.write_text("{}")
    context.chmod(0o444)
    with StdioClient() as client:
        assert f"{context}: is read-only" in client.error("toolkit_disable_bundle", bundle="alpha")
        assert pings(client) == ["alpha_ping", "beta_ping"] and context.read_text() == "{}"


@pytest.mark.slow
def test_twenty_processes_at_once_lose_no_update(context, site):
    keys = [f"many{n}" for n in range(20)]
    for key in keys:
        install_plugin(site, key, PING)
    context.write_text('{\n  // mine\n  "theme": "dark"\n}\n')
    processes = [subprocess.Popen([KOTA, "bundles", "disable", key], stdout=subprocess.DEVNULL) for key in keys]
    assert [process.wait() for process in processes] == [0] * 20
    assert sorted(json.loads(run_kota("context", "--json").stdout)["disabled_bundles"]) == sorted(keys)
    assert '// mine\n  "theme": "dark"' in context.read_text()


def test_presets_switch_both_lists(context):
    run_kota("context", "set", "--active", "work", "--disabled", "alpha,beta")
    run_kota("context", "save", "office")
    run_kota("context", "set", "--active", "--disabled")
    assert "Did you mean office" in run_kota("context", "use", "ofice", check=False).stderr
    used = json.loads(run_kota("context", "use", "office", "--json").stdout)
    assert (used["active_contexts"], used["disabled_bundles"]) == (["work"], ["alpha", "beta"])
    assert list(json.loads(context.read_text())["presets"]) == ["office"]


def test_an_edit_applies_whole_though_the_list_that_noticed_it_is_cancelled(context, site):
    install_plugin(site, "slow", "import time; time.sleep(1)\n" + PING)
    install_plugin(site, "zeta", PING)
    context.write_text('{"disabled_bundles": ["slow", "zeta"]}')
    with StdioClient() as client:
        context.write_text("{}")
        listing = client.begin("tools/list")
        eventually(lambda: "slow" in imported(site))
        client.cancel(listing)
        assert pings(client) == ["alpha_ping", "beta_ping", "slow_ping", "zeta_ping"]


def test_a_key_may_be_typed_in_any_case(context):
    context.write_text('{"disabled_bundles": [" Alpha"]}')
    with StdioClient() as client:
        assert pings(client) == ["beta_ping"]
        client.value("toolkit_enable_bundle", bundle="alpha", persist=True)
    assert json.loads(context.read_text())["disabled_bundles"] == []
