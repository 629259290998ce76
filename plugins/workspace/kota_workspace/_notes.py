"""Reads a note's title, tags and links from its front matter and Markdown."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

import yaml

_LARGEST_FRONT_MATTER = 16 * 1024
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_CODE = re.compile(r"^(```|~~~).*?(?:^\1|\Z)|`[^`\n]{1,500}`", re.S | re.M)
_HEADING = re.compile(r"^#[ \t]+(\S.*)", re.M)
_TAG = re.compile(r"(?<!\S)#([^\W\d][\w/-]*)")
_LINK = re.compile(r"\[\[([^\[\]|#\n]{1,300})[^\[\]\n]{0,300}\]\]|\]\((?:<([^<>\n]{1,500})>|([^()\s]{1,500}))")


class Note(NamedTuple):
    facts: dict[str, Any]
    body: str


def read_note(data: bytes) -> Note:
    text = _decode(data).replace("\r\n", "\n").replace("\r", "\n")
    front: dict[str, Any] = {}
    problem = None
    if match := _FRONT_MATTER.match(text):
        text = text[match.end() :]
        front, problem = _read_front_matter(match[1])
    prose = _CODE.sub("", text)
    heading = _HEADING.search(prose)
    tags = [tag for listed in _texts(front.get("tags", front.get("tag"))) for tag in re.split(r",|\s+#", listed)]
    targets = [wiki or unquote(bracketed or plain) for wiki, bracketed, plain in _LINK.findall(prose)]
    links = [link.strip("[]") for link in _texts(front.get("related"))] + targets
    facts = {
        "title": next(iter(_texts(front.get("title"))), heading[1].strip() if heading else None),
        "tags": _distinct([tag.strip().lstrip("#") for tag in tags] + _TAG.findall(prose)),
        "topics": _distinct(_texts(front.get("topics")) + _texts(front.get("key_concepts"))),
        "links": _distinct([link for link in links if not re.match(r"#|[a-z]+://|mailto:|data:", link)]),
        "front_matter": {key: " ".join(value.split()) for key, value in front.items() if _is_extra(key, value)},
        "problem": problem,
    }
    return Note({name: value for name, value in facts.items() if value}, text)


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)  # It knows byte order marks, and UTF-16 without one.
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        is_cut_short = error.end >= len(data) - 1 and error.reason != "invalid continuation byte"
        return data.decode(encoding if is_cut_short or encoding != "utf-8" else "cp1252", "replace")


def _read_front_matter(text: str) -> tuple[dict[str, Any], str | None]:
    if len(text) > _LARGEST_FRONT_MATTER:
        return {}, f"The front matter is over {_LARGEST_FRONT_MATTER} characters, and was not read."
    try:
        # This loader makes only strings, lists and dicts, so the tag `no` stays "no".
        front = yaml.load(text.expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        return {}, f"The front matter is not YAML: {getattr(error, 'problem', None) or 'it cannot be read'}."
    return ({key.lower(): value for key, value in front.items()} if isinstance(front, dict) else {}), None


def _is_extra(key: str, value: object) -> bool:
    return isinstance(value, str) and key not in ("title", "tag", "tags", "topics", "key_concepts", "related")


def _texts(value: object) -> list[str]:
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str) and text]


def _distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(text.strip() for text in texts if text.strip()))
