"""Sign-ins, once there is a key."""

import json

import pytest
from support.databases import postgresql
from support.fake_services.remote_server import RemoteServer
from support.processes import run_kota
from support.servers import Listening, free_port, need, write_config
from support.stored_secrets import failure, holders

pytestmark = pytest.mark.plugins("replicas")

FIRST, SECOND = {"KOTA_SECRET_KEY": "the first long passphrase"}, {"KOTA_SECRET_KEY": "the second long passphrase"}


@pytest.fixture
def remote(kota_home):
    with RemoteServer(guarded=True) as server:
        write_config(kota_home, {"up": {"url": server.url}, "later": {"url": server.url}})
        yield server


def who(env):
    return json.loads(run_kota("call", "up__who", env=env).stdout)


def assert_the_key_is_needed_and_can_change():
    assert who(FIRST) == "me"
    assert "KOTA_SECRET_KEY is not set" in failure("call", "up__who")
    assert "is not the key" in failure("call", "up__who", env=SECOND)
    assert "Nothing was changed" in failure("secret", "rotate", env=SECOND)
    run_kota("secret", "rotate", env=SECOND | {"KOTA_SECRET_KEY_OLD": FIRST["KOTA_SECRET_KEY"]})
    assert who(SECOND) == "me" and "is not the key" in failure("call", "up__who", env=FIRST)


def test_files_are_encrypted_at_the_first_start_with_a_key(kota_home, remote):
    remote.sign_in("up")
    assert holders(kota_home, "access_token")
    run_kota("list", env=FIRST)
    assert holders(kota_home, "access_token") == []
    assert_the_key_is_needed_and_can_change()

    assert "KOTA_SECRET_KEY is not set" in failure("auth", "later", "--paste")
    (kota_home / "kota.toml").write_text('locked_bundles = ["secrets"]')
    assert "kota plugins add secrets" in failure("call", "up__who", env=SECOND)
    assert all(path.read_text()[:15] in ("", "kota-encrypted:") for path in kota_home.glob("credentials/*.secret"))


@pytest.mark.slow
def test_postgresql_and_its_export_hold_no_token(kota_home, tmp_path, remote, monkeypatch):
    port = free_port()
    with Listening([need("redis-server"), "--port", port, "--bind", "127.0.0.1", "--dir", tmp_path], port):
        monkeypatch.setenv("KOTA_DATABASE_URL", postgresql().new_database())
        monkeypatch.setenv("KOTA_REDIS_URL", f"redis://127.0.0.1:{port}")
        remote.sign_in("up")
        assert "access_token" in run_kota("export").stdout
        exported = run_kota("export", env=FIRST | {"KOTA_REDIS_URL": ""}).stdout
        assert "credential:oauth" in exported and "access_token" not in exported + run_kota("export").stdout

        monkeypatch.setenv("KOTA_DATABASE_URL", postgresql().new_database())
        (tmp_path / "export").write_text(exported)
        run_kota("restore", tmp_path / "export")
        assert_the_key_is_needed_and_can_change()
