"""The walk-throughs, followed as a reader would, in today's manual and in each release's."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.manuals import RELEASES, Manual
from support.manuals import manual as manual
from support.packages import install_plugin
from support.processes import KOTA, Process, eventually
from support.servers import ROOT, free_port, is_listening, need


def edit(path, instruction, code):
    if found := re.search(r"line before `(.+?)` in", instruction):
        line = rf"(?m)^( *)(?={re.escape(found[1])})"
        code, count = re.subn(line, lambda at: f"{at[1]}{code}{at[1]}", path.read_text())
        assert count == 1, instruction
    elif "Add to the end of" in instruction:
        code = f"{path.read_text()}\n\n{code}"
    path.write_text(code)


@contextlib.contextmanager
def in_another_terminal(command, port):
    with Process([need(command[0]), *command[1:]]):
        eventually(lambda: is_listening(port) or Path("demo.sock").exists(), 60)
        yield


def follow(manual, folder, adapt=str, name="plugin-walkthrough.md"):
    port = free_port()
    page, output = adapt(manual.page(name)).replace("8099", str(port)), ""
    with contextlib.chdir(folder), contextlib.ExitStack() as running:
        for before, language, text in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", page, re.M | re.S):
            if language == "python":
                instruction = " ".join(before.strip().rpartition("\n\n")[2].split())
                edit(folder / re.search(r"`(\S+)`( with)?:$", instruction)[1], instruction, text)
            elif language == "console":
                running.enter_context(in_another_terminal(shlex.split(text.removeprefix("$ ")), port))
            elif language == "sh":
                done = subprocess.run(["sh", "-ec", text], input="", capture_output=True, text=True)
                assert done.returncode == 0, text + done.stdout + done.stderr
                output = done.stdout
            elif language == "text":
                assert "".join(text.split()) in "".join(output.split())
    return output


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.slow
def test_a_releases_plugin_works_in_this_environment(release, site, tmp_path, monkeypatch):
    def without_installing(page):
        page = re.sub(r"(?m)^kota plugins add .*", f"mv staged {shlex.quote(str(site))}", page)
        return page.replace("uv run pytest", "pytest")

    staged = tmp_path / "staged"
    install_plugin(staged, "rates", "", package="kota-rates", keywords="kota:needs:storage,kota:needs:outbound")
    (staged / "kota_rates.py").unlink()
    (staged / "kota_rates").symlink_to(tmp_path / "rates/kota_rates")
    monkeypatch.setenv("PATH", str(Path(KOTA).parent), prepend=os.pathsep)
    assert "2 passed" in follow(Manual(release), tmp_path, without_installing)


def install(keys, tmp_path, monkeypatch):
    uv, venv = need("uv"), tmp_path / "venv"
    packages = [ROOT, *(ROOT / "plugins" / key for key in keys), "pytest"]
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, *packages], check=True, cwd=tmp_path)
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=os.pathsep)


@pytest.mark.install
@pytest.mark.timeout(900)
def test_it_works_from_an_installation_that_lacks_what_the_plugin_needs(manual, tmp_path, monkeypatch):
    install(["authoring", "briefing", "toolkit"], tmp_path, monkeypatch)
    assert "2 passed" in follow(manual, tmp_path)


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["connector", "filter", "section"])
def test_that_of_each_other_kind_works_with_the_plugins_that_it_names(tmp_path, monkeypatch, kind):
    needed = re.search(r"You need the\splugins (.*?)(,\sand|\.)", Manual().page(name := f"write-a-{kind}.md"), re.S)
    install(re.findall(r"`(\w+)`", needed[1]), tmp_path, monkeypatch)
    assert "1 passed" in follow(Manual(), tmp_path, name=name)
