"""docs/plugin-walkthrough.md, followed as a reader would, from an installation that lacks what the plugin needs."""

import contextlib
import os
import re
import shlex
import subprocess
import sys

import pytest
from support.servers import ROOT, Listening, free_port, need


def edit(path, instruction, code):
    if found := re.search(r"line before `(.+?)` in", instruction):
        line = rf"(?m)^( *)(?={re.escape(found[1])})"
        code, count = re.subn(line, lambda at: f"{at[1]}{code}{at[1]}", path.read_text())
        assert count == 1, instruction
    elif "Add to the end of" in instruction:
        code = f"{path.read_text()}\n\n{code}"
    path.write_text(code)


@pytest.mark.install
@pytest.mark.timeout(900)
def test_the_walkthrough_works_from_top_to_bottom(tmp_path, monkeypatch):
    uv, venv, port = need("uv"), tmp_path / "venv", free_port()
    packages = [ROOT, *(ROOT / "plugins" / key for key in ("authoring", "briefing"))]
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, *packages], check=True, cwd=tmp_path)
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    page, output = (ROOT / "docs/plugin-walkthrough.md").read_text("utf-8").replace("8099", str(port)), ""
    with contextlib.ExitStack() as running:
        for before, language, text in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", page, re.M | re.S):
            if language == "python":
                instruction = " ".join(before.strip().rpartition("\n\n")[2].split())
                edit(tmp_path / re.search(r"`(\S+)`:$", instruction)[1], instruction, text)
            elif language == "console":
                running.enter_context(Listening(shlex.split(text.removeprefix("$ ")), port))
            elif language == "sh":
                done = subprocess.run(["sh", "-ec", text], input="", capture_output=True, text=True)
                assert done.returncode == 0, text + done.stdout + done.stderr
                output = done.stdout
            elif language == "text":
                assert "".join(text.split()) in "".join(output.split())
    assert "2 passed" in output
