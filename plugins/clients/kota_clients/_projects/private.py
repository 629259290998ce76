"""A client's private entries for one project, which count for more than the project's shared file.

Only Claude Code has them. In the other clients, a project's file beats the user's own.
"""

import os
from pathlib import Path

from kota_clients._clients import Client
from kota_clients._documents import KeyPath, items, read_document, table
from kota_clients._permissions.claude_code import MANAGED_FOLDERS, own_folder, settings_in
from kota_clients._survey import Found, Survey
from kota_clients._variables import variables_in
from kota_core import Gateway
from kota_projects import repository_of


def private_section(client: Client, folder: Path) -> KeyPath | None:
    """It keeps them under the top of the repository, for its worktrees too."""
    if client.key != "claude-code":
        return None
    repository = repository_of(folder)
    return "projects", (repository.main if repository else folder).as_posix(), "mcpServers"


def why_not_overridden(gateway: Gateway, own: Survey, shared: Survey, found: Found) -> str | None:
    """For a server in a project's shared file."""
    title, project = own.client.title, found.project
    start = f"{shared.path} is a project's file"
    if project is None or (section := private_section(own.client, project)) is None:
        return f"{start}, and {title} has no private entry that beats it; `kota add --project` can take its place"
    if Path(section[1]) != project:
        return f"{start}, but {title} keeps private entries for all of {section[1]}"
    if found.server is None or found.server.get("disabled"):
        return None
    # A private entry starts unasked, so it must not stand in for one that the user has never approved.
    if not _is_approved(own, project, found.name):
        return f"{start}, and you have not approved its folder and this server in {title}; then run setup again"
    of_kota = [name for name in variables_in(found.server) if name in gateway.environ and name not in os.environ]
    if of_kota or "secret:" in str(found.server):
        return f"{start}, and through KOTA it would get {', '.join(of_kota) or 'a secret'}, which only KOTA has"
    return None


def _is_approved(own: Survey, project: Path, name: str) -> bool:
    """The project's own settings may have come with the clone, so they count only in a folder that is trusted."""
    state = table(own.document, "projects", project.as_posix())
    folders = [own_folder(own.client), *MANAGED_FOLDERS]
    folders += [project / ".claude"] * (state.get("hasTrustDialogAccepted") is True)
    places = [state, *(read_document(file) for folder in folders for file in settings_in(folder))]
    return any(e.get("enableAllProjectMcpServers") is True or name in items(e, "enabledMcpjsonServers") for e in places)
