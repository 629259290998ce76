"""A name that forbids opens nothing by a slip, and `!glob` makes an exception wherever globs are taken."""

import json

import pytest
from support.processes import Serving, StdioClient, run_kota
from support.servers import scripted, write_config
from support.users import user_token
from system.team.access_table import succeeded
from system.team.issuer import Issuer

from kota_core import Caller, ConfigError, is_slip

TOOLS = [
    {"name": name, "inputSchema": {"type": "object", "properties": {"owner": {}}}}
    for name in ("read_note", "wipe_notes", "facts")
]
SERVERS = ("notes", "notes2")


@pytest.fixture
def runs(kota, kota_home):
    """The tools that run, after these files have been written."""

    def runs(*, entry=None, **files):
        write_config(kota_home, {"notes": scripted(entry, tools=TOOLS), "notes2": scripted(tools=TOOLS)})
        names = {"filters": "filter-config.json", "context": "context.json", "settings": "kota.toml"}
        for key, content in files.items():
            (kota_home / names[key]).write_text(content if isinstance(content, str) else json.dumps(content))
        running, ran = kota("toolbox", "stdio", "policy"), set()
        for name in (f"{server}__{tool}" for server in SERVERS for tool in ("wipe_notes", "read_note")):
            try:
                running.call(name)
                ran.add(name)
            except Exception as error:
                assert "notes" in str(error)
        runs.warnings = "\n".join(running.gateway.process.warnings)
        return ran

    return runs


ALL_BUT_WIPE = {"notes__read_note", "notes2__read_note", "notes2__wipe_notes"}
LISTS = {
    "blocklist": lambda names: {"filters": {"blocklist": names}},
    "confirm": lambda names: {"settings": f"[policy]\nconfirm = {json.dumps(names)}"},
    "disabled_tools": lambda names: {"context": {"disabled_tools": names}},
}


@pytest.mark.parametrize(
    "typed",
    ["wpie_notes", "wipe_note", "wipe-notes", "wipeNotes", "WIPE_NOTES", "wipenotes", "wpie_ntoes", "wpie*", "*wipee*"],
)
def test_what_counts_as_a_slip(typed):
    assert is_slip(typed, "wipe_notes")
    assert not is_slip(typed, "read_notes")


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("db1__drop", "db2__drop"),
        ("set_config", "get_config"),
        ("oauth", "auth"),
        ("git__*", "github__push"),
        ("*drop*", "get_properties"),
        ("rm", "ls"),
        ("lock_issue", "unlock_issue"),
        ("*remove*", "git_remote"),
        ("*drop*", "crop_image"),
        ("browser__kill", "browser__fill"),
    ],
)
def test_names_that_differ_on_purpose_are_no_slips(typed, name):
    assert not is_slip(typed, name)


@pytest.mark.parametrize("where", LISTS)
@pytest.mark.parametrize("typed", ["notes__wpie_notes", "ntoes__wipe_notes", "mcp__notes__wipe_notes", "notes_wipe*"])
def test_a_mistyped_tool_stays_forbidden(runs, where, typed):
    assert runs(**LISTS[where]([typed])) == ALL_BUT_WIPE
    assert f"{typed} matches nothing, so it holds for notes__wipe_notes" in runs.warnings


@pytest.mark.parametrize("where", LISTS)
def test_a_name_in_full_width_letters_holds(runs, where):
    assert runs(**LISTS[where](["notes__" + "".join(chr(ord(each) + 0xFEE0) for each in "wipe_notes")])) == ALL_BUT_WIPE


@pytest.mark.parametrize("where", LISTS)
def test_a_list_in_one_name_holds_for_each(runs, where):
    assert runs(**LISTS[where](["notes__wipe_notes, notes2__read_note"])) == {"notes__read_note", "notes2__wipe_notes"}


@pytest.mark.parametrize("where", LISTS)
def test_a_name_that_is_near_nothing_of_its_server_is_warned_of(runs, where):
    assert len(runs(**LISTS[where](["notes__obliterate", "*obliterate*"]))) == 4
    assert "notes offers nothing named notes__obliterate" in runs.warnings
    assert "*obliterate*" not in runs.warnings


def test_a_precaution_blocks_no_tool_of_another_word(kota_home):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("fill", "remote_list")]
    write_config(kota_home, {"web": scripted({"toolFilters": ["!remove_*"]}, tools=tools)})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["*kill*", "web__remove_*", "!web__fill_*"]}')
    with StdioClient() as client:
        assert {"web__fill", "web__remote_list"} <= client.tools().keys()
    run_kota("token", "create", "ci", "--owner", "--allow", "!*kill*")


