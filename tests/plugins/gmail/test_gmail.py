import base64
import email
import email.policy

import pytest
from support.fake_services.gateways import start
from support.fake_services.google import FakeGoogle
from support.fake_services.server import DROP, page, route
from support.fake_services.troubles import OAuthTroubles


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def text_part(kind, text, charset="utf-8"):
    headers = [{"name": "Content-Type", "value": f"{kind}; charset={charset}"}]
    return {"mimeType": kind, "filename": "", "headers": headers, "body": {"data": encoded(text.encode(charset))}}


class Gmail(FakeGoogle):
    key, base_path, document = "gmail", "/gmail/v1", "gmail.v1"

    def __init__(self):
        super().__init__()
        self.ids, self.deleted, self.written = [f"m{n}" for n in range(7)], set(), []
        self.payload = text_part("text/plain", "Hello")

    @route("GET", "/users/me/messages")
    def listing(self, request):
        ids, token = page(self.ids, request.query.get("pageToken"), min(int(request.query["maxResults"]), 3))
        found = {"messages": [{"id": each, "threadId": "t"} for each in ids]} if ids else {}
        return found | ({"nextPageToken": token} if token else {}) | {"resultSizeEstimate": len(self.ids)}

    @route("GET", "/users/me/messages/([^/]+)")
    def message(self, request, name):
        if name not in self.ids or name in self.deleted:
            return 404, {"error": {"code": 404, "message": "Requested entity was not found."}}
        headers = [
            {"name": "from", "value": "Shop <shop@example.com>"},
            {"name": "Subject", "value": "=?utf-8?q?Caf=C3=A9?="},
        ]
        payload = self.payload if request.query["format"] == "full" else {}
        return {
            "id": name,
            "threadId": "t",
            "labelIds": ["UNREAD"],
            "snippet": "It&#39;s here",
            "internalDate": "1931068800000",
            "payload": payload | {"headers": headers + payload.get("headers", [])},
        }

    @route("GET", "/users/me/messages/m0/attachments/long")
    def long_body(self, request):
        return {"data": encoded(b"x" * 25_000)}

    @route("POST", "/users/me/messages/send")
    def send(self, request):
        return self.keep(request.json)

    @route("POST", "/users/me/drafts")
    def draft(self, request):
        return {"id": "d1", "message": self.keep(request.json["message"])}

    def keep(self, message):
        raw = base64.urlsafe_b64decode(message["raw"])
        assert raw.isascii() and max(map(len, raw.splitlines())) <= 998
        self.written.append(email.message_from_bytes(raw, policy=email.policy.default))
        return {"id": "new", "threadId": "t"}


@pytest.fixture
def service():
    with Gmail() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(OAuthTroubles):
    tool = "gmail_list_messages"


def test_a_list_has_headers_spans_pages_and_says_when_there_is_more(client, service):
    first = client.value("gmail_list_messages", query="from:a&b é", max_results=5)
    assert service.requests[0].query["q"] == "from:a&b é"
    assert first["messages"][0] == {
        "id": "m0",
        "date": "2031-03-12T09:00:00+01:00",
        "from": "Shop <shop@example.com>",
        "subject": "Café",
        "unread": True,
        "snippet": "It's here",
    }
    service.deleted = {"m5"}
    rest = client.value("gmail_list_messages", cursor=first["next_cursor"])
    assert [each["id"] for each in first["messages"] + rest["messages"]] == ["m0", "m1", "m2", "m3", "m4", "m6"]
    assert "next_cursor" not in rest
    service.ids = []
    assert client.value("gmail_list_messages") == {"messages": []}


def test_a_rate_limit_that_comes_as_403_is_retried(client, service):
    service.faults = [(403, {"error": {"message": "Slow down", "errors": [{"reason": "userRateLimitExceeded"}]}})]
    assert client.value("gmail_get_message", id="m0")["body"] == "Hello"
    assert "no such item" in client.error("gmail_get_message", id="../drafts")


