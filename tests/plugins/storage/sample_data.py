"""Some data in every store, and the calls that read it back. Run it to keep a release's database as a fixture:

python tests/plugins/storage/sample_data.py tests/plugins/storage/releases/VERSION.db
"""

import json
import os
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path

import kota_core
from kota_core.testing import RunningGateway

STORES = (
    "content_calendar",
    "context_snapshot",
    "daily",
    "decisions",
    "delegations",
    "kwc",
    "memory",
    "reminders",
    "suggestions",
    "tasks",
    "webhooks",
)
ENVIRONMENT = {"KOTA_TIMEZONE": "UTC", "KOTA_WEBHOOKS_SOURCES": '{"ios": {"secret": "phone-token"}}'}
READS = {
    "content_calendar_get_item": {"id": "launch"},
    "context_snapshot_get_recent": {},
    "daily_get_day": {"date": "2025-01-02"},
    "decisions_search": {},
    "delegations_list": {"status": "completed"},
    "kwc_get_lineup": {},
    "kwc_list_runs": {},
    "memory_list_archived": {},
    "memory_search": {"query": "cafes"},
    "reminders_list": {},
    "tasks_list": {"project_id": "site"},
    "webhooks_get_events": {},
}


def fill(gateway):
    call = gateway.call
    call("content_calendar_create_item", title="Launch", scheduled_for="2025-01-02T09:00Z", tags=["news"])
    call("content_calendar_update_item", id="launch", status="draft")
    call("daily_log_day", date="2025-01-02", entries=[{"name": "Eggs", "macros": {"calories": 150.5}}])
    call("decisions_create", title="Move to Zürich", status="executed")
    for task in ("Audit", "Report", "Deleted"):
        call("delegations_create", task=task, delegated_to="Sales", due_date="2025-01-02")
    call("delegations_update", delegation_id=1, status="completed")
    call("delegations_delete", delegation_id=3)
    call("suggestions_dismiss", id="delegation-overdue:2")
    call("kwc_set_lineup", tricks=[{"code": "9-4"}])
    call("kwc_add_run", date="2025-01-02", tricks=[{"code": "9-4", "attempts": [{"durationSeconds": 4.5}]}])
    call("memory_save_conversation_notes", summary="Archived")
    call("memory_clear_state")
    call("memory_set", key="favourite café", value={"name": "東京\u2028", "visits": 2**60 + 1})
    call("reminders_create", title="On a day", due_date="2025-01-02")
    call("reminders_create", title="At a time", due_date="2025-01-02T09:00Z", priority="high")
    task = call("tasks_create", project_id="site", title="Deploy")["task_id"]
    call("tasks_claim", project_id="site", adw_id="agent")
    call("tasks_complete", project_id="site", task_id=task, adw_id="agent", result={"ok": True})
    url = gateway.serve()
    for path, body in (("context-snapshot", b'{"weather": "rain"}'), ("photo", b"\xff\x00\x01")):
        request = urllib.request.Request(f"{url}/webhooks/ios/{path}", body, {"Authorization": "Bearer phone-token"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def read_back(gateway):
    return {tool: gateway.call(tool, **arguments) for tool, arguments in READS.items()}


if __name__ == "__main__":
    fixture = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as home:
        running = RunningGateway(kota_core.new_gateway(environ={"KOTA_HOME": home, **ENVIRONMENT}, only=STORES))
        fill(running)
        fixture.with_suffix(".json").write_text(json.dumps(read_back(running), indent=1) + "\n")
        running.close()
        shutil.copy(os.path.join(home, "kota.db"), fixture)
