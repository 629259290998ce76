"""`[[rules]]` in a running gateway."""

import json

import pytest
from support.people import As
from support.processes import run_kota
from support.ruling import IS_MARKED, needs_cel, servers, toml, tool, write_rules
from support.servers import scripted, write_config

from kota_core import ConfigError, KotaError, ProtocolError, Tool, ToolError, hookimpl

pytestmark = [needs_cel, pytest.mark.plugins()]

NO_MAIN = {"name": "no main", "tools": ["git__push*"], "when": 'args.branch in ["main", "master"]', "then": "deny"}
STRANGERS = {"name": "strangers", "tools": ["web__fetch"], "mark": "untrusted"}
NOT_AFTER = {"name": "not after strangers", "tools": ["git__push"], "when": IS_MARKED, "then": "deny"}


@pytest.fixture
def ruled(kota, kota_home):
    def start(*rules, also=(), **tables):
        write_config(kota_home, servers())
        running = kota("rules", "toolbox", "stdio", *also, settings=toml(*rules, **tables))
        running.tools()
        return running

    return start


def refusal(running, name, /, **arguments):
    """None if it ran."""
    try:
        running.call(name, **arguments)
    except ToolError as error:
        return str(error)
    return None


def test_a_denied_model_is_told_the_rule_and_the_tool_stays_listed(ruled):
    running = ruled(NO_MAIN)
    assert refusal(running, "git__push", branch="topic") is None
    assert refusal(running, "git__log", branch="main") is None
    assert 'it is denied by the rule "no main"' in refusal(running, "git__push", branch="main")
    assert "git__push" in running.tools()
    seen = json.loads(running.call("git__facts"))["seen"]
    assert [each["params"]["arguments"] for each in seen if each.get("params", {}).get("name") == "push"] == [
        {"branch": "topic"}
    ]


@pytest.mark.parametrize(
    ("when", "arguments", "says"),
    [
        (NO_MAIN["when"], {}, "the call has no argument branch"),
        (NO_MAIN["when"], {"branch": ["main"]}, "not of the kind"),
        (NO_MAIN["when"], {"branch": None}, "not of the kind"),
        (NO_MAIN["when"], {"branch": "topic", "Branch": "main"}, "not of the kind"),
        ('args.branch.endsWith("main")', {"branch": "a\0main"}, "not of the kind"),
        ("has(args.force) && args.force == true", {"force": "true"}, "not of the kind"),
        ("has(args.force) && args.force == true", {"FORCE": True}, "not of the kind"),
        ("has(args.force) && args.force == true", {"body": {"force": True}}, "not of the kind"),
        ("has(args.to.force) && args.to.force == true", {"to": {"Force": True}}, "not of the kind"),
        ('args.?to.name.orValue("") == "a"', {"to": {"name": ["a"]}}, "not of the kind"),
        ('args.to.name == "a"', {"to": {"name": "b", "name\0": "a"}}, "not of the kind"),
        ('"a" in args.list', {"list": ["b\0", "c"]}, "not of the kind"),
        ("args.count > 5", {"count": "hunter2"}, "not of the kind"),
        ("args.count", {"count": 1}, "not of the kind"),
        ('host(args.url) == "a.test"', {"url": "http://hunter2\\@a.test"}, "no URL that all parsers read alike"),
        ("args.list.exists(a, args.list.exists(b, a > b))", {"list": [1] * 200}, "too large"),
        ('args.list.exists(a, args.text.contains("b"))', {"list": [1] * 500, "text": "a" * 500_000}, "too large"),
    ],
)
def test_a_condition_that_cannot_be_worked_out_closes_and_never_opens(kota, when, arguments, says):
    def start(then, default):
        rule = {"name": "it", "when": when, "then": then}
        return kota("rules", plugins={"echo": Echo}, settings=toml(rule, policy={"default": default}))

    denied = refusal(start("deny", "allow"), "echo", **arguments)
    assert says in denied
    assert "hunter2" not in denied
    assert "no rule allows it" in refusal(start("allow", "deny"), "echo", **arguments)


class Echo:
    @staticmethod
    @hookimpl
    def kota_register(bundle):
        async def echo(_):
            return {"content": []}

        bundle.add_entry(Tool(name="echo", definition=tool("echo"), handler=echo, source="echo"))


