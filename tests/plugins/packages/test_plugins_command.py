import json
import shutil
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.packages import PING, install_plugin
from support.processes import run_kota
from support.servers import ROOT, need

WAYS = ["uv", "uv from wheels", "pip", "pip editable", "pipx uv", "pipx pip", "uv tool", "uv tool from git"]
BASICS = ("packages", "toolkit")
STRANGER = """
[project]
name = "someones-bundle"
version = "1"
dependencies = ["kota-core", "kota-security"]
keywords = ["kota:needs:dates"]
[project.entry-points.kota]
outside = "someones_bundle"
"""


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def index_requests(monkeypatch):
    """What the installers ask of a further index, which has no package."""
    asked = []

    class EmptyIndex(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyIndex) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/simple")
        yield asked
        server.shutdown()


def plan(*words):
    return json.loads(run_kota("plugins", "add", *words, "--dry-run", "--json").stdout)


def test_list_gives_each_plugins_state(site):
    install_plugin(site, "fine", PING)
    install_plugin(site, "broken", "raise RuntimeError")
    install_plugin(site, "off", PING)
    run_kota("bundles", "disable", "off")
    states = {row["key"]: row["state"] for row in json.loads(run_kota("plugins", "--json").stdout)["plugins"]}
    assert [states[key] for key in ("fine", "broken", "off")] == ["enabled", "failed", "disabled"]
    assert "test-fine" in run_kota("plugins", "list").stdout


def test_our_packages_are_pinned_to_each_kind_of_source(tmp_path):
    git = "git+https://git.example.com/kota.git@v1"
    shown = plan("large_results", "kota-storage[postgres]", "other>=2", "--source", git)
    pin = f"kota-large-results @ {git}#subdirectory=plugins/large_results"
    assert {pin, f"kota-core @ {git}"} <= set(shown["constraints"])
    assert all(" @ git+" in line for line in shown["constraints"])
    storage = f"kota-storage[postgres] @ {git}#subdirectory=plugins/storage"
    assert shown["command"][-3:] == [pin, storage, "other>=2"]

    (wheel := tmp_path / "kota_core-9-py3-none-any.whl").touch()
    pins = plan("other", "--source", tmp_path)["constraints"]
    assert f"kota-core @ {wheel.as_uri()}" in pins and all(tmp_path.as_uri() in line for line in pins)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["add", "./nowhere"], "is no plugin's key"),
        (["add", "other", "--source", "nowhere"], "does not hold KOTA's packages"),
        (["remove", "toolkit"], "required"),
        (["remove", "toolbox"], "is needed by"),
        (["remove", "memry"], "Did you mean memory"),
        (["add"], "use `kota plugins list`"),
    ],
)
def test_a_wrong_request_is_refused_with_advice(words, advice):
    done = run_kota("plugins", *words, "--dry-run", check=False)
    assert done.returncode and advice in done.stderr


