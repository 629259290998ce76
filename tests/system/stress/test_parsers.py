"""Seeded fuzzing of the parsers that are KOTA's own. Each agrees with a plain reading, or refuses in its own words."""

import collections
import contextlib
import json
import random
import re

import pytest

from kota_core import ConfigError, JsonFile, LineReader, ToolError, decode_json, encode_json
from kota_core._base.json import has_more_values
from kota_core._mcp.messages import BadMessage, read_message
from kota_dates import Clock
from kota_http._events import EventParser


@pytest.fixture
def chance(request):
    return random.Random(request.node.name)


def any_json(chance, depth=3):
    text = "".join(
        chance.choices(['"', "\\", "[", "{", ",", "//", "/*", "é", "\n", "a", "\ud83d"], k=chance.randint(0, 5))
    )
    if depth and chance.random() < 0.6:
        items = [any_json(chance, depth - 1) for _ in range(chance.randint(0, 4))]
        return items if chance.random() < 0.5 else {f"k{n}{text}": item for n, item in enumerate(items)}
    return chance.choice([text, text, None, True, -1.5, 10**30])


def damaged(chance, text, pieces):
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(text))
        text = text[:at] + chance.choice([text[:0], *pieces]) + text[at + chance.randint(0, 2) :]
    return text


def in_chunks(chance, data):
    cuts = sorted(chance.choices(range(len(data) + 1), k=chance.randint(0, 12)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def test_lines_come_out_the_same_however_they_are_cut(chance):
    for _ in range(1000):
        lines, got = [chance.randbytes(chance.randint(0, 60)).replace(b"\n", b"") for _ in range(6)], []
        reader = LineReader(40, got.append, lambda _, got=got: got.append(None))
        for chunk in in_chunks(chance, b"\n".join([*lines, b""])):
            reader.feed(chunk)
        assert got == [line if len(line) <= 40 else None for line in lines]


def test_a_damaged_message_is_read_or_answered_with_valid_json(chance):
    outcomes = set()
    for _ in range(4000):
        message = {"jsonrpc": "2.0", "id": 1, "method": "m", "params": {"_meta": {}}}
        message[chance.choice([*message, "result"])] = any_json(chance)
        data = json.dumps(message).encode()
        data = (
            damaged(chance, data, [b"\xff", b"NaN", b"1e999", b"[" * 300, b'"', b"\0"])
            if chance.random() < 0.6
            else data
        )
        try:
            read = read_message(data)
            assert "method" not in read or type(read["params"]) is dict
        except BadMessage as bad:
            read = bad.response
            outcomes.add(read["error"]["code"])
        json.loads(encode_json(read), parse_constant=pytest.fail)
    assert len(outcomes) == 3


def test_nan_beside_half_a_surrogate_pair_is_written_as_null():
    assert decode_json(encode_json(["\ud800", float("nan"), "NaN"])) == ["\ud800", None, "NaN"]


def test_values_are_counted_outside_strings_only(chance, monkeypatch):
    def count(value):
        inner = list(value.values()) if isinstance(value, dict) else value
        return max(len(inner), 1) + sum(map(count, inner)) if isinstance(inner, list) else 0

    for _ in range(1500):
        monkeypatch.setattr("kota_core._base.json._SLICE_BYTES", chance.randint(1, 9))
        data = json.dumps(value := [any_json(chance)]).encode()
        assert has_more_values(data, count(value) - 1) and not has_more_values(data, count(value))


def by_the_standard(stream):
    """The HTML standard's steps for an event stream: its events that have data, and the last id."""
    events, name, data, pending, last = [], "", [], "", ""
    for line in re.split("\r\n|\r|\n", stream.decode("utf-8-sig"))[:-1]:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            events += [(name or "message", "\n".join(data))] if any(data) else []
            name, data, last = "", [], pending
        elif field == "data":
            data.append(value)
        elif field == "event":
            name = value
        elif field == "id" and "\0" not in value:
            pending = value
    return events, last


def test_event_streams_are_read_as_the_standard_says(chance):
    lines = [
        "",
        "",
        "data",
        "data:",
        "data: a",
        "data:  é:b",
        "data:\ufeff",
        "Data: x",
        " data: x",
        ": note",
        "event: e",
    ]
    lines += [
        "event",
        "id: 7",
        "id:8",
        "id",
        "id: \0",
        "retry: 5",
        "retry:             5",
        "retry: " + "9" * 5000,
        "\ufeffdata: x",
    ]
    for _ in range(3000):
        text = "".join(line + chance.choice(["\n", "\r", "\r\n"]) for line in chance.choices(lines, k=12))
        stream, parser = (chance.choice(["", "\ufeff"]) + text + chance.choice(lines)).encode(), EventParser(10_000)
        got = [(each.name, each.data.decode()) for chunk in in_chunks(chance, stream) for each in parser.feed(chunk)]
        assert (got, parser.last_id) == by_the_standard(stream)


def as_plain_json(text):
    """JSONC read another way: take out comments and trailing commas, and leave the rest to the standard parser."""

    def members(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key appears twice")
        return {key: value for key, value in pairs if key != "//"}

    string = r'("(?:[^"\\]|\\.)*")'
    text = re.sub(rf"{string}|//[^\n]*|/\*.*?\*/", lambda found: found[1] or " ", text, flags=re.S)
    text = re.sub(rf"{string}|([\[{{,]\s*,)|,(?=\s*[\]}}])", lambda found: found[1] or found[2] or "", text, flags=re.S)
    return json.loads(text.strip() or "{}", object_pairs_hook=members)


def test_damaged_jsonc_is_read_like_json_or_refused_with_its_place(chance, tmp_path):
    file, outcomes = JsonFile(tmp_path / "a.json"), collections.Counter()
    for _ in range(1500):
        text = json.dumps({"a": any_json(chance)}, indent=chance.choice([None, 1]))
        text = damaged(chance, text, [",", "/*", "*/", "/* x */", "// x\n", '"', "\\", "}", "-", "9" * 5000])
        file.path.write_text(text)
        try:
            expected = as_plain_json(text)
        except ValueError:
            outcomes["refused"] += 1
            with pytest.raises(ConfigError, match=r"line \d+, column \d+"):
                file.read()
        else:
            outcomes["commented" if "/* x */" in text or "// x" in text else "read"] += 1
            assert file.read() == expected, text
    assert min(outcomes[each] for each in ("refused", "commented", "read")) > 20, outcomes


def test_any_text_is_a_date_or_gets_advice(chance):
    clock, read = Clock("Europe/Lisbon"), 0
    starts = [
        "2031-03-30T01:30:00+01:00",
        "next friday at 9pm",
        "in 3 weeks",
        "12/11/31 23:59",
        "March 5th, 2031",
        "2 days ago",
    ]
    for _ in range(5000):
        text = damaged(
            chance, chance.choice(starts), ["9999", "0", "00", "24", "60", "-", ":", " ", "²", "٣", "Z", "\0", "9" * 30]
        )
        with contextlib.suppress(ToolError):
            moment = clock.read_moment(text, "when", chance.choice(["past", "future"]))
            assert clock.start_of(moment) <= clock.end_of(moment) and clock.write(moment)
            read += 1
    assert read > 100
