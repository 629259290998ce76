"""Guessing from tools' definitions which bring in strangers' text, which read private data, and which send out."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from attrs import frozen

from kota_core import Tool
from kota_rules._coverage import leads_on


def _words(text: str) -> frozenset[str]:
    return frozenset(word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text))


_WEB = _words(
    "web browser browse fetch scrape crawl navigate brave tavily exa perplexity playwright puppeteer rss news"
)
_OTHERS_WRITE = _words(
    "issue comment pull pr review discussion mail email gmail inbox message thread channel slack discord ticket tweet "
    "feed notification invite calendar webhook github gitlab gitea jira sentry"
)
_SENDING = _words(
    "send post publish push upload reply comment share forward invite tweet notify webhook "
    "exec execute shell bash command terminal process eval evaluate"
)
_READING = _words("read get list search find query select show view describe diff log status tree open retrieve recall")
_LOCAL = _words("file filesystem directory folder git sqlite memory graph entity entities observation relation table")
_PATH = re.compile(r"(?:[A-Za-z]\w*?)?(?:(?<![a-z])p|P|filep)aths?|source|destination", re.ASCII)
_NO_TEXT = ("boolean", "integer", "number", "object")
_PUBLIC = _words("time timezone weather echo sum calculate thinking sequentialthinking")


@frozen
class Proposed:
    name: str
    tools: list[str]
    keys: dict[str, str]

    def as_toml(self) -> str:
        tools = "".join(f"    {json.dumps(name, ensure_ascii=False)},\n" for name in self.tools)
        lines = ["[[rules]]", f"name = {json.dumps(self.name)}", f"tools = [\n{tools}]"]
        return "\n".join([*lines, *(f"{key} = {_quoted(value)}" for key, value in self.keys.items())]) + "\n"


def _quoted(text: str) -> str:
    if "\n" in text and "'" not in text:
        return f"'''\n{text}'''"
    return f"'{text}'" if '"' in text and "'" not in text else json.dumps(text, ensure_ascii=False)


def roles_of(tool: Tool) -> set[str]:
    """Of `untrusted`, `private` and `sends`. In doubt, a tool has the role."""
    own = _words(tool.original_name or tool.name)
    words = own | _words(tool.source)
    hints = hints if isinstance(hints := tool.definition.get("annotations"), dict) else {}
    is_web = tool.takes_url or bool(words & _WEB)
    reads = tool.read_only or bool(own & _READING and hints.get("readOnlyHint") is not False)
    is_closed = hints.get("openWorldHint") is False or bool(words & (_LOCAL | _PUBLIC) and not words & _OTHERS_WRITE)
    is_sql = bool(words & {"sql", "sqlite", "query"})
    roles = set()
    if is_web or (reads and words & _OTHERS_WRITE):
        roles.add("untrusted")
    if (reads or is_sql) and not words & (_WEB | _PUBLIC):
        roles.add("private")
    if is_web or (not tool.read_only and own & _SENDING and not reads) or not (reads or is_closed):
        roles.add("sends")
    return roles


def proposals(tools: Collection[Tool], home: Path) -> list[Proposed]:
    about_kota = {tool.source for tool in tools if tool.admin}
    known = {tool.name: tool for tool in tools if not leads_on(tool) and tool.source not in about_kota}
    roles = {name: roles_of(tool) for name, tool in known.items()}
    having = {role: [name for name in roles if role in roles[name]] for role in ("untrusted", "private", "sends")}
    all_three = '"untrusted" in session.marks && "private" in session.marks'
    paths = {name: own for name, tool in known.items() if _is_local(tool) and (own := _path_arguments(tool))}
    in_home = _reaching(home, [pair for each in paths.values() for pair in each.items()])
    found = [
        Proposed("text from strangers", having["untrusted"], {"mark": "untrusted"}),
        Proposed("private data", having["private"], {"mark": "private"}),
        Proposed(
            "nothing leaves unasked after strangers' text and private data",
            having["sends"],
            {"when": all_three, "then": "ask"},
        ),
        Proposed("keep out of KOTA's own files", list(paths), {"when": in_home, "then": "deny"}),
    ]
    return [each for each in found if each.tools]


def _is_local(tool: Tool) -> bool:
    words = _words(f"{tool.name} {tool.source}")
    return tool.original_name is not None and bool(words & _LOCAL) and not words & _OTHERS_WRITE


def _path_arguments(tool: Tool) -> dict[str, bool]:
    """With whether each is a list."""
    schema = tool.definition.get("inputSchema")
    fields = schema.get("properties") if isinstance(schema, dict) else None
    return {
        name: name.endswith("s") or (isinstance(field, dict) and field.get("type") == "array")
        for name, field in (fields.items() if isinstance(fields, dict) else ())
        if _PATH.fullmatch(name) and not (isinstance(field, dict) and field.get("type") in _NO_TEXT)
    }


def _reaching(home: Path, arguments: list[tuple[str, bool]]) -> str:
    """The condition that one of these arguments leads into the home."""
    folder, clauses = json.dumps(str(home), ensure_ascii=False), []
    for name in dict(arguments):
        value = f"args.{name}"
        if (name, True) in arguments:
            test = f"(type({value}) == list ? {value} : [{value}]).exists(each, under(each, {folder}))"
        elif name == "source":  # to move a folder above the home is to move the home
            test = f'(under({value}, {folder}) || {value} != "" && under({folder}, {value}))'
        else:
            test = f"under({value}, {folder})"
        clauses.append(f"args.?{name}.orValue(null) != null && {test}")
    return "\n|| ".join(clauses)
