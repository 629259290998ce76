"""What a user reaches when the operator has said nothing more, and what is left of one who is erased."""

import json
import time

import pytest
from support.packages import install_plugin
from support.processes import HttpClient, Serving, eventually, fetch, run_kota
from support.servers import scripted, write_config
from support.users import KEY, user_token
from system.team.access_table import POST, call, succeeded
from system.team.issuer import Issuer

from kota_core import Caller, ProtocolError

pytestmark = pytest.mark.slow

SLOW_PLUGIN = '''
import pathlib, time
import kota_core, sqlalchemy as sa
from kota_storage import Storage

MIGRATIONS = [lambda op: op.create_table("slow_notes", sa.Column("id", sa.Integer, primary_key=True))]
drafts = {}

@kota_core.hookimpl
def kota_register(bundle):
    database = bundle.gateway.service(Storage).database("slow", MIGRATIONS)

    def store(folder: str) -> None:
        """Store something once the file `go` is there."""
        drafts[bundle.user] = "draft"
        (pathlib.Path(folder) / "began").touch()
        while not (pathlib.Path(folder) / "go").exists():
            time.sleep(0.02)
        try:
            with database.write() as tx:
                tx.insert(tx.tables["slow_notes"], {})
        finally:
            (pathlib.Path(folder) / "ended").touch()

    bundle.add_tool(store)
    bundle.add_tool(lambda: sorted(drafts), name="drafts", description="Who has a draft.")

@kota_core.hookimpl
def kota_forget_user():
    return [lambda user: drafts.pop(user, None)]
'''


def everything_of(prefix):
    """Requests that each reach the scripted server, by the names that it has under this prefix."""
    return [
        call(f"{prefix}echo"),
        call("kota_call", name=f"{prefix}echo"),
        ("prompts/get", {"name": f"{prefix}greet", "arguments": {"who": "x"}}),
        ("resources/read", {"uri": "note://shared"}),
        ("resources/read", {"uri": "note://day/1"}),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": f"{prefix}greet"}, "argument": {"name": "who"}}),
    ]


def reached(server, token, prefix):
    client = server.client(token=token)
    seen = [client.hello, *(client.result(f"{kind}/list") for kind in ("tools", "prompts", "resources"))]
    seen += [client.result("resources/templates/list"), client.call("toolkit_list_servers")]
    seen += [client.call("workbench_list_toolboxes"), client.call("kota_search", query="mirror")]
    alone = HttpClient(f"{server.url}/mcp?server=diary", token=token)
    seen += [alone.request("initialize", protocolVersion=alone.version).get("result")]
    words = [word for word in ("diary", "mirror\\", "greet", "note://", "Notes of") if word in json.dumps(seen)]
    return words + [each[0] for each in everything_of(prefix) if succeeded(client.request(each[0], **each[1]))]


