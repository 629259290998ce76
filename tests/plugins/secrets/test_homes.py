"""Each home has its own secrets, and one key for all of them."""

import json
import shutil
import subprocess
import sys

import pytest
from support.fake_services.remote_server import RemoteServer
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config
from support.stored_secrets import VALUE, failure, holders, store

WRONG = {"KOTA_SECRET_KEY": "a long passphrase for the tsets"}


def at(home):
    return {"KOTA_HOME": str(home)}


def new_home(home, names=None):
    home.mkdir(exist_ok=True)
    write_config(home, {"up": scripted({"env": {"WORD": "${secret:WORD}"}})})
    if names:
        (home / "secret-names.json").write_text(json.dumps({"keyring": names}))
    return home


def word_in(home):
    with StdioClient("--server", "up", env=at(home)) as client:
        return client.value("facts")["env"]["WORD"]


@pytest.mark.slow
def test_homes_keep_apart_what_they_store_in_the_keyring_also_when_moved_or_copied(tmp_path, lock_keyring):
    first, second = new_home(tmp_path / "first"), new_home(tmp_path / "second")
    store("WORD", env=at(first))
    assert "WORD is not set" in failure("call", "up__facts", env=at(second))
    store("WORD", "that of the second", env=at(second))
    moved = first.rename(tmp_path / "moved")
    changed, kept = shutil.copytree(moved, first), shutil.copytree(moved, tmp_path / "kept")
    store("WORD", "that of a copy", env=at(changed))
    assert [word_in(each) for each in (moved, second, changed, kept)] == [
        VALUE,
        "that of the second",
        "that of a copy",
        VALUE,
    ]
    run_kota("secret", "remove", "WORD", env=at(moved))
    assert word_in(kept) == VALUE


@pytest.mark.slow
def test_homes_that_shared_an_entry_each_get_their_own(tmp_path, lock_keyring):
    subprocess.run(
        [sys.executable, "-c", f"import keyring; keyring.set_password('kota', 'WORD', {VALUE!r})"], check=True
    )
    first, second = new_home(tmp_path / "first", ["WORD"]), new_home(tmp_path / "second", ["WORD"])
    only_read_it = new_home(tmp_path / "third")
    assert word_in(first) == VALUE
    run_kota("secret", "remove", "WORD", env=at(first))
    store("WORD", "that of the second", env=at(second))
    assert [word_in(second), word_in(only_read_it)] == ["that of the second", VALUE]
    for home in (first, new_home(tmp_path / "later")):
        assert "WORD is not set" in failure("call", "up__facts", env=at(home))


@pytest.mark.slow
def test_the_history_masks_what_is_in_the_keyring(kota_home, lock_keyring):
    write_config(kota_home, {"up": scripted()})
    store("WORD")
    run_kota("call", "up__echo", f"a={VALUE}", env={"KOTA_AUDIT_RECORD": "all", "KOTA_AUDIT_ARGUMENTS": "true"})
    assert json.loads(run_kota("audit", "--json").stdout)["records"][0]["arguments"] == {"a": "***"}


@pytest.mark.parametrize("first", ["owner", "user", "sign-in"])
def test_a_wrong_key_writes_to_no_store_whichever_was_used_first(kota_home, key, monkeypatch, first):
    def is_stored(where):
        if where == "sign-in":
            return not remote.sign_in("up").failed
        whose = ["--user", "ann"] * (where == "user")
        return run_kota("secret", "set", "WORD", *whose, stdin=VALUE, check=False).returncode == 0

    others = sorted({"owner", "user", "sign-in"} - {first})
    with RemoteServer(guarded=True) as remote:
        write_config(kota_home, {"up": {"url": remote.url}})
        assert is_stored(first)
        before = (
            run_kota("export").stdout.count("kota-encrypted:"),
            holders(kota_home / "credentials", "kota-encrypted:"),
        )
        with monkeypatch.context() as slip:
            slip.setenv("KOTA_SECRET_KEY", WRONG["KOTA_SECRET_KEY"])
            assert not any(map(is_stored, others))
        after = (
            run_kota("export").stdout.count("kota-encrypted:"),
            holders(kota_home / "credentials", "kota-encrypted:"),
        )
        assert after == before
        assert all(map(is_stored, others))


def test_a_wrong_key_neither_removes_a_secret_nor_encrypts_an_older_sign_in(kota_home, key, monkeypatch):
    store("WORD")
    (kota_home / "credentials").mkdir(exist_ok=True)
    (older := kota_home / "credentials/older.secret").write_text("plain")
    assert "is not the key" in failure("secret", "remove", "WORD", env=WRONG)
    run_kota("list", env=WRONG)
    assert older.read_text() == "plain"
