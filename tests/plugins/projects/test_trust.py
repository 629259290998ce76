"""A project's servers run only as they were trusted, and only there."""

import contextlib
import json
import os

import jsonschema
import pytest
from support.processes import StdioClient, eventually, run_kota
from support.servers import scripted, write_config

from kota_projects import Projects
from kota_toolbox import Toolboxes

pytestmark = pytest.mark.plugins()


def trust(*flags):
    return run_kota("trust", "--yes", *flags).stdout


def test_its_servers_are_offered_there_and_in_its_worktrees_while_it_stands_as_trusted(shop, kota_home, tmp_path):
    write_config(kota_home, {"db": scripted(label="home")})
    shop.write(servers={"db": scripted(label="project"), "docs": scripted()})
    declined = run_kota("trust", stdin="n\n", check=False)
    assert "upstream.py" in declined.stdout
    assert "its server db takes the place of yours" in declined.stdout
    with StdioClient() as untrusted:
        assert "docs__echo" not in untrusted.tools()
        assert "is not trusted yet" in untrusted.stderr
    trust()
    with contextlib.ExitStack() as sessions:

        def session_in(folder):
            with contextlib.chdir(folder):
                return sessions.enter_context(StdioClient())

        here, beside, elsewhere = map(session_in, [shop.folder, shop.add_worktree(tmp_path / "beside"), tmp_path])
        facts = [each.value("db__facts") for each in (here, beside, elsewhere)]
        assert [each["label"] for each in facts] == ["project", "project", "home"]
        assert [each["cwd"] for each in facts[:2]] == [str(shop.folder), str(tmp_path / "beside")]
        assert "docs__echo" not in elsewhere.tools()
        shop.write(servers={"docs": scripted(label="changed")})
        eventually(lambda: not [name for name in here.tools() if name.startswith(("docs__", "db__"))])
        assert elsewhere.value("db__facts")["label"] == "home"
    assert "-[servers.db]" in trust()


@pytest.mark.parametrize("change", ["lock", "claimed worktree", "copy"])
def test_trust_is_bound_to_the_lock_and_the_folder(shop, kota, tmp_path, monkeypatch, change):
    shop.write(servers={"db": scripted()})
    trust()
    if change == "lock":
        (shop.folder / "kota.lock").write_text('{"format": 1, "servers": {}}')
    else:
        shop.add_worktree(tmp_path / "beside")
        (other := tmp_path / "other").mkdir()
        (other / shop.file.name).write_text(shop.file.read_text())
        if change == "claimed worktree":
            (other / ".git").write_text((tmp_path / "beside/.git").read_text())
        monkeypatch.chdir(other)
    assert all(each.error for each in kota("toolbox").gateway.service(Toolboxes).read_config())


def test_it_gets_only_the_variables_and_secrets_that_it_was_allowed(shop, kota, monkeypatch, tmp_path):
    for name in ("REGION", "PLAN", "UNASKED"):
        monkeypatch.setenv(name, name.lower())
    note = ["-c", f'env > {tmp_path}/env; exec "$@"', "sh", scripted()["command"], *scripted()["args"]]
    servers = {"db": {"command": "sh", "args": note, "env": {"A": "${REGION}", "B": "${PLAN:-none}"}}}
    shop.write(servers=servers | {"api": scripted({"env": {"KEY": "${secret:API_KEY}"}})})
    shown = trust("--withhold", "PLAN", "--withhold", "API_KEY")
    assert "It gets the variable REGION.\nIt does not get the secret API_KEY." in shown
    with StdioClient("--server", "db") as client:
        assert client.tools()
    given = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert (given["A"], given["B"], given.keys() & {"REGION", "PLAN", "UNASKED"}) == ("region", "none", set())
    api = kota("toolbox").gateway.service(Toolboxes).read_config()[1]
    assert "you have kept API_KEY from this project" in api.error


