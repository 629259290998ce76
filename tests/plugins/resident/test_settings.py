"""Edits of kota.toml and .env under open sessions."""

import json

import pytest
from plugins.resident.visiting import pid_of, waiting_call
from support.packages import install_plugin
from support.processes import StdioClient, eventually, is_running, resident_pid, run_kota, status
from support.servers import scripted, write_config
from support.stored_secrets import store

pytestmark = [pytest.mark.slow, pytest.mark.plugins("memory")]


@pytest.fixture(autouse=True)
def _one_server(kota_home):
    write_config(kota_home, {"up": scripted({"env": {"REGION": "${REGION:-none}"}})})


def save(path, text):
    (draft := path.with_name("draft")).write_text(text)
    draft.replace(path)


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [(".env", "REGION=eu", "REGION"), ("kota.toml", "[large_results]\nmax_tokens = 500", "large_results")],
)
def test_what_cannot_apply_live_is_for_new_sessions_and_status_names_the_old(kota_home, file, text, name):
    def has_it(client):
        if file == ".env":
            return client.value("up__facts")["env"]["REGION"] == "eu"
        return "large_results_read" in client.tools()

    with StdioClient() as old:
        before, server = resident_pid(), pid_of(old)
        save(kota_home / file, text)
        with StdioClient() as new:
            assert (has_it(old), has_it(new)) == (False, True)
            eventually(lambda: sorted(each["old_settings"] for each in status()["sessions"]) == [[], [name]])
            assert f"the old settings of {name}. Restart these sessions' clients" in run_kota("status").stdout
            assert pid_of(old) == server
            old.close()
            eventually(lambda: not is_running(before))


def test_a_comment_or_a_live_setting_changes_no_resident(kota_home):
    with StdioClient() as client:
        before = resident_pid()
        save(kota_home / "kota.toml", '# mine\n[policy]\nconfirm = ["up__echo"]')
        with StdioClient() as new:
            assert all("cannot ask" in each.error("up__echo") for each in (client, new))
            assert [each["pid"] for each in status()["gateways"]] == [before]


@pytest.mark.parametrize(
    ("file", "text"), [("kota.toml", '[audit]\nrecord = "all"'), (".env", "KOTA_AUDIT_RECORD=all")]
)
def test_a_guards_setting_reaches_open_sessions_which_lose_no_call_and_no_server(kota_home, version, file, text):
    with StdioClient(version=version) as client:
        before, server, running = resident_pid(), pid_of(client.listen()), waiting_call(client, seconds=1.5)
        save(kota_home / file, text)
        eventually(lambda: not any(each["takes_clients"] and each["pid"] == before for each in status()["gateways"]))
        assert client.value("up__echo", a=1) == {"a": 1}
        assert "result" in running.result(20)
        assert [each["name"] for each in json.loads(run_kota("audit", "--json").stdout)["records"]] == ["up__echo"]
        assert pid_of(client) == server
        eventually(lambda: not is_running(before))
        assert [each["old_settings"] for each in eventually(lambda: status()["sessions"])] == [[]]
        assert client.unmatched.empty()


def test_a_lock_reaches_open_sessions_and_they_are_told(kota_home, version):
    with StdioClient(version=version) as client:
        assert "memory_list" in client.listen().tools()
        pid_of(client)
        client.heard.clear()
        save(kota_home / "kota.toml", 'locked_bundles = ["memory"]')
        eventually(lambda: client.notifications("notifications/tools/list_changed"))
        assert "memory_list" not in client.tools()


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("kota.toml", "[audit", "Correct the TOML"),
        ("kota.toml", '[audit]\nrecrod = "all"', "Did you mean record"),
        ("kota.toml", '[audti]\nrecord = "all"', "Did you mean [audit]"),
        ("filter-config.json", "{oops", "filter-config.json: line 1"),
    ],
)
def test_a_broken_edit_refuses_new_sessions_and_spares_the_open_ones(kota_home, file, text, said):
    with StdioClient() as client:
        before, server = resident_pid(), pid_of(client)
        save(kota_home / file, text)
        done = run_kota("stdio", check=False)
        assert (done.returncode, said in done.stderr) == (1, True)
        assert pid_of(client) == server
        assert said in client.stderr
        save(kota_home / file, "{}" if file.endswith(".json") else "")
        with StdioClient():
            assert [each["pid"] for each in status()["gateways"]] == [before]


