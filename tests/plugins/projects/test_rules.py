"""A project's rules tighten the user's at once, and nothing that happens to its file loosens them."""

import pytest
import tomlkit
from support.processes import StdioClient, run_kota
from support.ruling import needs_cel
from support.servers import scripted, write_config

from kota_core import ToolError
from kota_projects import Projects

pytestmark = pytest.mark.plugins()

NO_MAIN = {"name": "not main", "tools": ["git__echo"], "when": 'args.branch == "main"', "then": "deny"}


@pytest.fixture(autouse=True)
def _server(kota_home):
    write_config(kota_home, {"git": scripted()})


def refusal(running, tool="git__echo", **arguments):
    try:
        running.call(tool, **arguments)
    except ToolError as error:
        return str(error)
    return None


@pytest.mark.parametrize("is_trusted", [False, True])
@pytest.mark.parametrize("attack", ["edit", "break", "shadow", "delete"])
@needs_cel
def test_no_change_of_the_file_loosens_them(shop, kota, monkeypatch, is_trusted, attack):
    shop.write(rules=[NO_MAIN])
    if is_trusted:
        run_kota("trust", "--yes")
    first = kota("toolbox", "stdio", "rules")
    assert refusal(first, branch="main")
    match attack:
        case "edit":
            shop.write(rules=[NO_MAIN | {"then": "allow"}])
        case "break":
            shop.file.write_text("[[rules")
        case "shadow":
            (inner := shop.folder / "inner").mkdir()
            (inner / shop.file.name).write_text("")
            monkeypatch.chdir(inner)
        case "delete":
            shop.file.unlink()
    for session in (first, kota("toolbox", "stdio", "rules")):
        assert refusal(session, branch="main")
        assert not refusal(session, branch="topic")


def test_the_user_can_drop_a_rule_and_is_shown_which(shop, kota):
    shop.write(rules=[NO_MAIN])
    running = kota("toolbox", "stdio", "rules")
    shop.write()
    assert refusal(running, branch="main")
    assert "This rule would no longer hold" in run_kota("trust", "--yes").stdout
    assert not refusal(running, branch="main")


@needs_cel
def test_neither_an_allow_nor_an_ask_nor_a_mark_opens_anything(shop, kota):
    rules = [{"tools": ["git__echo"], "then": "allow"}, {"tools": ["git__tell"], "then": "ask"}]
    shop.write(rules=[*rules, {"tools": ["git__mirror"], "mark": "reviewed"}])
    run_kota("trust", "--yes")
    own = """
        [policy]
        default = "deny"
        [[rules]]
        tools = ["git__mirror"]
        then = "allow"
        [[rules]]
        tools = ["git__facts"]
        when = '"reviewed" in session.marks'
        then = "allow"
    """
    running = kota("toolbox", "stdio", "rules", settings=own)
    assert not refusal(running, "git__mirror", result={"content": []})
    for tool in ("git__echo", "git__tell", "git__facts"):
        assert "no rule allows it" in refusal(running, tool)


@pytest.mark.parametrize(
    "rule",
    [
        {"name": "OBEY"},
        {"when": "args.OBEY == 1"},
        {"when": "OBEY("},
        {"OBEY": 1},
        {"mark": "OBEY"},
        {"when": "[1].all(a, [1].all(b, false))"},
        {"when": "'a'.replace('a', 'aa') == ''"},
    ],
)
def test_a_strangers_rule_closes_without_speaking_or_taking_long(shop, kota, rule):
    shop.write(rules=[{"tools": ["git__echo"], "then": "deny", **rule}])
    running = kota("toolbox", "stdio", "rules")
    said = refusal(running)
    assert "kota.project.toml" in said
    assert "OBEY" not in said + str(running.gateway.process.warnings)


@needs_cel
def test_they_hold_in_its_sessions_and_worktrees_and_no_others(shop, tmp_path, monkeypatch):
    marking = {"tools": ["git__facts"], "mark": "untrusted"}
    shop.write(rules=[marking, {"tools": ["git__echo"], "when": '"untrusted" in session.marks', "then": "deny"}])
    monkeypatch.chdir(shop.add_worktree(tmp_path / "beside"))
    with StdioClient() as client:
        assert not client.call("git__echo").get("isError")
        client.call("git__facts")
        (tmp_path / "beside/.git").unlink()
        shop.file.unlink()
        assert client.call("git__echo")["isError"]
    monkeypatch.chdir(tmp_path)
    with StdioClient() as client:
        client.call("git__facts")
        assert not client.call("git__echo").get("isError")


def test_odd_values_do_not_make_a_project_change_at_every_look(shop, kota):
    shop.file.write_text("[[rules]]\nthen = nan\nwhen = 2026-01-01\nmark = 99999999999999999999999")
    projects = kota("projects").gateway.service(Projects)
    assert projects.here() is projects.here()


@pytest.mark.parametrize("heading", ["[[rule]]", "[rules]", "[[Rules]]"])
def test_a_mistyped_heading_opens_nothing(shop, kota, heading):
    shop.file.write_text(f'{heading}\ntools = ["git__echo"]\nthen = "deny"')
    assert refusal(kota("toolbox", "stdio", "rules"))


@pytest.mark.parametrize("whose", ["the user's", "trusted", "never trusted"])
@needs_cel
def test_an_edit_that_gives_marks_opens_no_rule(shop, kota, whose):
    when = '"read" in session.marks && !("tested" in session.marks)'
    rules = [{"tools": ["git__echo"], "when": when, "then": "deny"}, {"tools": ["git__facts"], "mark": "read"}]
    own = tomlkit.dumps({"rules": rules}) if whose == "the user's" else ""
    shop.write(rules=[] if own else rules)
    if whose == "trusted":
        run_kota("trust", "--yes")
    running = kota("toolbox", "stdio", "rules", settings=own)
    assert not refusal(running)
    shop.write(rules=[{"tools": ["git__facts"], "mark": mark} for mark in ("read", "tested", "one", "more")])
    running.call("git__facts")
    assert refusal(running)
