import functools
import inspect
import json
import re
import time

import pytest
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier
from support.fake_services.gateways import events, start, webhook_client
from support.fake_services.node import node_package
from support.fake_services.server import FakeService, page, route
from support.fake_services.troubles import OAuthTroubles

pytestmark = pytest.mark.slow


@functools.cache
def reply_types(method):
    """The interfaces of a method's reply in Slack's Node SDK, as {name: {field: type}}; the reply itself is first."""
    name = "".join(part.title() for part in method.split("."))
    text = (node_package("@slack/web-api", "8") / f"dist/types/response/{name}Response.d.ts").read_text()
    blocks = re.findall(r"^export (?:type|interface) (\w+)[^\n]*\{\n(.*?)^\}", text, re.S | re.M)
    return {name: dict(re.findall(r"^    (\w+)\??: (\w+)", body, re.M)) for name, body in blocks}


def fits(value, types, name=None):
    if isinstance(value, list):
        return all(fits(each, types, name) for each in value)
    if isinstance(value, dict):
        fields = types[name or next(iter(types))]
        return all(fits(inner, types, fields[key]) for key, inner in value.items())
    return name == {str: "string", int: "number", bool: "boolean"}[type(value)]


class Slack(FakeService):
    key, base_path = "slack", "/api"
    refusal = (200, {"ok": False, "error": "token_expired"})

    def __init__(self):
        super().__init__()
        self.channels = [{"id": f"C{n}", "name": f"room-{n}", "topic": {"value": ""}} for n in range(5)]
        self.channels += [{"id": "G1", "name": "board", "is_private": True}, {"id": "D1", "is_im": True, "user": "U1"}]
        self.messages = [
            {"type": "message", "ts": f"{1931068800 - n}.000100", "user": f"U{n % 2}", "text": f"{n} &lt;3 <@U1>"}
            for n in range(8)
        ]

    def app_settings(self):
        return super().app_settings() | {"client_secret": None}

    def token(self, form):
        assert form.keys() <= inspect.signature(WebClient.oauth_v2_access).parameters.keys()
        status, token = super().token(form)
        if status != 200:
            return 200, {"ok": False, "error": "invalid_refresh_token"}
        token |= {"token_type": "user", "scope": self.asked["user_scope"]}
        if form["grant_type"] == "authorization_code":
            token = {"access_token": "xoxb-of-a-bot", "token_type": "bot", "authed_user": {"id": "U0", **token}}
        assert fits(token, reply_types("oauth.v2.access")) and "scope" not in self.asked
        return 200, {"ok": True, **token}

    def check(self, request, status, body):
        method = request.path.removeprefix("/api/")
        assert request.query.keys() <= inspect.signature(getattr(WebClient, method.replace(".", "_"))).parameters.keys()
        assert fits(body, reply_types(method))

    def paged(self, request, name, items):
        found, cursor = page(items, request.query.get("cursor"), min(int(request.query["limit"]), 3))
        return {"ok": True, name: found, "response_metadata": {"next_cursor": cursor or ""}}

    @route("GET", "/users.conversations")
    def conversations(self, request):
        has_ims = "im" in request.query["types"].split(",")
        return self.paged(request, "channels", [each for each in self.channels if has_ims or "is_im" not in each])

    @route("GET", r"/conversations.(history|replies)")
    def history(self, request, kind):
        if request.query["channel"] not in [each["id"] for each in self.channels]:
            return {"ok": False, "error": "channel_not_found"}
        oldest, latest = float(request.query.get("oldest", 0)), float(request.query.get("latest", "inf"))
        found = [each for each in self.messages if oldest < float(each["ts"]) < latest]
        if kind == "history" and "oldest" in request.query and "latest" not in request.query:
            reply = self.paged(request, "messages", found[::-1])
            return reply | {"messages": reply["messages"][::-1]}
        return self.paged(request, "messages", found if kind == "history" else found[:1])

    @route("GET", "/auth.test")
    def whoami(self, request):
        return {"ok": True, "user_id": "U0"}

    @route("GET", "/users.info")
    def user(self, request):
        return {"ok": True, "user": {"id": request.query["user"], "real_name": f"Name of {request.query['user']}"}}


@pytest.fixture
def service():
    with Slack() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(OAuthTroubles):
    tool = "slack_list_conversations"


def test_conversations_span_pages_and_name_people(client):
    first = client.value("slack_list_conversations", limit=5)
    assert [each["id"] for each in first["conversations"]] == ["C0", "C1", "C2", "C3", "C4"]
    assert client.value("slack_list_conversations", cursor=first["next_cursor"]) == {
        "conversations": [
            {"id": "G1", "name": "board", "type": "private_channel"},
            {"id": "D1", "name": "Name of U1", "type": "im"},
        ]
    }


