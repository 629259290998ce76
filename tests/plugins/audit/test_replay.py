"""`kota replay`."""

import json

import pytest
from plugins.resident.visiting import client_in
from support.processes import run_kota
from support.ruling import toml, write_rules
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()

AUDIT = {"record": "all", "arguments": True, "results": True}
SECRET = "made-up-shop-token"


@pytest.fixture
def release(kota_home):
    """Has the server's read-only tool `mirror` answer with this."""

    def write(**answer):
        result = {"content": [{"type": "text", "text": json.dumps(answer)}]}
        own = {"annotations": {"readOnlyHint": True}, "arguments": {"result": result}}
        write_config(kota_home, {"up": scripted({"env": {"SHOP_TOKEN": SECRET}, "toolOverrides": {"mirror": own}})})

    write_rules(kota_home, audit=AUDIT)
    write()
    return write


def recorded(folder, tool, **arguments):
    with client_in(folder, "--server", "up") as client:
        client.call(tool, **arguments)
    return json.loads(run_kota("audit", "--json").stdout)["records"][-1]["id"]


def test_a_saved_call_is_a_regression_test_that_ignores_what_varies_and_holds_no_secret(release, tmp_path):
    release(text="one\ntwo took 5 ms", order={"at": 1, "key": SECRET})
    key, file = recorded(tmp_path, "mirror", city="Oslo"), tmp_path / "calls.json"
    assert "0 of 1 differ" in run_kota("replay", key, "--save", file, "--ignore", "order.at").stdout
    assert SECRET not in file.read_text()
    assert "exists already" in run_kota("replay", key, "--save", file, check=False).stderr
    file.write_text(
        "\ufeff// mine\r\n" + file.read_text().replace('"ignore_text": []', '"ignore_text": ["\\\\d+ ms",]')
    )
    release(text="one\ntwo took 7 ms", order={"at": 2, "key": SECRET})
    run_kota("replay", file)
    release(text="one\nthree", order={"at": 3, "key": SECRET})
    done = run_kota("replay", file, check=False)
    changed = [line.strip() for line in done.stdout.splitlines() if line.strip()[:2] in ("-t", "+t")]
    assert (done.returncode, changed) == (1, ['-two took (ignored)"', '+three"'])
    run_kota("replay", file, "--save", file)
    run_kota("replay", file)
    assert "// mine" in file.read_text()


def test_a_write_needs_a_yes_and_passes_the_rules(release, kota_home, tmp_path):
    key = recorded(tmp_path, "bulk", size=30_000)
    assert "add --yes" in run_kota("replay", key, check=False).stderr
    assert "only its beginning" in run_kota("replay", key, "--yes", "--save", tmp_path / "whole.json").stdout
    assert "y" * 30_000 in (tmp_path / "whole.json").read_text()
    write_rules(kota_home, {"name": "never", "tools": ["up__bulk"], "then": "deny"}, audit=AUDIT)
    done = run_kota("replay", tmp_path / "whole.json", "--yes", check=False)
    assert (done.returncode, "denied by the rule" in done.stdout) == (1, True)


def test_what_was_not_kept_is_not_guessed(release, kota_home, tmp_path):
    masked = recorded(tmp_path, "mirror", password="opensesame")
    assert "has password masked" in run_kota("replay", masked, check=False).stderr
    write_rules(kota_home, audit={"record": "all"})
    assert "has no arguments" in run_kota("replay", recorded(tmp_path, "mirror"), check=False).stderr
    (file := tmp_path / "typed.json").write_text('{"calls": [{"tool": "up__mirror", "reslt": {}}]}')
    assert "calls[0].reslt: unknown key. Did you mean result?" in run_kota("replay", file, check=False).stderr


def test_a_record_runs_on_the_server_of_its_own_project(kota_home, tmp_path, monkeypatch):
    write_rules(kota_home, audit=AUDIT)
    keys = {}
    for name in ("shop", "blog"):
        (folder := tmp_path / name).mkdir()
        server = scripted(ledger=str(folder / "ledger"))
        (folder / "kota.project.toml").write_text(toml(servers={"up": server}))
        monkeypatch.chdir(folder)
        run_kota("trust", "--yes")
        keys[name] = recorded(folder, "echo", mine=name)
    run_kota("replay", keys["shop"], "--yes", "--save", "calls.json")
    assert [(tmp_path / name / "ledger").read_text().split() for name in keys] == [["shop", "shop"], ["blog"]]
    assert (tmp_path / "blog/calls.json").exists()
    assert "different folders" in run_kota("replay", *keys.values(), "--yes", check=False).stderr
