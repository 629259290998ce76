"""The committed tree, installed outside the checkout. `nox -s install` runs these; they take minutes."""

import json
import subprocess
import sys
import tomllib

import pytest
from support.packages import PING
from support.plugin_lists import plugin_folders
from support.processes import Serving, StdioClient
from support.servers import ROOT, need, node_server, write_config

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

PLUGINS = [folder.name for folder in plugin_folders()]
IMPORT_EVERY_MODULE = """
import pkgutil, sys
for module in pkgutil.walk_packages(__import__(sys.argv[1]).__path__, sys.argv[1] + "."):
    if module.name != "kota_stdio._job":  # only for Windows
        __import__(module.name)
"""
OUTSIDE_PROJECT = """
[project]
name = "someones-bundle"
version = "1"
[project.entry-points.kota]
outside = "someones_bundle"
"""


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def wheels_for(key, dist):
    """A plugin's wheel, and those of ours that it declares: pip must be given each."""
    folder = ROOT if key == "core" else ROOT / "plugins" / key
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    ours = [
        name.removeprefix("kota-").replace("-", "_") for name in project["dependencies"] if name.startswith("kota-")
    ]
    return {*dist.glob(f"kota_{key}-*.whl"), *(wheel for other in ours for wheel in wheels_for(other, dist))}


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(need("uv"), "build", "--quiet", "--all-packages", "--wheel", "--out-dir", folder, "--project", ROOT)
    return folder


def check_the_main_job(kota, home, tmp_path):
    servers = {"all": node_server("everything"), "files": node_server("filesystem", tmp_path)}
    for mode in ("dynamic", "proxy"):
        write_config(home, toolMode=mode, toolboxes={"dev": {"mcpServers": servers}})
        with StdioClient(command=[kota, "stdio"]) as stdio, Serving(command=[kota, "serve"]) as server:
            for client in (stdio, server.client()):
                assert client.value("workbench_open_toolbox", toolbox_name="dev")["servers_connected"] == 2
                assert ("dev__all__echo" in client.tools()) == (mode == "dynamic")
                assert client.call("dev__all__echo", message="hi")["content"][0]["text"] == "Echo: hi"


def test_pip_installs_the_core_alone_then_plugins_then_a_strangers_bundle(dist, kota_home, tmp_path):
    run(sys.executable, "-m", "venv", venv := tmp_path / "venv")
    kota, install = venv / "bin/kota", [venv / "bin/pip", "install", "--quiet"]
    run(*install, *wheels_for("core", dist))
    with StdioClient(command=[kota, "stdio"]) as stdio, Serving(command=[kota, "serve"]) as server:
        assert stdio.tools() == server.client().tools() == {}

    run(*install, *{wheel for key in ("toolkit", "toolbox", "stdio") for wheel in wheels_for(key, dist)})
    check_the_main_job(kota, kota_home, tmp_path)

    (project := tmp_path / "project").mkdir()
    (project / "pyproject.toml").write_text(OUTSIDE_PROJECT)
    mark = tmp_path / "imported"
    (project / "someones_bundle.py").write_text(f"open({str(mark)!r}, 'w')\nfrom kota_core import hookimpl\n{PING}")
    run(*install, project)
    assert json.loads(run(kota, "call", "outside_ping")) == {"result": "pong"}
    mark.unlink()
    run(kota, "bundles", "disable", "outside")
    assert "outside_ping" not in run(kota, "tools") and not mark.exists()


def test_uv_installs_from_a_git_url(kota_home, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    run(need("uv"), "tool", "install", "--quiet", f"kota-core[standard] @ git+{ROOT.as_uri()}@{commit}")
    check_the_main_job(tmp_path / "bin/kota", kota_home, tmp_path)


def test_the_readmes_first_commands_put_kota_under_a_client(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    run(need("uv"), "tool", "install", "--quiet", "--reinstall", f"{ROOT}[gateway]")  # or uv takes old builds
    (config := tmp_path / ".cursor/mcp.json").parent.mkdir()
    config.write_text(json.dumps({"mcpServers": {"demo": node_server("everything")}}))
    setup = ["env", f"HOME={tmp_path}", tmp_path / "bin/kota", "setup", "--yes", "--json", "--client", "cursor"]
    assert json.loads(run(*setup))["bundles"] == []
    run(tmp_path / "bin/kota", "plugins", "add", "memory", "reminders")
    run(*setup, "--bundles", "memory,reminders")
    entries = json.loads(config.read_text())["mcpServers"]
    demo, kota = (StdioClient(command=[entries[name]["command"], *entries[name]["args"]]) for name in ("demo", "kota"))
    with demo, kota:
        assert "echo" in demo.tools() and {name.partition("_")[0] for name in kota.tools()} == {"memory", "reminders"}


@pytest.mark.parametrize("key", PLUGINS)
def test_each_plugin_runs_with_only_what_it_declares(dist, monkeypatch, key):
    # Each new environment has the same path, so that a library is compiled only once.
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(dist.parent / "bytecode"))
    run(need("uv"), "venv", "--quiet", "--clear", "--python", sys.executable, venv := dist.parent / "one-plugin")
    run(need("uv"), "pip", "install", "--quiet", "--python", venv, *wheels_for(key, dist))
    bundles = json.loads(run(venv / "bin/kota", "bundles", "list", "--json"))["bundles"]
    assert key in [bundle["key"] for bundle in bundles] and all(bundle["enabled"] for bundle in bundles)
    # Heavy libraries load on first use, so only importing every module shows that each is declared.
    run(venv / "bin/python", "-c", IMPORT_EVERY_MODULE, f"kota_{key}")
    with StdioClient(command=[venv / "bin/kota", "stdio"]) as stdio:
        stdio.tools()