def test_messages_by_name_time_author_and_thread(client, service):
    found = client.value("slack_get_messages", channel="#Board", oldest="2031-03-12", latest="2031-03-12", limit=4)
    assert len(found["messages"]) == 4 and found["next_cursor"]
    assert found["messages"][0] == {
        "ts": "1931068800.000100",
        "time": "2031-03-12T09:00:00+01:00",
        "from": "Name of U0",
        "text": "0 <3 @Name of U1",
    }
    own = client.value("slack_get_messages", channel="C0", only_self=True)
    assert [each["text"][0] for each in own["messages"]] == ["0", "2", "4", "6"] and "next_cursor" not in own
    assert len(client.value("slack_get_messages", channel="C0", thread_ts="1931068800.000100")["messages"]) == 1
    assert client.value("slack_get_messages", channel="C0", oldest="1931068800.000100") == {"messages": []}
    assert [request.path for request in service.requests].count("/api/users.info") == 2


def test_errors_that_come_as_200_are_errors(client, service):
    assert "channel_not_found" in client.error("slack_get_messages", channel="C404")
    assert "Did you mean board" in client.error("slack_get_messages", channel="#bord")
    service.faults = [(200, {"ok": False, "error": "missing_scope", "needed": "im:history"})]
    assert "im:history" in client.error("slack_get_messages", channel="D1")


def test_a_token_in_the_settings_needs_no_app(kota, service):
    service.access_tokens.add("xoxp-0123456789")
    client = start(kota, service, slack={"client_id": None, "token": "xoxp-0123456789"})
    assert len(client.value("slack_list_conversations")["conversations"]) == 7


def test_webhooks_are_verified_as_slacks_sdk_signs_them(kota, service):
    client = webhook_client(kota, service, "signing-secret")

    def post(payload, secret="signing-secret", age=0):
        body, stamp = json.dumps(payload), str(int(time.time()) - age)
        signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
        return client.post(
            "/webhooks/slack", body, {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature}
        )

    assert json.loads(post({"type": "url_verification", "challenge": "abc"})[2]) == {"challenge": "abc"}
    event = {"type": "event_callback", "event_id": "Ev1", "event": {"type": "message"}}
    assert [post(event, "other")[0], post(event, age=600)[0], post(event)[0], post(event, age=9)[0]] == [
        401,
        401,
        200,
        200,
    ]
    assert events(client) == [("slack", "message")]


def test_a_replayed_command_is_stored_once_and_a_repeated_one_again(kota, service):
    client, body, now = webhook_client(kota, service, "signing-secret"), "command=/deploy", int(time.time())
    for stamp in map(str, (now, now, now - 1)):
        signature = SignatureVerifier("signing-secret").generate_signature(timestamp=stamp, body=body)
        client.post("/webhooks/slack", body, {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature})
    assert len(events(client)) == 2


def test_messages_since_a_time_begin_with_the_newest(client):
    since = {"channel": "C0", "oldest": "2031-03-12"}
    first = client.value("slack_get_messages", **since, limit=4)
    rest = client.value("slack_get_messages", **since, cursor=first["next_cursor"])
    assert "".join(each["text"][0] for each in first["messages"] + rest["messages"]) == "01234567"


@pytest.mark.parametrize("error", ["user_not_visible", "internal_error", "some_new_error"])
def test_a_person_who_cannot_be_looked_up_goes_by_their_id(client, service, error):
    service.fault_for = lambda request: request.query.get("user") == "U1" and (200, {"ok": False, "error": error})
    found = client.value("slack_get_messages", channel="C0", limit=2)
    assert [each["from"] for each in found["messages"]] == ["Name of U0", "U1"] and error in found["partial"]
    assert client.value("slack_list_conversations")["conversations"][-1]["name"] == "U1"


def test_a_page_that_fails_keeps_those_before_it(client, service):
    service.fault_for = lambda request: "cursor" in request.query and (500, b"")
    for tool, name, arguments in (
        ("get_messages", "messages", {"channel": "#room-1"}),
        ("list_conversations", "conversations", {}),
    ):
        found = client.value(f"slack_{tool}", **arguments)
        assert (len(found[name]), found["next_cursor"]) == (3, "after-3") and "failed (500)" in found["partial"]
    assert "not among the first 3" in client.error("slack_get_messages", channel="#board")


def test_history_that_the_plan_hides_is_mentioned(client, service):
    service.faults = [(200, {"ok": True, "messages": [], "is_limited": True})]
    assert "hides older messages" in client.value("slack_get_messages", channel="C0")["partial"]
