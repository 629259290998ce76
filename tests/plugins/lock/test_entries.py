"""Which entries can be locked, and what a lock makes of them. Docker is a stand-in."""

import json
import sys

import pytest
from support.servers import scripted, write_config

from kota_core import KotaError
from kota_lock import Versions
from kota_toolbox import Toolboxes

HASH = "sha256:" + "a" * 64
NPM = {"kind": "npm", "package": "@a/b", "version": "1.0.0", "program": "b"}
NPM["packages"] = {"node_modules/@a/b": {"version": "1.0.0", "integrity": "sha512-x"}}
PYPI = {"kind": "pypi", "package": "b", "version": "1.0", "program": "b", "packages": {"b==1.0": [HASH]}}
DOCKER = """#!{python}
import json, os, pathlib, sys
words, state = sys.argv[1:], json.loads(pathlib.Path({state!r}).read_text())
if words[0] == "run":
    pathlib.Path({state!r}).with_name("ran").write_text(" ".join(words))
    os.execv(sys.executable, [sys.executable, *{server!r}])
elif words[0] == "image":
    print(json.dumps([{{"Created": state["created"], "RepoDigests": ["mcp/demo@" + state["digest"]]}}]))
elif words[0] == "buildx":
    print(json.dumps({{"manifest": {{"digest": state["digest"]}}, "image": {{"created": state["created"]}}}}))
"""


def entry(line):
    return {"command": line.split()[0], "args": line.split()[1:]}


def as_read(kota, home, line, locked):
    write_config(home, {"demo": entry(line)})
    text = locked if isinstance(locked, str) else json.dumps({"format": 1, "servers": {"demo": locked}})
    (home / "kota.lock").write_text(text)
    return kota("lock").gateway.service(Toolboxes).read_config()[0]


def test_which_entries_can_be_locked(kota, kota_home):
    can = ["npx -y @a/b@latest x", "npx --package=b@^1 b", "cmd /c npx -y b", "uvx --python 3.12 --from b[x]>=1 b"]
    can += ["uv tool run b@1.0", "docker run -i --rm -e KEY -v a:b localhost:5000/a/b:1 x"]
    cannot = ["node b.js", "npx ./b", "npx github:a/b", "npx --no-install b", "uvx --from git+https://a.example/b b"]
    cannot += ["uv run b", "docker exec -i b c", f"docker run b@{HASH}"]
    servers = {f"s{number}": entry(line) for number, line in enumerate(can + cannot)}
    write_config(kota_home, servers | {"free": entry("npx b") | {"lock": False}})
    assert kota("lock").gateway.service(Versions).unlocked() == list(servers)[: len(can)]


@pytest.mark.parametrize(
    ("line", "locked", "problem"),
    [
        ("npx -y @a/b --port 1", NPM, "1.0.0, is not installed"),
        ("npx -y @a/c", NPM, "has changed since it was locked"),
        ("npx -y @a/b@2.0.0", NPM, "has changed since it was locked"),
        ("npx -y github:a/b", NPM, "has changed since it was locked"),
        ("npx -y @a/b", NPM | {"packages": {"node_modules/@a/b": {"version": "1.0.0"}}}, "has no hash"),
        ("npx -y @a/b", NPM | {"version": "2.0.0"}, "lack that version"),
        ("npx -y @a/b", NPM | {"program": "../../sh"}, "damaged"),
        ("uvx b", PYPI | {"packages": {"b==1.0": [HASH], "--index-url x": [HASH]}}, "has no hash"),
        ("uvx b", "<<<<<<< ours\n=======\n>>>>>>> theirs", "merge conflict"),
        ("uvx b", '{"format": 2, "servers": {}}', "newer release"),
    ],
)
def test_a_locked_server_never_falls_back_on_its_runner(kota, kota_home, line, locked, problem):
    assert problem in as_read(kota, kota_home, line, locked).error


def test_a_broken_lock_spares_the_servers_that_have_no_runner(kota, kota_home):
    assert as_read(kota, kota_home, "node b.js", "{").error is None


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")
def test_an_image_runs_by_its_digest(kota, kota_home, tmp_path):
    def publish(letter, created):
        state.write_text(json.dumps({"digest": "sha256:" + letter * 64, "created": created}))

    state, docker = tmp_path / "state", tmp_path / "docker"
    docker.write_text(DOCKER.format(python=sys.executable, state=str(state), server=scripted()["args"]))
    docker.chmod(0o755)
    write_config(kota_home, {"demo": entry(f"{docker} run -i --pull always -e KEY mcp/demo --flag")})
    running = kota("lock", "stdio")
    versions = running.gateway.service(Versions)
    publish("a", "2020-01-01T00:00:00.123456789Z")
    assert running.run(versions.lock(vouched=True))[0]["version"] == "latest@" + "a" * 12
    assert (tmp_path / "ran").read_text() == f"run -i -e KEY --pull=never mcp/demo@{HASH} --flag"
    with pytest.raises(KotaError, match="no other version"):
        running.run(versions.rollback("demo", vouched=True))

    publish("b", "2999-01-01T00:00:00Z")
    assert running.run(versions.outdated())[0]["held_back"] == "latest@" + "b" * 12
    assert not running.run(versions.preview("demo")).is_new
    publish("b", "2021-01-01T00:00:00Z")
    running.run(versions.switch(running.run(versions.preview("demo")), vouched=True))
    running.call("demo__echo")
    assert "b" * 64 in (tmp_path / "ran").read_text()
    assert running.run(versions.rollback("demo", vouched=True))["version"] == "latest@" + "a" * 12
