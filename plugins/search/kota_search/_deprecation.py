"""Which tools their servers have given up, and for which others. MCP has no field for it, so the words must tell."""

import re
from collections.abc import Sequence

from kota_core import Tool

# Said of the tool itself, and not of what it works on, as in "List deprecated packages".
_SAYS_SO = re.compile(
    r"\bDEPRECATED\b|(?i:[(\[]deprecated[)\]]|(?:^|[.!]\s)\W*deprecated\s*(?:[:.,;!-]|in favou?r)"
    r"|\b(?:this|it)(?: \w+)? (?:is|has been)(?: now)? deprecated)"
)
_MOST_CHARACTERS = 4000


def successors(tools: Sequence[Tool]) -> dict[int, int | None]:
    """By the position of each deprecated tool: that of the tool of its server that its description names, if any."""
    texts = {position: text for position, tool in enumerate(tools) if (text := _notice(tool)) is not None}
    current = {
        (tool.source, tool.original_name or tool.name): n for n, tool in enumerate(tools) if texts and n not in texts
    }
    found = {}
    for position, text in texts.items():
        names = (word for word in re.findall(r"[\w-]+", text) if "_" in word or "-" in word or not word[1:].islower())
        found[position] = next(
            (current[key] for name in names if (key := (tools[position].source, name)) in current), None
        )
    return found


def _notice(tool: Tool) -> str | None:
    """Its text from where it says so."""
    definition = tool.definition
    text = f"{definition.get('title') or ''}. {str(definition.get('description') or '')[:_MOST_CHARACTERS]}"
    if "deprecated" in text.lower() and (said := _SAYS_SO.search(text)):
        return text[said.start() :]
    holders = (definition, definition.get("annotations"), definition.get("_meta"))
    return text if any(isinstance(each, dict) and each.get("deprecated") is True for each in holders) else None
