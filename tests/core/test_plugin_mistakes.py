"""A plugin author's mistake is named, and harms that plugin alone. In a guard it stops the start."""

import json

import pytest
from support.packages import PING, install_plugin
from support.processes import Serving, StdioClient, fetch, run_kota

DENY = "bundle.add_interceptor(lambda call, proceed: 1 / 0)"
IDLE_HOOKS = {
    "misspelled": (f"@hookimpl\ndef kota_regster(bundle): {DENY}", "Did you mean kota_register?"),
    "undecorated": (f"def kota_register(bundle): {DENY}", "Mark that with @kota_core.hookimpl"),
    "async": (f"@hookimpl\nasync def kota_register(bundle): {DENY}", "is async"),
    "argument": ("@hookimpl\ndef kota_register(registry): pass", "unknown argument, registry"),
    "singular": (PING + "@hookimpl\ndef kota_filter(): return []", "Did you mean kota_filters?"),
    "another's": (PING + "@hookimpl\ndef kota_check(): return []", "Did you mean kota_checks?"),
    "wrapper": (PING + "@hookimpl(wrapper=True)\ndef kota_filters(): return (yield)", "Use an interceptor"),
}


def check_plugin(key):
    done = run_kota("check-plugin", key, "--json", check=False)
    return done.returncode, json.loads(done.stdout)["plugins"][0]


@pytest.mark.parametrize(("source", "advice"), IDLE_HOOKS.values(), ids=IDLE_HOOKS)
def test_a_hook_that_would_never_run_stops_a_guard_and_warns_of_any_other(site, source, advice):
    install_plugin(site, "sloppy", source)
    assert advice in run_kota("tools").stderr
    code, checked = check_plugin("sloppy")
    assert code == 1 and advice in str(checked["problems"])
    install_plugin(site, "warden", source, keywords="kota:guard")
    stopped = run_kota("stdio", check=False)
    assert stopped.returncode and "warden" in stopped.stderr and "does not start without its guards" in stopped.stderr


def test_tryfirst_is_said_to_have_no_effect_and_an_absent_owners_hook_is_legal(site):
    install_plugin(site, "eager", PING.replace("@hookimpl", "@hookimpl(tryfirst=True)"))
    install_plugin(site, "guest", PING + "@hookimpl\ndef kota_weather_stations(): return []")
    done = run_kota("tools")
    assert "eager_ping" in done.stdout and "eager marks kota_register as tryfirst" in done.stderr
    assert "guest" not in done.stderr and check_plugin("guest")[0] == 0


def test_a_wrong_item_fails_its_plugin_alone(site):
    wrong = {
        "filters": "@hookimpl\ndef kota_filters(): return ['blocklist']",
        "commands": "@hookimpl\ndef kota_commands(): return [print]",
        "sections": "@hookimpl\ndef kota_context_sections(): return [{'key': 'weather'}]",
        "bare": "@hookimpl\ndef kota_commands(): return Command('x', 'X.', print)",
        "fields": "@hookimpl\ndef kota_commands(): return [Command(None, 'X.', print)]",
        "source": "    bundle.add_source(object())",
        "interceptor": "    bundle.add_interceptor(lambda call: call)",
    }
    for key, source in wrong.items():
        install_plugin(site, f"bad_{key}", PING + source)
    install_plugin(site, "good", PING)
    with StdioClient() as client:
        assert [name for name in client.tools() if name.endswith("_ping")] == ["good_ping"]
        assert "today" in client.result("resources/read", uri="session://context")["contents"][0]["text"]
    report = run_kota("doctor", "--offline", check=False)
    assert "Traceback" not in report.stderr + client.stderr
    for key in wrong:
        assert f"bad_{key} failed to register" in report.stdout and f"bad_{key} failed to register" in client.stderr


HOST = '''
HOOK = Hook("kota_greetings", str, "Return greetings.")

@hookimpl
def kota_hookspecs(): return [HOOK]

@hookimpl
def kota_register(bundle):
    def greetings() -> list[list[str]]:
        """List them."""
        return [bundle.gateway.collect(HOOK), bundle.gateway.collect("kota_greetings")]
    bundle.add_tool(greetings)
'''


def test_a_plugins_own_hook_is_checked_by_its_spec(site):
    install_plugin(site, "host", HOST)
    install_plugin(site, "polite", "@hookimpl\ndef kota_greetings(): return ['hello']")
    install_plugin(site, "rude", "@hookimpl\ndef kota_greetings(): return [4]")
    with StdioClient() as client:
        assert client.value("host_greetings") == {"result": [["hello"], ["hello"]]}
        assert "rude" in client.stderr and "expected str" in client.stderr


LATE = """
    import contextlib

    async def stamp(call, proceed):
        return {**await proceed(call), "stamped": True}

    @contextlib.asynccontextmanager
    async def running():
        bundle.add_interceptor(stamp)
        yield

    bundle.add_lifespan(running)
"""


def test_an_interceptor_added_in_a_lifespan_works_from_the_launch(site):
    install_plugin(site, "late", PING + LATE)
    with StdioClient() as client:
        assert client.call("late_ping")["stamped"]


ROUTES = (
    PING
    + """
    async def through(request):
        return HttpResponse.json(await bundle.gateway.call("web_ping", caller=request.caller))

    bundle.add_route("/direct", lambda request: HttpResponse.json("pong"), tool="web_ping")
    bundle.add_route("/through", through, tool="web_ping")
"""
)


@pytest.mark.parametrize("route", ["/direct", "/through"])
def test_a_request_to_a_tools_route_is_limited_and_recorded_once(site, route):
    install_plugin(site, "web", ROUTES)
    bearer = {"Authorization": f"Bearer {run_kota('token', 'create', 'ann', '--owner', '--rate', 3).stdout.strip()}"}
    with Serving() as server:
        assert [fetch(server.url + route, headers=bearer)[0] for _ in range(4)] == [200, 200, 200, 429]
    records = json.loads(run_kota("audit", "--json").stdout)["records"]
    assert sorted(each["outcome"] == "ok" for each in records) == [False, True, True, True]


def test_check_plugin_sees_the_tools_of_a_plugin_that_is_not_set_up(site):
    install_plugin(site, "keyless", PING.replace('"""Answer."""', "") + "    bundle.mark_unavailable('Set A_KEY.')")
    code, checked = check_plugin("keyless")
    assert (code, checked["tools"]) == (1, 1) and "no description" in checked["problems"][0]["problem"]


def test_doctor_goes_on_past_a_broken_settings_file(kota_home):
    (kota_home / "kota.toml").write_text("[search\n")
    (kota_home / ".env").write_bytes(b"KEY=\xff\xfe\x00")
    (kota_home / "filter-config.json").write_text("{")
    done = run_kota("doctor", "--offline", "--json", check=False)
    failed = {each["subject"] for each in json.loads(done.stdout)["findings"] if each["level"] == "error"}
    assert done.returncode == 1 and failed >= {"kota.toml", ".env", "filter-config.json"}
