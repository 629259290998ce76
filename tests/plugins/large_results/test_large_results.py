import asyncio
import json
import random
import time
from types import SimpleNamespace

import pytest
from mcp import Client
from plugins.search.catalogs import Catalog, tool, write_filters
from support.processes import HttpClient

import kota_core
from kota_core import estimate_tokens

BUDGET = 500
LOG = "".join(f"line {number}: {'ERROR disk full' if number % 500 == 7 else 'fine'} é😀\n" for number in range(2000))
ITEMS = {"items": [{"id": number, "name": f"item {number}", "body": "x" * 200} for number in range(300)], "a/b": 1}
IMAGE = {"type": "image", "data": "A" * 40_000, "mimeType": "image/png"}
READ = "large_results_read"


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


class Callers:
    """A request's `_meta` names its caller, who may use all but the tools in `denied`."""

    def __init__(self):
        self.denied = set()

    @kota_core.hookimpl
    def kota_register(self, bundle):
        async def as_caller(call, proceed):
            if name := call.params.get("_meta", {}).get("caller"):
                call.caller = kota_core.Caller(name, lambda entry: entry.name not in self.denied)
            return await proceed(call)

        bundle.add_interceptor(as_caller, phase="resolve")


@pytest.fixture
def start(kota):
    def start(*more, settings=f"max_tokens = {BUDGET}", **plugins):
        schema = {"outputSchema": {"type": "object", "required": ["items"]}}
        catalog = Catalog(
            tool("log", answer=text(LOG)),
            tool("items", answer=text(json.dumps(ITEMS), structuredContent=ITEMS), extra=schema),
            *more,
        )
        keys = ("large_results", "search", "policy")
        gateway = kota(*keys, settings=f"[large_results]\n{settings}", plugins={"test": catalog, **plugins})
        gateway.url = gateway.serve() + "/mcp"
        return gateway, HttpClient(gateway.url).greet()

    return start


def stored_id(result):
    return result["_meta"]["kota/storedResult"]["id"]


def read_all(client, key, field, **options):
    offset = 0
    while offset is not None:
        piece = client.value(READ, id=key, offset=offset, **options)
        assert estimate_tokens(piece) <= BUDGET
        yield piece[field]
        offset = piece["next_offset"]


def test_it_is_off_until_a_budget_is_set(start):
    _, client = start(settings="")
    assert client.call("log") == text(LOG)
    assert READ not in client.tools()
    assert "outputSchema" in client.tools()["items"]


def test_small_results_and_pictures_pass_unchanged(start):
    _, client = start(tool("small", answer=text("hi")), tool("picture", answer={"content": [IMAGE]}))
    assert (client.call("small"), client.call("picture")) == (text("hi"), {"content": [IMAGE]})


def test_the_preview_fits_and_the_pages_join_up_to_the_whole(start):
    _, client = start()
    result = client.call("log")
    preview, note = (block["text"] for block in result["content"])
    assert estimate_tokens(result) < BUDGET
    assert LOG.startswith(preview) and f"first {len(preview)} of {len(LOG)} characters" in note
    assert stored_id(result) in note and READ in note
    assert "".join(read_all(client, stored_id(result), "text")) == LOG


def test_grep_gives_lines_and_where_they_are(start):
    _, client = start()
    key = stored_id(client.call("log"))
    matches = client.value(READ, id=key, grep="error (disk|net)")["matches"]
    assert [match["line"] for match in matches] == [8, 508, 1008, 1508]
    assert client.value(READ, id=key, offset=matches[1]["offset"])["text"].startswith("line 507: ERROR disk full é😀\n")
    assert "grep: missing" in client.error(READ, id=key, grep="(")


@pytest.mark.parametrize("seed", range(3))
def test_grep_misses_no_match_however_it_is_paged(start, seed):
    rng = random.Random(seed)
    haystack = "".join(rng.choice(["é" * rng.randrange(200), "\n", " ", f"<{n}>"]) for n in range(600))
    _, client = start(tool("hay", answer=text(haystack)))
    pages = list(read_all(client, stored_id(client.call("hay")), "matches", grep=r"<\d+>"))
    shown = [match for page in pages for match in page]
    assert len(pages) > 1
    assert all(haystack.startswith(match["text"], match["offset"]) for match in shown)
    assert sum(match["text"].count("<") for match in shown) == haystack.count("<")


def test_select_takes_part_of_json(start):
    _, client = start()
    result = client.call("items")
    key = stored_id(result)
    assert "{items: [300 × {id, name, body}], a/b}" in result["content"][1]["text"]

    def selected(**options):
        return json.loads("".join(read_all(client, key, "text", **options)))

    assert selected(select="/items/*/id") == list(range(300))
    assert selected(select="/items/7", fields=["name"]) == {"name": "item 7"}
    assert selected(select="/a~1b") == 1
    assert 'no "rows" in {items' in client.error(READ, id=key, select="/rows")
    assert "need JSON" in client.error(READ, id=stored_id(client.call("log")), select="/a")


