import json
import time

import pytest
import stripe
import stripe.params
from support.fake_services.gateways import events, start, webhook_client
from support.fake_services.server import KeyedService, route
from support.fake_services.troubles import KeyTroubles

TOOL, MARCH_12 = "stripe_activity_summary", 1931068800
DAY = {"start": "2031-03-12", "end": "2031-03-12"}
KINDS = ("charges", "refunds", "disputes", "payouts", "customers", "subscriptions")


class Stripe(KeyedService):
    key, base_path = "stripe", "/v1"

    def __init__(self):
        super().__init__()
        self.objects, self.forbidden = {kind: [] for kind in KINDS}, set()

    def add(self, kind, **fields):
        self.objects[kind].append({"id": f"{kind}_{len(self.objects[kind])}", "created": MARCH_12, **fields})

    def charge(self, amount, currency, **fields):
        usual = {"status": "succeeded", "captured": True, "amount_captured": amount}
        self.add("charges", amount=amount, currency=currency, **usual | fields)

    def check(self, request, status, body):
        """Against the types of Stripe's own package, which are generated from its OpenAPI description."""
        name = request.path.removeprefix("/v1/").removesuffix("s").title()
        assert getattr(stripe, name).class_url() == request.path
        assert request.headers["Stripe-Version"].partition(".")[2] == stripe.api_version.partition(".")[2]
        for outer, _, inner in (key.rstrip("]").partition("[") for key in request.query):
            assert outer in getattr(stripe.params, f"{name}ListParams").__annotations__
            assert not inner or inner in getattr(stripe.params, f"{name}ListParams{outer.title()}").__annotations__
        for found in body.get("data", ()):
            assert found.keys() <= getattr(stripe, name).__annotations__.keys()

    @route("GET", r"/(\w+)")
    def listing(self, request, kind):
        if kind in self.forbidden:
            return 403, {"error": {"type": "invalid_request_error", "message": "The key lacks a permission."}}
        query, limit = request.query, int(request.query["limit"])
        assert limit <= 100
        found = [
            each
            for each in self.objects[kind]
            if int(query["created[gte]"]) <= each["created"] < int(query["created[lt]"])
        ]
        if kind == "subscriptions" and query.get("status") != "all":
            found = [each for each in found if each["status"] != "canceled"]
        if "starting_after" in query:
            found = found[[each["id"] for each in found].index(query["starting_after"]) + 1 :]
        return {"object": "list", "data": found[:limit], "has_more": len(found) > limit}


@pytest.fixture
def service():
    with Stripe() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(KeyTroubles):
    tool = TOOL


def test_totals_keep_currencies_and_statuses_apart(client, service):
    for amount, currency in [(1050, "usd"), (5, "usd"), (500, "jpy"), (1250, "kwd"), (500, "ugx")]:
        service.charge(amount, currency)
    service.charge(9000, "eur", amount_captured=4000)
    service.charge(700, "usd", status="failed", captured=False, amount_captured=0)
    service.charge(300, "usd", captured=False, amount_captured=0)
    service.charge(1, "usd", created=MARCH_12 + 15 * 3600)  # the user's next midnight
    assert client.value(TOOL, **DAY)["charges"] == {
        "count": 8,
        "succeeded": {
            "count": 6,
            "amount": {"EUR": "40.00", "JPY": "500", "KWD": "1.250", "UGX": "5.00", "USD": "10.55"},
        },
        "failed": {"count": 1, "amount": {"USD": "7.00"}},
        "uncaptured": {"count": 1, "amount": {"USD": "3.00"}},
    }
    assert client.value(TOOL, **DAY, currency="JPY")["charges"]["succeeded"] == {"count": 1, "amount": {"JPY": "500"}}


def test_every_kind_in_full(client, service):
    service.add("refunds", amount=200, currency="usd", status="succeeded", reason="duplicate")
    service.add("disputes", amount=900, currency="usd", status="needs_response", reason="fraudulent")
    service.add("payouts", amount=5000, currency="eur", status="paid")
    service.add("customers", email="buyer@example.com", name=None)
    service.add("subscriptions", currency="usd", status="canceled", customer="customers_0")
    summary = client.value(TOOL, **DAY, detail="full")
    assert [summary[kind]["count"] for kind in KINDS] == [0, 1, 1, 1, 1, 1]
    assert summary["refunds"]["newest"] == [
        {
            "id": "refunds_0",
            "created": "2031-03-12T09:00:00+01:00",
            "status": "succeeded",
            "amount": "2.00 USD",
            "reason": "duplicate",
        }
    ]
    assert summary["subscriptions"]["canceled"] == {"count": 1}


def test_totals_cover_all_pages_or_say_that_they_do_not(client, service):
    for _ in range(250):
        service.charge(100, "usd")
    assert client.value(TOOL, **DAY)["charges"] == {
        "count": 250,
        "succeeded": {"count": 250, "amount": {"USD": "250.00"}},
    }
    service.forbidden = {"payouts"}
    summary = client.value(TOOL, **DAY, max_pages=2)
    assert "newest 200" in summary["charges"]["partial"] and summary["payouts"].keys() == {"unavailable"}


def test_webhooks_are_verified_as_stripes_package_signs_them(kota, service):
    client = webhook_client(kota, service, "whsec_current")
    body = json.dumps({"id": "evt_1", "type": "charge.succeeded"})

    def signed(secret, age=0):
        return stripe.WebhookSignature.generate_signature_header(body, secret, int(time.time()) - age)

    rolled = signed("whsec_current").replace(",", f",v1={'0' * 64},")
    headers = ["", signed("whsec_other"), signed("whsec_current", 600), signed("whsec_current"), rolled]
    assert [client.post("/webhooks/stripe", body, {"Stripe-Signature": each})[0] for each in headers] == [401] * 3 + [
        200
    ] * 2
    assert events(client) == [("stripe", "charge.succeeded")]


def test_a_page_or_a_kind_that_fails_is_named_beside_what_was_read(client, service):
    for _ in range(150):
        service.charge(100, "usd")
    service.fault_for = lambda request: (
        ("starting_after" in request.query or "subscriptions" in request.path) and (500, b"")
    )
    summary = client.value(TOOL, **DAY)
    assert summary["charges"]["succeeded"] == {"count": 100, "amount": {"USD": "100.00"}}
    assert "newest 100" in summary["charges"]["partial"] and "500" in summary["charges"]["partial"]
    assert "500" in summary["subscriptions"]["unavailable"] and summary["refunds"] == {"count": 0}
