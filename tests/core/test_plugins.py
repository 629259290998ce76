import json

import pytest
from support.packages import PING, imported, install_plugin
from support.processes import StdioClient, eventually, run_kota


def bundles():
    return {bundle["key"]: bundle for bundle in json.loads(run_kota("bundles", "list", "--json").stdout)["bundles"]}


def test_a_disabled_bundle_is_described_but_never_imported(site, kota_home):
    install_plugin(site, "alpha", PING, keywords="one, two, kota:api:1")
    install_plugin(site, "beta", PING)
    run_kota("bundles", "disable", "alpha")
    expected = {"key": "alpha", "description": "About alpha", "enabled": False, "autoEnabled": False}
    assert bundles()["alpha"] == {**expected, "tags": ["one", "two"], "kind": "bundle", "tools": 0}
    with StdioClient() as client:
        assert "beta_ping" in client.tools() and "alpha_ping" not in client.tools()
    assert imported(site) == {"beta"}


HALF_REGISTERED = PING + "\n@hookimpl\ndef kota_filters():\n    raise ValueError('late')\n"
FAILS_TO_START = PING + "    bundle.add_lifespan(lambda: 1 / 0)\n"


@pytest.mark.parametrize(
    ("source", "keywords", "cause"),
    [
        ("import missing_module", "", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "", "SystemExit"),
        (HALF_REGISTERED, "", "ValueError: late"),
        (FAILS_TO_START, "", "ZeroDivisionError"),
        (PING, "kota:api:2", "needs version 2 of the plugin API"),
        (PING, "kota:needs:absent", "needs absent"),
    ],
)
def test_a_plugin_that_fails_is_reported_and_skipped(site, source, keywords, cause):
    install_plugin(site, "bad", source, keywords=keywords)
    install_plugin(site, "good", PING)
    with StdioClient() as client:
        assert [name for name in client.tools() if name.endswith("_ping")] == ["good_ping"]
        (bad,) = (each for each in client.value("toolkit_list_bundles")["bundles"] if each["key"] == "bad")
        assert not bad["enabled"] and cause in bad["error"] and cause in client.stderr


def test_clashing_and_reserved_keys_are_refused(site):
    install_plugin(site, "twin", PING, package="first-twin")
    install_plugin(site, "twin", PING, package="second-twin")
    install_plugin(site, "workbench", PING)
    listed = bundles()
    assert "first-twin" in listed["twin"]["error"] and "second-twin" in listed["twin"]["error"]
    assert "rename its entry point" in listed["workbench"]["error"] and not imported(site)


def test_a_bundle_goes_off_and_on_with_one_that_it_needs(site):
    install_plugin(site, "store", PING)
    install_plugin(site, "notes", PING, requires=["Test_Store>=1"])
    with StdioClient() as client:
        assert "notes needs store" in client.value("toolkit_disable_bundle", bundle="store")["warnings"][0]
        assert "notes_ping" not in client.tools()
        client.value("toolkit_enable_bundle", bundle="store")
        assert client.value("notes_ping") == {"result": "pong"}


def test_a_guard_and_what_it_needs_cannot_be_disabled(site, kota_home):
    install_plugin(site, "store", PING)
    install_plugin(site, "watch", PING, keywords="kota:guard", requires=["test-store"])
    (kota_home / "context.json").write_text('{"disabled_bundles": ["watch", "store", "toolkit"]}')
    with StdioClient() as client:
        assert {"watch_ping", "store_ping", "toolkit_get_context"} <= client.tools().keys()
        assert "it is a guard" in client.error("toolkit_disable_bundle", bundle="watch")
        assert "watch needs it" in client.error("toolkit_set_context", disabled_bundles=["store"])


@pytest.mark.parametrize("source", ["import missing_module", FAILS_TO_START, None])
def test_a_guard_that_fails_or_is_missing_stops_start_up(site, kota_home, source):
    if source:
        install_plugin(site, "watch", source, keywords="kota:guard")
    else:
        (kota_home / "kota.toml").write_text('guards = ["watch"]')
    done = run_kota("stdio", check=False)
    assert done.returncode == 1 and "does not start without its guards" in done.stderr


def test_a_locked_bundle_stays_off_even_with_a_broken_context(site, kota_home):
    install_plugin(site, "alpha", PING)
    (kota_home / "kota.toml").write_text('locked_bundles = ["alpha"]')
    (kota_home / "context.json").write_text("{")
    with StdioClient() as client:
        assert "locked_bundles" in client.error("toolkit_enable_bundle", bundle="alpha", persist=True)
        client.value("toolkit_set_context", disabled_bundles=[])
        assert "alpha_ping" not in client.tools()
    assert not imported(site)


SLOW = '''
import asyncio, contextlib, sys
state = []

async def slow(call: Call, release: str):
    """Wait for a file."""
    call.progress(1)
    while not __import__("os").path.exists(release):
        await asyncio.sleep(0.01)
    return state

@contextlib.asynccontextmanager
async def opened():
    state.append("open")
    yield
    state.append("closed")
    print("slow has closed", file=sys.stderr)

@hookimpl
def kota_register(bundle):
    bundle.add_tool(slow)
    bundle.add_lifespan(opened)
'''


def test_a_call_in_flight_finishes_before_its_disabled_bundle_closes(site, tmp_path, kota_home):
    install_plugin(site, "slow", SLOW)
    with StdioClient() as client:
        arguments = {"release": str(tmp_path / "go")}
        running = client.begin("tools/call", name="slow_slow", arguments=arguments, _meta={"progressToken": 1})
        eventually(lambda: client.notifications("notifications/progress"))
        client.value("toolkit_disable_bundle", bundle="slow")
        (tmp_path / "go").touch()
        assert running.result(20)["result"]["structuredContent"] == {"result": ["open"]}
        eventually(lambda: "slow has closed" in (kota_home / "logs/resident.log").read_text())


def test_a_plugin_adds_a_command(site):
    source = """
    print("noise")
    @hookimpl
    def kota_commands():
        def run(gateway, arguments):
            print_json([arguments.who, arguments.json])
            return 3
        return [Command("hello", "Greet.", run, lambda parser: parser.add_argument("who"))]
    """
    install_plugin(site, "hello", source)
    done = run_kota("hello", "--json", "you", check=False)
    assert (done.returncode, json.loads(done.stdout)) == (3, ["you", True])
    assert "Greet." in run_kota("--help").stdout


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["call", "toolkit_get_context"], 0), (["call", "nothing"], 1), (["call", "x", "{"], 2), (["nonsense"], 2)],
)
def test_exit_codes(arguments, code):
    done = run_kota(*arguments, check=False)
    assert done.returncode == code and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "settings",
    ["", '[audit]\nrecord = "all"\narguments = true\nretention_days = 30\n[bridge]\nlinger = 3\n'],
    ids=["bare", "set up"],
)
def test_launch_imports_nothing_heavy(kota_home, settings):
    (kota_home / "kota.toml").write_text(settings)
    listing = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    done = run_kota("stdio", env={"PYTHONPROFILEIMPORTTIME": "1", "KOTA_RESIDENT": "0"}, stdin=listing)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "toolkit_list_bundles" in done.stdout and "pluggy" in modules
    assert not modules & {"mcp", "pydantic", "httpx2", "sqlalchemy", "numpy", "uvicorn"}
    assert not modules & {
        "keyring",
        "cryptography",
        "yaml12",
        "jsonschema",
        "cattrs",
        "sqlglot",
        "apprise",
        "cel_expr_python",
    }