def test_nothing_is_dropped_silently(start):
    resource = {"type": "resource", "resource": {"uri": "file:///a.log", "text": LOG}}
    mixed = {"content": [resource, IMAGE], "structuredContent": ITEMS, "isError": True, "_meta": {"trace": 1}}
    _, client = start(tool("mixed", answer=mixed))
    result = client.call("mixed")
    assert (result["content"][2], result["isError"], result["_meta"]["trace"]) == (IMAGE, True, 1)
    assert '"structured": true' in result["content"][1]["text"]
    assert "".join(read_all(client, stored_id(result), "text")) == f"[file:///a.log]\n{LOG}"
    assert json.loads("".join(read_all(client, stored_id(result), "text", structured=True))) == ITEMS


def test_the_search_view_shortens_once_and_can_read_on(start):
    _, client = start()
    key = stored_id(client.call("kota_call", name="log"))
    page = client.value("kota_call_readonly", name=READ, arguments={"id": key})
    assert LOG.startswith(page["text"]) and page["total_characters"] == len(LOG)


def test_search_results_are_never_shortened(start):
    _, client = start(tool("wordy", "word " * 2000))
    assert client.call("kota_search", query="wordy")["structuredContent"]["tools"][0]["name"] == "wordy"


def test_a_stock_client_accepts_the_preview_of_a_tool_with_an_output_schema(start):
    gateway, _ = start()

    async def call():
        async with Client(gateway.url) as client:
            await client.list_tools()
            return await client.call_tool("items", {})

    assert "Large result" in asyncio.run(call()).content[1].text


def test_the_shell_and_other_plugins_get_the_whole_result(start):
    gateway, _ = start()
    assert gateway.call("log") == LOG


def test_only_the_caller_that_made_a_result_reads_it_and_only_while_it_may_use_the_tool(start):
    callers = Callers()
    _, client = start(callers=callers)

    def call(caller, name, /, **arguments):
        return client.result("tools/call", name=name, arguments=arguments, _meta={"caller": caller})

    key = stored_id(call("ann", "kota_call", name="log"))
    assert not call("ann", READ, id=key).get("isError")
    assert call("bob", READ, id=key)["isError"]
    assert client.call(READ, id=key)["isError"]
    assert call("owner", READ, id=stored_id(client.call("log")))["isError"]
    callers.denied = {"log"}
    assert call("ann", READ, id=key)["isError"]
    callers.denied = {READ}
    assert call("ann", "log") == text(LOG)


def test_a_result_is_read_though_its_tool_used_one_that_the_caller_may_not(start):
    @kota_core.hookimpl
    def kota_register(bundle):
        async def report():
            return kota_core.RawResult(await bundle.gateway.call("log"))

        bundle.add_tool(report)

    (callers := Callers()).denied = {"log"}
    _, client = start(callers=callers, own=SimpleNamespace(kota_register=kota_register))
    as_ann = {"_meta": {"caller": "ann"}}
    key = stored_id(client.result("tools/call", name="own_report", **as_ann))
    assert not client.result("tools/call", name=READ, arguments={"id": key}, **as_ann).get("isError")


def test_blocking_a_tool_closes_its_stored_results(start, kota_home):
    _, client = start()
    key = stored_id(client.call("log"))
    write_filters(kota_home, blocklist=["log"])
    client.tools()
    assert "no stored result" in client.error(READ, id=key)


def test_each_result_is_read_until_its_own_time_is_up(start, monkeypatch):
    monotonic, skipped = time.monotonic, 0
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + skipped)
    _, client = start(settings="max_tokens = 500\nkeep_seconds = 1000")
    first = stored_id(client.call("log"))
    skipped = 500
    second = stored_id(client.call("log"))
    assert client.value(READ, id=first)["total_characters"] == len(LOG)
    skipped = 1001
    assert f"no stored result {first}; it may have expired" in client.error(READ, id=first)
    assert client.value(READ, id=second)["total_characters"] == len(LOG)
    skipped = 2002
    assert f"no stored result {second}; it may have expired" in client.error(READ, id=second)


def test_old_results_make_room_and_one_that_cannot_fit_passes_whole(start):
    tools = tool("big", answer=text("x" * 600_000)), tool("huge", answer=text("x" * 2_000_000))
    _, client = start(*tools, settings="max_tokens = 500\nmax_megabytes = 1")
    first, second = stored_id(client.call("big")), stored_id(client.call("big"))
    assert client.call("huge") == text("x" * 2_000_000)
    assert "may have expired" in client.error(READ, id=first)
    assert client.value(READ, id=second)["total_characters"] == 600_000
