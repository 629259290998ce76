"""Release 0.2.0 upgrades itself to this tree, in which some of its plugins have become part of others."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
from plugins.packages.test_plugins_command import index_requests as index_requests
from plugins.packages.test_plugins_command import plan, run
from plugins.packages.test_upgrade import commit, copy_tree
from support.releases import extract_release
from support.servers import ROOT, need, scripted, write_config

from kota_packages._folded import SUCCESSORS

FEW = ["packages", "security", "stdio", "toolbox"]
ALL_FOLDED = [*FEW, "auth", "completion", "http", "search", "sse", "status_page"]
NAMES = "from importlib import metadata; print(*(each.name for each in metadata.distributions()))"


def test_each_folded_package_leads_to_the_plugin_that_replaces_it():
    projects = [tomllib.loads(path.read_text())["project"] for path in ROOT.glob("plugins/*/pyproject.toml")]
    empty = {each["name"]: each["dependencies"] for each in projects if "entry-points" not in each}
    replaced = {
        word.replace("kota:replaces:", "kota-").replace("_", "-"): each["name"]
        for each in projects
        for word in each.get("keywords", ())
        if word.startswith("kota:replaces:")
    }
    assert replaced == SUCCESSORS
    assert empty == {old: [new] for old, new in SUCCESSORS.items()}


def test_adding_a_folded_plugin_adds_its_successor_and_asks_no_index():
    git = "git+https://git.example.com/kota.git@v1"
    shown = plan("status_page", "--source", git)
    assert shown["command"][-1] == f"kota-console @ {git}#subdirectory=plugins/console"
    assert f"kota-security @ {git}#subdirectory=plugins/security" in shown["constraints"]


def install(way, clone, folder, monkeypatch):
    """Returns the environment's programs."""
    uv, venv, url = need("uv"), folder / "venv", f"git+file://localhost{clone}"
    if way == "uv tool with an extra":
        run(uv, "tool", "install", "--python", sys.executable, f"{clone}[gateway]")
    elif way == "uv tool from git":
        plugin = f"kota-packages @ {url}#subdirectory=plugins/packages"
        run(uv, "tool", "install", "--python", sys.executable, f"kota-core @ {url}", "--with", plugin)
        run(folder / "bin/kota", "plugins", "add", *FEW)
    elif way == "pip":
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin/pip", "install", clone, *(clone / "plugins" / key for key in ALL_FOLDED))
        monkeypatch.setenv("PATH", "/usr/bin:/bin")
    else:
        run(uv, "venv", "--python", sys.executable, venv)
        packages = [clone, *(clone / "plugins" / key for key in FEW)]
        run(uv, "pip", "install", "--python", venv, *(f"--editable={each}" for each in packages))
    return (folder / "tools/kota-core" if way.startswith("uv tool") else venv) / "bin"


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.parametrize("way", ["uv tool with an extra", "uv tool from git", "pip", "editable"])
def test_the_upgrade_brings_successors_and_keeps_the_blocklist(way, kota_home, tmp_path, monkeypatch, index_requests):
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path)
    extract_release("0.2.0", clone := tmp_path / "clone")
    run("git", "init", "-qb", "main", clone)
    commit(clone)
    programs = install(way, clone, tmp_path, monkeypatch)
    write_config(kota_home, {"up": scripted()})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["up__echo"]}')

    def runs(tool):
        return subprocess.run([programs / "kota", "call", tool], capture_output=True).returncode == 0

    def upgrade():
        run(programs / "kota", "upgrade")
        keys = {row["key"]: row["state"] for row in json.loads(run(programs / "kota", "plugins", "--json"))["plugins"]}
        assert keys["policy"] == keys["toolkit"] == "enabled"
        assert not keys.keys() & {"completion", "security", "sse", "status_page"}
        assert (runs("up__facts"), runs("up__echo")) == (True, False)
        return keys.keys()

    assert (runs("up__facts"), runs("up__echo")) == (True, False)
    run("git", "-C", clone, "rm", "-rq", ".")
    copy_tree(clone)
    commit(clone)
    assert not runs("up__echo")  # an editable install now runs the new code, with the old list of plugins

    keys = upgrade()
    assert way != "pip" or {"console", "http"} <= keys
    assert upgrade() == keys  # this one is today's, and removes the empty packages
    assert not SUCCESSORS.keys() & run(programs / "python", "-c", NAMES).split()
    assert [path for path in index_requests if "kota" in path] == []

    # As after an upgrade that broke off.
    shutil.rmtree(next(programs.parent.glob("lib/*/site-packages/kota_policy-*.dist-info")))
    assert not runs("up__echo")