def test_the_doctor_takes_an_exception_for_one(kota_home):
    (kota_home / "filter-config.json").write_text('{"blocklist": ["memory_*", "!memory_get"]}')
    assert "matches no tool" not in run_kota("doctor", check=False).stdout


@pytest.mark.parametrize("where", LISTS)
def test_an_exception_spares_what_it_names(runs, where):
    assert runs(**LISTS[where](["!notes__read_*", "notes__*"])) == ALL_BUT_WIPE


def test_exceptions_alone_are_exceptions_from_everything(runs):
    assert runs(filters={"blocklist": ["!read_*"]}) == {"notes__read_note", "notes2__read_note"}


@pytest.mark.parametrize(
    "entry",
    [
        {"toolFilters": ["!wpie_notes"]},
        {"toolFilters": ["!notes__wipe_notes"]},
        {"excludeTools": ["wipe-notes"]},
        {"toolOverrides": {"wipe_note": {"arguments": {"owner": "acme"}}}},
        {"toolOverrides": {"wipe_notes": {"arguments": {"onwer": "acme"}}}},
    ],
)
def test_a_slip_in_a_servers_entry_holds_the_tool_back(runs, entry):
    assert runs(entry=entry) == ALL_BUT_WIPE
    assert "does not offer wipe_notes until you correct" in runs.warnings


@pytest.mark.parametrize(
    "files",
    [
        {"context": {"disabled_servers": ["ntoes"]}},
        {"context": {"disabledServers": ["notes"]}},
        {"filters": {"blocklist": ["notes"]}},
        {"entry": {"disable": True}},
        {"entry": {"enable": False}},
        {"entry": {"enabled": "false"}},
        {"entry": {"exclude": ["wipe_notes"]}},
        {"entry": {"blockList": ["wipe_notes"]}},
        {"entry": {"toloFilters": ["!wipe_notes"]}},
        {"entry": {"folder": ["/nowhere"]}},
    ],
)
def test_a_mistyped_server_or_key_keeps_it_off(runs, files):
    assert runs(**files) == {"notes2__read_note", "notes2__wipe_notes"}


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ('[polcy]\nconfirm = ["*"]', r"Did you mean \[policy\]"),
        ('[toolbox]\nlocked_bundle = ["memory"]', "belongs at the top"),
    ],
)
def test_a_mistyped_table_or_key_stops_the_start(kota, settings, fix):
    with pytest.raises(ConfigError, match=fix):
        kota("policy", settings=settings)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("LOCKED_BUNDLE", "LOCKED_BUNDLES"), ("SECRETS_GAURD", "SECRETS_GUARD"), ("POLICY_CONFRIM", "POLICY_CONFIRM")],
)
def test_a_mistyped_variable_stops_the_start(typed, meant):
    done = run_kota("call", "memory_list", env={f"KOTA_{typed}": "true"}, check=False)
    assert done.returncode
    assert f"Did you mean KOTA_{meant}?" in done.stderr


@pytest.mark.parametrize(("key", "file"), [("blocklist", "filter-config.json"), ("disabled_tools", "context.json")])
def test_a_list_of_another_file_stops_the_start(kota, key, file):
    with pytest.raises(ConfigError, match=f"Write it in {file}"):
        kota("policy", settings=f'{key} = ["notes__wipe_notes"]')


@pytest.mark.parametrize("limit", [{"disabled": True}, {"enabled": False}, {"toolFilters": ["!echo"]}])
def test_a_servers_limit_on_a_toolbox_stops_the_start(kota_home, limit):
    write_config(kota_home, toolboxes={"home": {**limit, "mcpServers": {"notes": scripted()}}})
    assert "has no effect on a toolbox" in run_kota("call", "home__notes__echo", check=False).stderr


@pytest.mark.parametrize("settings", ['confirm = ["*"]', '[toolbox]\nconfirm = ["*"]'])
def test_confirm_outside_its_table_stops_the_start(kota_home, settings):
    (kota_home / "kota.toml").write_text(settings)
    assert "Write confirm under [policy]" in run_kota("call", "memory_list", check=False).stderr


