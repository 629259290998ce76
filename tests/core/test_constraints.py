"""Constraint objects in annotations are enforced, or refused when the tool is added."""

import asyncio
from typing import Annotated

import annotated_types
import pytest
from pydantic import AfterValidator, Field, PositiveInt, StringConstraints

from kota_core import hookimpl, new_gateway


def outcomes(function, *values):
    """For each value, whether the tool took it; or the error with which its plugin failed."""

    class Plugin:
        @hookimpl
        def kota_register(self, bundle):
            bundle.add_tool(function, name="tool", description="Take it.")

    async def ask():
        async with new_gateway(only=[], plugins={"p": Plugin()}) as gateway:
            if error := gateway.bundles.describe()["bundles"][0].get("error"):
                return error
            return [not (await gateway.call("p_tool", {"value": each})).get("isError") for each in values]

    return asyncio.run(ask())


def taking(annotation):
    def tool(value: annotation) -> str:
        return "taken"

    return tool


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Annotated[int, Field(le=5)], 5, 999),
        (Annotated[int | None, Field(gt=0)], None, 0),
        (PositiveInt, 1, 0),
        (Annotated[float, annotated_types.Interval(ge=0, lt=1)], 0.5, 1),
        (Annotated[int, annotated_types.MultipleOf(5)], 10, 11),
        (Annotated[str, Field(pattern="^a+$", max_length=3)], "aaa", "aaaa"),
        (Annotated[str, StringConstraints(pattern="^a+$")], "a", "b"),
        (Annotated[list[int], annotated_types.Len(1, 2)], [1], []),
        (list[Annotated[int, Field(ge=0)]], [0], [0, -1]),
    ],
)
def test_a_constraint_is_enforced(annotation, good, bad):
    assert outcomes(taking(annotation), good, bad) == [True, False]


def test_a_field_as_the_default_is_enforced_too():
    def tool(value: int = Field(3, le=5)) -> int:
        return value

    assert outcomes(tool, 5, 6) == [True, False]


@pytest.mark.parametrize(
    "note", [AfterValidator(str.strip), annotated_types.Predicate(str.isupper), StringConstraints(to_lower=True)]
)
def test_a_constraint_that_cannot_be_enforced_is_refused(note):
    assert "KOTA cannot enforce" in outcomes(taking(Annotated[str, note]))
