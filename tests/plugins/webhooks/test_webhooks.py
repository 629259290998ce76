import base64
import datetime as dt
import hmac
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.databases import clock as clock
from support.databases import engine as engine
from support.databases import offering
from support.processes import fetch

from kota_core import ToolError

SECRET = "the-shop-secret"
SETTINGS = f"""
[webhooks]
max_body_bytes = 5000
sources.shop = {{ secret = "{SECRET}", scheme = "hmac" }}
sources.phone = {{ scheme = "bearer" }}
sources.chat = {{ secret = "{SECRET}" }}
sources.unset = {{ secret = "" }}
sources.orphan = {{ secret = "{SECRET}", scheme = "gone" }}
"""


def signed(body, secret=SECRET):
    return {"X-Webhook-Signature": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


@pytest.fixture
def start(kota, engine, clock):
    def start(more="", **plugins):
        env = {
            "KOTA_WEBHOOKS_PHONE_SECRET": "phone-token",
            "MCP_AUTH_TOKEN": "gateway-token",
            "KOTA_TIMEZONE": "Asia/Tokyo",
        }
        gateway = kota("webhooks", "briefing", "suggestions", settings=SETTINGS + more, env=env, plugins=plugins)
        url = gateway.serve()

        def post(path, body=b"{}", headers=None):
            status, _, reply = fetch(
                f"{url}/webhooks/{path}", "POST", body, signed(body) if headers is None else headers
            )
            return {"code": status, **json.loads(reply)}

        return gateway, post

    return start


def test_only_a_configured_source_with_its_own_proof_gets_in(start):
    gateway, post = start()
    bearer = {"Authorization": "Bearer phone-token"}
    refused = [
        post("shop", headers={}),
        post("shop", b'{"changed":1}', signed(b"{}")),
        post("shop", headers={"X-Signature": "é"}),
        post("shop", headers={"Authorization": f"Bearer {SECRET}"}),
        post("phone", headers={"Authorization": "Bearer gateway-token"}),
        post("stranger", headers=bearer),
        post("unset", headers=signed(b"{}", "")),
        post("orphan"),
    ]
    assert [reply["code"] for reply in refused] == [401] * 8
    assert post("shop", b"x" * 5001)["code"] == 413
    assert gateway.call("webhooks_get_events") == {"events": []}
    in_base64 = {"X-Signature": base64.b64encode(hmac.digest(SECRET.encode(), b"1", "sha256")).decode()}
    assert [
        reply["code"] for reply in (post("shop"), post("shop", b"1", in_base64), post("phone", headers=bearer))
    ] == [200] * 3
    assert "KOTA_WEBHOOKS_UNSET_SECRET" in gateway.gateway.process.warnings[0]


def test_a_delivery_that_is_sent_again_is_stored_once(start, clock):
    gateway, post = start()

    def with_id(id):
        return post("shop", headers=signed(b"{}") | {"X-Webhook-Id": id})["duplicate"]

    assert [with_id("a"), with_id("b"), with_id("a")] == [False, False, True]
    clock.shift(dt.timedelta(days=2))
    assert with_id("a") is True
    assert gateway.read("session://context")["unprocessed_webhooks"] == 2


def test_an_event_that_really_repeats_is_stored_each_time(start):
    gateway, post = start()
    replies = [post("shop") for _ in range(2)]
    replies += [post("phone", headers={"Authorization": "Bearer phone-token"}) for _ in range(2)]
    assert [(reply["event_id"], reply["duplicate"]) for reply in replies] == [(n, False) for n in (1, 2, 3, 4)]
    assert gateway.read("session://context")["unprocessed_webhooks"] == 4


def test_duplicate_hours_merges_the_same_body_for_that_long(start, clock):
    _, post = start("duplicate_hours = 24")
    assert [post("shop")["duplicate"] for _ in range(2)] == [False, True]
    clock.shift(dt.timedelta(days=2))
    assert post("shop")["duplicate"] is False


def test_a_repeat_that_comes_while_the_first_is_handled_is_stored(start):
    entered, released = threading.Event(), threading.Event()

    def handle(event):
        if event["id"] == 1:
            entered.set()
            released.wait(30)

    _, post = start(till=offering("kota_webhook_handlers", ("shop/paid", handle)))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, "shop/paid")
        assert entered.wait(30)
        second = post("shop/paid")
        released.set()
    assert (first.result()["event_id"], second["event_id"]) == (1, 2)


def test_any_body_is_kept(start):
    gateway, post = start()
    deep = "[" * 2000 + "]" * 2000
    for body, payload in [
        (b'{"a": "caf\\u00e9\\u0000"}', {"a": "café\0"}),
        ('{"a": 1}'.encode("utf-16"), {"a": 1}),
        (b"a=1&b=2", "a=1&b=2"),
        (b"[NaN]", "[NaN]"),
        (b'"\\ud800"', '"\\ud800"'),
        (b"\xff\x00\x01", {"base64": "/wAB"}),
        (deep.encode(), deep),
        (b"", ""),
    ]:
        assert gateway.call("webhooks_get_event", event_id=post("shop", body)["event_id"])["payload"] == payload
    assert [event["id"] for event in gateway.call("webhooks_search", query="CAFÉ")["events"]] == [1]


