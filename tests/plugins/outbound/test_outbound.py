import asyncio
import threading
import time
from email.utils import formatdate

import pytest
from support.fake_services.gateways import QUICK, toml
from support.fake_services.raw_replies import RawReplies, reply
from support.fake_services.server import DROP, HANG, FakeService, page, route

from kota_core import ConfigError, ToolError
from kota_dates import Clock
from kota_outbound import ApiError, Outbound, read_available, read_pages, read_period, segment, try_each


class Echo(FakeService):
    def is_authorized(self, request):
        return True

    @route("GET", "/items/([^/]*)")
    def read(self, request, name):
        return 200, {"name": name, "query": request.query}, {"Set-Cookie": "seen=1"}

    @route("POST", "/items")
    def write(self, request):
        return request.json


@pytest.fixture
def service():
    with Echo() as service:
        yield service


def api_of(kota, url, **settings):
    gateway = kota("outbound", settings=toml(QUICK, {"outbound": settings}))
    return gateway.gateway.service(Outbound).api("Acme", url)


def test_requests_share_a_connection_and_no_cookie(kota, service):
    api = api_of(kota, service.url)
    assert api.get("/items/a", q="x&y=é", absent=None, flag=True)["query"] == {"q": "x&y=é", "flag": "true"}
    api.get("/items/b")
    assert service.requests[0].client == service.requests[1].client and "Cookie" not in service.requests[1].headers


def test_text_stays_one_segment_of_a_path(kota, service):
    assert api_of(kota, service.url).get(f"/items/{segment('../a?b#c', 'id')}")["name"] == "../a?b#c"
    with pytest.raises(ToolError, match="is not an id"):
        segment("..", "id")


def test_retry_after_is_waited_out(kota, service):
    api, began = api_of(kota, service.url), time.monotonic()
    service.faults = [(429, {}, {"Retry-After": "1"})]
    assert api.get("/items/a")["name"] == "a" and time.monotonic() - began >= 1


@pytest.mark.parametrize("header", [lambda: "100", lambda: formatdate(time.time() + 100, usegmt=True)])
def test_a_long_retry_after_holds_back_later_calls_too(kota, service, header):
    api = api_of(kota, service.url)
    service.faults = [(429, {}, {"Retry-After": header()})]
    for _ in range(2):
        with pytest.raises(ApiError, match=r"Try again in (9\d|100) s"):
            api.get("/items/a")
    assert len(service.requests) == 1


@pytest.mark.parametrize("fault", [DROP, (502, b""), (429, {}, {"Retry-After": "soon"})])
def test_a_read_is_tried_three_times(kota, service, fault):
    api = api_of(kota, service.url)
    service.faults = [fault] * 2
    assert api.get("/items/a")["name"] == "a"
    service.faults = [fault] * 3
    with pytest.raises(ApiError, match="Try again"):
        api.get("/items/a")
    assert len(service.requests) == 6


@pytest.mark.parametrize("fault", [DROP, HANG, (503, b""), (200, b"")])
def test_a_write_is_never_repeated(kota, service, fault):
    service.faults = [fault]
    with pytest.raises(ApiError, match="may have been carried out"):
        api_of(kota, service.url, timeout=0.5).request("POST", "/items", json={})
    assert len(service.requests) == 1


def test_a_service_that_is_down_has_surely_done_nothing(kota):
    with Echo() as gone:
        api = api_of(kota, gone.url)
    with pytest.raises(ApiError, match=r"cannot be reached .* Try again later"):
        api.request("POST", "/items", json={})


def test_a_redirect_is_not_followed(kota, service):
    service.faults = [(302, b"", {"Location": f"{service.url}/items/other"})]
    with pytest.raises(ApiError, match="redirects"):
        api_of(kota, service.url).get("/items/a")
    assert len(service.requests) == 1


@pytest.mark.parametrize("url", ["http://127.0.0.2:1", "http://api.invalid", "api.invalid", "https://"])
def test_credentials_need_tls_beyond_this_machine(kota, url):
    with pytest.raises(ConfigError, match="https://"):
        api_of(kota, url)


@pytest.mark.parametrize("limit", [1, 3, 4, 10, 11])
def test_pages_lose_and_repeat_nothing(limit):
    seen, cursor = [], None
    while True:
        items, cursor = read_pages(lambda at, wanted: page(list(range(10)), at, min(wanted, 3)), limit, cursor)
        seen += items
        assert len(items) <= limit
        if cursor is None:
            break
    assert seen == list(range(10))


def test_endless_pages_end_and_say_that_there_is_more():
    assert read_pages(lambda at, _: ([], f"{at or ''}x"), 5, most_pages=3) == ([], "xxx")


