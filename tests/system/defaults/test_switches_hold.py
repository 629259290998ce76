"""What the user has switched off stays off: through a broken file, and whatever a model tries."""

import json

import pytest
from support.packages import install_plugin
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config

REFUSING = """
import kota_core

@kota_core.hookimpl
def kota_register(bundle):
    async def refuse(call, proceed):
        if call.entry.name == "notes__echo":
            raise kota_core.ToolError("Over budget.")
        return await proceed(call)

    bundle.add_interceptor(refuse)
"""


@pytest.fixture(autouse=True)
def _servers(kota_home):
    write_config(kota_home, {"notes": scripted(), "bank": scripted()})


def on(client):
    return client.tools().keys() & {"bank__echo", "notes__echo", "notes__die", "memory_get"}


def answering(action, asked):
    return {"elicitation/create": lambda params: asked.append(params["message"]) or {"action": action}}


@pytest.mark.parametrize(
    "damage",
    [lambda text: text.replace("{", '{"a": 1 ', 1), lambda text: text[:9], lambda _: "", lambda _: '{"presets": 1}'],
    ids=["no comma", "cut short", "empty", "wrong type"],
)
def test_a_broken_context_enables_bundles_but_no_server_or_tool(kota_home, damage):
    run_kota("disable", "bank", "notes__die", "memory")
    run_kota("context", "save", "work")
    (path := kota_home / "context.json").write_text(damage(path.read_text()))
    with StdioClient() as client, StdioClient("--context", "work") as with_preset:
        assert on(client) == {"notes__echo", "memory_get"}
        assert on(with_preset) == {"notes__echo"}
        assert "context.json" in client.stderr
        client.call("toolkit_set_context", active_contexts=["home"])  # which writes the file anew
        assert on(client) == {"notes__echo"}
    assert json.loads(path.read_text())["disabled_servers"] == ["bank"]


def test_a_context_that_was_never_seen_whole_still_disables_what_it_names(kota_home):
    (kota_home / "context.json").write_text(
        '{"disabled_servers": ["bank"\n "disabled_tools": ["notes__die"]\n"a": ["notes"]'
    )
    with StdioClient() as client:
        assert on(client) == {"notes__echo", "memory_get"}


def test_deleting_the_context_enables_everything(kota_home):
    run_kota("disable", "bank")
    (kota_home / "context.json").unlink()
    with StdioClient() as client:
        assert len(on(client)) == 4


WAYS_BACK = [
    ("toolkit_switch", {"names": ["bank"], "on": True}),
    ("toolkit_switch", {"names": ["notes__die"], "on": True}),
    ("toolkit_switch", {"names": ["notes__*"], "on": True}),
    ("toolkit_use_preset", {"name": "all"}),
    ("kota_call", {"name": "toolkit_switch", "arguments": {"names": ["bank"], "on": True}}),
]


def test_a_model_needs_the_users_yes_to_undo_their_switch(version):
    run_kota("context", "save", "all")
    run_kota("disable", "bank", "notes__d*")
    asked = []
    with (
        StdioClient(version=version) as unattended,
        StdioClient(version=version, answers=answering("decline", asked)) as declining,
        StdioClient(version=version, answers=answering("accept", asked)) as accepting,
    ):
        unattended.call("toolkit_switch", names=["bank"], on=False)  # that does not make the switch its own
        unattended.call("toolkit_switch", names=["notes__*", "!notes__die", "!notes__echo"], on=False)
        for client in (unattended, declining):
            for tool, arguments in WAYS_BACK:
                assert "kota enable" in client.error(tool, **arguments)
        assert on(unattended) == {"notes__echo", "memory_get"}
        assert len(asked) == len(WAYS_BACK)
        accepting.value("toolkit_switch", names=["bank"], on=True)
        assert asked[-1] == "Enable bank? That undoes what you had disabled: bank."
        assert on(unattended) == {"bank__echo", "notes__echo", "memory_get"}


def test_a_model_undoes_its_own_switch_until_the_user_makes_it_theirs():
    with StdioClient() as client:
        for is_on in (False, True, False):
            client.value("toolkit_switch", names=["bank", "notes__die"], on=is_on)
        run_kota("disable", "bank")
        assert "cannot ask" in client.error("toolkit_switch", names=["bank"], on=True)
        run_kota("call", "toolkit_switch", "names=bank", "on=true")
        assert "bank__echo" in on(client)


def test_a_model_cannot_switch_off_a_plugin_that_intercepts_calls(kota_home, site):
    install_plugin(site, "budget", REFUSING, keywords="kota:needs:memory")
    (kota_home / "context.json").write_text('{"presets": {"free": {"disabled_bundles": ["budget"]}}}')
    with StdioClient(answers=answering("accept", [])) as client:
        for tool, arguments in [
            ("toolkit_disable_bundle", {"bundle": "budget"}),
            ("toolkit_disable_bundle", {"bundle": "memory"}),
            ("toolkit_switch", {"names": ["budget"], "on": False}),
            ("toolkit_set_context", {"disabled_bundles": [" Budget"]}),
            ("toolkit_set_context", {"disabled_bundles": ["bugdet"]}),
            ("toolkit_use_preset", {"name": "free"}),
        ]:
            assert "only the user can switch it off" in client.error(tool, **arguments)
        assert client.error("notes__echo") == "Over budget."
        run_kota("disable", "budget")
        assert client.value("notes__echo") == {}
