"""The tutorial, and the manual's commands and config files, run as they are printed."""

import configparser
import json
import os
import plistlib
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
from support.manuals import Manual
from support.manuals import manual as manual
from support.processes import Serving, fetch
from support.reference import DOCS, own_plugins, parser_of
from support.servers import ROOT, need, node_folder, scripted

from kota_core import JsonFile

blocks, samples = Manual().blocks, Manual().samples


@pytest.mark.slow
def test_the_tutorial_works_from_top_to_bottom(manual, tmp_path, monkeypatch):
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
    files, output = iter(re.findall(r"Replace `(.+?)` with", manual.page("tutorial.md"))), ""
    for language, text in manual.blocks("tutorial.md"):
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
    "page",
    [
        "access.md",
        "configuration.md",
        "every-day.md",
        "gating.md",
        "how-to.md",
        "search.md",
        "sign-in.md",
        "toolboxes.md",
    ],
)
def test_each_config_sample_is_valid(page, tmp_path):
    found = blocks(page, "json|toml")
    assert found
    for language, text in found:
        (tmp_path / "sample").write_text(text, "utf-8")
        document = tomllib.loads(text) if language == "toml" else JsonFile(tmp_path / "sample").read()
        for name in ["kota"] if language == "toml" else ["workbench-config", "filter-config"]:
            jsonschema.validate(document, json.loads((DOCS / f"schemas/{name}.schema.json").read_text()))
