"""What today's rules would have done with the recorded calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from kota_core import JSON, Caller, FilterContext, Gateway, Session, Tool, acting_as
from kota_rules._book import Book, Matched
from kota_rules._reading import BY_STRENGTH

VERDICTS = (*BY_STRENGTH, "unknown")


def replayed(gateway: Gateway, book: Book, records: Iterable[JSON]) -> Iterator[JSON]:
    marks: defaultdict[object, set[str]] = defaultdict(set)
    for record in (each for each in records if each["method"] == "tools/call"):
        with acting_as(record["user"]):
            tool = gateway.catalog.get(record["name"]) or _gone(record)
            held, is_known = _held(gateway, book, tool, record, own := marks[record["session"], record["user"]])
        strongest = max(held, key=lambda rule: (VERDICTS.index(rule.then), rule.decides), default=None)
        verdict = "unknown" if not is_known else strongest.then if strongest else "allow"
        if verdict != "deny":
            own.update(mark for rule in held for mark in rule.marks)
        facts = {key: record[key] for key in ("id", "at", "session", "client", "arguments", "outcome")}
        rule = strongest.name if is_known and strongest and strongest.decides else None
        yield {**facts, "tool": record["name"], "verdict": verdict, "rule": rule}


def _held(gateway: Gateway, book: Book, tool: Tool, record: JSON, marks: set[str]) -> tuple[list[Matched], bool]:
    """With whether that is sure. It is not if a condition reads arguments that were not kept whole."""
    is_kept = isinstance(record["arguments"], dict)
    arguments = record["arguments"] if is_kept else {}
    session = Session(Path(record["folder"]) if record["folder"] else None, gateway.environ)
    session.client_info = {"name": record["client"]}
    context = FilterContext(
        caller=Caller(record["caller"], user=record["user"]),
        arguments=tool.as_sent(arguments) if tool.as_sent else arguments,
        session=session,
    )
    return book.judge(tool, context, marks), is_kept or not book.needs_arguments(tool)


def _gone(record: JSON) -> Tool:
    """For a tool that no server has any more."""
    return Tool(name=record["name"], definition={}, handler=_never, source=record["source"])


async def _never(_: object) -> JSON:
    raise AssertionError("A call is only judged here, and never made.")
