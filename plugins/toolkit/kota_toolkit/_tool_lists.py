"""Editing `disabled_tools`, a list of globs and their exceptions, so that only the chosen tools change."""

from collections.abc import Collection

from kota_core import NamePatterns, Tool


def edit_tools(stored: list[str], chosen: NamePatterns, tools: Collection[Tool], *, on: bool) -> list[str]:
    before = NamePatterns(map(str.strip, stored))
    named, excepted = list(before.named), list(before.excepted)
    if on:
        named = _less(named, chosen, tools)
    else:
        excepted = _less(excepted, chosen, tools)
        for exception in (NamePatterns([glob]) for glob in chosen.excepted):
            spared = [tool for tool in tools if exception.matches(tool.full_names)]
            still_on = [tool.name for tool in spared if not before.matches(tool.full_names)]
            excepted += exception.named if len(still_on) == len(spared) else still_on
        named += chosen.named
    return [*named, *(f"!{glob}" for glob in excepted if named)]


def _less(globs: list[str], chosen: NamePatterns, tools: Collection[Tool]) -> list[str]:
    """A glob that has one of the chosen tools gives way to the names of its others."""
    kept: list[str] = []
    for glob in (each for each in globs if chosen.excepted or each not in chosen.named):
        patterns = NamePatterns([glob])
        covered = [tool for tool in tools if patterns.matches(tool.full_names)]
        others = [tool.name for tool in covered if not chosen.matches(tool.full_names)]
        kept += others if len(others) < len(covered) else [glob]
    return kept
