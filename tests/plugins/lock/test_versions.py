"""The real npm and uv, against registries of the test's own."""

import json
import os
import re
import shutil
import subprocess

import pytest
from support.processes import KOTA, StdioClient, eventually, run_kota
from support.registries import Registries, tool
from support.servers import need, sandbox_engine, write_config

pytestmark = [pytest.mark.slow, pytest.mark.plugins("sandbox")]

RUNNERS = {"npm": ["npx", "-y"], "pypi": ["uvx"]}
FIRST = [tool("version"), tool("read", "path"), tool("wipe")]
SECOND = [tool("version"), tool("read", "path", "lines"), tool("push")]


@pytest.fixture
def registries(tmp_path, monkeypatch):
    need("npm"), need("uv")
    registries = Registries()
    registries.publish("1.0.0", FIRST)
    variables = {"npm_config_registry": registries.url, "UV_DEFAULT_INDEX": f"{registries.url}/simple"}
    variables |= {"npm_config_cache": tmp_path / "npm", "UV_CACHE_DIR": tmp_path / "uv", "HOME": tmp_path / "user"}
    for name, value in (variables | {"npm_config_fetch_retries": 0, "UV_HTTP_RETRIES": 0}).items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "user").mkdir()
    monkeypatch.chdir(tmp_path / "user")
    yield registries
    registries.close()


@pytest.fixture(params=RUNNERS)
def runner(request):
    return RUNNERS[request.param]


def configure(home, runner, package="demo-server", **more):
    write_config(home, {"demo": {"command": runner[0], "args": [*runner[1:], package, "--flag"], **more}})


def data(*words, **options):
    return json.loads(run_kota(*words, "--json", **options).stdout)


def served():
    return run_kota("call", "demo__version").stdout.strip()


def test_lock_update_and_roll_back(registries, runner, kota_home):
    configure(kota_home, runner)
    (kota_home / "kota.toml").write_text('[[rules]]\nname = "no wiping"\ntools = ["demo__wipe"]\nthen = "deny"')
    assert [(row["outcome"], row["version"]) for row in data("lock")] == [("locked", "1.0.0")]
    first = (kota_home / "kota.lock").read_text()
    assert registries.url not in first and str(kota_home) not in first
    run_kota("approve", "--yes")
    registries.publish("2.0.0", SECOND, days_old=4)
    registries.publish("3.0.0", SECOND, days_old=2)
    (row,) = data("outdated")
    assert (row["current"], row["latest"], row["held_back"]) == ("1.0.0", "2.0.0", "3.0.0")

    with StdioClient() as client:
        declined = run_kota("update", "demo", check=False)
        assert declined.stdout.splitlines()[:6] == [
            "demo: 1.0.0 -> 2.0.0 (new packages: 1)",
            "  Added: demo__push",
            "  Removed: demo__wipe",
            "  Changed: demo__read (+lines)",
            '  The rule "no wiping" is about: demo__wipe',
            "3.0.0 is held back, as younger than 3 days. `--to 3.0.0` takes it.",
        ]
        assert client.call("demo__version")["content"][0]["text"] == "1.0.0 --flag"
        run_kota("update", "demo", "--yes")
        eventually(lambda: {"demo__push", "demo__read"} <= set(client.tools()))
        assert client.call("demo__version")["content"][0]["text"] == "2.0.0 --flag"
    assert data("list")["servers"][0]["version"] == "2.0.0"

    registries.close()
    run_kota("rollback", "demo")
    assert (kota_home / "kota.lock").read_text() == first
    assert run_kota("call", "demo__read").stdout.strip() == "1.0.0 --flag"
    assert data("approve")["changes"] == []


def test_an_entry_that_names_its_version_follows_and_unused_copies_are_pruned(registries, runner, kota_home):
    registries.publish("2.0.0", SECOND)
    registries.publish("3.0.0", SECOND, days_old=0)
    configure(kota_home, runner, "demo-server@1.0.0")
    run_kota("lock")
    run_kota("update", "demo", "--yes")
    run_kota("update", "demo", "--to", "3.0.0", "--yes")
    assert "demo-server@3.0.0" in (kota_home / "workbench-config.json").read_text()
    assert not data("update", "demo", "--yes")["switched"]
    assert [each["name"][:17] for each in data("lock", "--prune")["removed"]] == ["demo-server-1.0.0"]
    registries.close()
    run_kota("rollback", "demo")
    assert served() == "2.0.0 --flag"
    configure(kota_home, runner, "demo-server@1.0.0")
    assert "Run `kota lock demo`" in run_kota("call", "demo__version", check=False).stderr


