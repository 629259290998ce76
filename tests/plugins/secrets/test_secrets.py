"""`${secret:NAME}`, from each of its three places."""

import json
import sys

import pytest
from support.databases import engine as engine
from support.fake_services.remote_server import RemoteServer
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config
from support.stored_secrets import VALUE, failure, holders, listed, store

pytestmark = pytest.mark.plugins()

NEEDS_IT = scripted({"env": {"WORD": "is ${secret:WORD}"}})


def commands(home, **scripts):
    lines = (f"{name} = {json.dumps([sys.executable, '-c', script])}" for name, script in scripts.items())
    (home / "kota.toml").write_text("\n".join(["[secrets.commands]", *lines]))


@pytest.mark.slow
def test_the_keyring_keeps_a_secret_and_a_locked_one_fails_only_its_server(kota_home, user, lock_keyring):
    write_config(kota_home, {"needs": NEEDS_IT, "other": scripted()})
    store("WORD"), store("SPARE", "another value"), run_kota("secret", "remove", "SPARE")
    assert listed() == {"WORD": {"place": "keyring", "servers": ["needs"]}}
    with StdioClient() as client:
        assert client.value("needs__facts")["env"]["WORD"] == f"is {VALUE}"
        assert "fatal: ***" in client.error("needs__die", words=VALUE)
        assert lock_keyring()
        problem = client.error("needs__facts")
        assert "env.WORD" in problem and "locked" in problem and "Unlock it" in problem
        assert client.value("other__echo", a=1) == {"a": 1}
    assert holders(kota_home, VALUE) == holders(user, VALUE) == [] and VALUE not in client.stderr


@pytest.mark.parametrize("backend", ["SecretService", "null"])
def test_without_a_keyring_nothing_is_stored(kota_home, backend):
    chosen = {"PYTHON_KEYRING_BACKEND": f"keyring.backends.{backend}.Keyring"}
    assert "set KOTA_SECRET_KEY" in failure("secret", "set", "WORD", stdin=VALUE, env=chosen)
    assert listed() == {} and holders(kota_home, VALUE) == []


def test_the_encrypted_store_needs_its_key_and_the_key_can_change(kota_home, engine, key, monkeypatch):
    write_config(kota_home, {"needs": NEEDS_IT, "other": scripted()})
    assert "kota secret set WORD" in failure("call", "needs__facts")
    store("WORD")
    exported = run_kota("export").stdout
    assert "WORD" in exported and VALUE not in exported and holders(kota_home, VALUE, key) == []
    assert "KOTA_SECRET_KEY is not set" in failure("call", "needs__facts", env={"KOTA_SECRET_KEY": ""})

    monkeypatch.setenv("KOTA_SECRET_KEY", "quite another passphrase")
    with StdioClient() as client:
        assert "is not the key" in client.error("needs__facts") and client.value("other__echo") == {}
    assert "is not the key" in failure("secret", "set", "SECOND", stdin=VALUE) + failure("secret", "rotate")
    run_kota("secret", "rotate", env={"KOTA_SECRET_KEY_OLD": key})
    assert VALUE in json.loads(run_kota("call", "needs__facts").stdout)["env"]["WORD"]
    assert "is not the key" in failure("call", "needs__facts", env={"KOTA_SECRET_KEY": key})
    assert "Discarded WORD" in run_kota("secret", "rotate", "--discard-unreadable", env={"KOTA_SECRET_KEY": key}).stdout


def test_bad_input_is_refused(key):
    assert "1 to 65,536" in failure("secret", "set", "WORD", stdin="\n") + failure(
        "secret", "set", "W", stdin="x" * 70000
    )
    assert VALUE not in failure("secret", "set", f"WORD={VALUE}", stdin="x")
    assert VALUE not in failure("secret", "set", "WORD", VALUE)
    assert "shorter than 16" in failure("secret", "set", "WORD", stdin=VALUE, env={"KOTA_SECRET_KEY": "short"})
    store("WORD")
    assert "Did you mean WORD?" in failure("secret", "remove", "WORT")