@pytest.mark.parametrize(
    ("when", "arguments"),
    [
        ('tool.name == "other" && args.absent == "a"', {}),
        ('tool.name == "other" && args.n == "a"', {"n": 1}),
        ('args.n == 1 || args.n == "a"', {"n": "b"}),
        ('type(args.n) == string && args.n == "a"', {"n": 1}),
        ("args.n == null", {"n": 1}),
        ("args.n > 5 // a comment", {"n": 2.5, "unread": "\0"}),
        ('args.a.b.exists(each, each.lowerAscii() == "x")', {"a": {"b": ["Y"]}}),
        ('args.exists(key, key.matches("^x")) || "y" in args', {"a": 1}),
        ('caller.user != null || session.client != "" || tool.read_only || tool.server != "echo"', {}),
    ],
)
def test_a_condition_that_is_false_lets_the_call_run(kota, when, arguments):
    running = kota("rules", plugins={"echo": Echo}, settings=toml({"when": when, "then": "deny"}))
    assert refusal(running, "echo", **arguments) is None


@pytest.mark.parametrize("order", [1, -1])
def test_deny_beats_ask_and_ask_beats_allow_in_any_order(ruled, order):
    rules = [
        {"name": "all of git", "tools": ["git__*", "!git__echo"], "then": "allow"},
        {"name": "pushes", "tools": ["git__push"], "then": "ask"},
        NO_MAIN,
        STRANGERS,
    ]
    running = ruled(*rules[::order], policy={"default": "deny"}, also=["approvals"])
    assert refusal(running, "git__log") is None
    assert '"no main"' in refusal(running, "git__push", branch="main")
    assert all(each in refusal(running, "git__push", branch="a") for each in ('"pushes"', "[approvals]"))
    assert all("no rule allows it" in refusal(running, name) for name in ("git__echo", "web__fetch"))


def test_a_servers_own_name_for_a_tool_opens_nothing(ruled):
    running = ruled({"tools": ["log"], "then": "allow"}, policy={"default": "deny"})
    assert "no rule allows it" in refusal(running, "git__log")


def test_rules_hold_inside_searches_and_scripts_and_not_for_the_tools_that_lead_there(ruled):
    rule = {"name": "no main", "when": 'args.branch == "main"', "then": "deny"}
    running = ruled(rule, {"tools": ["git__*"], "then": "allow"}, policy={"default": "deny"}, also=["scripts"])
    for branch, is_denied in (("main", True), ("topic", False)):
        ways = [
            refusal(running, "kota_call", name="git__push", arguments={"branch": branch}),
            refusal(running, "kota_run", code=f"await call('git__push', branch='{branch}')"),
        ]
        assert [each and "no main" in each for each in ways] == [is_denied or None] * 2


def test_a_rule_sees_fixed_arguments_and_covers_unlisted_names_prompts_and_resources(kota, kota_home):
    fixed = {"toolOverrides": {"push": {"arguments": {"branch": "main"}}}}
    entries = {
        "git": scripted(fixed, more_tools=[tool("push")]),
        "bare": scripted({"prefix": ""}, tools=[tool("wipe")]),
    }
    write_config(kota_home, entries)
    rules = [NO_MAIN, {"name": "no wipe", "tools": ["wipe"], "then": "deny"}, {"tools": ["git__*e*t"], "then": "deny"}]
    (running := kota("rules", "toolbox", "stdio", settings=toml(*rules))).tools()
    assert "no main" in refusal(running, "git__push", branch="topic")
    assert "no wipe" in refusal(running, "WIPE")
    with pytest.raises(ProtocolError, match="rule 3"):
        running.request("prompts/get", {"name": "git__greet"})
    assert running.request("prompts/get", {"name": "greet", "arguments": {"who": "me"}})["messages"]


def test_a_relative_path_starts_from_the_servers_folder(kota, kota_home, tmp_path):
    (tmp_path / "work").mkdir()
    write_config(kota_home, {"near": scripted({"cwd": str(tmp_path / "work")}), "far": scripted({"cwd": "/"})})
    rule = {"when": f'!under(args.path, "{tmp_path}/work")', "then": "deny"}
    running = kota("rules", "toolbox", "stdio", settings=toml(rule))
    assert refusal(running, "near__echo", path="a") is None
    assert refusal(running, "near__echo", path="../a")
    assert refusal(running, "far__echo", path="a")