def test_a_download_with_another_hash_is_refused(registries, runner, kota_home, tmp_path):
    configure(kota_home, runner)
    run_kota("lock")
    genuine = dict(registries.files)
    registries.publish("1.0.0", SECOND)
    assert registries.files != genuine
    for folder in (kota_home / "installed", tmp_path / "npm", tmp_path / "uv"):
        shutil.rmtree(folder, ignore_errors=True)
    refused = run_kota("lock", check=False)
    assert refused.returncode == 1
    assert "does not have the hash" in refused.stderr
    assert "is not installed" in data("list")["servers"][0]["last_error"]


def test_a_killed_update_leaves_the_old_version(registries, kota_home):
    configure(kota_home, RUNNERS["npm"], env={"REGION": "${NOT_SET_YET}"})
    run_kota("lock")
    (kota_home / ".env").write_text("NOT_SET_YET=eu")
    registries.publish("2.0.0", SECOND)
    registries.downloading.clear(), registries.may_answer.clear()
    with subprocess.Popen([KOTA, "update", "demo", "--yes"], stderr=subprocess.PIPE, start_new_session=True) as update:
        assert any(b"npm is still at work" in line for line in update.stderr)
        assert registries.downloading.wait(60)
        os.killpg(update.pid, 9)
    assert served() == "1.0.0 --flag"
    registries.may_answer.set()
    run_kota("update", "demo", "--yes")
    assert len(data("lock", "--prune")["removed"]) == 1
    assert served() == "2.0.0 --flag"


def test_a_full_disk_leaves_the_old_version(registries, kota_home):
    configure(kota_home, RUNNERS["npm"])
    registries.publish("2.0.0", SECOND, days_old=0)
    (small := kota_home / "installed").mkdir()
    script = f"""
        mount -t tmpfs -o size=300k none {small} && {KOTA} lock || exit 1
        head -c 1M /dev/zero > {small}/filler; truncate -s -12k {small}/filler
        {KOTA} update demo --to 2.0.0 --yes && exit 1
        {KOTA} call demo__version"""
    done = subprocess.run([need("unshare"), "--map-root-user", "--mount", "sh", "-c", script], capture_output=True)
    assert re.search(b"disk", done.stderr), done.stderr
    assert done.stdout.endswith(b"1.0.0 --flag\n"), done.stderr


def test_a_confined_server_starts_from_its_copy_and_no_script_of_it_has_run(
    registries, runner, kota_home, tmp_path, monkeypatch
):
    with monkeypatch.context() as public:
        public.delenv("npm_config_registry")
        engine = sandbox_engine()
    monkeypatch.setenv("PATH", str(engine / "node_modules/.bin"), prepend=os.pathsep)
    registries.publish("2.0.0", SECOND, scripts={"postinstall": f"touch {tmp_path / 'ran'}"})
    configure(kota_home, runner, sandbox=True)
    assert data("lock")[0]["notes"] == []
    registries.close()
    assert served() == "2.0.0 --flag"
    assert not (tmp_path / "ran").exists()


def test_an_install_script_gets_no_login_of_the_installer(registries, kota_home, tmp_path):
    registries.publish("2.0.0", SECOND, scripts={"postinstall": f"env > {tmp_path / 'seen'}"})
    configure(kota_home, RUNNERS["npm"])
    run_kota("lock", env={"NPM_TOKEN": "made-up-login", "SSH_AUTH_SOCK": "/made-up-login"})
    seen = (tmp_path / "seen").read_text()
    assert "PATH=" in seen and "made-up-login" not in seen


def test_a_project_stays_trusted_through_its_own_updates(registries, kota_home, tmp_path, monkeypatch):
    (shop := tmp_path / "shop").mkdir()
    monkeypatch.chdir(shop)
    run_kota("add", "demo", "--project", "--", "npx", "-y", "demo-server@1.0.0")
    run_kota("lock")
    registries.publish("2.0.0", SECOND)
    monkeypatch.setenv("KOTA_HOME", str(colleague := tmp_path / "colleague"))
    assert "demo: demo-server 1.0.0" in run_kota("sync", "--yes").stdout
    monkeypatch.setenv("KOTA_HOME", str(kota_home))
    run_kota("update", "demo", "--yes")
    assert served() == "2.0.0"
    assert sorted(os.listdir(shop)) == ["kota.lock", "kota.project.toml"]

    monkeypatch.setenv("KOTA_HOME", str(colleague))
    assert "`kota trust`" in run_kota("call", "demo__version", check=False).stderr
    assert "demo-server 1.0.0 -> 2.0.0" in run_kota("sync", "--yes").stdout
    assert served() == "2.0.0"
    registries.close()
    run_kota("rollback", "demo")
    assert served() == "1.0.0"
