"""The shape of a search's answer: the best tools in some detail, and the next ones in a line each."""

import re
from typing import Literal, TypeAlias

from kota_core import JSON, Tool, encode_json
from kota_search._signatures import signature

Detail: TypeAlias = Literal["schema", "signature"]

FEWEST_MORE, MOST_MORE = 15, 30
# About what five schemas take. What the best tools leave of it goes to naming more.
_ANSWER_CHARACTERS = 3150
_DESCRIPTION_CHARACTERS, _SUMMARY_CHARACTERS = 110, 40


def answer(query: str, first: list[Tool], rest: list[Tool], detail: Detail) -> JSON:
    best = [_described(tool, detail, is_asked_for=query.strip() in tool.names) for tool in first]
    room, more = _ANSWER_CHARACTERS - _size(best), list[JSON]()
    for tool in rest:
        line = {**_names(tool), "summary": _beginning(_description(tool), _SUMMARY_CHARACTERS)}
        if (room := room - _size(line) - 1) < 0 and len(more) >= FEWEST_MORE:
            break
        more.append(line)
    return {"tools": best, "more": more}


def _described(tool: Tool, detail: Detail, *, is_asked_for: bool) -> JSON:
    definition, description = tool.definition, _description(tool)
    if detail == "schema":
        body = {"description": description, "inputSchema": definition.get("inputSchema", {"type": "object"})}
    elif is_asked_for:
        fields = definition.get("inputSchema", {}).get("properties") or {}
        about = {
            name: each["description"] for name, each in fields.items() if type(each) is dict and "description" in each
        }
        body = {"description": description, "signature": signature(definition, whole=True)}
        body |= {"arguments": about} if about else {}
    else:
        body = {
            "description": _beginning(description, _DESCRIPTION_CHARACTERS),
            "signature": signature(definition, whole=False),
        }
    return {**_names(tool), **body, **({"read_only": True} if tool.read_only else {})}


def _names(tool: Tool) -> JSON:
    is_shortened = tool.aliases and not tool.renamed  # a renamed tool's alias is its old name
    return {"name": tool.name, "full_name": tool.aliases[0]} if is_shortened else {"name": tool.name}


def _description(tool: Tool) -> str:
    return str(tool.definition.get("description") or tool.definition.get("title") or "")


def _beginning(text: str, most: int) -> str:
    """Whole sentences if they fill half the room, and else whole words and an ellipsis."""
    if len(text := " ".join(text[: 4 * most].split())) <= most:
        return text
    sentences = re.match(rf".{{{most // 2},{most - 1}}}(?:[.!?](?= )|。)", text)
    words = text[:most].rpartition(" ")[0]
    return f"{sentences[0] if sentences else words if len(words) > most // 2 else text[: most - 1]}…"


def _size(value: object) -> int:
    return len(encode_json(value).decode())
