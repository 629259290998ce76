"""The page: HTML with no script and no outside asset."""

import base64
import hashlib
import html
import json
import time
from collections.abc import Iterable, Sequence

from kota_console._status.facts import Facts
from kota_core import HttpResponse, Tool

_BARS = 20
_STYLE = """
:root { color-scheme: light dark; --dim: #767c85; --line: #8884; --accent: #3574d4; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin: 0; } h2 { font-size: 1.1rem; margin: 2.2rem 0 .5rem; } h3 { font-size: 1rem; margin: 1rem 0 0; }
p { margin: .3rem 0; } .dim, th { color: var(--dim); } th { font-weight: 500; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid var(--line); vertical-align: top; }
td:first-child, td:last-child, article, pre { overflow-wrap: anywhere; } td:first-child { min-width: 6rem; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.running, .ok { color: #1f9254; } .failed, .error { color: #dc4040; }
#costs td:last-child { width: 55%; vertical-align: middle; } svg { display: block; fill: var(--accent); }
form { display: flex; gap: .5rem; } input { flex: 1; min-width: 0; } input, button { font: inherit; padding: .4rem; }
pre { white-space: pre-wrap; font-size: .85rem; } summary { cursor: pointer; color: var(--dim); }
"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "content-security-policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
}


class _Markup(str):
    """Made by `_tag`. Any other string is text, and is escaped."""


def _tag(element: str, /, *children: object, **attributes: object) -> _Markup:
    opening = "".join(f' {key.strip("_").replace("_", "-")}="{html.escape(str(v))}"' for key, v in attributes.items())
    inner = "".join(child if isinstance(child, _Markup) else html.escape(str(child)) for child in children)
    return _Markup(f"<{element}{opening}>" + ("" if element in ("input", "meta", "link") else f"{inner}</{element}>"))


def respond(facts: Facts) -> HttpResponse:
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", "KOTA status"),
        _tag("link", rel="icon", href="data:,"),
        _tag("style", _Markup(_STYLE)),
    )
    views = [
        f"The view “{name}” lists {n:,} tools, at about {cost:,} tokens. " for name, (n, cost) in facts.views.items()
    ]
    sections = [_search(facts), _servers(facts), _costs(facts), _calls(facts)]
    body = _tag("body", _tag("h1", "KOTA"), _tag("p", *views, class_="dim"), *sections)
    return HttpResponse(f"<!doctype html>{_tag('html', head, body, lang='en')}".encode(errors="replace"), 200, _HEADERS)


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]], when_empty: str) -> _Markup:
    if not (rows := list(rows)):
        return _tag("p", when_empty, class_="dim")
    kinds = ["number" if isinstance(value, int | None) else "text" for value in rows[0]]

    def line(cell: str, values: Sequence[object]) -> _Markup:
        texts = ["–" if value is None else f"{value:,}" if isinstance(value, int) else value for value in values]
        return _tag("tr", *(_tag(cell, text, class_=kind) for text, kind in zip(texts, kinds, strict=True)))

    return _tag("table", line("th", headers), *(line("td", row) for row in rows))


def _state(word: str) -> _Markup:
    return _tag("span", word, class_=word)


def _servers(facts: Facts) -> _Markup:
    rows = [
        (s["name"], _state(s["state"]), "open" if s["open"] else "closed", s["tools"], s["last_error"])
        for s in facts.servers
    ]
    table = _table(["Server", "State", "Toolbox", "Tools", "Last error"], rows, "There are none.")
    return _tag("section", _tag("h2", "Servers"), table, id="servers")


def _costs(facts: Facts) -> _Markup:
    costs, rest = facts.costs[:_BARS], facts.costs[_BARS:]
    costs += [(f"{len(rest)} more", sum(tokens for _, tokens in rest))] if rest else []
    most = max((tokens for _, tokens in costs), default=0) or 1

    def bar(tokens: int) -> _Markup:
        rectangle = _tag("rect", width=f"{100 * tokens / most:.1f}%", height=12, rx=2)
        return _tag("svg", rectangle, width="100%", height=12, aria_hidden="true")

    table = _table(["Server or bundle", "Tokens", ""], [(name, n, bar(n)) for name, n in costs], "No tool is known.")
    return _tag("section", _tag("h2", "Token cost of the known tools"), table, id="costs")


def _calls(facts: Facts) -> _Markup:
    rows = [
        (
            c.tool,
            c.caller,
            _state(c.outcome),
            round(c.seconds * 1000),
            time.strftime("%F %T %Z", time.localtime(c.ended)),
        )
        for c in facts.calls
    ]
    table = _table(["Tool", "Caller", "Outcome", "ms", "Time"], rows, "None since the gateway started.")
    return _tag("section", _tag("h2", "Recent calls"), table, id="calls")


def _search(facts: Facts) -> _Markup:
    box = _tag("input", type="search", name="q", value=facts.query, aria_label="Task", placeholder="Describe a task")
    parts = [_tag("h2", "What a model would find"), _tag("form", box, _tag("button", "Search"))]
    if facts.ranking is not None:
        notices = facts.ranking.notices + ["Nothing matches."] * (not facts.ranking.tools)
        if unknown := [server["name"] for server in facts.servers if server["tools"] is None]:
            notices.append(f"Not searched, since their tools are not known yet: {', '.join(unknown)}.")
        parts += [*map(_result, facts.ranking.tools), *(_tag("p", notice, class_="dim") for notice in notices)]
    return _tag("section", *parts, id="search")


def _result(tool: Tool) -> _Markup:
    schema = json.dumps(tool.definition.get("inputSchema"), indent=2, ensure_ascii=False)
    details = _tag(
        "details", _tag("summary", f"Input schema; about {tool.tokens:,} tokens in all"), _tag("pre", schema)
    )
    return _tag("article", _tag("h3", tool.name), _tag("p", tool.definition.get("description") or ""), details)
