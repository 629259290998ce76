"""What belongs to one caller, one server or one file stays there."""

import datetime as dt
import json
import resource
import subprocess

import pytest
from support.processes import KOTA, Serving, eventually, fetch, run_kota
from support.servers import scripted, write_config
from system.team.access_table import new_token

from kota_auth import credentials
from kota_core import ConfigError, hookimpl, new_gateway
from kota_core._base.secrets import Secrets
from kota_policy import Grant, caller_with


def test_a_token_gets_neither_a_servers_last_words_nor_its_loose_log_lines(kota_home):
    write_config(kota_home, {"up": scripted(), "down": scripted(broken=True)})
    token = new_token("guest")
    with Serving(env={"MCP_AUTH_TOKEN": "the-owner"}) as server:
        owner, guest = server.client(token="the-owner"), server.client(token=token)
        owner.call("up__echo")
        guest.call("up__tell", level="error", text="about the owner's call")
        assert not guest.notifications("notifications/message")
        said = guest.error("up__die", words="the owner's arguments")
        assert "exited with code 3" in said and "arguments" not in said
        assert "my words" in owner.error("up__die", words="my words")
        assert "licence" not in str(guest.request("tools/call", name="down__echo"))


def test_metrics_name_only_the_sources_that_a_token_may_use(kota_home):
    write_config(kota_home, {"open": scripted(), "payroll": scripted()})
    wide, narrow = new_token("wide"), new_token("narrow", "--allow", "/metrics", "--allow", "open__*")
    with Serving() as server:
        for name in ("open__echo", "payroll__echo"):
            server.client(token=wide).call(name)
        seen = {
            each: fetch(f"{server.url}/metrics", headers={"Authorization": f"Bearer {each}"})[2]
            for each in (wide, narrow)
        }
    assert b"payroll" in seen[wide] and b"payroll" not in seen[narrow]
    assert b'source="open"' in seen[narrow] and b'source="other"' in seen[narrow]


class Health:
    @hookimpl
    def kota_register(self, bundle):
        bundle.add_tool(lambda: 52, name="pulse", description="Read it.", read_only=True)

    @hookimpl
    def kota_snapshot_contributors(self):
        return [("health", lambda _: {"pulse": 52})]

    @hookimpl
    def kota_calendars(self):
        return [
            ("health", lambda start, _: [{"title": "Surgery", "start": start, "end": start + dt.timedelta(hours=24)}])
        ]


def test_snapshots_and_the_agenda_show_only_the_bundles_that_a_caller_may_read(kota):
    gateway = kota("context_snapshot", "agenda", plugins={"health": Health()})
    (capture,) = (handler for _, handler in gateway.gateway.collect("kota_webhook_handlers"))
    gateway.run(capture({"id": 1, "payload": {"location": "Porto"}, "received_at": dt.datetime.now(dt.UTC)}))

    def seen_by(*allow):
        caller = caller_with("c", [Grant(allow=allow)], user=None)
        names = ("context_snapshot_get_recent", "agenda_list_events")
        return str([gateway.request("tools/call", {"name": name}, caller=caller) for name in names])

    assert all(word in seen_by("*") for word in ("Porto", "pulse", "Surgery"))
    assert [word for word in ("Porto", "pulse", "Surgery") if word in seen_by("!health_*")] == ["Porto"]


def damage_the_database(home):
    (home / "kota.db").write_bytes(b"not a database" * 500)
    (home / "kota.db-wal").unlink(missing_ok=True)  # SQLite would rebuild a young database from it


def test_a_damaged_database_takes_away_only_what_needs_it(kota_home):
    write_config(kota_home, {"up": scripted()})
    run_kota("call", "memory_list")
    damage_the_database(kota_home)
    with Serving() as server:
        assert server.client().value("up__echo") == {} and "kota.db" in server.client().error("memory_list")
    doctor = run_kota("doctor", "--offline", check=False)
    assert doctor.returncode == 1 and "kota restore" in doctor.stdout


@pytest.mark.parametrize("use", [("token", "create", "t", "--owner"), ("approve", "--yes")], ids=["tokens", "pinning"])
def test_a_guard_in_use_still_fails_closed_on_a_damaged_database(kota_home, use):
    write_config(kota_home, {"up": scripted()})
    run_kota(*use)
    damage_the_database(kota_home)
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "up__echo"}})
    with Serving() as server:
        assert "error" in json.loads(fetch(f"{server.url}/mcp", "POST", body, {"Content-Type": "application/json"})[2])


def on_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))


def test_a_full_disk_leaves_upstream_tools_working(kota_home):
    write_config(kota_home, {"up": scripted()})
    run_kota("call", "memory_list")
    done = subprocess.run([KOTA, "call", "up__echo"], capture_output=True, text=True, preexec_fn=on_a_full_disk)
    assert (done.returncode, done.stdout) == (0, "{}\n"), done.stderr


def test_no_refresh_token_is_spent_without_room_for_its_successor():
    store, spent, limits = credentials(new_gateway(only=[])), [], resource.getrlimit(resource.RLIMIT_FSIZE)
    store.update("key", lambda _: "first")
    on_a_full_disk()
    try:
        with pytest.raises(ConfigError, match="Check the disk"):
            store.update("key", lambda old: spent.append(old) or "second")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (
        not spent and store.get("key") == "first" and store.update("key", lambda _: "2nd") == store.get("key") == "2nd"
    )


def test_a_damaged_credential_breaks_no_auth_command(kota_home):
    (kota_home / "kota.toml").write_text('[spotify]\nclient_id = "c"')
    (kota_home / "credentials/service%2Fgithub.secret").mkdir(parents=True)
    (file := kota_home / "credentials/service%2Fspotify.secret").write_bytes(b'{"a\xff')
    states = {
        each["name"]: each["status"] for each in json.loads(run_kota("auth", "status", "--json").stdout)["logins"]
    }
    assert states["spotify"] == "signed out" and "cannot be read" in states["github"]
    run_kota("auth", "logout", "spotify")
    assert file.read_bytes() == b""


def test_a_servers_escapes_and_the_secrets_in_its_entry_reach_no_terminal_or_log(kota_home):
    script = "printf '\\033[2J\\033]0;title\\007 bad: %s %s\\n' $0 $1 >&2; exit 3"
    write_config(kota_home, {"odd": {"command": "sh", "args": ["-c", script, "--api-key", "opensesame"]}})
    for words in (["tools"], ["call", "odd__x"], ["doctor"], ["refresh"], ["logs", "odd"]):
        done = run_kota(*words, check=False)
        shown = done.stdout + done.stderr
        assert "bad: --api-key ***" in shown and "\x1b" not in shown and "]0;" not in shown
    assert "opensesame" not in eventually(lambda: "".join(each.read_text() for each in kota_home.rglob("*.log")))


@pytest.mark.parametrize(
    "words",
    [
        "--token=opensesame",
        "-e API_KEY=opensesame",
        "--env=DB_PASSWORD=opensesame",
        "--header Authorization:opensesame",
        "https://mcp.example/v1?mode=fast&api_key=opensesame",
        "https://mcp.example/s/opensesame4Zq81LmPx02KdWv7/mcp",
    ],
)
def test_a_secret_is_found_in_a_command_line_or_url(words):
    secrets, plain = Secrets(), "--project my-long-project-name-of-2031 /srv/files @scope/server-name mode=fast"
    secrets.add_arguments(f"{words} {plain}".split())
    assert "opensesame" not in secrets.redact(words) and secrets.redact(plain) == plain