def test_a_period_has_whole_days_of_the_users_zone():
    clock = Clock("Europe/Berlin")
    since, until = read_period(clock, None, "2031-03-30")
    assert (since.isoformat(), until.isoformat()) == ("2031-03-24T00:00:00+01:00", "2031-03-31T00:00:00+02:00")
    with pytest.raises(ToolError, match="not after start"):
        read_period(clock, "2031-04-02", "2031-03-30")


@pytest.mark.parametrize("value", [[{"id": 1}], [], "done", 0, False, None])
def test_any_json_is_an_answer(kota, service, value):
    api = api_of(kota, service.url)
    service.faults = [(200, value)] * 2
    assert [api.get("/items/a"), api.request("POST", "/items", json=[1])] == [value, value]
    assert service.requests[-1].json == [1]


def test_text_and_bytes_are_read_and_sent(kota, service):
    api, latin = api_of(kota, service.url), {"Content-Type": "text/csv; charset=iso-8859-1"}
    service.faults = [(503, b""), (200, b"caf\xe9", latin), (200, b"\x89PNG\x00"), (201, b"", {"Location": "/items/7"})]
    assert (api.get_text("/items/a"), api.get_bytes("/items/a")) == ("café", b"\x89PNG\x00")
    reply = api.send("POST", "/items", content="a,é", headers={"content-type": "text/csv"})
    assert (reply.status, reply.headers["location"], reply.content) == (201, "/items/7", b"")
    sent = service.requests[-1]
    assert (sent.text, sent.headers.get_all("Content-Type"), sent.headers["Accept"]) == ("a,é", ["text/csv"], "*/*")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"No such\r\ncolour.", ": No such colour"),
        (["No name", {"message": "No size"}], ": No name; No size"),
        ("No name", ": No name"),
        (b"<html>Bad request</html>", ""),
        (b"\x00\x01", ""),
    ],
)
def test_the_words_of_an_error_are_kept_in_any_form(kota, service, body, said):
    service.faults = [(400, body)]
    with pytest.raises(ApiError) as caught:
        api_of(kota, service.url).get("/items/a")
    assert str(caught.value) == f"Acme refused the request{said}. Check the arguments."


def test_awaited_requests_run_side_by_side(kota, service):
    gateway, all_begun = kota("outbound", settings=toml(QUICK)), threading.Barrier(12)

    def auth(request, send):
        all_begun.wait(30)
        return send(request)

    outbound = gateway.gateway.service(Outbound)

    async def read_all():
        api = outbound.api("Acme", service.url, auth=auth)
        return await asyncio.gather(*(api.aio.get(f"/items/{n}") for n in range(12)))

    assert [each["name"] for each in gateway.run(read_all())] == list(map(str, range(12)))
    service.faults = [(404, b"Gone")]
    with pytest.raises(ApiError, match="no such item: Gone"):
        gateway.run(outbound.api("Acme", service.url).aio.get_text("/items/a"))


def test_a_page_that_fails_keeps_those_before_it():
    def fetch(at, wanted):
        if at == "after-6":
            raise ApiError("Acme is down.")
        return page(list(range(10)), at, 3)

    assert read_available(fetch, 10) == (list(range(6)), "after-6", "The rest could not be read. Acme is down.")
    for read, cursor in ((read_available, "after-6"), (read_pages, None)):
        with pytest.raises(ApiError):
            read(fetch, 10, cursor)


def test_a_missing_item_spares_the_others_and_a_rate_limit_stops_them(kota, service):
    api, paths = api_of(kota, service.url, retries=0), [f"/items/{n}" for n in range(50)]
    service.faults = [(404, {})]
    assert sum(isinstance(each, ApiError) for each in try_each(api.get, paths)) == 1
    service.requests, service.faults = [], [(429, {})] * 50
    assert [each.status for each in try_each(api.get, paths)] == [429] * 50
    assert len(service.requests) <= 6


@pytest.mark.parametrize(
    "answer",
    [
        reply(201, b"{", content_length=9),
        reply(302, location="/made"),
        reply(302, location="//[host]:x"),
        reply(502, b"down", content_type="text/plain; charset=base64", retry_after="1 Jan 99999999999 00:00 GMT"),
        reply(201, b"[" + b"1," * 1_100_000 + b"1]"),
    ],
    ids=["cut", "redirect", "odd redirect", "odd headers", "too many values"],
)
def test_a_write_with_an_odd_reply_is_sent_once_and_may_have_been_carried_out(kota, answer):
    with RawReplies() as service:
        service.replies = [answer]
        with pytest.raises(ApiError, match="may have been carried out"):
            api_of(kota, service.url).request("POST", "/items", json={})
    assert service.methods == ["POST"]
