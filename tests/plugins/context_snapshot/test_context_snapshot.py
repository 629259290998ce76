import asyncio
import datetime as dt
import json

from support.databases import clock as clock
from support.databases import engine as engine
from support.databases import offering
from support.processes import fetch

from kota_core import ToolError

SETTINGS = """
context_snapshot.deadline = 0.3
webhooks.sources.ios.secret = "phone-token"
"""


def post(url, report):
    headers = {"Authorization": "Bearer phone-token", "X-Webhook-Id": str(report.get("timestamp")).encode().hex()}
    return fetch(url + "/webhooks/ios/context-snapshot", "POST", json.dumps(report), headers)[0]


def test_a_snapshot_joins_each_bundles_state_and_names_the_failures(kota, engine, clock):
    async def hang(moment):
        await asyncio.Event().wait()

    def fail(moment):
        raise ToolError("The key phone-token has expired.")

    contributors = [
        ("music", lambda moment: {"at": moment}),
        ("idle", lambda moment: None),
        ("slow", hang),
        ("broken", fail),
    ]
    plugin = offering("kota_snapshot_contributors", *contributors)
    gateway = kota("context_snapshot", "briefing", settings=SETTINGS, plugins={"others": plugin})
    url = gateway.serve()
    report = {"timestamp": "Mar 12, 2031 at 9:15\u202fAM", "location": {"name": "Home"}, "battery": 80}
    assert [post(url, report), post(url, report)] == [200, 200]
    (snapshot,) = gateway.call("context_snapshot_get_recent")["snapshots"]
    assert dt.datetime.fromisoformat(snapshot.pop("music")["at"]) == dt.datetime(2031, 3, 12, 9, 15, tzinfo=dt.UTC)
    assert snapshot == {
        "captured_at": "2031-03-12T09:15:00+00:00",
        "recorded_at": "2031-03-12T12:00:00+00:00",
        "ios": {"location": {"name": "Home"}, "extras": {"battery": 80}},
        "errors": {"slow": "No answer in 0.3 s.", "broken": "The key *** has expired."},
    }
    assert "unprocessed_webhooks" not in gateway.read("session://context")


def test_an_unreadable_time_keeps_the_snapshot(kota, engine, clock):
    gateway = kota("context_snapshot", settings=SETTINGS)
    url = gateway.serve()
    post(url, {"timestamp": "soonish", "weather": "rain"})
    post(url, {"timestamp": 1_900_000_000})
    page = gateway.call("context_snapshot_get_recent", limit=1)
    assert (page["snapshots"][0]["ios"], page["next_offset"]) == ({"weather": "rain"}, 1)
    assert "soonish" in page["snapshots"][0]["errors"]["timestamp"]
