"""What a tool says about itself, as plain text for a ranker."""

import re
from typing import Any, NamedTuple

from kota_core import Tool
from kota_search._identifiers import as_words

# A definition comes from another program, so its size is not ours to trust.
_MAX_FIELD_CHARACTERS = 4000
_MAX_SCHEMA_NODES = 500


class ToolText(NamedTuple):
    """The searchable parts of a tool. Equal texts rank equally, so it can key a cache."""

    name: str
    description: str
    parameter_names: str
    parameter_details: str
    """The parameters' descriptions and allowed values."""
    source: str
    source_description: str

    @classmethod
    def of(cls, tool: Tool) -> "ToolText":
        """Read a tool. Names come out as words: `getPullRequest` gives `get Pull Request`."""
        definition = tool.definition
        annotations = definition.get("annotations")
        title = definition.get("title") or (annotations.get("title") if isinstance(annotations, dict) else None)
        names, details = _parameters(definition.get("inputSchema"))
        fields = (
            as_words(tool.own_name),
            _joined([title, definition.get("description")]),
            as_words(" ".join(names)),
            _joined(details),
            re.sub(r"[\W_]+", " ", tool.source),
            tool.source_description,
        )
        return cls(*(field[:_MAX_FIELD_CHARACTERS] for field in fields))

    def summary(self) -> str:
        """One short text for a model to read. Of the parameters it has only the words that say something new."""
        from kota_search._terms import terms

        said, keywords = set(terms(f"{self.name} {self.description}")), []
        for word in re.findall(r"[^\W\d]+", f"{self.parameter_names} {self.parameter_details}"):
            if not said.issuperset(stems := terms(word)):
                said.update(stems)
                keywords.append(word)
        return f"{self.source} {self.name}: {self.description} {' '.join(keywords)}"


def _joined(texts: list[Any]) -> str:
    return " ".join(word for text in texts if isinstance(text, str) for word in text[:_MAX_FIELD_CHARACTERS].split())


def _parameters(schema: Any) -> tuple[list[str], list[Any]]:
    names: list[str] = []
    details: list[Any] = []
    nodes = [schema]
    for position, node in enumerate(nodes):  # breadth first, so the limit cuts the deepest
        if position == _MAX_SCHEMA_NODES:
            break
        if not isinstance(node, dict):
            continue
        details.append(node.get("description"))
        if isinstance(values := node.get("enum"), list):
            details += values
        if isinstance(properties := node.get("properties"), dict):
            names += properties
        for key in ("properties", "$defs", "definitions"):
            if isinstance(children := node.get(key), dict):
                nodes += children.values()
        for key in ("items", "anyOf", "oneOf", "allOf"):
            if children := node.get(key):
                nodes += children if isinstance(children, list) else [children]
    return names, details
