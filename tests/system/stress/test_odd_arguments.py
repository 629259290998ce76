"""Whatever a local bundle's tool is given, it answers in words that a model can act on."""

import random
from typing import Annotated

import pytest
from support.databases import engine as engine

from kota_core import ToolError, hookimpl

BUNDLES = "content_calendar daily decisions delegations kwc memory reminders tasks toolkit webhooks workspace".split()  # noqa: SIM905
LONG = random.Random(1).randbytes(30_000).hex()  # which no database can compress into an index
TEXTS = ["a\0b", "half \ud83d", LONG, "9" * 5000, "%_\\'\"*([", "", "²٣", "in 99999999999 days", "0001-01-01"]
TEXTS += ["9999-12-31T23:59:59-23:00"]
NUMBERS = [-(10**30), 2**31, 10**400]
TIMES = ("date", "due", "when", "start", "end", "time", "_at", "deadline")


def kinds_of(schema):
    declared = schema.get("type", [])
    inner = {kind for option in schema.get("anyOf", ()) for kind in kinds_of(option)}
    return inner | ({declared} if isinstance(declared, str) else set(declared))


def plain(name, schema):
    kinds = kinds_of(schema) or {"string"}
    if "enum" in schema:
        return schema["enum"][0]
    if "string" in kinds:
        return "2031-01-01" if any(word in name.lower() for word in TIMES) else "word"
    if "array" in kinds:
        return [plain(name, schema.get("items", {}))]
    if "object" in kinds:
        return {key: plain(key, schema["properties"][key]) for key in schema.get("required", ())}
    return True if "boolean" in kinds else 1


def odd(schema):
    kinds = kinds_of(schema) or {"string"}
    yield from TEXTS if "string" in kinds and "enum" not in schema else ()
    yield from NUMBERS if kinds & {"integer", "number"} else ()
    yield from ([each] for each in odd(schema.get("items", {}))) if "array" in kinds else ()
    if "object" in kinds:
        fields = schema.get("properties") or {TEXTS[0]: {}, LONG: {"type": "number"}}
        yield from ({**plain("", schema), key: each} for key, inner in fields.items() for each in odd(inner))


@pytest.mark.slow
def test_no_tool_answers_odd_text_or_numbers_with_a_raw_error(kota, kota_home, engine):
    (kota_home / "workspace").mkdir()
    gateway, raw = kota(*BUNDLES), {}
    tools = {name: tool["inputSchema"] for name, tool in gateway.tools().items() if "disable" not in name}

    def attempt(name, arguments):
        try:
            gateway.call(name, **arguments)
        except ToolError as error:
            return str(error)
        return ""

    least = {
        name: {key: plain(key, s["properties"][key]) for key in s.get("required", ())} for name, s in tools.items()
    }
    for name in sorted(tools, key=lambda name: any(word in name for word in ("delete", "remove", "clear"))):
        attempt(name, least[name])
        for key, schema in tools[name]["properties"].items():
            for value in odd(schema):
                said = attempt(name, {**least[name], key: value})
                if said.startswith((f"{name} failed", "Database ")) or len(said) > 20_000:
                    raw[name, key] = f"{value!r:.30}: {said[:150]}"
    assert len(tools) > 50 and raw == {}


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        ({"path": "x" * 4_000_001}, "4,000,000 characters"),
        ({"exclude": ["x"] * 20_001}, "20,000 items"),
        ({"exclude": "*a" * 1001}, "at most 100 globs"),
        ({"search": "a " * 33}, "at most 32 words"),
    ],
    ids=["text", "items", "glob", "words"],
)
def test_an_argument_past_its_bound_is_refused(kota, kota_home, arguments, limit):
    (kota_home / "workspace").mkdir()
    with pytest.raises(ToolError, match=limit):
        kota("workspace").call("workspace_map", **arguments)


def test_a_tools_own_bound_lifts_only_the_limit_of_its_kind(kota):
    def take(
        text: Annotated[str, {"maxLength": 90_000}] = "",
        items: Annotated[list[str] | None, {"maxItems": 500}] = None,
        more: list[str] | None = None,
    ) -> int:
        """Count."""
        return len(text) + len(items or ()) + len(more or ())

    plugin = type("Plugin", (), {"kota_register": hookimpl(lambda _, bundle: bundle.add_tool(take))})()
    gateway = kota(settings="max_argument_characters = 10000", plugins={"own": plugin})
    assert "90505" in str(gateway.call("own_take", text="x" * 90_000, items=["x"] * 500, more=["x"] * 5))
    for arguments, limit in (({"items": ["x" * 10_001]}, "10,000 characters"), ({"text": ["x"] * 51}, "50 items")):
        with pytest.raises(ToolError, match=limit):
            gateway.call("own_take", **arguments)
