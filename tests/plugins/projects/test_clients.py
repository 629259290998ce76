"""`kota add --project`, `kota sync`, and setup's handling of a project's `.mcp.json`."""

import json
import tomllib

import pytest
from support.processes import StdioClient, run_kota
from support.servers import scripted

pytestmark = pytest.mark.plugins()


def launch(entry):
    return StdioClient(command=[entry["command"], *entry["args"]], env=entry.get("env"))


def private_entries(user, shop):
    return json.loads((user / ".claude.json").read_text())["projects"][str(shop.folder)].get("mcpServers", {})


def test_add_writes_no_key_and_no_path_of_this_machine(shop, user, tmp_path, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "k" * 40)
    for path in (shop.folder / "server.py", user / "notes", tmp_path / "elsewhere"):
        path.touch()
    key = "ghp_" + "a1" * 18
    run_kota("add", "db", "--project", "--env", f"DB_TOKEN={key}", "--", "python3", "server.py", user / "notes")
    expected = {"command": "python3", "args": ["./server.py", "${userHome}/notes"]}
    expected["env"] = {"DB_TOKEN": "${secret:DB_TOKEN}"}
    assert tomllib.loads(shop.file.read_text()) == {"servers": {"db": expected}}
    assert "DB_TOKEN" in run_kota("secret", "list").stdout
    for argument, problem in ((tmp_path / "elsewhere", "a path of this machine"), (f"--key={key}", "seems to hold")):
        assert problem in run_kota("add", "x", "--project", "--", "python3", argument, check=False).stderr
    assert json.loads(run_kota("trust", "--json").stdout)["trusted"]
    run_kota("remove", "db", "--project")
    assert "db" not in shop.file.read_text()


def test_add_vouches_for_no_file_that_was_not_trusted(shop):
    shop.file.write_text("# ours\n[servers.theirs]\ncommand = 'theirs'\n")
    assert "once the user has reviewed" in run_kota("add", "db", "--project", "--", "python3").stdout
    assert shop.file.read_text().startswith("# ours\n[servers.theirs]")
    assert run_kota("trust", check=False).returncode == 1


def test_sync_gives_each_client_entries_that_serve_only_the_project(shop, user, tmp_path, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "k" * 40)
    (user / ".claude.json").write_text("{}")
    (codex := user / ".codex/config.toml").parent.mkdir()
    codex.write_text("")
    shop.write(servers={"db": scripted(), "api": scripted({"env": {"KEY": "${secret:API_KEY}"}})})
    assert run_kota("sync", check=False).returncode == 1
    assert codex.read_text() == ""
    assert "needs the secret API_KEY" in run_kota("sync", "--yes", check=False).stderr
    entry = tomllib.loads(codex.read_text())["mcp_servers"]["db"]
    assert list(private_entries(user, shop)) == ["db", "api"]
    with launch(entry) as here:
        monkeypatch.chdir(tmp_path)
        with launch(entry) as elsewhere:
            assert ("echo" in here.tools(), list(elsewhere.tools())) == (True, [])
    monkeypatch.chdir(shop.folder)
    shop.write(servers={"db": scripted()})
    run_kota("sync", "--yes")
    assert list(private_entries(user, shop)) == ["db"]
    run_kota("setup", "--undo")
    assert "db" not in codex.read_text()


def test_setup_overrides_the_approved_servers_of_a_shared_file_and_follows_it(shop, user):
    def share(label):
        servers = {"db": scripted(label=label), "other": scripted(), "greedy": scripted({"env": {"A": "${secret:A}"}})}
        (shop.folder / ".mcp.json").write_text(text := json.dumps({"mcpServers": servers}))
        return text

    state = {"projects": {str(shop.folder): {"enabledMcpjsonServers": ["db", "greedy"]}}}
    (user / ".claude.json").write_text(original := json.dumps(state))
    (shop.folder / ".claude").mkdir()
    (shop.folder / ".claude/settings.json").write_text('{"enableAllProjectMcpServers": true}')
    for label in ("first", "second"):
        committed = share(label)
        assert ("has changed since" in run_kota("doctor", "--offline", check=False).stdout) == (label == "second")
        rows = {row["server"]: row for row in json.loads(run_kota("setup", "--yes", "--json").stdout)["servers"]}
        assert "you have not approved" in rows["other"]["reason"]
        assert (list(private_entries(user, shop)), (shop.folder / ".mcp.json").read_text()) == (["db"], committed)
        with launch(private_entries(user, shop)["db"]) as client:
            assert client.value("facts")["label"] == label
    run_kota("setup", "--undo")
    assert (user / ".claude.json").read_text() == original
