"""Writes docs/reference/ and docs/schemas/ from the code: uv run --all-packages python tests/support/reference.py"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # when it runs as a script

from kota_core import new_gateway
from kota_core._api.hookspecs import CORE_HOOKS
from kota_core._cli import main as cli
from kota_core._cli.parser import build_parser
from kota_core._typed.shapes import type_name
from kota_doctor._schemas import schemas
from support.api_reference import core_lines, first_sentence, plugin_lines

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
NOTICE = "<!-- Written by tests/support/reference.py. Change the code, and run that again. -->"
COMMON_FLAGS = {"--help", "--config", "--json", "--log-level"}


def generate():
    """The text of each file, by its path under docs/."""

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


def tools(gateway):
    yield "# Tools"
    yield "\nThe tools of KOTA's own plugins. Those in italics only read. `kota call TOOL --help` explains each one.\n"
    for key, bundle in sorted(registry_of(gateway).active.items()):
        # A bundle that lacks credentials has withdrawn its tools from the catalog.
        own = {entry.name: entry for entry in bundle.entries + bundle.published_entries if entry.kind == "tool"}
        if own:
            page = f"handlers/{key.upper()}.md"
            title = f"[{key}](../{page})" if (DOCS / page).exists() else key
            names = (f"*`{name}`*" if tool.read_only else f"`{name}`" for name, tool in own.items())
            yield f"- **{title}**: {', '.join(names)}"


def commands(gateway):
    yield "# Commands"
    yield "\n`kota COMMAND --help` explains each option. Every command takes `--config FILE`, `--json` and"
    yield "`--log-level LEVEL`. The exit code is 0 on success, 1 on failure and 2 on wrong usage.\n"
    plugin_of = {}
    for key, bundle in registry_of(gateway).active.items():
        plugin_of |= {each.name: key for each in bundle.items["kota_commands"] if not each.when}
    for name, parser in sorted(subcommands(parser_of(gateway)).items()):
        plugin = f" ({plugin_of[name]})" if name in plugin_of else ""
        options = ", ".join(f"`{word}`" for word in words_of(parser))
        yield f"- **`kota {name}`**{plugin}: {first_sentence(parser.description)} {options}".rstrip()


def actions_of(parser):
    return parser._actions  # noqa: SLF001 (argparse has no public way to read a parser)


def subcommands(parser):
    return next((each.choices for each in actions_of(parser) if each.nargs == argparse.PARSER), {})


def words_of(parser):
    """Its subcommands and options."""
    yield from subcommands(parser)
    for action in actions_of(parser):
        if action.option_strings and action.help != argparse.SUPPRESS and not COMMON_FLAGS & {*action.option_strings}:
            yield action.option_strings[-1]


def hook_lines(gateway):
    yield "# Hooks"
    yield "\nThe [plugin API](../plugins.md#hooks) has the rules. Each hook stands here with the type of its items."
    registry = registry_of(gateway)
    owners = {hook.name: key for key, each in registry.active.items() for hook in each.items["kota_hookspecs"]}
    for title, names in (("The core's", CORE_HOOKS), ("The plugins'", sorted(owners))):
        yield f"\n## {title}\n"
        for hook in (registry.hooks[name] for name in names):
            facts = ", ".join(filter(None, [hook.item and f"`{type_name(hook.item)}`", owners.get(hook.name)]))
            yield f"- **`{hook.name}`**{facts and f' ({facts})'}: {hook.description}"


if __name__ == "__main__":
    for name, text in generate().items():
        (DOCS / name).parent.mkdir(exist_ok=True)
        (DOCS / name).write_text(text, "utf-8")
