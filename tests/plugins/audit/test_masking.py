"""What the history keeps of arguments, results and errors."""

import base64
import json
from urllib.parse import quote

import pytest
from support.databases import engine as engine
from support.fake_services.remote_server import RemoteServer
from support.processes import StdioClient, eventually, run_kota
from support.servers import ROOT, scripted, write_config
from support.stored_secrets import VALUE, holders, store

from kota_core import ToolError, hookimpl

KEEPING = '[audit]\nrecord = "all"\narguments = true\nresults = true'
BODY = "Zq7Lm2Xc9Vb4Nn8Kk1Jj5Hh3Gg6Ff0Dd2Ss4Aa"
# Each is put together here, so that no scanner takes this file for a leak.
SHAPES = [
    *(f"use {prefix}{BODY} now" for prefix in ("ghp_", "github_pat_", "glpat-", "sk-ant-api03-", "AIza", "npm_")),
    f"use sk_live_{BODY} now",
    f"use xoxb-12-34-{BODY.lower()} now",
    f"use AKIA{BODY[:16].upper()} now",
    f"use kota_{'5f' * 32} now",
    f"use eyJhbGciOiJIUzI1NiJ9.eyJ{BODY * 45}.{BODY} now",
    f"use -----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY----- now",
    *(f"use {before}{BODY} now" for before in ("DB_PASSWORD=", "api-key: ", "--token ", "Bearer ", "curl -u me:")),
    f'use "clientSecret": "two words {BODY}" now',
    f"use Authorization: Basic {BODY} now",
    f"use postgres://me:{BODY}@db now",
]