def test_a_strangers_text_reaches_no_terminal_raw(shop):
    shop.file.write_text('[servers.db]\ncommand = "a\\u001b[2K\\rb\\u202e"\nargs = ["x\\nIt gets nothing."]')
    shown = run_kota("trust", check=False).stdout
    assert "'a\\x1b[2K\\rb\\u202e' 'x\\nIt gets nothing.'" in shown


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[servers.db\nOBEY", "line 1, column 12: is not valid TOML"),
        ("[OBEY]\n[OBEY]", "line 2"),
        ("a." * 5000 + "a = 1", "more than 200 dots"),
        ("a = " + "[" * 5000, "is not valid TOML"),
        ("#" * (1 << 20), "larger than"),
        (None, "not a plain file"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_stops_no_session(shop, kota, text, problem):
    os.mkfifo(shop.file) if text is None else shop.file.write_text(text)
    warning = str(kota("toolbox").gateway.process.warnings)
    assert problem in warning
    assert "OBEY" not in warning


def test_a_mistyped_key_is_named_and_nothing_is_trusted(shop):
    shop.write(mcpServers={"db": scripted()})
    assert '"mcpServers": unknown key. Did you mean servers?' in run_kota("trust", "--yes", check=False).stderr


def test_a_checkout_with_other_line_ends_is_the_same_file(shop, kota):
    shop.write(servers={"db": scripted()})
    trust()
    shop.file.write_bytes(b"\xef\xbb\xbf" + shop.file.read_bytes().replace(b"\n", b"\r\n"))
    assert [each.error for each in kota("toolbox").gateway.service(Toolboxes).read_config()] == [None]


def test_its_presets_narrow_and_its_schema_takes_it(shop, kota_home):
    (kota_home / "context.json").write_text('{"presets": {"quiet": {"disabled_tools": ["db__echo"]}}}')
    presets = {"review": {"disabled_tools": ["db__die"]}, "quiet": {"disabled_tools": ["db__tell"]}}
    shop.write(**(document := {"servers": {"db": scripted()}, "presets": presets, "rules": [{"mark": "seen"}]}))
    assert "no preset named review" in run_kota("tools", "--context", "review", check=False).stderr
    trust()
    with StdioClient("--context", "review") as review, StdioClient("--context", "quiet") as quiet:
        assert set(review.tools()) ^ set(quiet.tools()) == {"db__die", "db__echo", "db__tell"}
    schema = json.loads(run_kota("schema", "project").stdout)
    jsonschema.validate(document, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({"rules": [{"then": "maybe"}]})


@pytest.mark.slow
@pytest.mark.fresh
def test_a_models_shell_trusts_nothing(shop):
    run_kota("add", "db", "--project", "--", "python3")
    with StdioClient():  # which makes this process a client
        assert "once the user has reviewed" in run_kota("add", "more", "--project", "--", "python3").stdout
        for words in (["trust", "--yes"], ["sync", "--yes"], ["trust", "--forget"]):
            assert "under an AI client" in run_kota(*words, check=False).stderr


def test_a_project_inside_another_takes_nothing_from_its_preset(shop, kota, monkeypatch):
    shop.write(name="store", presets={"review": {"disabled_tools": ["outer"]}})
    assert "Name: store. It shares tasks and notes" in trust()
    (inner := shop.folder / "inner").mkdir()
    (inner / shop.file.name).write_text('[presets.review]\ndisabled_tools = ["inner"]')
    monkeypatch.chdir(inner)
    trust()
    assert kota("projects").gateway.service(Projects).presets() == {"review": {"disabled_tools": ["inner", "outer"]}}


def test_servers_of_one_name_have_their_own_failures_logs_and_restarts(shop, kota_home, tmp_path):
    write_config(kota_home, {"db": scripted()})
    shop.write(servers={"db": {"command": "no-such-program"}})
    trust()
    with contextlib.chdir(tmp_path), StdioClient() as elsewhere:
        before = elsewhere.value("db__facts")["pids"]
        with contextlib.chdir(shop.folder):
            assert "no-such-program" in run_kota("restart", "db", check=False).stderr
            assert "no-such-program" in run_kota("logs", "db").stdout
            assert json.loads(run_kota("list", "--json").stdout)["servers"][0]["state"] == "failed"
        assert "no-such-program" not in run_kota("logs", "db").stdout
        assert elsewhere.value("db__facts")["pids"] == before