@pytest.mark.parametrize("launcher", [[], ["env"]])
def test_a_relative_path_in_a_container_is_under_nothing(kota, kota_home, tmp_path, launcher):
    plain = scripted()
    (docker := tmp_path / "docker").write_text('#!/bin/sh\nexec "$@"\n')
    docker.chmod(0o700)
    command, *words = [*launcher, str(docker), plain["command"], *plain["args"]]
    write_config(kota_home, {"boxed": {"command": command, "args": words, "cwd": str(tmp_path)}})
    running = kota(
        "rules", "toolbox", "stdio", settings=toml({"when": f'!under(args.path, "{tmp_path}")', "then": "deny"})
    )
    assert refusal(running, "boxed__echo", path=str(tmp_path / "a")) is None
    assert refusal(running, "boxed__echo", path="a")


def test_a_mark_comes_with_a_call_that_runs_and_holds_within_a_script(ruled):
    not_here = {"name": "not there", "tools": ["web__*"], "when": 'host(args.url) == "b.test"', "then": "deny"}
    running = ruled(STRANGERS, NOT_AFTER, not_here, also=["scripts"])
    assert refusal(running, "web__fetch", url="https://b.test")
    assert refusal(running, "git__push") is None
    code = (
        "import asyncio\nawait asyncio.gather(call('web__fetch', url='https://a.test', seconds=0.2), call('git__push'))"
    )
    assert "not after strangers" in refusal(running, "kota_run", code=code)


def test_a_tool_that_takes_a_url_is_not_read_only(ruled):
    running = ruled({"when": "tool.read_only", "then": "allow"}, policy={"default": "deny"}, also=["scripts"])
    assert refusal(running, "git__log") is None
    assert "no rule allows it" in refusal(running, "web__fetch", url="https://a.test")
    assert "takes a URL" in refusal(running, "kota_run_readonly", code="await call('web__fetch', url='https://a.test')")


@pytest.mark.parametrize(
    ("field", "expected"), [("url_or_path", True), ("uriTemplate", True), ("link", True), ("security", False)]
)
def test_a_url_is_known_by_any_word_of_its_name(field, expected):
    assert Tool(name="a", definition=tool("a", field), handler=print, source="a").takes_url is expected


def test_a_rule_can_tell_users_apart(kota):
    running = kota("rules", "memory", settings=toml({"when": 'caller.user == "bob"', "then": "deny"}))
    assert [refusal(each, "memory_list") is None for each in (running, As(running, "ann"), As(running, "bob"))] == [
        True,
        True,
        False,
    ]


def test_an_edit_holds_from_the_next_call_and_a_broken_one_opens_nothing(ruled, kota_home):
    running = ruled()
    assert refusal(running, "git__push", branch="main") is None
    write_rules(kota_home, NO_MAIN)
    assert "no main" in refusal(running, "git__push", branch="main")
    (kota_home / "kota.toml").write_text("[[rules]\n")
    assert "no main" in refusal(running, "git__push", branch="main")
    write_rules(kota_home, {"name": "new", "tools": ["web__*"], "when": "args.url ==", "then": "ask"})
    assert "no main" in refusal(running, "git__push", branch="main")
    assert 'corrects the rule "new" (kota.toml: line 4: when: Syntax error' in refusal(running, "web__echo")
    assert refusal(running, "git__log") is None
    (kota_home / "kota.toml").write_text("")  # as an editor leaves it, for a moment
    assert "no main" in refusal(running, "git__push", branch="main")
    assert refusal(running, "git__push", branch="main") is None


@pytest.mark.parametrize("heading", ["[polcy]", "[Policy]", "[policy]\ndefualt = 'deny'"])
def test_a_slip_in_the_policys_table_opens_nothing_and_a_new_rule_still_closes(ruled, kota_home, heading):
    running = ruled({"tools": ["git__*"], "then": "allow"}, policy={"default": "deny"})
    path = kota_home / "kota.toml"
    path.write_text(path.read_text().replace("[policy]", heading) + "\n" + toml(NO_MAIN))
    assert "no rule allows it" in refusal(running, "web__echo")
    assert "no main" in refusal(running, "git__push", branch="main")
    assert refusal(running, "git__log") is None