@pytest.fixture(autouse=True)
def _home(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", "a passphrase for this test")
    write_config(kota_home, {"up": scripted()})


def records(*words):
    return json.loads(run_kota("audit", "--json", *words).stdout)["records"]


def failing(text):
    return {"isError": True, "content": [{"type": "text", "text": text}]}


def test_credentials_are_known_by_their_shapes_and_other_texts_are_kept(kota, kota_home):
    gateway = kota("audit", "stdio", "toolbox", settings=KEEPING)
    plain = ["4850259b1c9e0d3a7f6e5d4c3b2a19087f6e5d4c", "123e4567-e89b-12d3-a456-426614174000", "the token is missing"]
    for text in [*SHAPES, *plain]:
        with pytest.raises(ToolError):
            gateway.call("up__mirror", result=failing(text))
    kept = [(each["arguments"]["result"]["content"][0]["text"], each["error"]) for each in records()]
    assert kept[len(SHAPES) :] == [(text, text) for text in plain]
    for text in (text for pair in kept[: len(SHAPES)] for text in pair):
        assert (text[:4], text[-4:], text.count("***")) == ("use ", " now", 1)
    assert holders(kota_home, BODY[:12], BODY[-12:], BODY[:12].upper(), BODY[:12].lower(), "5f5f5f5f") == []


def test_fixed_arguments_are_not_kept_and_not_quoted(kota_home):
    (kota_home / "kota.toml").write_text(KEEPING)
    fixed = {"mirror": {"arguments": {"tenant": "${TENANT}"}}}
    write_config(kota_home, {"up": scripted({"toolOverrides": fixed})})
    with StdioClient(env={"TENANT": "the north office"}) as client:
        client.error("up__mirror", result=failing("the north office is shut"))
    (record,) = records()
    assert (list(record["arguments"]), record["error"]) == (["result"], "*** is shut")


def test_stored_secrets_are_masked_though_nobody_has_read_them(kota_home):
    (kota_home / "kota.toml").write_text(KEEPING)
    store("EARLY", early := "early bird/worm")
    with RemoteServer(guarded=True) as remote:
        write_config(kota_home, {"up": scripted(), "remote": {"url": remote.url}})
        remote.sign_in("remote")
    with StdioClient("--server", "up") as client:
        client.call("echo", forms=[early, quote(early, safe=""), base64.b64encode(early.encode()).decode()])
        store("LATE"), store("PIN", "4417")
        run_kota("secret", "set", "OWN", "--user", "ann", stdin="the key of ann")
        secrets = [VALUE, "4417", "the key of ann", *remote.access]
        client.error("mirror", result=failing(" and ".join(secrets)))
        client.call("echo", cut="x" * 9975 + VALUE)
    first, second, _ = records()
    assert first["arguments"] == {"forms": ["***"] * 3}
    assert second["error"] == "*** and *** and *** and ***"
    assert holders(kota_home, "bird", VALUE[:5], "of ann", *remote.access) == []


def test_no_value_is_kept_while_the_stored_secrets_cannot_be_read(kota_home):
    (kota_home / "kota.toml").write_text(KEEPING)
    store("WORD")
    run_kota("call", "up__mirror", json.dumps({"result": failing(VALUE)}), env={"KOTA_SECRET_KEY": ""}, check=False)
    (record,) = records()
    assert "KOTA_SECRET_KEY is not set" in record["arguments"]
    assert holders(kota_home, VALUE) == []


def test_an_error_is_kept_without_the_values_that_it_quotes(kota, kota_home):
    def fail(note: str, pin: int, tags: list[str]) -> str:
        """Quotes its arguments as validators do."""
        raise ToolError(f"Cannot save {json.dumps(note)} ({note[:19].upper()}…) for {pin}: no such tag {tags[0]!r}")

    plugin = type("Plugin", (), {"kota_register": hookimpl(lambda self, bundle: bundle.add_tool(fail))})()
    gateway = kota("audit", plugins={"notes": plugin}, settings='[audit]\nrecord = "all"')
    with pytest.raises(ToolError):
        gateway.call("notes_fail", note="Diagnosis:\nmigraine, Zoë", pin=42, tags=["hr"])
    (record,) = records()
    assert record["arguments"] is None
    assert record["error"] == "Cannot save \"***\" (***:\n***…) for ***: no such tag '***'"


def test_a_scripts_error_is_kept_without_the_values_that_it_made(kota):
    gateway = kota("audit", "scripts", "stdio", "toolbox", settings='[audit]\nrecord = "all"')
    code = "await call('up__echo', a='ab' * 4)\nawait call('up__refuse', error={'code': 1, 'message': 'cd' * 4})"
    with pytest.raises(ToolError, match=r"cdcd[\s\S]*abab"):
        gateway.call("kota_run", code=code)
    assert [each["error"] for each in records()] == ["The script failed at line 2: RuntimeError: ***", None, "***"]


def test_values_that_an_earlier_release_kept_are_masked_too(kota_home, engine, tmp_path):
    lines = (ROOT / "tests/system/releases/0.1.0/export.jsonl").read_text().splitlines()
    heading = next(number for number, line in enumerate(lines) if '"audit_calls"' in line and "columns" in line)
    row = json.loads(lines[heading + 1])
    row[json.loads(lines[heading])["columns"].index("arguments")] = json.dumps({"a": f"{VALUE} DB_PASSWORD={BODY}"})
    lines[heading + 1] = json.dumps(row)
    (tmp_path / "export").write_text("\n".join(lines) + "\n")
    run_kota("restore", tmp_path / "export")
    store("WORD")
    if engine == "sqlite":
        with StdioClient(env={"KOTA_AUDIT_RECORD": "all", "KOTA_AUDIT_RETENTION_DAYS": "0"}) as client:
            client.call("memory_list")
            eventually(lambda: VALUE not in str(records()))
        assert holders(kota_home, VALUE, BODY) == []
    assert "*** DB_PASSWORD=***" in run_kota("export").stdout


def test_json_within_a_text_counts_in_full_against_what_is_searched(kota_home):
    (kota_home / "kota.toml").write_text(KEEPING)
    with StdioClient() as client:
        client.call("up__echo", texts=[json.dumps({"password": "x" * 6000})] * 50)
    assert records()[-1]["arguments"] == {"texts": [{"password": "***"}] * 2}
