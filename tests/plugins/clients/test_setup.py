import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.client_files import CLIENTS, give, imported, in_terms_of, kota, launch, load, save, words_of
from support.processes import KOTA, run_kota
from support.servers import scripted, sdk_server, write_config

pytestmark = [pytest.mark.slow, pytest.mark.plugins("memory")]


def setup(*flags, **options):
    return kota("setup", "--yes", *flags, **options)


def outcomes(report):
    return {row["server"]: row.get("reason", row["outcome"]) for row in report["servers"]}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


@pytest.mark.parametrize("client", CLIENTS)
def test_an_entry_keeps_its_name_and_tools_and_is_restored_to_the_byte(user, kota_home, client):
    name, section = CLIENTS[client]
    entry = in_terms_of(client, scripted({"env": {"A": "b"}})) | {"own_setting": [1]}
    path = save(user / name, {"font": 12, section: {"demo": entry}}, "utf-8-sig", "\r\n")
    original, report = path.read_bytes(), setup()
    assert outcomes(report) == {"demo": "converted"} and report["servers"][0]["tools"] == 12
    ((key, entry),) = load(path)[section].items()
    assert (key, words_of(entry)[1:], entry["own_setting"]) == ("demo", ["stdio", "--server", "demo"], [1])
    with launch(entry) as started:
        assert len(started.tools()) == 12 and started.value("facts")["env"]["A"] == "b"

    converted = path.read_bytes()
    assert outcomes(setup()) == {"demo": "already"} and path.read_bytes() == converted
    assert [row["outcome"] for row in kota("import")["servers"]] == ["skipped"]
    run_kota("setup", "--undo")
    assert path.read_bytes() == original
    assert not (kota_home / "workbench-config.json").exists() and not (kota_home / "kota.toml").exists()


def test_a_dry_run_and_a_refusal_change_and_start_nothing(user, kota_home):
    give(user, "cursor", {"mark": {"command": "touch", "args": [str(user / "started")]}})
    before = contents(user), contents(kota_home)
    assert "to go through KOTA" in run_kota("setup", "--dry-run").stdout
    assert "add --yes" in run_kota("setup", check=False).stderr
    assert "Did you mean memory?" in run_kota("setup", "--yes", "--bundles", "memroy", check=False).stderr
    assert (contents(user), contents(kota_home)) == before


def test_what_would_be_worse_off_stays_with_the_reason(user, kota_home):
    servers = {
        "broken": {"command": "sh", "args": ["-c", "echo no licence >&2; exit 3"]},
        "helped": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headersHelper": "get-token"},
        "unset": scripted({"env": {"KEY": "${NOT_SET_ANYWHERE}"}}),
        "app": {"type": "http", "url": "http://127.0.0.1:1/mcp", "oauth": {"clientId": "mine"}},
    }
    original = (path := give(user, "claude-code", servers)).read_bytes()
    shared = save(user / ".mcp.json", {"mcpServers": {"teams": scripted()}})
    committed, reasons = shared.read_bytes(), outcomes(setup())
    expected = {"broken": "no licence", "helped": "headersHelper", "unset": "NOT_SET_ANYWHERE", "app": "kota auth app"}
    assert all(words in reasons[name] for name, words in (expected | {"teams": "a project's file"}).items()), reasons
    assert (path.read_bytes(), shared.read_bytes()) == (original, committed)
    assert list(imported(kota_home)) == ["app"]


def test_one_clients_limits_do_not_reach_another(user, kota_home):
    gemini = give(user, "gemini", {"demo": scripted({"includeTools": ["echo"]})}, tools={"exclude": ["mcp_demo_die"]})
    give(user, "windsurf", {"demo": scripted({"disabled": True})})
    cursor = give(user, "cursor", {"demo": scripted()})
    setup()
    assert list(imported(kota_home)) == ["demo"] and load(gemini)["mcpServers"]["demo"]["includeTools"] == ["echo"]
    run_kota("import")
    assert "other clients too" in kota("install", "gemini")["staying"][0]["reason"]
    with launch(load(cursor)["mcpServers"]["demo"]) as client:
        assert len(client.tools()) == 12


def test_a_server_that_an_import_has_narrowed_is_not_used(user, kota_home):
    write_config(kota_home, {"demo": scripted({"toolFilters": ["echo"]})})
    give(user, "cursor", {"demo": scripted()})
    (row,) = setup()["servers"]
    assert (row["name"], row["tools"]) == ("demo-cursor", 12)


def test_entries_pass_on_the_variables_that_the_config_refers_to(user, kota_home):
    codex = give(user, "codex", {"c": scripted({"env": {"AS_IS": "${HOME}"}, "env_vars": ["MINE"]})})
    gemini = give(user, "gemini", {"g": scripted({"env": {"KEY": "$SHOP_TOKEN"}})})
    vscode = give(user, "vscode", {"v": scripted({"env": {"KEY": "${input:shop-token}"}})})
    setup("--client", "codex", "--client", "gemini", "--client", "vscode", env={"SHOP_TOKEN": "hunter2hunter2"})
    assert load(gemini)["mcpServers"]["g"]["env"]["SHOP_TOKEN"] == "$SHOP_TOKEN"
    assert load(vscode)["servers"]["v"]["env"]["SHOP_TOKEN"] == "${input:shop-token}"
    assert not any(b"hunter2" in data for data in (contents(user) | contents(kota_home)).values())
    entry = load(codex)["mcp_servers"]["c"]
    assert entry["env_vars"] == ["MINE"]
    with launch(entry) as client:
        assert client.value("facts")["env"]["AS_IS"] == "${HOME}"