def test_a_token_must_say_whose_it_is():
    refused = run_kota("token", "create", "bob", "--read-only", check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--user --owner is required" in refused.stderr
    run_kota("call", "memory_set", "key=mine", "value=private")
    token = run_kota("token", "create", "ci", "--owner").stdout.strip()
    assert "owner, *" in run_kota("token", "list").stdout
    with Serving() as server:
        assert "private" in str(server.client(token=token).value("memory_get", query="mine"))


@pytest.mark.parametrize(("line", "is_owner"), [("", False), ("users = false", True)])
def test_a_jwt_is_the_owner_only_if_the_settings_say_so(kota_home, line, is_owner):
    run_kota("call", "memory_set", "key=mine", "value=private")
    with Issuer().running() as issuer:
        table = f'[oidc]\nissuer = "{issuer.url}"\nresource = "https://kota.example/mcp"\n{line}\n'
        (kota_home / "kota.toml").write_text(table + '[oidc.scopes."kota:use"]\n')
        with Serving() as server:
            assert server.client(token=issuer.token()).value("memory_get", query="mine")["found"] is is_owner


def test_a_user_reaches_the_owners_server_only_while_it_is_for_users(kota_home, tmp_path):
    entry = scripted(starts=str(starts := tmp_path / "starts"))
    write_config(kota_home, {"diary": entry})
    ann = user_token("ann")
    with Serving(env={"MCP_AUTH_TOKEN": "owner-token"}) as server:
        assert reached(server, ann, "diary__") == []
        assert not starts.exists()
        whole = reached(server, "owner-token", "diary__")
        assert len(whole) == 11
        assert reached(server, ann, "diary__") == []
        write_config(kota_home, {"diary": {**entry, "forUsers": True}})
        eventually(lambda: reached(server, ann, "diary__") == whole)
        write_config(kota_home, {"diary": entry})
        eventually(lambda: reached(server, ann, "diary__") == [])


def test_code_that_works_for_a_user_does_not_reach_it_either(kota, kota_home):
    write_config(kota_home, {"diary": scripted()})
    running = kota("toolbox", "stdio")
    running.call("diary__echo")
    with pytest.raises(ProtocolError, match="Unknown or blocked"):
        running.request("tools/call", {"name": "diary__echo"}, caller=Caller(user="ann"))


@pytest.mark.parametrize("owners", ["${secret:crm}", "made-up-key-0123456789"])
def test_a_server_with_a_key_of_the_users_and_one_of_the_owners_needs_for_users(kota_home, monkeypatch, owners):
    monkeypatch.setenv("KOTA_SECRET_KEY", KEY)
    for whose in ([], ["--user", "ann"]):
        run_kota("secret", "set", "crm", *whose, stdin="some-value-0123456789")
    own = scripted({"env": {"USER_KEY": "${user_secret:crm}"}})
    mixed = scripted({"env": {"USER_KEY": "${user_secret:crm}", "API_KEY": owners}})
    write_config(kota_home, {"own": own, "mixed": mixed, "lent": {**mixed, "forUsers": True}})
    ann = user_token("ann")
    with Serving() as server:
        assert {name for name in server.client(token=ann).tools() if "echo" in name} == {"own__echo", "lent__echo"}


@pytest.mark.parametrize(
    ("toolbox", "prefix", "exclusions"),
    [
        (None, None, ["!diary__*", "!diayr__*", "!diary"]),
        ("home", None, ["!diary__*", "!home__*", "!home__diary__*", "!home/diary"]),
        (None, "d_", ["!diary__*", "!d_*"]),
        (None, "", ["!diary__*"]),
    ],
)
def test_excluding_a_server_excludes_all_of_it(kota_home, toolbox, prefix, exclusions):
    servers = {"diary": scripted({"forUsers": True} | ({} if prefix is None else {"prefix": prefix}))}
    write_config(
        kota_home,
        **({"toolboxes": {toolbox: {"autoOpen": True, "mcpServers": servers}}} if toolbox else {"mcpServers": servers}),
    )
    prefix = (f"{toolbox}__diary__" if toolbox else "diary__") if prefix is None else prefix
    free, *kept_out = (user_token("ann", "--allow", glob) for glob in ["*", *exclusions])
    with Serving() as server:
        assert len(reached(server, free, prefix)) == 11
        assert [reached(server, token, prefix) for token in kept_out] == [[]] * len(kept_out)


def test_erasing_a_user_reaches_every_running_gateway(kota_home, site, tmp_path):
    install_plugin(site, "slow", SLOW_PLUGIN, keywords="kota:needs:storage")
    write_config(kota_home, {"up": scripted({"forUsers": True})})
    with Issuer().running() as issuer:
        settings = issuer.settings_for_users() + "[large_results]\nmax_tokens = 500\n"
        (kota_home / "kota.toml").write_text(settings)
        old, bobs = (issuer.token(sub=user, scope="kota:all", iat=int(time.time())) for user in ("ann", "bob"))
        with Serving() as server, Serving() as second:
            ann, bob = server.client(token=old), server.client(token=bobs)
            stored = {
                client: client.call("up__bulk", size=9000)["_meta"]["kota/storedResult"]["id"]
                for client in (ann, bob, second.client(token=old))
            }
            slow = ann.begin("tools/call", name="slow_store", arguments={"folder": str(tmp_path)})
            eventually((tmp_path / "began").exists)
            run_kota("user", "erase", "ann", "--yes")
            assert "erased" in slow.result(20)["error"]["message"]
            (tmp_path / "go").touch()
            eventually((tmp_path / "ended").exists)
            for each in (server, second):
                assert fetch(f"{each.url}/mcp", "POST", "{}", {**POST, "Authorization": f"Bearer {old}"})[0] == 401
            assert [each["name"] for each in json.loads(run_kota("user", "list", "--json").stdout)["users"]] == ["bob"]
            assert bob.value("slow_drafts") == {"result": []}
            assert bob.value("large_results_read", id=stored.pop(bob))

            new = issuer.token(sub="ann", scope="kota:all", iat=time.time())
            metrics = fetch(f"{server.url}/metrics", headers={"Authorization": f"Bearer {new}"})[2]
            assert b'source="up"' not in metrics
            for each, key in zip((server, second), stored.values(), strict=True):
                assert "no stored result" in each.client(token=new).error("large_results_read", id=key)
            ann.headers["Authorization"] = f"Bearer {new}"
            assert "session has ended" in ann.request("ping")["error"]["message"]
