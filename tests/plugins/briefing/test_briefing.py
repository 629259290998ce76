import asyncio
import contextlib
import datetime as dt
import hmac
import json
import os
import threading

import mcp
from support.databases import clock as clock
from support.databases import engine as engine
from support.databases import offering
from support.processes import KOTA, Serving, fetch, run_kota

import kota_core

URI = "session://context"
CALENDAR = """BEGIN:VCALENDAR
BEGIN:VEVENT
UID:1
SUMMARY:Standup
DTSTART:20250101T090000
DURATION:PT15M
RRULE:FREQ=DAILY
END:VEVENT
END:VCALENDAR
"""
# A generous deadline, so that a busy machine fails no test.
SETTINGS = """
agenda.sources = ["work.ics"]
briefing.deadline = 60
webhooks.sources.shop.secret = "the-shop-secret"
"""


def sections(**readers):
    offered = [kota_core.Section(key, read) for key, read in readers.items()]
    return offering("kota_context_sections", *offered)


def test_what_a_real_client_stored_is_there_after_a_restart(engine, kota_home):
    (kota_home / "work.ics").write_text(CALENDAR)
    (kota_home / "kota.toml").write_text(SETTINGS)

    async def store(url):
        async with mcp.Client(url) as client:
            await client.call_tool(
                "delegations_create", {"task": "Audit", "delegated_to": "Sales", "due_date": "2025-01-02"}
            )
            await client.call_tool("delegations_create", {"task": "Plan", "delegated_to": "Sales"})
            await client.call_tool("decisions_create", {"title": "Hire"})
            await client.call_tool("reminders_create", {"title": "Pay rent", "due_date": "tomorrow"})

    async def read():
        async with mcp.Client(mcp.StdioServerParameters(command=KOTA, args=["stdio"], env=dict(os.environ))) as client:
            assert URI in client.instructions
            assert URI in [str(resource.uri) for resource in (await client.list_resources()).resources]
            context = json.loads((await client.read_resource(URI)).contents[0].text)
            assert (await client.call_tool("briefing_get")).structured_content == context
            assert "Pay rent" in (await client.get_prompt("briefing")).messages[0].content.text
            return context

    with Serving() as server:
        asyncio.run(store(server.url + "/mcp"))
        signature = hmac.digest(b"the-shop-secret", b"{}", "sha256").hex()
        assert fetch(server.url + "/webhooks/shop/paid", "POST", "{}", {"X-Webhook-Signature": signature})[0] == 200
        server.process.kill()

    context = asyncio.run(read())
    today = dt.date.fromisoformat(context["today"])
    assert list(context) == [
        "today",
        "calendar_today",
        "pending_delegations",
        "overdue_delegations",
        "pending_decisions",
        "due_reminders",
        "unprocessed_webhooks",
        "proactive_suggestions",
    ]
    assert context["calendar_today"] == [
        {"title": "Standup", "start": f"{today}T09:00:00+00:00", "end": f"{today}T09:15:00+00:00"}
    ]
    assert context["pending_delegations"] == [{"id": 2, "task": "Plan", "due_date": None, "delegated_to": "Sales"}]
    assert context["overdue_delegations"][0]["days_overdue"] == (today - dt.date(2025, 1, 2)).days
    assert (context["pending_decisions"][0]["title"], context["due_reminders"][0]["title"]) == ("Hire", "Pay rent")
    assert context["unprocessed_webhooks"] == 1
    assert [each["priority"] for each in context["proactive_suggestions"]] == ["high", "low"]
    assert json.loads(run_kota("briefing").stdout) == context


def test_a_disabled_bundles_sections_and_rules_are_absent(kota, clock):
    gateway = kota("briefing", "delegations", "suggestions", "toolkit", settings='timezone = "UTC"')
    gateway.call("delegations_create", task="Audit", delegated_to="Sales", due_date="yesterday")
    assert len(gateway.read(URI)) == 3
    gateway.call("toolkit_disable_bundle", bundle="delegations")
    assert gateway.read(URI) == {"today": "2031-03-12"}
    gateway.call("toolkit_enable_bundle", bundle="delegations")
    assert len(gateway.read(URI)) == 3