def test_a_projects_private_server_keeps_its_scope(user, kota_home):
    (shop := user / "shop").mkdir()
    path = give(user, "claude-code", {}, projects={str(shop): {"mcpServers": {"demo": scripted()}}})
    assert outcomes(setup()) == {"demo": "converted"} and imported(kota_home)["demo"]["folders"] == [str(shop)]
    assert (
        load(path)["mcpServers"] == {} and "--server" in load(path)["projects"][str(shop)]["mcpServers"]["demo"]["args"]
    )


def test_a_second_run_takes_new_servers_and_offers_those_that_a_client_lacks(user):
    cursor, zed = give(user, "cursor", {"one": scripted()}), give(user, "zed", {})
    assert setup()["lacking"] == {"cursor": [], "zed": ["one"]} and load(zed) == {"context_servers": {}}
    give(user, "cursor", load(cursor)["mcpServers"] | {"two": scripted(label="two")})
    said = run_kota("setup", stdin="y\nmemory\ny\n").stdout
    assert "TOKENS" in said and list(load(zed)["context_servers"]) == ["one", "two", "kota"]
    with launch(load(cursor)["mcpServers"]["kota"]) as client:
        assert {name.partition("_")[0] for name in client.tools()} == {"memory"}
    run_kota("setup", "--undo")
    assert load(cursor) == {"mcpServers": {"one": scripted(), "two": scripted(label="two")}}
    assert load(zed) == {"context_servers": {}}


def test_undo_keeps_what_the_user_has_set_since(user):
    path = give(user, "codex", {name: scripted({"env": {"A": name}}) for name in ("set", "gone", "rewritten")})
    setup()
    entry = load(path)["mcp_servers"]["set"]
    entry |= {"args": [*entry["args"], "--shared"], "tools": {"die": {"approval_mode": "prompt"}}}
    give(user, "codex", {"set": entry, "rewritten": {"command": "new"}})
    run_kota("setup", "--undo")
    restored = scripted({"env": {"A": "set"}, "tools": entry["tools"]})
    assert load(path)["mcp_servers"] == {"set": restored, "rewritten": {"command": "new"}}


def test_the_history_keeps_argument_values_only_if_the_user_chooses_that(user, kota_home):
    def history_after_a_call():
        with launch(load(path)["mcpServers"]["demo"]) as client:
            client.call("echo", text="plain words", password="hunter2hunter2")
        return json.dumps(kota("audit"))

    path = give(user, "cursor", {"demo": scripted()})
    assert "without its argument values" in run_kota("setup", "--yes").stdout
    history = history_after_a_call()
    assert "demo__echo" in history
    assert "plain words" not in history
    assert "with its argument values" in run_kota("setup", "--yes", "--keep-arguments").stdout
    history = history_after_a_call()
    assert "plain words" in history
    assert "hunter2" not in history
    (kota_home / "kota.toml").write_text(chosen := '[audit]\nrecord = "team"\n')
    assert "not recorded" in setup()["history"] and (kota_home / "kota.toml").read_text() == chosen


def as_an_earlier_setup_left_it(kota_home):
    """0.2.0 wrote what `--keep-arguments` does, but no time in its record."""
    installs = load(kota_home / "installs.json")
    for change in (change for record in installs["setups"].values() for change in record["changes"]):
        del change["at"]
    save(kota_home / "installs.json", installs)


def values_are_kept(**options):
    run_kota("call", "demo__echo", "text=plain words", **options)
    return "plain words" in json.dumps(kota("audit")["records"][-1])


def test_arguments_that_an_earlier_setup_kept_unasked_are_kept_no_longer(user, kota_home):
    give(user, "cursor", {"demo": scripted()})
    (settings := kota_home / "kota.toml").write_text(original := "# mine\n")
    setup("--keep-arguments")
    assert values_are_kept()
    as_an_earlier_setup_left_it(kota_home)
    written = settings.read_text()
    assert not values_are_kept()
    assert settings.read_text() == written.replace("true", "false")
    assert values_are_kept(env={"KOTA_AUDIT_ARGUMENTS": "true"})
    run_kota("setup", "--undo")
    assert settings.read_text() == original


