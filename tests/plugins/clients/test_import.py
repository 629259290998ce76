import pytest
from support.client_files import give, imported, kota, load, save
from support.processes import run_kota
from support.servers import scripted

pytestmark = pytest.mark.plugins()

URL = "https://mail.test/mcp"


def test_two_entries_of_one_file_stay_two_servers_and_are_imported_once(user, kota_home):
    give(user, "cursor", {"work": {"url": URL}, "private": {"url": URL}})
    give(user, "zed", {"private": {"url": URL}, "mail": {"url": URL}})
    for _ in range(2):
        assert [row["name"] for row in kota("import")["servers"]] == ["work", "private", "private", "mail"]
    assert list(imported(kota_home)) == ["work", "private", "mail"]


def test_an_account_that_is_added_after_an_install_is_not_taken_for_the_first(user, kota_home):
    path = give(user, "cursor", {"work": {"url": URL}})
    run_kota("import")
    run_kota("install", "cursor", "--no-warm")
    give(user, "cursor", load(path)["mcpServers"] | {"private": {"url": URL}})
    run_kota("import")
    assert list(imported(kota_home)) == ["work", "private"]


def test_what_was_typed_for_a_shell_is_read_as_a_shell_would(user, kota_home):
    servers = {
        "line": {"command": "MODE=fast npx -y 'my server' ~/notes", "args": ["--log=~/log"]},
        "spaced": {"command": "/opt/My Tools/server", "args": ["a~/b"]},
        "far": {"command": "ssh", "args": ["host", "~/server"]},
        "piped": {"command": "cd tools && ./server"},
    }
    rows = kota("import", give(user, "cursor", servers))["servers"]
    arguments = ["-y", "my server", f"{user}/notes", f"--log={user}/log"]
    line = {"command": "npx", "env": {"MODE": "fast"}, "args": arguments}
    assert imported(kota_home) == {"line": line, "spaced": servers["spaced"], "far": servers["far"]}
    assert "needs a shell" in rows[-1]["reason"]


@pytest.mark.parametrize(
    ("client", "keys", "settings", "expected"),
    [
        (
            "claude-code",
            {"oauth": {"clientId": "app", "callbackPort": 8080, "scopes": "a b"}},
            {},
            {"scopes": ["a", "b"], "redirectUri": "http://localhost:8080/callback"},
        ),
        (
            "codex",
            {"oauth": {"client_id": "app"}, "scopes": ["a"], "oauth_resource": URL},
            {"mcp_oauth_callback_port": 7000},
            {"scopes": ["a"], "resource": URL, "redirectUri": "http://127.0.0.1:7000/callback"},
        ),
        ("cursor", {"auth": {"CLIENT_ID": "app", "CLIENT_SECRET": "${env:S}"}}, {}, {"clientSecret": "${S}"}),
        ("gemini", {"oauth": {"enabled": True, "clientId": "app", "redirectUri": URL}}, {}, {"redirectUri": URL}),
        (
            "opencode",
            {"type": "remote", "oauth": {"clientId": "app", "scope": "a"}},
            {},
            {"scopes": ["a"], "redirectUri": "http://127.0.0.1:19876/mcp/oauth/callback"},
        ),
    ],
)
def test_a_registered_oauth_app_is_translated(user, kota_home, client, keys, settings, expected):
    give(user, client, {"mail": {"url": URL, **keys}}, **settings)
    run_kota("import")
    assert imported(kota_home) == {"mail": {"url": URL, "oauth": {"clientId": "app", **expected}}}


def test_opencodes_entries_and_rules(user, kota_home):
    servers = {
        "a": {"type": "local", "command": ["a", "${OWN}"], "environment": {"K": "{env:KEY}"}, "timeout": 9000},
        "b": {"type": "remote", "url": URL, "enabled": False},
        "c": {"type": "local", "command": ["c", "{file:~/key}"]},
    }
    path = save(user / "copy.jsonc", {"mcp": servers, "tools": {"a_drop*": False}})
    report = kota("import", path)
    assert imported(kota_home) == {
        "a": {"command": "a", "args": ["$${OWN}"], "env": {"K": "${KEY:-}"}, "timeout": 9},
        "b": {"url": URL, "disabled": True},
    }
    assert report["blocked"] == ["a__drop*"] and "only opencode" in report["servers"][2]["reason"]


def test_switches_outside_an_entry_are_read(user, kota_home):
    give(user, "gemini", {"in": {"command": "i"}, "out": {"command": "o"}}, allowMCPServers=["in"])
    profile = {"enable_all_context_servers": False, "context_servers": {"some": {"tools": {"read": True}}}}
    servers = {"some": {"command": "s"}, "none": {"command": "n"}}
    give(user, "zed", servers, agent={"default_profile": "mine", "profiles": {"mine": profile}})
    run_kota("import")
    limits = {name: entry.get("disabled") or entry.get("toolFilters") for name, entry in imported(kota_home).items()}
    assert limits == {"in": None, "out": True, "some": ["read"], "none": ["*", "!*"]}


@pytest.mark.parametrize(
    "document",
    [{"name": "a package"}, {"mcpservers": {"a": scripted()}}, {"mcpServers": {"a": {"comand": "a"}}}],
    ids=["no servers", "a misspelt section", "a misspelt key"],
)
def test_a_file_in_which_nothing_is_understood_is_an_error(user, document):
    done = run_kota("import", path := save(user / "servers.json", document), check=False)
    assert done.returncode == 1 and str(path) in done.stderr and "Imported" not in done.stdout


def test_a_timeout_that_is_no_number_is_left_out_with_a_note(user, kota_home):
    give(user, "gemini", {"a": {"command": "a", "timeout": "soon"}})
    assert "timeout is not a number" in kota("import")["notes"][0] and imported(kota_home) == {"a": {"command": "a"}}