@pytest.mark.parametrize(
    ("file", "text", "mended", "said"),
    [
        (".env", "KOTA_AUDIT_RECORD=every", "KOTA_AUDIT_RECORD=all", "expected one of"),
        ("kota.toml", 'guards = ["absent"]\n[audit]\nrecord = "all"', '[audit]\nrecord = "all"', "absent is locked"),
        ("filter-config.json", "{oops", "{}", "filter-config.json: line 1"),
    ],
)
def test_sessions_move_only_once_the_next_resident_can_start(kota_home, file, text, mended, said):
    with StdioClient() as client:
        before, server = resident_pid(), pid_of(client)
        save(kota_home / file, text)
        if file.endswith(".json"):
            save(kota_home / "kota.toml", '[audit]\nrecord = "all"')
        eventually(lambda: "keep their old guards" in client.stderr)
        assert said in client.stderr
        assert pid_of(client) == server
        save(kota_home / file, mended)
        eventually(lambda: not is_running(before))
        assert pid_of(client) == server
        assert len(json.loads(run_kota("audit", "--json").stdout)["records"]) == 1


def test_a_wrong_linger_is_named_and_stops_no_resident(kota_home, monkeypatch):
    monkeypatch.delenv("KOTA_RESIDENT_LINGER")
    save(kota_home / "kota.toml", '[resident]\nlinger = "5m"')
    with StdioClient() as client:
        assert "resident.linger: expected" in client.stderr
        assert f"The resident {resident_pid()} has ended" in run_kota("stop").stdout


def test_an_edit_during_the_trial_gets_a_trial_too(kota_home, site):
    source = """
    @hookimpl
    def kota_register(bundle):
        if (draft := bundle.gateway.home / "second-edit").exists():
            draft.replace(bundle.gateway.home / "kota.toml")
    """
    install_plugin(site, "editor", source)
    with StdioClient() as client:
        server = pid_of(client)
        (kota_home / "second-edit").write_text('guards = ["absent"]\n[audit]\nrecord = "all"')
        save(kota_home / "kota.toml", '[audit]\nrecord = "all"')
        eventually(lambda: "keep their old guards" in client.stderr or client.process.poll() is not None)
        assert pid_of(client) == server


def test_a_replaced_secret_reaches_the_bundles_of_new_sessions(kota_home, site, monkeypatch):
    source = """
    @hookimpl
    def kota_register(bundle):
        bundle.add_tool(lambda: len(bundle.gateway.environ["SHOP_KEY"]), name="length")
    """
    install_plugin(site, "shop", source)
    monkeypatch.setenv("KOTA_SECRET_KEY", "a passphrase for this test")
    (kota_home / ".env").write_text("SHOP_KEY=${secret:shop}")
    store("shop", "x" * 10)
    with StdioClient() as old:
        assert old.value("shop_length") == {"result": 10}
        store("shop", "y" * 20)
        with StdioClient() as new:
            assert new.value("shop_length") == {"result": 20}


@pytest.mark.parametrize("when", ["early", "late"])
def test_a_program_prints_each_session_the_secret_for_its_own_variables(kota_home, site, when):
    source = f"""
    @hookimpl
    def kota_register(bundle):
        early = {when == "early"} and bundle.gateway.environ["SHOP_KEY"]
        bundle.add_tool(lambda: (early or bundle.gateway.environ["SHOP_KEY"])[:4], name="account")
    """
    install_plugin(site, "shop", source)
    (kota_home / "kota.toml").write_text('[secrets.commands]\nshop = ["sh", "-c", "echo $ACCOUNT-key-of-the-shop"]')
    (kota_home / ".env").write_text("SHOP_KEY=${secret:shop}")
    with StdioClient(env={"ACCOUNT": "work"}) as work, StdioClient(env={"ACCOUNT": "home"}) as home:
        assert [each.value("shop_account")["result"] for each in (work, home)] == ["work", "home"]


@pytest.mark.plugins("secrets")
def test_the_guard_knows_what_a_program_prints_for_each_session(kota_home):
    write_config(kota_home, {"shop": scripted({"env": {"KEY": "${secret:shop}"}}), "up": scripted()})
    commands = 'commands.shop = ["sh", "-c", "echo $ACCOUNT-key-of-the-shop"]'
    (kota_home / "kota.toml").write_text(f"[secrets]\nguard = true\n{commands}")
    with StdioClient(env={"ACCOUNT": "work"}) as work, StdioClient(env={"ACCOUNT": "home"}) as home:
        for _ in range(2):  # before its server has started with it, and after the other session's has
            for client, key in ((work, "work-key-of-the-shop"), (home, "home-key-of-the-shop")):
                assert "the secret shop, which is not for up" in client.error("up__echo", a=key)
                assert client.value("shop__echo", a=key) == {"a": "***"}