@pytest.mark.parametrize("choice", ["before setup", "with a comment", "afterwards", "by the flag"])
def test_arguments_that_the_user_chose_are_kept_in_a_home_of_an_earlier_setup(user, kota_home, choice):
    give(user, "cursor", {"demo": scripted()})
    settings = kota_home / "kota.toml"
    if choice == "before setup":
        settings.write_text("[audit]\narguments = true\n")
    setup("--keep-arguments")
    as_an_earlier_setup_left_it(kota_home)
    written = settings.read_text()
    if choice == "with a comment":
        settings.write_text(written := written.replace("true", "true  # for replays"))
    elif choice == "afterwards":
        assert not values_are_kept()
        settings.write_text(written)
    elif choice == "by the flag":
        setup("--keep-arguments")
    assert values_are_kept() and values_are_kept()
    assert settings.read_text() == written


def test_arguments_that_nobody_chose_are_not_kept_where_the_file_cannot_be_changed(user, kota_home):
    give(user, "cursor", {"demo": scripted()})
    setup("--keep-arguments")
    as_an_earlier_setup_left_it(kota_home)
    (kota_home / "kota.toml").chmod(0o400)
    assert not values_are_kept() and not values_are_kept()


@pytest.mark.parametrize("secret", ["cursor", "servers", "dry_run", "backups"])
def test_a_secret_that_is_a_word_of_the_report_does_not_break_it(user, secret):
    give(user, "cursor", {"demo": scripted({"env": {"API_TOKEN": secret}})})
    assert "Restart Cursor" in run_kota("setup", "--yes").stdout
    assert "Restart Cursor" in run_kota("install", "cursor").stdout


@pytest.mark.parametrize(
    ("at_terminal", "answer", "keeps"), [(True, "y", True), (True, "", False), (False, "y", False)]
)
def test_keeping_arguments_takes_a_yes_of_its_own_at_a_terminal(user, kota_home, at_terminal, answer, keeps):
    give(user, "cursor", {"demo": scripted()})
    ends = os.openpty() if at_terminal else os.pipe()[::-1]
    with open(ends[0], "wb", 0) as keyboard, open(ends[1], "rb") as stdin:
        keyboard.write(f"y\n{answer}\n\n".encode())
        subprocess.run([KOTA, "setup", "--bundles", "memory"], stdin=stdin, capture_output=True, check=True)
    assert load(kota_home / "kota.toml")["audit"].get("arguments", False) is keeps


def test_setup_and_install_build_on_each_other_and_are_undone_in_order(user):
    original = (path := give(user, "cursor", {"one": scripted()})).read_bytes()
    setup()
    assert kota("install", "cursor")["switched_off"] == ["one"]
    assert "kota install cursor --undo" in run_kota("setup", "--undo", check=False).stderr
    run_kota("install", "cursor", "--undo")
    run_kota("setup", "--undo")
    assert path.read_bytes() == original


def test_a_single_entry_does_not_show_a_new_server_a_second_time(user):
    path = give(user, "cursor", {"kota": {"command": "kota", "args": ["stdio"]}, "one": scripted()})
    setup()
    assert load(path)["mcpServers"]["kota"]["args"] == ["stdio", "--without", "one"]


def test_a_server_that_needs_a_sign_in_stays_until_one_is_made_on_the_spot(user):
    (browser := user / "browser.py").write_text("import sys, urllib.request; urllib.request.urlopen(sys.argv[1])")
    with sdk_server("streamable-http", None, "oauth") as server:
        path = give(user, "cursor", remote := {"docs": {"url": f"{server.url}/mcp"}})
        assert "kota auth docs" in outcomes(setup())["docs"] and load(path)["mcpServers"] == remote
        run_kota("setup", stdin="y\n\ny\n", env={"BROWSER": f"{sys.executable} {browser} %s"})
        with launch(load(path)["mcpServers"]["docs"]) as client:
            assert client.value("add", a=1, b=2) == 3


def test_a_server_that_lists_to_anyone_but_takes_a_sign_in_is_not_left_without_one(user):
    class Metadata(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/.well-known/oauth-protected-resource/mcp" else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"authorization_servers": [url]}).encode())

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
            self.send_response(200 if "id" in message else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": hello}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        keyed = {"url": f"{url}/mcp", "headers": {"X-Key": "made-up"}}
        give(user, "cursor", {"optional": {"url": f"{url}/mcp"}, "open": {"url": f"{url}/open"}, "keyed": keyed})
        found = outcomes(setup())
        server.shutdown()
    assert "kota auth optional" in found.pop("optional") and set(found.values()) == {"converted"}


def test_a_read_only_file_is_seen_before_anything_is_imported(user, kota_home):
    give(user, "cursor", {"one": scripted()}).chmod(0o444)
    assert all("read-only" in outcomes(report)["one"] for report in (setup("--dry-run"), setup()))
    assert "read-only" in run_kota("install", "cursor", "--dry-run", check=False).stderr
    assert not (kota_home / "workbench-config.json").exists()


def test_a_server_like_the_clients_own_is_added_only_by_name(user):
    cursor = give(user, "cursor", {"demo": scripted()})
    give(user, "zed", {"other": scripted({"env": {"A": "b"}})})
    assert setup("--add", "all")["lacking"] == {"cursor": [], "zed": []} and len(load(cursor)["mcpServers"]) == 1
    setup("--add", "other")
    assert list(load(cursor)["mcpServers"]) == ["demo", "other"]
