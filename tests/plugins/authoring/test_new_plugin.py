import json
import shlex
import subprocess
import sys
import tomllib
import zipfile

import pytest
from support.processes import run_kota
from support.servers import ROOT, need

SHOWN = {
    "bundle": "Hello, Ada!",
    "connector": "hi",
    "filter": "hidden by my_filter",
    "guard": "no force",
    "section": "free_megabytes",
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """A user's own installation of KOTA, with pytest."""
    folder = tmp_path_factory.mktemp("venv")
    plugins = [ROOT / "plugins" / key for key in ("authoring", "briefing", "toolbox", "toolkit")]
    run(need("uv"), "venv", "--python", sys.executable, folder)
    run("uv", "pip", "install", "--python", folder, "--editable", ROOT, *plugins, "pytest", cwd=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", SHOWN)
def test_scaffold_install_and_call_take_three_commands(kind, venv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kota, name = venv / "bin/kota", f"my-{kind}"
    install, call = json.loads(run(kota, "new-plugin", name, "--kind", kind, "--json"))["next"]
    assert json.loads(run(kota, "check-plugin", name, "--json"))["plugins"][0]["problems"] == []
    run(kota, *shlex.split(install)[1:])
    assert SHOWN[kind] in run(kota, *shlex.split(call)[1:])

    assert " passed" in run(venv / "bin/pytest", cwd=name)
    run("uv", "build", "--wheel", name)
    with zipfile.ZipFile(next(tmp_path.glob("*/dist/*.whl"))) as wheel:
        assert f"kota_my_{kind}/py.typed" in wheel.namelist()
        assert b"Requires-Dist" not in wheel.read(f"kota_my_{kind}-0.1.0.dist-info/METADATA")


@pytest.mark.slow
def test_every_kind_passes_strict_mypy(tmp_path):
    for kind in SHOWN:
        run_kota("new-plugin", f"my_{kind}", "--kind", kind, "--folder", tmp_path / kind)
    run(sys.executable, "-m", "mypy", "--strict", *tmp_path.glob("*/kota_*"), cwd=ROOT)


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["bundle", "connector"])
def test_a_scaffold_makes_its_own_environment_from_the_pins(kind, tmp_path):
    run_kota("new-plugin", "mine", "--kind", kind, "--needs", "storage,outbound", "--folder", tmp_path / "mine")
    assert f'"kota-core @ {ROOT.as_uri()}"' in (tmp_path / "mine/pyproject.toml").read_text()
    for tool in ("pytest", "mypy"):
        run(need("uv"), "run", tool, cwd=tmp_path / "mine")


@pytest.mark.parametrize("name", ["Bad Name", "../up", "core", "toolbox", "full"])
def test_a_bad_name_writes_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "full/mine").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    assert run_kota("new-plugin", name, check=False).returncode == 1
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
@pytest.mark.parametrize("source", ["clone", "wheels"])
def test_needs_become_keywords_and_pins_that_leave_nothing_to_an_index(source, tmp_path):
    for name in ("core", "storage", "outbound", "dates") if source == "wheels" else ():
        run(need("uv"), "build", "--wheel", "--project", ROOT, "--package", f"kota-{name}", "--out-dir", tmp_path)
    flags = ["--source", tmp_path if source == "wheels" else ROOT, "--folder", tmp_path / "mine"]
    run_kota("new-plugin", "mine", "--needs", "storage, Kota-Outbound,", "--needs", "storage", *flags)
    document = tomllib.loads((tmp_path / "mine/pyproject.toml").read_text())
    assert document["project"]["keywords"][1:] == ["kota:kind:bundle", "kota:needs:storage", "kota:needs:outbound"]
    pinned = [line.partition(" @ file:")[0] for line in document["dependency-groups"]["dev"] if "kota" in line]
    assert pinned == ["kota-core", "kota-storage", "kota-outbound", "kota-dates"]
    assert document["project"]["dependencies"] == []


def test_an_unknown_need_writes_nothing(tmp_path):
    done = run_kota("new-plugin", "mine", "--needs", "storag", "--folder", tmp_path / "mine", check=False)
    assert done.returncode == 1 and "Did you mean storage" in done.stderr and not (tmp_path / "mine").exists()