def test_a_message_reads_as_text(client, service):
    html = text_part("text/html", "<style>p{}</style><p>Tea &amp;\n cake</p><a href='https://example.com'>Pay</a>")
    both = {"mimeType": "multipart/alternative", "parts": [html, text_part("text/plain", "Grüße\r\n", "latin-1")]}
    file = {"mimeType": "text/plain", "filename": "bill.txt", "body": {"attachmentId": "a", "size": 12}}
    service.payload = {"mimeType": "multipart/mixed", "parts": [both, file]}
    message = client.value("gmail_get_message", id="m0")
    assert (message["body"], message["attachments"]) == ("Grüße", [{"name": "bill.txt", "bytes": 12}])
    service.payload = html
    assert client.value("gmail_get_message", id="m0")["body"] == "Tea & cake\nPay (https://example.com)"
    service.payload = text_part("text/plain", "会議", "iso-2022-jp")
    assert client.value("gmail_get_message", id="m0")["body"] == "会議"
    service.payload = {"mimeType": "text/plain", "body": {"attachmentId": "long"}}
    first = client.value("gmail_get_message", id="m0")
    assert (
        first["body"] + client.value("gmail_get_message", id="m0", offset=first["next_offset"])["body"] == "x" * 25_000
    )


@pytest.mark.parametrize("tool", ["gmail_send_message", "gmail_create_draft"])
def test_text_in_headers_stays_text(client, service, tool):
    subjects = [
        "Grüße 会議 " * 20 + "!",
        "Hi\r\nBcc: other@example.com",
        "=?utf-8?q?a=0ABcc:_x@example.com?=",
        "x" * 1200,
    ]
    for subject in subjects:
        to = ['"Büro, Nord" <office@bücher.example>', "b@example.com"]
        assert client.value(tool, to=to, cc="c@example.com", subject=subject, body="Zeile ü\n.\nEnd")["id"] == "new"
        message = service.written.pop()
        assert message["Subject"] == " ".join(subject.split()) and "Bcc" not in message
        assert [(each.display_name, each.addr_spec) for each in message["To"].addresses] == [
            ("Büro, Nord", "office@xn--bcher-kva.example"),
            ("", "b@example.com"),
        ]
        assert message["Cc"] == "c@example.com" and message.get_content().splitlines() == ["Zeile ü", ".", "End"]


def test_a_bad_address_sends_nothing(client, service):
    for to in ["a@example.com\nBcc: b@example.com", "nobody", "", [], "a@example.com b@example.com", "a@", "<"]:
        assert "not a list of addresses" in client.error("gmail_send_message", to=to, subject="s", body="b")
    assert not service.requests


def test_a_send_is_never_repeated_unless_its_token_was_refused(client, service):
    for fault in (DROP, (503, b""), (429, {})):
        service.requests, service.faults = [], [fault]
        client.error("gmail_send_message", to="a@example.com", subject="s", body="b")
        assert len(service.requests) == 1
    service.expire()
    assert client.value("gmail_send_message", to="a@example.com", subject="s", body="b")["sent"]
    assert len(service.written) == 1


def test_a_sharp_s_in_a_domain_does_not_send_the_mail_to_another_domain(client, service):
    client.value("gmail_send_message", to="a@Straße.example", subject="s", body="b")
    assert service.written.pop()["To"] == "a@xn--strae-oqa.example"


def test_a_write_that_is_accepted_without_details_is_no_error_that_invites_a_repeat(client, service):
    service.faults = [(200, {}), (200, {})]
    assert client.value("gmail_send_message", to="a@example.com", subject="s", body="b")["sent"]
    assert client.value("gmail_create_draft", to="a@example.com", subject="s", body="b")["draft_id"] is None


def test_a_spent_quota_keeps_the_summaries_already_read_and_stops_asking(client, service):
    service.ids = [f"m{n}" for n in range(60)]
    spent = (403, {"error": {"message": "Quota exceeded", "errors": [{"reason": "rateLimitExceeded"}]}})
    service.fault_for = lambda request: (
        "format" in request.query and int(request.path.rpartition("/m")[2]) >= 4 and spent
    )
    found = client.value("gmail_list_messages", max_results=50)
    assert [each["id"] for each in found["messages"]] == service.ids[:4] and found["not_read"] == service.ids[4:50]
    assert "Quota exceeded" in found["partial"] and found["next_cursor"] == "after-50"
    assert len({request.path for request in service.requests if "format" in request.query}) <= 4 + 6


def test_a_page_or_a_body_that_fails_keeps_the_rest(client, service):
    service.fault_for = lambda request: ("pageToken" in request.query or "attachments" in request.path) and (500, b"")
    found = client.value("gmail_list_messages")
    assert (len(found["messages"]), found["next_cursor"]) == (3, "after-3") and "500" in found["partial"]
    service.payload = {"mimeType": "text/plain", "body": {"attachmentId": "long"}}
    message = client.value("gmail_get_message", id="m0")
    assert message["subject"] == "Café" and "body is missing" in message["partial"]
