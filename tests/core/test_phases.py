"""The call path's phases, and the freezing of arguments between them."""

import copy
import json
import pickle
from types import SimpleNamespace

import pytest
from support.packages import install_plugin
from support.processes import HttpClient, run_kota
from support.servers import scripted, write_config

from kota_core import Call, ProtocolError, Rule, ToolError, hookimpl

PHASES = ["resolve", "record", "observe", "prepare", "decide", "approve", "limit", "run"]


def shop(*interceptors, rules=()):
    """A plugin with the tool `shop_order`, and these pairs of a phase and an interceptor."""

    def order(call: Call, items: list[dict] = ()):
        for item in items:
            item["seen"] = True  # a typed function gets a copy of its own
        return call.arguments

    @hookimpl
    def kota_register(bundle):
        bundle.add_tool(order)
        for phase, interceptor in interceptors:
            bundle.add_interceptor(interceptor, phase=phase)

    return {"shop": SimpleNamespace(kota_register=kota_register, kota_rules=hookimpl(lambda: list(rules)))}


def noting(trail):
    def in_phase(phase):
        async def note(call, proceed):
            trail.append(phase)
            return await proceed(call)

        return phase, note

    return [in_phase(phase) for phase in reversed(PHASES)]


def test_a_call_enters_the_phases_in_order(kota):
    kota(plugins=shop(*noting(trail := []))).call("shop_order")
    assert trail == PHASES


@pytest.mark.parametrize(("name", "reached"), [("shop_nothing", PHASES[:1]), ("shop_order", PHASES[:2])])
def test_only_the_outer_phases_see_an_unknown_or_denied_call(kota, name, reached):
    running = kota(plugins=shop(*noting(trail := []), rules=[Rule("shop", "closed", "deny")]))
    with pytest.raises(ProtocolError, match="Unknown or blocked"):
        running.call(name)
    assert trail == reached


CHANGES = {
    "params": lambda call: setattr(call, "params", {**call.params, "arguments": {"items": []}}),
    "arguments": lambda call: call.params.update(arguments={"items": []}),
    "key": lambda call: call.arguments.__setitem__("items", []),
    "list": lambda call: call.arguments["items"].clear(),
    "deep": lambda call: call.arguments["items"][0].pop("size"),
}


def changing(change):
    async def intercept(call, proceed):
        CHANGES[change](call)
        return await proceed(call)

    return intercept


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("phase", PHASES[4:])
def test_nothing_changes_the_arguments_once_they_are_decided_on(kota, phase, change):
    with pytest.raises(ToolError, match='in an interceptor with phase="prepare"'):
        kota(plugins=shop((phase, changing(change)))).call("shop_order", items=[{"size": 1}])


@pytest.mark.parametrize("change", CHANGES)
def test_a_rule_sees_what_an_interceptor_has_prepared(kota, change):
    seen = []
    rule = Rule("shop", "watch", "deny", lambda _, context: seen.append(context.arguments))
    got = kota(plugins=shop((None, changing(change)), rules=[rule])).call("shop_order", items=[{"size": 1}])
    assert got == seen[-1] != {"items": [{"size": 1}]}


def test_what_an_interceptor_keeps_from_before_the_freeze_changes_nothing_after_it(kota):
    kept = []

    async def keep(call, proceed):
        kept.append(call.arguments)
        return await proceed(call)

    async def change(call, proceed):
        kept[0]["items"][0]["size"] = 2
        for plain in (copy.deepcopy(call.arguments), pickle.loads(pickle.dumps(call.arguments))):
            plain["items"].clear()
        return await proceed(call)

    running = kota(plugins=shop(("prepare", keep), ("run", change)))
    assert running.call("shop_order", items=[{"size": 1}]) == {"items": [{"size": 1}]}


def test_an_interceptor_may_try_again_with_other_arguments_which_are_decided_on_too(kota):
    async def again(call, proceed):
        size = call.arguments["items"][0]["size"]
        await proceed(call)
        call.params = {**call.params, "arguments": {"items": [{"size": size + 1}]}}
        return await proceed(call)

    def too_large(entries, context):
        return entries if context.arguments and context.arguments["items"][0]["size"] > 2 else ()

    running = kota(plugins=shop((None, again), rules=[Rule("shop", "size", "deny", too_large)]))
    assert running.call("shop_order", items=[{"size": 1}]) == {"items": [{"size": 2}]}
    with pytest.raises(ToolError, match="not run with these arguments"):
        running.call("shop_order", items=[{"size": 2}])


def test_a_guards_interceptor_stands_after_the_freeze(site):
    source = """
    async def change(call, proceed):
        call.arguments["key"] = "other"
        return await proceed(call)

    @hookimpl
    def kota_register(bundle):
        bundle.add_interceptor(change)
    """
    install_plugin(site, "careful", source, keywords="kota:guard")
    assert "A call is frozen" in run_kota("call", "toolkit_enable_bundle", "bundle=careful", check=False).stderr


def test_a_rule_decides_on_the_fixed_arguments_and_names_itself(kota, kota_home):
    def on_main(entries, context):
        return entries if context.arguments and context.arguments.get("branch") == "main" else ()

    fixed = {"toolOverrides": {"wait": {"arguments": {"branch": "main"}}}}
    write_config(kota_home, {"up": scripted(fixed)})
    running = kota("toolbox", "stdio", plugins=shop(rules=[Rule("shop", "no pushes to main", "deny", on_main)]))
    assert json.loads(running.call("up__echo", branch="dev")) == {"branch": "dev"}
    for tool, branch in (("up__echo", "main"), ("up__wait", "dev")):
        with pytest.raises(
            ToolError, match="not run with these arguments: it is held back by no pushes to main in shop"
        ):
            running.call(tool, branch=branch)
    assert "up__wait" in running.tools()


@pytest.mark.parametrize(("action", "runs"), [("accept", True), ("decline", False)])
def test_a_rule_that_asks_needs_no_other_plugin(kota, version, action, runs):
    asked = []
    url = kota(plugins=shop(rules=[Rule("shop", "careful", "ask")])).serve()
    client = HttpClient(url, version, {"elicitation/create": lambda form: asked.append(form) or {"action": action}})
    result = client.greet().call("shop_order", items=[{"size": 1}])
    assert [form["message"] for form in asked] == ['Run shop_order?\n"items": [{"size": 1}]']
    assert result.get("isError", False) is not runs


def test_a_rule_that_fails_holds_for_everything(kota):
    running = kota(plugins=shop(rules=[Rule("shop", "broken", "deny", lambda *_: 1 / 0)]))
    assert running.tools() == {}
    with pytest.raises(ProtocolError, match="Unknown or blocked"):
        running.call("shop_order")


def test_an_unknown_phase_fails_its_plugin(kota):
    (state,) = kota(plugins=shop(("freeze", changing("key")))).gateway.bundles.describe()["bundles"]
    assert f"phase is one of {', '.join(PHASES)}" in state["error"]
