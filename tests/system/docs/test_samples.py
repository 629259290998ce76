"""The manual's samples, run as they are printed."""

import configparser
import json
import os
import plistlib
import re
import shlex
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import jsonschema
import pytest
from support.packages import install_plugin
from support.processes import Serving, fetch, run_kota
from support.reference import DOCS, own_plugins, parser_of
from support.servers import ROOT, need, node_folder, scripted

from kota_core import JsonFile


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```({language})\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)


def samples(page, language):
    return [text for _, text in blocks(page, language)]


def module_of(source):
    module = types.ModuleType("sample")
    exec(source, vars(module))
    return module


def test_the_tutorial_works_from_top_to_bottom(tmp_path, monkeypatch):
    uv, venv, user = need("uv"), tmp_path / "venv", tmp_path / "user"
    keys = ("authoring", "clients", "doctor", "search", "stdio", "toolkit")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    packages = ["--editable", ROOT, *(ROOT / "plugins" / key for key in keys)]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, *packages], check=True)
    (user / ".cursor").mkdir(parents=True)
    (user / ".cursor/mcp.json").write_text(original := json.dumps({"mcpServers": {"mine": scripted()}}))
    (user / "node_modules").symlink_to(node_folder() / "node_modules")  # so that npx downloads nothing
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=os.pathsep)
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "APPDATA"):
        monkeypatch.delenv(name, raising=False)
    files, output = iter(re.findall(r"Replace `(.+?)` with", (DOCS / "tutorial.md").read_text("utf-8"))), ""
    for language, text in blocks("tutorial.md"):
        if language == "python":
            (user / next(files)).write_text(text)
        elif language == "text":
            assert text in output
        else:
            # Only the commands that touch clients get another home: npm and uv keep their settings in the real one.
            own_home = f'kota() {{ case $1 in setup|import|install) HOME={shlex.quote(str(user))} command kota "$@";; '
            script = f'{own_home}*) command kota "$@";; esac; }}\n{text}'
            env = {**os.environ, "PORT": "0"}
            done = subprocess.run(["sh", "-ec", script], cwd=user, env=env, input="", capture_output=True, text=True)
            assert done.returncode == 0, text + done.stdout + done.stderr
            output = done.stdout
    assert (user / ".cursor/mcp.json").read_text() == original and list(user.glob("dice/dist/*.whl"))


def test_the_sample_of_the_plugin_guide_passes_its_own_test_and_the_check(kota, tmp_path):
    source, test = samples("plugins.md", "python")[:2]
    module_of(test).test_a_one_sided_die_rolls_one(lambda key: kota(plugins={key: module_of(source)}))
    (tmp_path / "kota_dice.py").write_text(source)
    (tmp_path / "pyproject.toml").write_text(samples("plugins.md", "toml")[0])
    assert "dice: tools: 1" in run_kota("check-plugin", tmp_path).stdout


def test_the_plugin_guides_sdk_server_and_hook_work(kota):
    hosted, declared = samples("plugins.md", "python")[2:4]
    host = module_of(f"import kota_core\n{declared}")
    guest = module_of("from kota_core import hookimpl\n@hookimpl\ndef kota_greetings(): return ['hi']")
    gateway = kota(plugins={"shop": module_of(hosted), "host": host, "guest": guest})
    assert gateway.call("shop_price", items=2) == {"result": 4} and host.greetings(gateway.gateway) == ["hi"]


def test_the_sample_check_shows_in_the_doctors_report(site):
    install_plugin(site, "sample", samples("how-to.md", "python")[0])
    findings = json.loads(run_kota("doctor", "--json", env={"PORT": "0"}, check=False).stdout)["findings"]
    assert "git" in [finding["subject"] for finding in findings]


def test_the_sample_filter_ranker_and_table_work(kota):
    plugins = {page: module_of(samples(f"{page}.md", "python")[0]) for page in ("gating", "search", "storage")}
    named = {"readers": plugins["gating"], "ranker": plugins["search"], "birds": plugins["storage"]}
    gateway = kota("search", "storage", plugins=named)
    gateway.call("birds_add", name="wren")
    assert "wren" in str(gateway.call("birds_seen"))
    assert "birds_add" not in gateway.tools()
    found = gateway.call("kota_search", query="birds")
    assert found["tools"][0]["name"].startswith("birds_") and "notices" not in found


@pytest.mark.parametrize("page", ["clients.md", "console.md", "every-day.md", "how-to.md"])
def test_each_command_line_is_one_that_kota_takes(kota, page):
    parser = parser_of(kota(*own_plugins()).gateway)
    lines = [line.partition(" > ")[0] for text in samples(page, "sh") for line in text.splitlines()]
    assert lines
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        assert program == "kota" and parser.parse_args(words).command == words[0]


def test_the_service_units_start_a_gateway():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(samples("how-to.md", "ini")[0])
    program, *words = shlex.split(unit["Service"]["ExecStart"])
    agent = plistlib.loads(samples("how-to.md", "xml")[0].encode())["ProgramArguments"]
    assert Path(program).name == Path(agent[0]).name and words == agent[1:]
    with Serving(command=[Path(sys.executable).with_name(Path(program).name), *words]) as server:
        assert fetch(f"{server.url}/status")[0] == 200


@pytest.mark.parametrize(
    "page", ["configuration.md", "every-day.md", "gating.md", "how-to.md", "search.md", "sign-in.md", "toolboxes.md"]
)
def test_each_config_sample_is_valid(page, tmp_path):
    found = blocks(page, "json|toml")
    assert found
    for language, text in found:
        (tmp_path / "sample").write_text(text, "utf-8")
        document = tomllib.loads(text) if language == "toml" else JsonFile(tmp_path / "sample").read()
        for name in ["kota"] if language == "toml" else ["workbench-config", "filter-config"]:
            jsonschema.validate(document, json.loads((DOCS / f"schemas/{name}.schema.json").read_text()))
