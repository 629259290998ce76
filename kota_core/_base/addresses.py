"""Telling from a JSON Schema whether it asks for an address on the network."""

import re

_FORMATS = ("uri", "url", "iri", "uri-reference", "iri-reference", "uri-template", "hostname", "idn-hostname")
_WORDS = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_NAME = re.compile(r"(?i)\w*urls?|uris?|hrefs?|links?|endpoints?|webhooks?|websites?|hostnames?")
_ANYWHERE = re.compile(r"(?i)ur[il]s?")
_DESCRIPTION = re.compile(r"(?i)\bur[il]s?\b|\bweb address")


def asks_for_url(schema: object) -> bool:
    """By the name, the format or the description of any field, at any depth."""
    pending = [schema]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            fields = node["properties"] if isinstance(node.get("properties"), dict) else {}
            if node.get("format") in _FORMATS or any(_is_address(*each) for each in fields.items()):
                return True
            pending += node.values()
    return False


def _is_address(name: str, field: object) -> bool:
    field = field if isinstance(field, dict) else {}
    if field.get("type") in ("boolean", "integer", "number") or "enum" in field:
        return False
    words = _WORDS.findall(name)
    is_named = any(map(_NAME.fullmatch, words[-1:])) or any(map(_ANYWHERE.fullmatch, words))
    return is_named or bool(_DESCRIPTION.search(str(field.get("description", ""))))