def test_mistyped_bundles_stay_off_or_the_owners(kota, kota_home):
    (kota_home / "context.json").write_text('{"disabled_bundles": ["remindrs"]}')
    settings = 'locked_bundles = ["decisons", "polcy"]\nowner_bundles = ["memroy"]'
    running = kota("memory", "reminders", "decisions", "delegations", "policy", settings=settings)
    enabled = {each["key"] for each in running.gateway.bundles.describe()["bundles"] if each["enabled"]}
    assert enabled & {"memory", "reminders", "decisions", "policy"} == {"memory", "policy"}
    assert {tool.source for tool in running.gateway.tools(Caller(user="ann")).values()} == {"delegations"}
    running.run(running.gateway.bundles.enable("reminders"))
    assert "reminders_list" in running.tools()


def test_a_rule_for_another_server_does_not_hold_where_that_is_not_loaded(kota_home):
    write_config(kota_home, {"notes": scripted(tools=TOOLS), "nodes": scripted(tools=TOOLS)})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["notes__wipe_notes", "nodes__read_ntoe"]}')
    (kota_home / "context.json").write_text('{"disabled_servers": ["notes"]}')
    with StdioClient("--server", "nodes") as client:
        assert client.tools().keys() == {"wipe_notes", "facts"}


def test_a_mistyped_flag_leaves_the_server_out(kota_home):
    write_config(kota_home, {name: scripted(tools=TOOLS) for name in SERVERS})
    with StdioClient("--without", "ntoes") as client:
        assert {name for name in client.tools() if "wipe" in name} == {"notes2__wipe_notes"}


def test_a_mistyped_exclusion_makes_no_token_or_else_holds(kota_home):
    refused = run_kota("token", "create", "ci", "--owner", "--allow", "!memroy_set", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "Did you mean memory_set?" in refused.stderr
    write_config(kota_home, {"notes": scripted({"forUsers": True}, tools=TOOLS)})
    token = user_token("ann", "--allow", "!notes__wpie_notes")  # the server has not been listed yet
    with Issuer().running() as issuer:
        (kota_home / "kota.toml").write_text(issuer.settings() + 'scopes.typo = {allow = ["!wpie_*"]}\n')
        with Serving() as server:
            for client in (server.client(token=each) for each in (token, issuer.token(scope="typo"))):
                assert not succeeded(client.request("tools/call", name="notes__wipe_notes"))
                assert succeeded(client.request("tools/call", name="notes__read_note"))


def test_exceptions_in_the_lists_that_only_hide(kota, kota_home):
    write_config(kota_home, {"notes": scripted(tools=TOOLS)})
    lists = {"reading": ["notes__*", "!wipe*", "!facts"], "wiping": ["wipe*"]}
    (kota_home / "filter-config.json").write_text(json.dumps({"task_type_allowlists": lists}))
    running = kota("toolbox", "stdio", "gating", settings='[search]\npinned = ["notes__*", "!*_note*"]')
    assert list(running.tools(task_type="reading")) == ["notes__read_note"]
    assert list(running.tools(task_type="reading,wiping")) == ["notes__read_note", "notes__wipe_notes"]
    assert [name for name in running.tools(view="search") if "__" in name] == ["notes__facts"]


@pytest.mark.parametrize("flags", [(), ("--server", "up")])
def test_an_exception_keeps_a_variable_from_a_server(kota_home, flags):
    write_config(kota_home, {"up": scripted({"prefix": "", "inheritEnv": ["BARN_*", "!BARN_ROOT", "!BARN_ADMNI"]})})
    with StdioClient(*flags, env=dict.fromkeys(("BARN_ZONE", "BARN_ROOT", "BARN_ADMIN"), "1")) as client:
        assert [name for name in client.value("facts")["env"] if name.startswith("BARN")] == ["BARN_ZONE"]


def test_exceptions_in_disable_and_enable(kota_home):
    write_config(kota_home, {"notes": scripted(tools=TOOLS)})
    with StdioClient() as client:
        for words, on in [
            (("disable", "notes__*", "!notes__*_note*"), {"read_note", "wipe_notes"}),
            (("disable", "notes__wipe_notes"), {"read_note"}),
            (("disable", "notes__*", "!notes__wipe*"), set()),
            (("enable", "notes__*", "!notes__wipe*"), {"read_note", "facts"}),
        ]:
            client.tools()
            run_kota(*words)
            assert {name.removeprefix("notes__") for name in client.tools() if "__" in name} == on
