"""What needs attention next. Other plugins add rules through the hook `kota_suggestion_rules`."""

from collections.abc import Callable
from typing import Any

import kota_core
from kota_dates import Clock
from kota_storage import Storage

from ._migrations import MIGRATIONS
from ._suggestions import SECTION_CAP, Suggestions


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    suggestions = _build(bundle)
    bundle.add_tool(suggestions.list, read_only=True, open_world=False)
    bundle.add_tool(suggestions.dismiss, destructive=False, open_world=False)


@kota_core.hookimpl
def kota_context_sections(bundle: kota_core.Bundle) -> list[kota_core.Section]:
    return [
        kota_core.Section(
            "proactive_suggestions", _build(bundle).section, cap=SECTION_CAP, order=60, tool="suggestions_list"
        )
    ]


def _build(bundle: kota_core.Bundle) -> Suggestions:
    database = bundle.gateway.service(Storage).database(bundle.key, MIGRATIONS)
    return Suggestions(bundle.gateway, database, bundle.gateway.service(Clock))


@kota_core.hookimpl
def kota_hookspecs() -> list[kota_core.Hook[Any]]:
    return [
        kota_core.Hook(
            "kota_suggestion_rules",
            tuple[str, Callable[..., Any]],
            "Return rules: the tool that governs one, and its function.",
        )
    ]
