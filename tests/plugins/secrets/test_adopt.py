"""`kota secret adopt`."""

import json

import pytest
from support.client_files import give, in_terms_of, kota, launch, load, save
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config
from support.stored_secrets import VALUE, failure, holders, listed, store

pytestmark = pytest.mark.plugins("memory", "stripe")

KEYS = ["from-env-file-1", "in-env-2", "in-arguments-3", "db-password-4", "in-header-5", "in-query-6", "off-but-7"]


def test_no_file_in_the_home_holds_a_key_and_each_server_gets_what_it_got(kota_home, key):
    (kota_home / ".env").write_bytes(b'# mine\r\nCOLOUR=blue\r\n\r\nexport SHOP_TOKEN="from-env-file-1" # renew\r\n')
    env = {"API_KEY": "in-env-2", "A": "${SHOP_TOKEN}", "DB": "postgres://me:db-password-4@db/x", "MODE": "quick"}
    first = scripted({"env": env})
    first["args"] += ["--token", "in-arguments-3"]
    remote = {"url": "http://127.0.0.1:1/mcp?api_key=in-query-6", "headers": {"Authorization": "Bearer in-header-5"}}
    servers = {"first": first, "heir": scripted({"inheritEnv": ["SHOP_*"]}), "far": remote | {"disabled": True}}
    boxed = {"box": {"mcpServers": {"off": scripted({"env": {"API_KEY": "off-but-7"}, "disabled": True})}}}
    config = save(kota_home / "workbench-config.json", {"mcpServers": servers, "toolboxes": boxed}, "utf-8-sig", "\r\n")
    store("API_KEY")

    def given():
        with StdioClient() as client:
            facts = [client.value(f"{name}__facts") for name in ("first", "heir")]
        return [(each["argv"], each["env"] | {"KOTA_PROCESS_TREE": ""}) for each in facts]

    before = given()
    assert len(kota("secret", "adopt", "--dry-run")["adopted"]) == 7 and list(listed()) == ["API_KEY"]
    report = run_kota("secret", "adopt").stdout
    assert holders(kota_home, *KEYS) == [] and not any(each in report for each in KEYS)
    assert given() == before and config.read_text("utf-8-sig").startswith("// mine")
    assert load(config)["mcpServers"]["far"]["headers"] == {"Authorization": "Bearer ${secret:FAR_AUTHORIZATION}"}
    assert load(config)["mcpServers"]["first"]["env"]["API_KEY"] == "${secret:API_KEY_2}"
    dotenv = b"# mine\r\nCOLOUR=blue\r\n\r\nSHOP_TOKEN=${secret:SHOP_TOKEN} # renew\r\n"
    assert (kota_home / ".env").read_bytes() == dotenv and kota("secret", "adopt")["adopted"] == []


def test_a_bundle_still_finds_its_key_and_kotas_own_are_named(kota_home, key):
    def stripe(**env):
        return next(each for each in kota("bundles", "list", env=env)["bundles"] if each["key"] == "stripe")

    (kota_home / ".env").write_text("KOTA_STRIPE_API_KEY=rk_test_made_up\nMCP_AUTH_TOKEN=for-the-gateway\n")
    assert "unavailable" not in stripe()
    assert kota("secret", "adopt")["left"] == [f"{kota_home / '.env'}: MCP_AUTH_TOKEN"]
    assert "unavailable" not in stripe() and holders(kota_home, "rk_test_made_up") == []
    assert "KOTA_SECRET_KEY is not set" in json.dumps(stripe(KOTA_SECRET_KEY=""))


def test_a_password_manager_still_gets_its_own_token_and_no_other(kota_home, key):
    (kota_home / ".env").write_text(f"SH_TOKEN={VALUE}\nSHOP_TOKEN=for-another\n")
    (kota_home / "kota.toml").write_text(
        """[secrets.commands]\nWORD = ["sh", "-c", "echo $SH_TOKEN$SHOP_TOKEN$KOTA_SECRET_KEY"]"""
    )
    write_config(kota_home, {"up": scripted({"env": {"WORD": "${secret:WORD}"}})})
    run_kota("secret", "adopt")
    with StdioClient() as client:
        assert client.value("up__facts")["env"]["WORD"] == VALUE and holders(kota_home, VALUE) == []


def test_with_nowhere_to_put_them_nothing_changes(kota_home):
    config = write_config(kota_home, {"up": scripted({"env": {"API_KEY": VALUE}})})
    assert "KOTA_SECRET_KEY" in failure("secret", "adopt") and VALUE in config.read_text()


@pytest.mark.slow
def test_setup_offers_it_and_can_still_be_undone(kota_home, user, lock_keyring):
    write_config(kota_home, {"old": scripted({"env": {"OLD_TOKEN": "there-before-8"}})})
    original = scripted({"env": {"API_KEY": VALUE}})
    path = give(user, "cursor", {"demo": original})
    assert "kota secret adopt" in run_kota("setup", "--yes").stdout
    said = run_kota("setup", "--bundles", "memory", "--add", "old", stdin="y\n" * 3).stderr
    assert "Move OLD_TOKEN, API_KEY out of plain files" in said
    assert holders(kota_home, VALUE, "there-before-8") + holders(user, VALUE) == []
    with launch(load(path)["mcpServers"]["demo"]) as client:
        assert client.value("facts")["env"]["API_KEY"] == VALUE

    path.write_text(json.dumps(load(path) | {"edited": True}))
    run_kota("setup", "--undo")
    assert load(path) == {"mcpServers": {"demo": original}, "edited": True}


@pytest.mark.parametrize("client", ["cursor", "codex", "opencode"])
def test_no_backup_or_draft_keeps_a_key_and_the_undo_is_still_exact(kota_home, user, key, client):
    original = (
        path := give(user, client, {"demo": in_terms_of(client, scripted({"env": {"API_KEY": VALUE}}))})
    ).read_bytes()
    run_kota("setup", "--yes")
    for killed in (path, kota_home / "workbench-config.json", kota_home / "installs.json"):
        killed.with_name(f".{killed.name}.4242.tmp").write_text(f'{{"API_KEY": "{VALUE[:-3]}')
    path.with_name(f"{path.name}.kota-1.bak").write_text('{"env": {"OLD_TOKEN": "cut-short-9')
    (mine := path.with_name(f"{path.name}.bak")).write_bytes(original)
    assert kota("secret", "adopt")["still_in"] == [str(mine)]
    assert holders(user, VALUE[:-3], "cut-short-9") + holders(kota_home, VALUE[:-3]) == [mine.name]
    run_kota("setup", "--undo")
    assert path.read_bytes() == original


@pytest.mark.parametrize("value", [VALUE, 'with "quotes" and é'])
def test_a_key_that_only_the_record_has_is_adopted_and_comes_back_with_the_undo(kota_home, user, key, value):
    servers = {
        "demo": scripted({"env": {"API_KEY": value}}),
        "off": {"command": "absent", "env": {"TOKEN": "stays-put"}},
    }
    path = give(user, "cursor", servers)
    run_kota("setup", "--yes")
    run_kota("remove", "demo")
    assert len(kota("secret", "adopt")["removed"]) == 2  # the backups of the setup and of the removal
    assert holders(kota_home, VALUE, "quotes") + holders(user, VALUE, "quotes", "stays-put") == [path.name]
    run_kota("setup", "--undo")
    assert load(path)["mcpServers"] == servers
