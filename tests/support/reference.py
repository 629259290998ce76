"""Writes docs/reference/ and docs/schemas/ from the code: uv run --all-packages python tests/support/reference.py"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
from pathlib import Path

from kota_core import new_gateway
from kota_core._api.hookspecs import CORE_HOOKS
from kota_core._cli import main as cli
from kota_core._cli.parser import build_parser
from kota_core._typed.shapes import type_name
from kota_doctor._schemas import schemas

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
NOTICE = "<!-- Written by tests/support/reference.py. Change the code, and run that again. -->"
COMMON_FLAGS = ("--help", "--config", "--json", "--log-level")


def generate():
    """The text of each file, by its path under docs/."""
    from support.api_reference import core_lines, plugin_lines

    async def read(home):
        # In this mode the toolbox plugin has all of its tools.
        (home / "workbench-config.json").write_text('{"toolMode": "proxy", "toolboxes": {"any": {}}}')
        async with new_gateway(environ={"KOTA_HOME": str(home), "PATH": os.defpath}, only=own_plugins()) as gateway:
            pages = {"tools": tools(gateway), "commands": commands(gateway), "hooks": hook_lines(gateway)}
            pages |= {"api": core_lines(), "plugins-api": plugin_lines(sorted(gateway.bundles.installed))}
            files = {f"reference/{name}.md": "\n".join([NOTICE, "", *lines, ""]) for name, lines in pages.items()}
            for name, schema in schemas(gateway).items():
                files[f"schemas/{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
            return files

    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(read(Path(home)))


def own_plugins():
    return sorted(path.parent.parent.name for path in ROOT.glob("plugins/*/kota_*/py.typed"))


def registry_of(gateway):
    """Which plugin has added what is no part of the API."""
    return vars(gateway)["_registry"]


def parser_of(gateway):
    return build_parser([*cli.CORE_COMMANDS, *gateway.collect("kota_commands")], gateway.warn)


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return [
        "",
        *("| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |" for line in lines),
    ]


def tools(gateway):
    yield "# Tools"
    yield "\nThe tools of KOTA's own plugins. Required arguments are bold. `kota tools --json` gives the full schemas."
    for key, bundle in sorted(registry_of(gateway).active.items()):
        # A bundle that lacks credentials has withdrawn its tools from the catalog.
        own = {entry.name: entry for entry in bundle.entries + bundle.published_entries if entry.kind == "tool"}
        if own:
            page = f"handlers/{key.upper()}.md"
            link = f" [More](../{page})." if (DOCS / page).exists() else ""
            yield f"\n## {key}\n\n{gateway.bundles.installed[key].description}.{link}"
            yield from table(["Tool", "Arguments", "Read-only", "Does"], map(tool_row, own.values()))


def tool_row(tool):
    schema = tool.definition["inputSchema"]
    names = [f"**`{n}`**" if n in schema.get("required", ()) else f"`{n}`" for n in schema.get("properties", ())]
    summary = re.split(r"(?<=[a-z)]{2}\.)\s", tool.definition["description"])[0]
    return [f"`{tool.name}`", ", ".join(names), "yes" * tool.read_only, summary]


def commands(gateway):
    yield "# Commands"
    yield "\nEvery command takes `--config FILE`, `--json` and `--log-level LEVEL`. The exit code is 0 on success, 1 on"
    yield "failure and 2 on wrong usage."
    plugin_of = {}
    for key, bundle in registry_of(gateway).active.items():
        plugin_of |= {each.name: key for each in bundle.items["kota_commands"] if not each.when}
    for name, parser in sorted(subcommands(parser_of(gateway)).items()):
        yield f"\n## kota {name}\n\n{parser.description}" + (
            f" Plugin: {plugin_of[name]}." if name in plugin_of else ""
        )
        if rows := list(argument_rows(parser, "")):
            yield from table(["Argument", "Meaning"], rows)


def actions_of(parser):
    return parser._actions  # noqa: SLF001 (argparse has no public way to read a parser)


def subcommands(parser):
    return next((each.choices for each in actions_of(parser) if each.nargs == argparse.PARSER), {})


def argument_rows(parser, start):
    for action in actions_of(parser):
        if action.nargs == argparse.PARSER:
            helps = {each.dest: each.help for each in action._choices_actions}  # noqa: SLF001
            for name, inner in action.choices.items():
                yield [f"`{start}{name}`", helps.get(name) or inner.description or ""]
                yield from argument_rows(inner, f"{start}{name} ")
        elif action.help != argparse.SUPPRESS and not set(action.option_strings) & set(COMMON_FLAGS):
            value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
            value = {0: "", "?": f"[{value}]", "*": f"[{value}…]", "+": f"{value}…"}.get(action.nargs, value)
            yield [f"`{start}{' '.join(filter(None, [', '.join(action.option_strings), value]))}`", action.help or ""]


def hook_lines(gateway):
    yield "# Hooks"
    yield "\nMark a function of a hook's name with `@kota_core.hookimpl`. It takes `bundle` or nothing, and is"
    yield "called once. The [plugin API](../plugins.md#hooks) has the rules, and shows how to declare your own hook."
    registry = registry_of(gateway)
    owners = {hook.name: key for key, each in registry.active.items() for hook in each.items["kota_hookspecs"]}
    sources = {
        key: "".join(path.read_text("utf-8") for path in ROOT.glob(f"plugins/{key}/kota_{key}/**/*.py"))
        for key in sorted(gateway.bundles.installed)
    }
    pages = {path: path.read_text("utf-8") for path in sorted([*DOCS.glob("*.md"), *DOCS.glob("handlers/*.md")])}
    for name in [*CORE_HOOKS, *sorted(owners)]:
        hook = registry.hooks[name]
        result = f"list[{type_name(hook.item)}]" if hook.item else "None"
        yield f"\n## {name}\n\n```text\n{name}(bundle: Bundle) -> {result}\n```\n\n{hook.description}\n"
        yield f"- Declared by: {owners.get(name, 'the core')}"
        examples = [key for key, source in sources.items() if f"def {name}(" in source]
        yield f"- Examples: {', '.join(examples[:6])}"
        if links := [f"[{p.stem}](../{p.relative_to(DOCS).as_posix()})" for p, text in pages.items() if name in text]:
            yield f"- Described in: {', '.join(links)}"


if __name__ == "__main__":
    sys.path.append(str(ROOT / "tests"))
    for name, text in generate().items():
        (DOCS / name).parent.mkdir(exist_ok=True)
        (DOCS / name).write_text(text, "utf-8")
