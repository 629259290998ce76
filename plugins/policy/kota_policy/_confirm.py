"""The rule of `confirm`: tools that run only after the user has agreed."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Literal

from attrs import field, frozen

from kota_core import (
    Bundle,
    ConfigError,
    Entry,
    FilterContext,
    Rule,
    TextFile,
)

_SAVING_SECONDS = 0.3


@frozen
class PolicySettings:
    confirm: Annotated[tuple[str, ...], "Globs of the tools that run only after the user has agreed."] = field(
        default=(), metadata={"forbids": True}
    )
    default: Annotated[Literal["allow", "ask", "deny"], "What happens to a call that no rule decides."] = "allow"


class Confirmation:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._path = bundle.gateway.home / "kota.toml"
        bundle.watch(self._path, self._follow_edit)
        self._take(bundle.settings(PolicySettings))
        self.rule = Rule("kota.toml", "policy.confirm", "ask", self._needing_a_yes, says="run only after a yes")

    def _take(self, settings: PolicySettings) -> None:
        if settings.default != "allow" and "rules" not in self._bundle.gateway.bundles.installed:
            raise ConfigError(f"{self._path}: policy.default: needs the plugin rules. Install it.")
        self._tools = self._bundle.gateway.gate.forbidding(settings.confirm, f"{self._path}: policy.confirm")
        if self._tools:
            self._bundle.mark_configured()

    async def _follow_edit(self) -> None:
        if not TextFile(self._path).read_text():  # an editor may have emptied it, to write it anew
            await asyncio.sleep(_SAVING_SECONDS)
        self._take(self._bundle.settings(PolicySettings, fresh=True))

    def _needing_a_yes(self, entries: Mapping[str, Entry], _: FilterContext) -> list[str]:
        if not self._tools:
            return []
        catalog = self._bundle.gateway.catalog
        # A name that its server does not list may be another spelling of one that needs confirming.
        return [
            name
            for name, entry in entries.items()
            if (entry.kind == "tool" and not _stands_in(entry) and (name not in catalog or self._tools.has(entry)))
            or (entry.kind == "method" and self._tools.has(entry))
        ]


def _stands_in(tool: Entry) -> bool:
    """Such a one only gives its user the link to connect a server. The real tool is decided on after that."""
    return tool.original_name == "" and tool.renamed is not None
