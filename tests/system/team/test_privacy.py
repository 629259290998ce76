"""Every way to stored data, tried by a user who must get nothing of another's, nor of the owner's."""

import datetime as dt
import json
import re

import pytest
from support.databases import engine as engine
from support.packages import install_plugin
from support.people import As
from support.processes import HANDSHAKE, STATELESS, Serving, fetch, run_kota
from support.servers import scripted, write_config
from system.team.access_table import POST, call, new_token, protected_routes, succeeded
from system.team.issuer import Issuer

pytestmark = pytest.mark.slow

SETTINGS = """
[agenda]
sources = ["owner.ics"]
[large_results]
max_tokens = 5000
[audit]
record = "all"
arguments = true
results = true
[webhooks.sources.ios]
secret = "phone-of-OWNERS"
users = {ann = "phone-of-ANNS", bob = "phone-of-BOBS"}
"""

DIARY = """
from mcp.server.mcpserver import MCPServer
from mcp.types import Completion
from kota_storage import Storage

@hookimpl
def kota_register(bundle):
    create = lambda op: op.execute("CREATE TABLE diary (line TEXT)")
    database, server = bundle.gateway.service(Storage).database(bundle.key, [create]), MCPServer("diary")

    def lines() -> str:
        "Read the diary."
        with database.read() as tx:
            return " ".join(row["line"] for row in tx.rows(tx.tables["diary"].select()))

    def store(line):
        with database.write() as tx:
            tx.insert(tx.tables["diary"], {"line": line})

    async def write(line: str) -> str:
        "Write in the diary."
        await bundle.run(store, line)
        bundle.gateway.notify("notifications/resources/updated", {"uri": "diary://all", "_meta": {"line": line}})
        return line

    @server.completion()
    async def complete(ref, argument, context):
        return Completion(values=[await bundle.run(lines)])

    server.tool(name="hosted")(lines)
    server.prompt(name="recall")(lines)
    bundle.add_server(server)
    bundle.add_tool(write)
    bundle.add_resource("diary://all", lines)
    bundle.add_route("/diary", lambda request: HttpResponse.json(lines()))
"""

READS = [
    call("memory_get", query="note"),
    call("memory_search", query="note"),
    call("reminders_list"),
    call("delegations_list"),
    call("decisions_search"),
    call("suggestions_list"),
    call("tasks_list", project_id="project_id"),
    call("daily_get_day", date="2025-01-02"),
    call("content_calendar_get_item", id="post"),
    call("webhooks_get_event", event_id=1),
    call("context_snapshot_get_recent"),
    call("briefing_get"),
    call("diary_hosted"),
    call("kota_call", name="reminders_list"),
    call("kota_call_readonly", name="reminders_list"),
    call("kota_run", code="await call('reminders_list')"),
    ("resources/read", {"uri": "session://context"}),
    ("resources/read", {"uri": "diary://all"}),
    ("prompts/get", {"name": "briefing"}),
    ("prompts/get", {"name": "diary_recall"}),
    (
        "completion/complete",
        {"ref": {"type": "ref/prompt", "name": "diary_recall"}, "argument": {"name": "a", "value": ""}},
    ),
]
OWNERS_READS = [call("agenda_list_events"), call("workspace_map")]
CONSOLE = [("history", {"before": 0, "filters": {}}), ("call", {"name": "reminders_list", "arguments": {}})]


def give_the_owner_files(home):
    today = dt.datetime.now(dt.UTC)
    period = f"DTSTART;VALUE=DATE:{today - dt.timedelta(1):%Y%m%d}\nDTEND;VALUE=DATE:{today + dt.timedelta(2):%Y%m%d}"
    event = f"BEGIN:VEVENT\nUID:1\nSUMMARY:OWNERS trip\n{period}\nEND:VEVENT"
    (home / "owner.ics").write_text(f"BEGIN:VCALENDAR\nVERSION:2.0\n{event}\nEND:VCALENDAR\n")
    (home / "workspace").mkdir()
    (home / "workspace" / "OWNERS.md").write_text("# OWNERS plans")


def post_from_phone(url, mark, user):
    address = f"{url}/webhooks/ios/context-snapshot{f'?user={user}' if user else ''}"
    return fetch(address, "POST", json.dumps({"weather": mark}), {"Authorization": f"Bearer phone-of-{mark}"})[0]


def fill(client, mark):
    for tool, arguments in {
        "memory_set": {"key": "note", "value": f"note {mark}"},
        "reminders_create": {"title": mark, "due_date": "2025-01-02"},
        "delegations_create": {"task": mark, "delegated_to": mark, "due_date": "2025-01-02"},
        "decisions_create": {"title": mark},
        "tasks_create": {"project_id": "project_id", "title": mark},
        "daily_log_day": {"date": "2025-01-02", "entries": [{"name": mark}]},
        "content_calendar_create_item": {"title": "post", "tags": [mark], "scheduled_for": "2025-01-02T09:00Z"},
        "diary_write": {"line": mark},
    }.items():
        assert not (result := client.call(tool, **arguments)).get("isError"), result


def marks_in(answer):
    return set(re.findall("OWNERS|ANNS|BOBS", str(answer).upper()))


def ask(url, token, path, method="GET", body=None):
    return fetch(url + path, method, body, {**POST, "Authorization": f"Bearer {token}"})[2].decode()