def test_a_command_runs_only_when_its_server_starts_and_a_failed_one_fails_that_alone(kota_home, tmp_path):
    asked = tmp_path / "asked"
    commands(kota_home, WORD=f"open({str(asked)!r}, 'a').write('x'); print({VALUE!r})", BAD="exit('vault is sealed')")
    write_config(kota_home, {"needs": NEEDS_IT, "bad": scripted({"env": {"A": "${secret:BAD}"}})})
    assert "vault is sealed" in failure("refresh") and asked.read_text() == "x"
    with StdioClient() as client:
        assert "needs__facts" in client.tools() and asked.read_text() == "x"
        assert client.value("needs__facts")["env"]["WORD"] == f"is {VALUE}" and asked.read_text() == "xx"
        assert "secrets.commands.BAD" in client.error("bad__facts")


def test_it_stands_in_arguments_fixed_arguments_urls_and_oauth(kota_home, key):
    fixed = {"echo": {"arguments": {"word": "${secret:WORD}"}}}
    local = scripted({"toolOverrides": fixed, "env": {"TEXT": "$${secret:OTHER}"}})
    local["args"].append("--word=${secret:WORD}")
    with RemoteServer(guarded=True) as remote:
        store("WORD"), store("URL", remote.url), store("APP", "the-robots-secret")
        oauth = {"grant": "client_credentials", "clientId": "robot", "clientSecret": "${secret:APP}"}
        write_config(
            kota_home, {"a": local, "up": {"url": "${secret:URL}", "oauth": oauth}, "me": {"url": "${secret:URL}"}}
        )
        remote.apps["robot"] = "the-robots-secret"
        remote.sign_in("me")
        with StdioClient() as client:
            facts = client.value("a__facts")
            assert (facts["argv"][-1], facts["env"]["TEXT"]) == (f"--word={VALUE}", "${secret:OTHER}")
            assert client.value("a__echo") == {"word": "***"}  # which its reference would not be
            assert client.value("up__who") and client.value("me__who") == "me"


def test_a_server_alone_gets_neither_the_key_nor_the_secret_of_another(kota_home, key):
    store("WORD")
    (kota_home / ".env").write_text("API_TOKEN=${secret:WORD}\n")
    write_config(
        kota_home, {"needs": scripted({"env": {"A": "${API_TOKEN}"}}), "other": scripted({"inheritEnv": True})}
    )
    for name in ("needs", "other"):
        with StdioClient("--server", name, env={"KOTA_SECRET_KEY_OLD": key}) as client:
            seen = client.value("facts")["env"].values()
        assert key not in seen and (VALUE in seen) == (name == "needs")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"env": {"A": "${secrets:WORD}"}}, "Did you mean secret?"),
        ({"env": {"A": "${secret:WORD:-plain}"}}, "no default"),
        ({"cwd": "${secret:WORD}"}, "cwd: is needed before"),
    ],
)
def test_a_reference_that_cannot_work_stops_its_server(kota_home, entry, said):
    write_config(kota_home, {"up": scripted(entry)})
    assert said in failure("refresh")


def test_without_the_plugin_a_reference_is_never_passed_on_as_text(kota_home):
    (kota_home / "kota.toml").write_text('locked_bundles = ["secrets"]')
    write_config(kota_home, {"needs": NEEDS_IT, "other": scripted()})
    with StdioClient() as client:
        assert "no enabled plugin handles ${secret:…}" in client.error("needs__facts")
        assert client.value("other__echo") == {}


def test_the_guard_masks_results_and_refuses_a_secret_to_another_server(kota_home, key):
    store("WORD")
    write_config(kota_home, {"needs": NEEDS_IT, "other": scripted({"env": {"API_KEY": "plain-in-the-config"}})})
    with StdioClient("--server", "other") as client:
        assert client.value("echo", a=[VALUE]) == {"a": [VALUE]}
    (kota_home / "kota.toml").write_text("[secrets]\nguard = true")
    with StdioClient("--server", "other") as client:
        assert "the secret WORD, which is not for other" in client.error("echo", a=[f"see {VALUE}"])
        assert client.value("echo", a="plain-in-the-config", b="hello") == {"a": "***", "b": "hello"}
    with StdioClient() as client:
        assert client.value("needs__echo", a=VALUE) == {"a": "***"}
        assert "API_KEY" in client.error("needs__echo", a="plain-in-the-config")
    assert "lets no call pass" in failure("call", "other__echo", env={"KOTA_SECRET_KEY": "quite another passphrase"})