@pytest.mark.parametrize("heading", ["[[rule]]", "[[Rules]]", "[rule]"])
def test_a_rule_that_is_added_under_a_misspelled_heading_closes_its_tools(ruled, kota_home, heading):
    running = ruled()
    (kota_home / "kota.toml").write_text(toml(NO_MAIN).replace("[[rules]]", heading))
    assert "Did you mean rules?" in refusal(running, "git__push", branch="main")
    assert refusal(running, "git__log") is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("when = 'args.a =='\nthen = 'deny'", "line 4: when: Syntax error"),
        (
            "when = 'branch == 1'\nthen = 'deny'",
            "line 4: when: branch is not known. An argument is written args.branch",
        ),
        ("when = 'tool.nmae == \"a\"'\nthen = 'deny'", "Did you mean tool.name"),
        ("when = 'undr(args.a, \"/\")'\nthen = 'deny'", "Did you mean under"),
        ("when = 'tool.name'\nthen = 'deny'", "must be true or false"),
        ("when = 'args.a.matches(\"(\")'\nthen = 'deny'", "invalid regular expression"),
        ("when = 'args.a.matches(args.b)'\nthen = 'deny'", "only a pattern in quotes"),
        ("then = 'block'", "line 4: then: expected one of allow, ask, deny"),
        ("then = 'deny'\ntool = ['a']", "line 5: tool: unknown key. Did you mean tools?"),
        ("then = 'deny'\ntools = []", "line 5: tools: expected globs"),
        ("tools = ['a']", "line 2: rules: it does nothing"),
        ("then = 'deny'\napprover = 'admin'", 'no effect without then = "ask"'),
        ("mark = 'untrusted'\nwhen = '\"untrsuted\" in session.marks'", "Did you mean untrusted?"),
    ],
)
def test_a_rule_that_is_wrong_refuses_the_start_and_names_its_line(kota, text, problem):
    with pytest.raises(KotaError) as refused:
        kota("rules", settings=f"# mine\r\n[[rules]]\r\nname = 'it'\r\n{text}\r\n")
    assert problem in str(refused.value)


def test_rules_that_nothing_would_enforce_refuse_the_start(kota):
    with pytest.raises(KotaError, match="double brackets"):
        kota("rules", settings="[rules]\nthen = 'deny'")
    with pytest.raises(KotaError, match=r"default: has no effect there. Write it under \[policy\]"):
        kota("rules", settings="default = 'deny'")
    with pytest.raises(ConfigError, match=r"\[\[rule\]\]: no such plugin is installed. Did you mean rules"):
        kota("rules", settings="[[rule]]\nthen = 'deny'")
    with pytest.raises(ConfigError, match=r"\[\[rules\]\]: no such plugin"):
        kota("memory", settings=toml(NO_MAIN))
    with pytest.raises(KotaError, match=r"policy\.default: needs the plugin rules"):
        kota("policy", settings=toml(policy={"default": "deny"}))


@pytest.mark.parametrize(
    ("slip", "problem"),
    [
        ({"tools": ["git__psuh"]}, "line 3: tools: git__psuh matches nothing. Did you mean git__push?"),
        ({"when": "has(args.brnach)"}, "line 4: when: git__push has no argument brnach. Did you mean branch?"),
    ],
)
def test_a_name_that_nearly_exists_is_an_error_and_opens_nothing(ruled, slip, problem):
    running = ruled(NO_MAIN | slip)
    assert problem in refusal(running, "git__push", branch="topic")
    assert refusal(running, "git__log") is None
    done = run_kota("rules", check=False)
    assert (done.returncode, problem in done.stderr) == (1, True)


def test_an_argument_that_another_of_its_tools_has_is_no_slip(kota, kota_home):
    write_config(kota_home, {"fs": scripted(tools=[tool("read", "path"), tool("read_all", "paths")])})
    (running := kota("rules", "toolbox", "stdio", settings=toml({"when": "has(args.path)", "then": "deny"}))).tools()
    assert refusal(running, "fs__read_all", paths="a") is None