def test_no_route_gives_a_user_what_is_anothers(engine, kota_home, site):
    install_plugin(site, "diary", DIARY, requires=["kota-storage"])
    write_config(kota_home, {"up": scripted({"forUsers": True})})
    give_the_owner_files(kota_home)
    with Issuer().running() as issuer:
        (kota_home / "kota.toml").write_text(f"{SETTINGS}{issuer.settings()}users = true\n")
        tokens = {
            "OWNERS": new_token("plain", "--admin"),
            "ANNS": new_token("laptop", "--user", "ann", "--admin"),
            "BOBS": issuer.token(sub="bob", scope="kota:admin"),
        }
        with Serving() as server:
            listeners = {
                (mark, version): server.client(token=token, version=version).listen("diary://all")
                for mark, token in tokens.items()
                for version in (HANDSHAKE, STATELESS)
            }
            for mark, user in (("OWNERS", None), ("ANNS", "ann"), ("BOBS", "bob")):
                fill(listeners[mark, STATELESS], mark)
                assert post_from_phone(server.url, mark, user) == 200
            for mark, user in (("OWNERS", "ann"), ("ANNS", None), ("ANNS", "bob"), ("ANNS", "nobody")):
                assert post_from_phone(server.url, mark, user) == 401
            check_mcp(listeners)
            check_http(server.url, tokens)
            check_what_a_call_leaves_behind(server, tokens)
            refused = fetch(
                f"{server.url}/status", headers={"Authorization": f"Bearer {issuer.token(sub='a' + chr(10))}"}
            )
            assert refused[0] == 401


def check_mcp(clients):
    for (mark, _), client in clients.items():
        # Each finds their own, which shows that the route would have carried another's.
        answers = [(each, client.request(each[0], **each[1])) for each in READS]
        assert [pair for pair in answers if marks_in(pair[1]) != {mark}] == []
        seen = [marks_in(client.request(method, **params)) for method, params in OWNERS_READS]
        assert seen == [{mark} & {"OWNERS"}] * len(OWNERS_READS)
        assert marks_in(client.notifications("notifications/resources/updated")) == {mark}
        assert ("workspace_map" in client.tools()) == (mark == "OWNERS")
        if client.version == STATELESS:  # and any reader that a later bundle brings
            readers = [name for name, tool in client.tools().items() if tool.get("annotations", {}).get("readOnlyHint")]
            others = [client.request("tools/call", name=name) for name in readers if not name.startswith("up__")]
            assert marks_in(others) == {mark}


def check_http(url, tokens):
    for mark in ("ANNS", "BOBS"):
        token = tokens[mark]
        pages = {path: ask(url, token, path) for method, path in protected_routes() if method == "GET"}
        assert marks_in(pages) == {mark} and "token:plain" not in str(pages)
        assert marks_in(ask(url, token, "/diary")) == {mark}
        calls = re.findall(r'kota_calls_total\{.*source="daily".*\} (\S+)', pages["/metrics"])
        console = [ask(url, token, f"/ui/admin/{action}", "POST", json.dumps(body)) for action, body in CONSOLE]
        console += [ask(url, token, "/ui/admin/record", "POST", json.dumps({"id": id})) for id in range(1, 40)]
        assert marks_in(console) <= {mark} and "token:plain" not in str(console)
        records = json.loads(run_kota("audit", "--user", mark[:3].lower(), "-n", "999", "--json").stdout)["records"]
        assert marks_in(records) == {mark}
        assert sum(map(float, calls)) == sum(each["source"] == "daily" for each in records)


def check_what_a_call_leaves_behind(server, tokens):
    """A session, a stored result and a task, also against the next holder of a revoked token's name."""
    ann = server.client(token=tokens["ANNS"])
    stored = re.search(r"[0-9a-f]{16}\.[0-9a-f]{8}", str(ann.call("up__echo", text="ANNS " * 20_000)))[0]
    task = ann.result("tools/call", name="up__job", task={})["task"]["taskId"]
    leftovers = [call("large_results_read", id=stored), ("tasks/get", {"taskId": task})]
    assert all(succeeded(ann.request(method, **params)) for method, params in leftovers)
    run_kota("token", "revoke", "laptop")
    for token in (tokens["BOBS"], new_token("laptop", "--user", "cy", "--admin")):
        other = server.client(token=token)
        assert not any(succeeded(other.request(method, **params)) for method, params in leftovers)
        assert task not in [each["taskId"] for each in other.request("tasks/list").get("result", {}).get("tasks", [])]
        other.headers["Mcp-Session-Id"] = ann.headers["Mcp-Session-Id"]
        assert "session has ended" in other.request("ping")["error"]["message"]
    assert "reminders_create" not in ask(server.url, token, "/status")


def test_what_the_owner_shares_does_not_bring_the_rest_along(kota, kota_home):
    give_the_owner_files(kota_home)
    bundles = "agenda", "workspace", "context_snapshot", "webhooks", "briefing", "memory"
    running = kota(*bundles, settings=f'shared_bundles = ["context_snapshot"]\nowner_bundles = ["memory"]\n{SETTINGS}')
    assert post_from_phone(running.serve(), "ANNS", "ann") == 200
    assert marks_in(running.call("context_snapshot_get_recent")) == {"ANNS", "OWNERS"}
    assert marks_in(As(running, "bob").call("context_snapshot_get_recent")) == {"ANNS"}
    with pytest.raises(Exception, match="Unknown or blocked tool"):
        As(running, "bob").call("memory_list")

    bob = As(kota(*bundles, settings=f'shared_bundles = ["agenda", "workspace"]\n{SETTINGS}'), "bob")
    assert all(
        marks_in(bob.call(tool)) == {"OWNERS"} for tool in ("agenda_list_events", "workspace_map", "briefing_get")
    )


def test_a_token_is_the_owners_or_a_users():
    run_kota("token", "create", "ci", "--owner")
    run_kota("token", "create", "ann", "--user", "ann")
    assert "no space at either end" in run_kota("token", "create", "x", "--user", " ann", check=False).stderr
    assert [each["user"] for each in json.loads(run_kota("token", "list", "--json").stdout)["tokens"]] == [None, "ann"]