@pytest.mark.install
@pytest.mark.timeout(900)
@pytest.mark.parametrize("way", WAYS)
def test_add_and_remove_in_each_kind_of_environment(way, tmp_path, monkeypatch, index_requests):
    uv, venv, (plugin, toolkit) = need("uv"), tmp_path / "venv", (ROOT / "plugins" / key for key in BASICS)
    kota = venv / "bin/kota"
    for name in ("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR"):
        monkeypatch.setenv(name, str(kota.parent))
    for name in ("UV_TOOL_DIR", "PIPX_HOME", "PIPX_MAN_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.chdir(tmp_path)
    if way == "uv tool":
        run(uv, "tool", "install", "--python", sys.executable, ROOT, "--with", plugin)
    elif way == "uv tool from git":
        url = f"git+{ROOT.as_uri()}@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}"
        run(
            uv,
            "tool",
            "install",
            f"kota-core @ {url}",
            "--with",
            f"kota-packages @ {url}#subdirectory=plugins/packages",
        )
    elif way.startswith("pipx"):
        monkeypatch.setenv("PIPX_DEFAULT_BACKEND", way.split()[1])
        run(uv, "venv", "--python", sys.executable, tools := tmp_path / "pipx")
        run(uv, "pip", "install", "--python", tools, "pipx")
        monkeypatch.setenv("PATH", str(tools / "bin"), prepend=":")
        if way == "pipx pip":
            monkeypatch.setenv("PATH", f"{tools / 'bin'}:/usr/bin:/bin")
        run("pipx", "install", ROOT)
        run("pipx", "runpip", "kota-core", "install", "--no-deps", plugin, toolkit, "packaging")
    elif way.startswith("pip"):
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin/pip", "install", *["--editable"] * ("editable" in way), ROOT, plugin, toolkit)
        monkeypatch.setenv("PATH", "/usr/bin:/bin")
        if shutil.which("uv"):
            pytest.skip("uv is installed for the whole system, and would be used in place of pip")
    else:
        sources = [ROOT, plugin, toolkit]
        if way == "uv from wheels":
            for name in ("core", "dates", "packages", "policy", "security", "stdio", "toolkit"):
                run(uv, "build", "--wheel", "--project", ROOT, "--package", f"kota-{name}", "--out-dir", "dist")
            sources = [wheel for key in ("core", *BASICS) for wheel in tmp_path.glob(f"dist/kota_{key}-*")]
        run(uv, "venv", "--python", sys.executable, venv)
        run(uv, "pip", "install", "--python", venv, *sources)

    assert any("attrs" in path for path in index_requests)
    (project := tmp_path / "project").mkdir()
    (project / "pyproject.toml").write_text(STRANGER)
    (project / "someones_bundle.py").write_text(f"from kota_core import hookimpl\n{PING}")
    assert json.loads(run(kota, "plugins", "add", "./project", "--json"))["added"] == ["dates", "outside", "policy"]
    assert json.loads(run(kota, "plugins", "add", "stdio", "--json")) == {"added": ["stdio"], "removed": []}
    if way == "uv tool":
        run(uv, "tool", "upgrade", "kota-core")
    assert json.loads(run(kota, "call", "outside_ping")) == {"result": "pong"}
    assert "outside" in json.loads(run(kota, "plugins", "remove", "outside", "--json"))["removed"]
    assert "toolkit_list_bundles" in run(kota, "tools")
    assert [path for path in index_requests if "kota" in path] == []


@pytest.mark.install
@pytest.mark.timeout(900)
def test_a_uv_tool_keeps_its_indexes_and_other_choices(tmp_path, monkeypatch):
    uv, kota = need("uv"), tmp_path / "bin/kota"
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(kota.parent))
    monkeypatch.chdir(tmp_path)
    (project := tmp_path / "project").mkdir()
    (project / "pyproject.toml").write_text(STRANGER.replace('"kota-core", "kota-security"', ""))
    (project / "someones_bundle.py").write_text(f"from kota_core import hookimpl\n{PING}")
    run(uv, "build", "--wheel", project, "--out-dir", shelf := tmp_path / "index/someones-bundle")
    (shelf / "index.html").write_text("".join(f'<a href="{w.name}">{w.name}</a>' for w in shelf.glob("*.whl")))
    (tmp_path / "limits.txt").write_text("attrs<999 ; python_version > '3'")
    flags = ["--index", f"team={shelf.parent.as_uri()}", "--find-links", project, "--prerelease", "disallow"]
    flags += ["-C", "a=b", "--config-settings-package", "x:c=d", "--no-build-package", "x", "--link-mode", "copy"]
    flags += ["--no-build-isolation-package", "y", "--exclude-newer-package", "x=2030-01-01T00:00:00Z"]
    flags += ["--constraints", "limits.txt", "--overrides", "limits.txt", "--build-constraints", "limits.txt"]
    run(uv, "tool", "install", ROOT, "--with", ROOT / "plugins/packages", "--with", "someones-bundle", *flags)

    def receipt():
        return tomllib.loads((tmp_path / "tools/kota-core/uv-receipt.toml").read_text())["tool"]

    before = receipt()
    for words in (["add", "policy"], ["remove", "policy"]):
        run(kota, "plugins", *words)
        after = receipt()
        assert after["options"] == before["options"] | {"compile-bytecode": True, "no-sources": True}
        assert [each for each in after["constraints"] if "kota" not in each["name"]] == before["constraints"]
        assert all(after[name] == before[name] for name in ("overrides", "build-constraint-dependencies"))
    run(uv, "tool", "upgrade", "kota-core", "--reinstall-package", "someones-bundle")
    assert json.loads(run(kota, "call", "outside_ping")) == {"result": "pong"}
