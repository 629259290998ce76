"""Clients' permission rules and hooks. They name a server's tools, which the single entry renames."""

from pathlib import Path

from kota_clients._clients import Client
from kota_clients._permissions import claude_code, codex, editors, gemini, opencode, others
from kota_clients._permissions.rule import Rule, Sources
from kota_core import JSON

_READERS = {
    "claude-code": claude_code.rules,
    "codex": codex.rules,
    "cursor": editors.cursor_rules,
    "gemini": gemini.rules,
    "opencode": opencode.rules,
    "zed": editors.zed_rules,
}


def read_rules(client: Client, path: Path, document: JSON, servers: list[str], projects: list[Path]) -> list[Rule]:
    """The rules in a client's config, and in the files beside it. Those of `projects` count as the user's own."""
    sources = Sources(client, path, document, servers, projects)
    own = _READERS.get(client.like)
    return [
        *editors.approvals_in_entries(sources),
        *(own(sources) if own else ()),
        *others.rules(sources, has_a_reader=own is not None),
    ]