def test_processing_lowers_the_count_once(start):
    gateway, post = start()
    ids = [post(f"shop/type{number}")["event_id"] for number in range(3)]
    assert gateway.read("session://context")["proactive_suggestions"][0]["priority"] == "low"
    assert gateway.call("webhooks_mark_processed", event_id=ids[:2] * 2) == {"changed": 2, "unprocessed": 1}
    assert gateway.call("webhooks_mark_processed", event_id=ids[0]) == {"changed": 0, "unprocessed": 1}
    with pytest.raises(ToolError, match="Not found"):
        gateway.call("webhooks_mark_processed", event_id=[ids[2], 99])
    assert [event["id"] for event in gateway.call("webhooks_get_events", processed=False)["events"]] == ids[2:]
    gateway.call("webhooks_mark_processed", event_id=ids[2])
    assert gateway.read("session://context") == {"today": "2031-03-12"}


def test_reports_use_the_users_days(start, clock):
    gateway, post = start()
    post("shop", json.dumps({"type": "paid", "note": "x" * 300}).encode())
    clock.shift(dt.timedelta(hours=4))
    post("shop/paid")
    clock.shift(dt.timedelta(days=7))
    post("chat/said")
    assert gateway.call("webhooks_list_dates", order="asc", limit=2) == {
        "dates": [{"date": "2031-03-12", "count": 1}, {"date": "2031-03-13", "count": 1}],
        "next_offset": 2,
    }
    assert gateway.call("webhooks_aggregate", window="weekly")["periods"] == [
        {"start": "2031-03-17", "count": 1, "sources": {"chat": 1}, "types": {"said": 1}},
        {"start": "2031-03-10", "count": 2, "sources": {"shop": 2}, "types": {"paid": 2}},
    ]
    (event,) = gateway.call("webhooks_get_events", date="2031-03-12")["events"]
    assert event["payload_preview"].endswith("x…")
    assert [len(gateway.call("webhooks_get_by_type", event_type="paid", days=n)["events"]) for n in (7, 8, 9)] == [
        0,
        1,
        2,
    ]


def test_another_plugins_verifier_replaces_the_built_in_ones(start):
    def verify(secret, headers, body):
        return json.loads(body) if headers["x-chat-key"] == secret else None

    gateway, post = start(chat=offering("kota_webhook_verifiers", ("chat", verify)))
    key = {"X-Chat-Key": SECRET}
    assert post("chat")["code"] == post("chat", headers={"X-Chat-Key": "no"})["code"] == 401
    assert post("chat", b'{"reply": {"challenge": "c"}}', key) == {"code": 200, "challenge": "c"}
    assert [post("chat", b'{"id": 5, "try": %d}' % n, key)["duplicate"] for n in (1, 2)] == [False, True]
    assert len(gateway.call("webhooks_get_events")["events"]) == 1


@pytest.mark.parametrize(("ids", "events"), [({"X-Webhook-Id": "a"}, 1), ({}, 2)])
def test_the_retry_after_a_failed_handler_runs_it_again_and_is_no_new_event(start, ids, events):
    seen = []

    def handle(event):
        seen.append(event["payload"])
        assert len(seen) > 1

    gateway, post = start(till=offering("kota_webhook_handlers", ("shop/paid", handle)))
    headers = signed(b"[1]") | ids
    assert [post("shop/paid", b"[1]", headers)["code"] for _ in range(3)] == [500, 200, 200]
    assert seen == [[1]] * (events + 1)
    assert [event["processed"] for event in gateway.call("webhooks_get_events")["events"]] == [True] * events


@pytest.mark.parametrize(
    ("users", "secret"),
    [
        ({"ann": SECRET}, SECRET),
        ({"ann": "one-for-both", "bob": "one-for-both"}, "one-for-both"),
        ({"ann ": "her-own-secret"}, "her-own-secret"),
    ],
)
def test_a_user_without_a_secret_of_their_own_or_a_proper_name_is_refused(kota, users, secret):
    pairs = ", ".join(f'"{user}" = "{own}"' for user, own in users.items())
    running = kota("webhooks", settings=f'[webhooks.sources.shop]\nsecret = "{SECRET}"\nusers = {{{pairs}}}')
    url = f"{running.serve()}/webhooks/shop"
    for user in users:
        assert fetch(f"{url}?user={user.replace(' ', '%20')}", "POST", b"{}", signed(b"{}", secret))[0] == 401
        assert f"shop.users.{user}: that user's events are refused" in "".join(running.gateway.process.warnings)
    assert fetch(url, "POST", b"{}", signed(b"{}"))[0] == 200
