"""`kota tools`."""

import contextlib
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter

from kota_core import JSON, Command, FilterContext, Gateway, Selection, Tool, Tools, print_json, print_table
from kota_core.transport import add_endpoint_flags
from kota_toolkit._shell import shell_caller

_DISCOVER_SECONDS = 60
_HIDDEN_ROWS = 40


def _configure_tools(parser: ArgumentParser) -> None:
    parser.add_argument("--query", help="what the model wants to do, in words")
    add_endpoint_flags(parser)
    parser.add_argument("--all", action="store_true", help="ask closed toolboxes too, and show every hidden tool")


async def _tools(gateway: Gateway, arguments: Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            caller = await shell_caller(gateway, arguments)
            await gateway.request("tools/list", {}, caller=caller)  # which brings the catalog up to date
            if arguments.all:
                await gateway.discover(_DISCOVER_SECONDS)
            context = FilterContext(
                query=arguments.query, task_type=arguments.task_type, view=arguments.view, caller=caller
            )
            report = _report(await gateway.gate.get_available_tools(context), gateway.catalog)
    if arguments.json:
        print_json(report)
    else:
        _print_report(report, every_hidden=arguments.all)


def _report(selection: Selection, known: Tools) -> JSON:
    def row(tool: Tool) -> JSON:
        return {"name": tool.name, "source": tool.source, "tokens": tool.tokens}

    sources: dict[tuple[str, str], JSON] = {}
    for name, tool in known.items():
        origin = tool.source, "bundle" if tool.original_name is None else "server"  # the two may share a name
        totals = sources.setdefault(origin, {"tools": 0, "listed_tools": 0, "tokens": 0, "listed_tokens": 0})
        for prefix in ("", "listed_") if name in selection.tools else ("",):
            totals[f"{prefix}tools"] += 1
            totals[f"{prefix}tokens"] += tool.tokens
    listed, total = selection.metadata["context_size"], sum(tool.tokens for tool in known.values())
    return {
        "tools": [{**tool.definition, **row(tool)} for tool in selection.tools.values()],
        "hidden": [
            {**row(known[name]), "reason": reason} for name, reason in selection.hidden.items() if name in known
        ],
        "sources": [{"source": source, "kind": kind, **totals} for (source, kind), totals in sources.items()],
        "tokens": listed,
        "total_tokens": total,
        "saved_tokens": total - listed,
        "_metadata": selection.metadata,
    }


def _print_report(report: JSON, *, every_hidden: bool) -> None:
    print_table(
        ["TOOL", "TOKENS", "DESCRIPTION"],
        [(tool["name"], tool["tokens"], _summary(tool.get("description") or "")) for tool in report["tools"]],
    )
    if hidden := report["hidden"]:
        print()
        if every_hidden or len(hidden) <= _HIDDEN_ROWS:
            print_table(["HIDDEN", "TOKENS", "WHY"], [(row["name"], row["tokens"], row["reason"]) for row in hidden])
        else:
            print_table(["HIDDEN, BECAUSE (--all names them)", "TOOLS"], Counter(r["reason"] for r in hidden).items())
    print()
    print_table(
        ["SOURCE", "KIND", "TOOLS", "LISTED", "TOKENS", "LISTED TOKENS"],
        [
            [row[key] for key in ("source", "kind", "tools", "listed_tools", "tokens", "listed_tokens")]
            for row in report["sources"]
        ],
    )
    saved = report["saved_tokens"] / (report["total_tokens"] or 1)
    print(
        f"\n{len(report['tools']):,} tools listed, at about {report['tokens']:,} tokens. "
        f"All known tools would cost {report['total_tokens']:,}: {saved:.0%} saved."
    )


def _summary(description: str) -> str:
    line = description.strip().partition("\n")[0]
    return line if len(line) <= 70 else f"{line[:69]}…"


TOOLS = Command(
    "tools", "Show the tools that a model would see, and what they cost.", _tools, _configure_tools, group="Use"
)
