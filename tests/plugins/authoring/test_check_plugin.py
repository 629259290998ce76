import json

import pytest
from support.packages import PING, install_plugin
from support.processes import run_kota

pytestmark = pytest.mark.slow

SLOPPY = """
import time
time.sleep(0.15)
print("loading")

def silent(): ...

@hookimpl
def kota_register(bundle):
    bundle.add_tool(silent)
    for name, schema in [("bad name!", {"type": "object"}), ("sloppy_typo", {"type": "object", "required": "x"})]:
        definition = {"name": name, "description": "Does it.", "inputSchema": schema}
        bundle.add_entry(Tool(name=name, definition=definition, handler=None, source="sloppy"))
"""


def problems(key):
    done = run_kota("check-plugin", key, "--json", check=False)
    report = json.loads(done.stdout)
    assert done.returncode == int(not report["ok"])
    return "\n".join("{level} {where}: {problem}".format(**each) for each in report["plugins"][0]["problems"])


def test_a_sound_plugin_has_no_problems(site):
    install_plugin(site, "fine", PING)
    assert "fine: tools: 1" in run_kota("check-plugin", "fine").stdout and not problems("fine")


def test_names_descriptions_schemas_and_slow_imports_are_found(site):
    install_plugin(site, "sloppy", SLOPPY)
    found = problems("sloppy")
    assert "error sloppy: Its import is slow" in found and "warning sloppy: It prints" in found
    assert "error sloppy_silent: It has no description" in found and "error bad name!: Clients may refuse" in found
    assert "error sloppy_typo: Its inputSchema is invalid: required" in found


@pytest.mark.parametrize(
    ("source", "keywords", "expected"),
    [
        ("import not_installed", "", "ModuleNotFoundError"),
        (PING, "kota:api:9", "needs version 9"),
        ("def kota_register(bundle): ...", "", "has no hook"),
        ("@hookimpl\ndef kota_register(bundle): 1 / 0", "", "ZeroDivisionError"),
    ],
)
def test_a_plugin_that_does_not_run_is_explained(site, source, keywords, expected):
    install_plugin(site, "odd", source, keywords=keywords)
    assert expected in problems("odd")
