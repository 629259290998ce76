import asyncio
import dataclasses
import datetime
import enum
import json
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Literal, NotRequired, TypedDict

import attrs
import pytest
from jsonschema import Draft202012Validator

from kota_core import Call, ProtocolError, RawResult, Section, ToolError, hookimpl


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@attrs.frozen
class Item:
    name: str = attrs.field(validator=attrs.validators.min_len(2))
    count: Annotated[int, "How many.", {"minimum": 1}] = 1


@dataclasses.dataclass
class Point:
    x: float
    y: Annotated[float, {"maximum": 5}] = 0


class Extras(TypedDict):
    note: NotRequired[str]


def order(
    items: list[Item],
    day: datetime.date,
    size: Size = Size.SMALL,
    speed: Literal["fast", "slow"] = "slow",
    gift: bool = False,
    place: Point | None = None,
    code: int | str = 0,
    extras: Extras | None = None,
    folder: Path | None = None,
):
    """Order things.

    Args:
        day: When they should
            arrive.
    """
    assert isinstance(day, datetime.date) and isinstance(size, Size) and all(isinstance(each, Item) for each in items)
    return {"items": items, "day": day, "size": size, "place": place, "code": code, "extras": extras, "folder": folder}


def plugin(register, **hooks):
    return SimpleNamespace(kota_register=hookimpl(register), **{name: hookimpl(hook) for name, hook in hooks.items()})


@pytest.fixture
def with_tools(kota):
    def start(*functions, **options):
        def register(bundle):
            for function in functions:
                bundle.add_tool(function)

        return kota(plugins={"shop": plugin(register)}, **options)

    return start


def test_the_signature_and_docstring_give_the_definition(with_tools):
    tool = with_tools(order).tools()["shop_order"]
    schema = tool["inputSchema"]
    Draft202012Validator.check_schema(schema)
    assert tool["description"] == "Order things."
    assert schema["required"] == ["items", "day"]
    assert schema["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When they should arrive.",
    }
    assert schema["properties"]["size"] == {"type": "string", "enum": ["s", "l"], "default": "s"}
    assert schema["properties"]["items"]["items"]["properties"]["count"]["minimum"] == 1


def test_arguments_are_structured_and_results_unstructured(with_tools):
    arguments = {"items": [{"name": "tea"}], "day": "2026-03-01", "size": "l", "place": {"x": 1}, "code": "7"}
    arguments |= {"extras": {"note": "hi"}, "folder": "a"}
    result = with_tools(order).request("tools/call", {"name": "shop_order", "arguments": arguments})
    expected = {**arguments, "items": [{"name": "tea", "count": 1}], "place": {"x": 1.0, "y": 0}}
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == expected


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"day": "March"}, 'day: expected a date like 2026-01-31, got "March"'),
        ({"day": None}, "day: expected a date"),
        ({"gift": "false"}, "gift: expected true or false"),
        ({"speed": "warp"}, 'speed: expected one of "fast", "slow"'),
        ({"items": "tea"}, "items: expected a list"),
        ({"items": [{"name": "tea", "count": 0}]}, "items[0].count: expected an integer, at least 1, got 0"),
        ({"items": [{"name": "tea", "count": True}]}, "items[0].count: expected an integer"),
        ({"items": [{}]}, "items[0].name: is missing; expected a string"),
        ({"items": [{"name": "t"}]}, "items[0]: Length of 'name' must be >= 2"),
        ({"place": {"x": "far"}}, "place.x: expected a number"),
        ({"code": 1.5}, "code: expected an integer or a string"),
        ({"sped": "fast"}, "sped: no such field. Did you mean speed?"),
    ],
)
def test_a_wrong_argument_names_the_field_and_what_it_expects(with_tools, wrong, message):
    with pytest.raises(ToolError) as error:
        with_tools(order).call("shop_order", **{"items": [], "day": "2026-03-01", **wrong})
    assert message in str(error.value)


def test_a_crash_is_a_tool_error_without_secrets(with_tools):
    def leak(call: Call):
        raise OSError(f"denied for {call.gateway.environ['SHOP_TOKEN']} at postgres://me:hunter2@db/x")

    def leave():
        raise SystemExit(2)

    gateway = with_tools(leak, leave, env={"SHOP_TOKEN": "sk-0123456789"})
    with pytest.raises(ToolError, match=r"OSError: denied for \*\*\* at postgres://me:\*\*\*@db"):
        gateway.call("shop_leak")
    with pytest.raises(ToolError, match=r"sys\.exit"):
        gateway.call("shop_leave")


def test_plain_and_raw_results(with_tools):
    image = {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}]}

    async def count(function: int):
        return [function]

    def draw():
        return RawResult(image)

    gateway = with_tools(count, draw)
    assert gateway.call("shop_count", function=3) == {"result": [3]}
    assert gateway.request("tools/call", {"name": "shop_draw"}) == image


def test_an_unknown_tool_gets_the_nearest_names(with_tools):
    with pytest.raises(ProtocolError, match="Did you mean shop_order") as error:
        with_tools(order).call("shop_ordr")
    assert error.value.code == -32602


def test_a_type_that_json_cannot_carry_fails_its_plugin_by_name(with_tools):
    def odd(lock: threading.Event):
        pass

    (bundle,) = with_tools(order, odd).gateway.bundles.describe()["bundles"]
    assert not bundle["enabled"] and "shop_odd: lock:" in bundle["error"]


def test_prompts_and_resources_are_typed_functions_too(kota):
    def register(bundle):
        bundle.add_prompt(lambda who: f"Hello {who}", name="greet", description="Greet.")
        bundle.add_resource("shop://stock", lambda: [Item("tea")], name="stock")

    gateway = kota(plugins={"shop": plugin(register)})
    prompt = gateway.request("prompts/get", {"name": "shop_greet", "arguments": {"who": "you"}})
    assert prompt["messages"][0]["content"]["text"] == "Hello you"
    assert gateway.read("shop://stock") == [{"name": "tea", "count": 1}]


def test_interceptors_wrap_nested_calls_in_order(kota):
    trail = []

    def register(bundle):
        async def outer(call: Call):
            return RawResult(await call.forward("shop_inner", {}))

        for name, position in (("second", 60), ("first", -1)):

            async def note(call, proceed, name=name):
                trail.append((name, call.entry.name))
                return await proceed(call)

            bundle.add_interceptor(note, order=position)
        bundle.add_tool(outer)
        bundle.add_tool(lambda: 1, name="inner")

    assert kota(plugins={"shop": plugin(register)}).call("shop_outer") == {"result": 1}
    assert trail == [(name, tool) for tool in ("shop_outer", "shop_inner") for name in ("first", "second")]


def test_sections_are_capped_and_failures_named(kota):
    def sections():
        return [
            Section("long", lambda: [1, 2, 3], cap=2),
            Section("empty", list),
            Section("broken", lambda: 1 / 0),
            Section("hung", asyncio.Event().wait),
        ]

    gateway = kota(plugins={"shop": plugin(lambda: None, kota_context_sections=sections)})
    context = gateway.run(gateway.gateway.read_sections(deadline=1))
    assert context == {"long": [1, 2], "truncated": ["long"], "unavailable": ["broken", "hung"]}
