"""How tools differ from what was approved, and approving them."""

from collections.abc import Iterable, Mapping

from kota_core import JSON, Bundle, KotaError, Tool, invisible_in
from kota_pinning._store import PinStore, digest, own_name, pinned_text


class Approvals:
    """Get it with `gateway.service(Approvals)`. Its methods block."""

    def __init__(self, bundle: Bundle, store: PinStore) -> None:
        self._bundle = bundle
        self._store = store

    def changes(self, tools: Iterable[Tool]) -> list[JSON]:
        """For each that differs: its `name`, `server`, `diff`, `digest`, whether it is `new`, and `invisible`."""
        approved = self._store.texts()
        changes = (_change(tool, approved.get(tool.source, {}).get(own_name(tool))) for tool in tools)
        return [change for change in changes if change["diff"]]

    def held_back(self) -> list[JSON]:
        """The changes of the servers that are pinned."""
        pinned = self._store.texts()
        tools = self._bundle.gateway.catalog.values()
        return self.changes(tool for tool in tools if tool.original_name is not None and tool.source in pinned)

    def approve(self, digests: Mapping[str, str]) -> None:
        """Approve tools by name, as they were when they had these digests. Raises `KotaError` if one has changed."""
        catalog = self._bundle.gateway.catalog
        for name, seen in digests.items():
            if name not in catalog or digest(pinned_text(catalog[name])).hex() != seen:
                raise KotaError(f"{name} has changed again since you looked, so nothing was approved. Look again.")
        self._store.approve(catalog[name] for name in digests)
        self._bundle.mark_configured()


def _change(tool: Tool, approved: str | None) -> JSON:
    import difflib

    name, text = tool.name, pinned_text(tool)
    lines = difflib.unified_diff(
        (approved or "").splitlines(), text.splitlines(), f"{name} as approved", f"{name} now", lineterm=""
    )
    facts = {"name": name, "server": tool.source, "new": approved is None, "invisible": invisible_in(tool.definition)}
    return {**facts, "diff": "\n".join(lines), "digest": digest(text).hex()}
