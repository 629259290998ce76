"""Views that list `kota_search` and a way to run what it finds."""

from collections.abc import Sequence

from attrs import evolve

from kota_core import NamePatterns, Tool, Tools, View

SEARCH = "kota_search"
_NAMES_CHARACTERS = 400


def searching_view(runners: Sequence[str], pinned: NamePatterns) -> View:
    def select(tools: Tools) -> Tools:
        own = {name: tools[name] for name in (SEARCH, *runners) if name in tools}
        if search := own.get(SEARCH):
            how = f" Run one with {runners[0]}." * (runners[0] in own)
            description = f"{search.definition['description']}{how}{_behind(tools)}"
            own[SEARCH] = evolve(search, definition={**search.definition, "description": description})
        return own | {name: tool for name, tool in tools.items() if pinned and pinned.matches(tool.names)}

    return select


def is_findable(tool: Tool) -> bool:
    """A view's own tools are not, nor those for an app's buttons."""
    return tool.is_for("model") and (tool.listed or not tool.essential or not tool.name.startswith("kota_"))


def _behind(tools: Tools) -> str:
    """The servers, and then the bundles. Some clients keep the instructions from the model, so it is said here."""
    sources = sorted({(tool.original_name is None, tool.source) for tool in tools.values() if not tool.essential})
    names, kept, room = list(dict.fromkeys(source for _, source in sources)), [], _NAMES_CHARACTERS
    for name in names:
        if (room := room - len(name) - 2) < 0:
            break
        kept.append(name)
    rest = f" and {len(names) - len(kept)} more" * (len(kept) < len(names))
    return f"\nBehind it: {', '.join(kept)}{rest}." if kept else ""