def test_a_section_that_fails_or_hangs_is_named_and_the_rest_arrive(kota):
    released = threading.Event()
    plugin = sections(hangs=released.wait, fails=lambda: 1 / 0, works=lambda: [1])
    with contextlib.ExitStack() as stack:
        stack.callback(released.set)
        context = kota("briefing", settings="briefing.deadline = 0.5", plugins={"odd": plugin}).read(URI)
    assert (context["works"], context["unavailable"]) == ([1], ["hangs", "fails"])


def test_a_slow_import_does_not_count_against_the_deadline(kota, tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import time\ntime.sleep(1.5)\nANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    plugins = {
        "slow": sections(answer=lambda: __import__("slow_library").ANSWER),
        "early": offering("kota_context_imports", "not_installed", "slow_library"),
    }
    assert kota("briefing", settings="briefing.deadline = 1", plugins=plugins).read(URI)["answer"] == 42


def test_a_caller_sees_only_what_its_tools_would_show(kota):
    gateway = kota("briefing", "reminders", "delegations", "suggestions")
    gateway.call("reminders_create", title="Pay rent")
    gateway.call("delegations_create", task="Audit", delegated_to="Sales", due_date="yesterday")
    caller = kota_core.Caller("guest", lambda entry: not entry.name.startswith("delegations_"))
    shown = gateway.request("tools/call", {"name": "briefing_get"}, caller=caller)["structuredContent"]
    assert list(shown) == ["today", "due_reminders"]


def test_tools_that_say_they_only_read_change_nothing(kota, kota_home):
    from plugins.storage.sample_data import ENVIRONMENT, STORES, fill

    gateway = kota("briefing", *STORES, env=ENVIRONMENT)
    fill(gateway)
    before = run_kota("export").stdout
    values = {
        "id": "launch",
        "date": "2025-01-02",
        "project_id": "site",
        "query": "a",
        "event_id": 1,
        "event_type": "photo",
        "trick_code": "9-4",
    }
    values["task_id"] = gateway.call("tasks_list", project_id="site")["tasks"][0]["task_id"]
    for name, tool in gateway.tools().items():
        if "delete" in name:
            assert tool["annotations"]["destructiveHint"], name
        if tool["annotations"]["readOnlyHint"]:
            gateway.call(name, **{field: values[field] for field in tool["inputSchema"].get("required", ())})
    assert run_kota("export").stdout == before


def test_each_matter_is_spelled_out_once(kota, engine, clock):
    gateway = kota("briefing", "delegations", "decisions", "suggestions")
    gateway.call("decisions_create", title="Hire")
    clock.shift(dt.timedelta(days=8))
    for task, due_date in (("Audit", "yesterday"), ("Report", "today"), ("Plan", None)):
        gateway.call("delegations_create", task=task, delegated_to="Sales", due_date=due_date)
    context = gateway.read(URI)
    assert [json.dumps(context).count(word) for word in ("Audit", "Report", "Plan", "Hire")] == [1] * 4
    assert len(context["proactive_suggestions"]) == 3
    assert "Audit" in gateway.call("suggestions_list")["suggestions"][0]["title"]


def test_the_last_conversations_notes_are_there_until_cleared(kota, engine):
    gateway = kota("briefing", "memory")
    assert list(gateway.read(URI)) == ["today"]
    gateway.call("memory_save_conversation_notes", summary="Planned the trip", nextSteps=["Book the train"])
    assert gateway.read(URI)["conversation_notes"]["nextSteps"] == ["Book the train"]
    guest = kota_core.Caller("guest", lambda entry: entry.name != "memory_get")
    assert "trip" not in str(gateway.request("tools/call", {"name": "briefing_get"}, caller=guest))
    gateway.call("memory_save_conversation_notes", summary="Long " * 5000)
    notes = gateway.read(URI)["conversation_notes"]
    assert len(notes["summary"]) == 2000 and "memory_get" in notes["more"]
    gateway.call("memory_clear_state")
    assert list(gateway.read(URI)) == ["today"]
