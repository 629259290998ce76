"""`kota upgrade`, really run on a small copy of the repository that then gets a new release."""

import json
import shutil
import sys

import pytest
from plugins.packages.test_plugins_command import BASICS, STRANGER, run
from plugins.packages.test_plugins_command import index_requests as index_requests
from support.packages import PING
from support.processes import run_kota
from support.servers import ROOT, need

FRESH = """
project = { name = "kota-fresh", version = "1" }
build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }
"""
WAYS = [
    ("uv tool", "clone"),
    ("uv tool", "git"),
    ("uv", "wheels"),
    ("uv", "editable"),
    ("pip", "git"),
    ("pip", "editable"),
    ("pipx uv", "git"),
    ("pipx pip", "clone"),
]


def commit(folder):
    run("git", "-C", folder, "add", "-A")
    run("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Change")


def copy_tree(clone):
    for name in ("kota_core", "plugins"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def write_stranger(folder, version):
    folder.mkdir(exist_ok=True)
    project = STRANGER.replace('"kota-core", "kota-security"', "").replace('"kota:needs:dates"', "")
    (folder / "pyproject.toml").write_text(project.replace('"1"', f'"{version}"'))
    (folder / "someones_bundle.py").write_text(f"from kota_core import hookimpl\n{PING.replace('pong', version)}")


def release(clone, *, new_version):
    """The core and a plugin change, and that plugin comes to depend on one that did not exist."""
    for module in ("kota_core", "plugins/toolkit/kota_toolkit"):
        (clone / module / "renewed.py").touch()
    (clone / "plugins/fresh/kota_fresh").mkdir(parents=True)
    (clone / "plugins/fresh/kota_fresh/__init__.py").touch()
    (clone / "plugins/fresh/pyproject.toml").write_text(FRESH)
    edit(clone / "plugins/toolkit/pyproject.toml", "dependencies = [", 'dependencies = ["kota-fresh", ')
    edit(clone / "plugins/toolkit/pyproject.toml", "sources]", "sources]\nkota-fresh = { workspace = true }")
    if new_version:
        for project in ("pyproject.toml", "plugins/toolkit/pyproject.toml"):
            edit(clone / project, '\nversion = "', '\nversion = "10')
    commit(clone)


def build(clone, *names):
    for name in names:
        run("uv", "build", "--wheel", "--project", clone, "--package", f"kota-{name}", "--out-dir", "dist")


def install(tool, sources, folder, monkeypatch):
    """Returns the environment's folder."""
    uv, venv = need("uv"), folder / "venv"
    if tool == "uv tool":
        run(uv, "tool", "install", "--python", sys.executable, sources[0], "--with", sources[1])
        return folder / "UV_TOOL_DIR/kota-core"
    if tool == "uv":
        run(uv, "venv", "--python", sys.executable, venv)
        run(uv, "pip", "install", "--python", venv, *sources)
        return venv
    if tool == "pip":
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin/pip", "install", *sources)
        monkeypatch.setenv("PATH", "/usr/bin:/bin")
        return venv
    run(uv, "venv", "--python", sys.executable, venv)
    run(uv, "pip", "install", "--python", venv, "pipx")
    monkeypatch.setenv("PIPX_DEFAULT_BACKEND", tool.split()[1])
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=":")
    if tool == "pipx pip":
        monkeypatch.setenv("PATH", f"{venv / 'bin'}:/usr/bin:/bin")
    run("pipx", "install", sources[0])
    run("pipx", "runpip", "kota-core", "install", "--no-deps", *sources[1:], "packaging")
    return folder / "PIPX_HOME/venvs/kota-core"


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("tool", "source"), WAYS)
def test_the_core_and_every_plugin_are_renewed(tool, source, tmp_path, monkeypatch, index_requests):
    for name in ("UV_TOOL_DIR", "UV_TOOL_BIN_DIR", "PIPX_HOME", "PIPX_BIN_DIR", "PIPX_MAN_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.chdir(tmp_path)
    clone, outside = tmp_path / "clone", tmp_path / "outside"
    copy_tree(clone)
    write_stranger(outside, "1")
    for folder in (clone, outside):
        run("git", "init", "-qb", "main", folder)
        commit(folder)
    run("git", "-C", clone, "branch", "stable")
    run("git", "-C", clone, "checkout", "-q", "stable")
    # An older pip takes no URL without a host.
    url, sources, stranger = f"git+file://localhost{clone}@stable", [clone], outside
    sources += [clone / "plugins" / key for key in BASICS]
    if source == "git":
        sources = [f"kota-core @ {url}", *(f"kota-{key} @ {url}#subdirectory=plugins/{key}" for key in BASICS)]
        stranger = None
    elif source == "editable":
        sources = [f"--editable={each}" for each in sources]
    elif source == "wheels":
        build(clone, "core", "packages", "toolkit")
        sources = list(tmp_path.glob("dist/kota_*"))
        (shelf := tmp_path / "shelf").mkdir()
        monkeypatch.setenv("UV_FIND_LINKS", str(shelf))
        run("uv", "build", "--wheel", outside, "--out-dir", shelf)
        stranger = "someones-bundle"
    programs = install(tool, sources, tmp_path, monkeypatch) / "bin"
    kota = programs / "kota"
    run(kota, "plugins", "add", stranger or f"git+file://localhost{outside}")

    release(clone, new_version=source in ("wheels", "editable"))
    write_stranger(outside, "2")
    commit(outside)
    if source == "git":
        run("git", "-C", clone, "checkout", "-q", "main")  # the default branch is not the one that was named
    elif source == "wheels":
        build(clone, "core", "toolkit", "fresh")
        run("uv", "build", "--wheel", outside, "--out-dir", shelf)
    report = json.loads(run(kota, "upgrade", "--json"))

    assert [row["package"] for row in report["packages"]] == [
        "kota-core",
        "kota-packages",
        "kota-toolkit",
        "someones-bundle",
    ]
    code = "import kota_core.renewed as core, kota_toolkit.renewed, kota_fresh; print(core.__file__)"
    assert run(programs / "python", "-c", code).startswith(str(clone)) == (source == "editable")
    assert json.loads(run(kota, "call", "outside_ping")) == {"result": "2"} and report["notes"] == []
    assert [path for path in index_requests if "kota" in path] == []
    if source == "git":
        run("git", "-C", clone, "checkout", "-q", "stable")
        (clone / "later").touch()
        commit(clone)
        assert run("git", "-C", clone, "rev-parse", "HEAD").strip() in run(kota, "upgrade", "--dry-run")


def test_a_source_that_cannot_be_read_changes_nothing(tmp_path):
    done = run_kota("upgrade", "--source", f"git+{tmp_path.as_uri()}/none", "--dry-run", check=False)
    assert done.returncode == 1 and "nothing was changed" in done.stderr
