"""`kota setup` offers to share servers among sessions."""

import json
import os
import shlex
import subprocess

import pytest
from support.client_files import give, imported, kota, launch, load
from support.processes import KOTA, run_kota
from support.servers import scripted

pytestmark = pytest.mark.slow


def ways(home):
    return {name: entry.get("instances") for name, entry in imported(home).items()}


def after_script(script):
    """A server that a shell script starts."""
    entry = scripted()
    return f"{script}\nexec {shlex.join([entry['command'], *entry['args']])}"


def test_yes_shares_nothing_and_a_later_flag_does_until_the_undo(user, kota_home):
    original = (path := give(user, "cursor", {"demo": scripted(), "own": scripted(label="own")})).read_bytes()
    assert "kota setup --share NAME" in run_kota("setup", "--yes").stdout
    assert [row["tools"] for row in kota("list")["servers"]] == [12, 12]
    assert "demo: one for each folder" in run_kota("setup", "--share", "demo", "--dry-run").stdout
    assert "Did you mean demo?" in run_kota("setup", "--yes", "--share", "dmeo", check=False).stderr
    assert "per-folder" in run_kota("setup", "--yes", "--share", "demo=two", check=False).stderr
    assert ways(kota_home) == {"demo": None, "own": None}

    run_kota("setup", "--yes", "--share", "demo=one")
    for name, processes in (("demo", 1), ("own", 2)):
        with launch(entry := load(path)["mcpServers"][name]) as first, launch(entry) as second:
            assert len({each.value("facts")["pids"][0] for each in (first, second)}) == processes
    run_kota("setup", "--yes", "--share", "demo=per-session")
    assert ways(kota_home) == {"demo": "per-session", "own": None}
    run_kota("setup", "--undo")
    assert path.read_bytes() == original
    assert not list(kota_home.glob("*workbench-config.json")) + list(kota_home.glob(".kota-trial-*"))


@pytest.mark.parametrize(("answer", "way"), [("", None), ("dmeo\ndemo", "per-folder"), ("all=one", "one")])
def test_a_terminal_is_asked_once_and_told_what_sharing_means(user, kota_home, answer, way):
    give(user, "cursor", {"demo": scripted()})
    ends = os.openpty()
    with open(ends[0], "wb", 0) as keyboard, open(ends[1], "rb") as stdin:
        keyboard.write(f"y\n{answer}\n".encode())
        command = [KOTA, "setup", "--bundles", "memory", "--keep-arguments"]
        done = subprocess.run(command, stdin=stdin, capture_output=True, check=True, text=True)
    assert "Share which of demo?" in done.stderr
    assert "whatever it remembers" in done.stdout
    assert ways(kota_home) == {"demo": way}


def test_a_server_that_would_be_worse_off_stays_unshared_with_the_reason(user, kota_home):
    (user / "start.sh").write_text(after_script('[ "$LICENCE" ] || { echo no licence >&2; exit 3; }'))
    servers = {
        "here": scripted() | {"args": [*scripted()["args"], "."]},
        "reads": {"command": "sh", "args": ["-c", after_script(": $LICENCE")]},
        "hides": {"command": "sh", "args": [str(user / "start.sh")]},
        "shop": scripted(label="shop"),
    }
    give(user, "claude-code", servers)
    env, flags = {"LICENCE": "1", "SHOP_REGION": "eu"}, ("setup", "--yes", "--json", "--share")
    report = kota("setup", "--yes", "--share", "all=one", env=env)
    notes = {row["server"]: row["notes"][0] for row in report["sharing"]}
    expected = {"here": "here=per-folder", "reads": "lose LICENCE", "hides": "no licence", "shop": "SHOP_REGION"}
    for name, words in expected.items():
        assert words in notes[name]
    assert ways(kota_home) == {"here": None, "reads": None, "hides": None, "shop": "one"}
    assert {row["state"] for row in kota("list")["servers"]} == {"stopped"}

    named = run_kota(*flags, "here", "--share", "reads", env=env, check=False)
    assert (named.returncode, len(json.loads(named.stdout)["errors"])) == (1, 1)
    assert ways(kota_home)["here"] == "per-folder"
