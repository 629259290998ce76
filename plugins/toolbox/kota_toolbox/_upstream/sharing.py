"""A server that several sessions share: which may, and how each hears of it."""

import os
import shutil
from collections.abc import Hashable

from attrs import frozen

from kota_core import JSON, Call, Connection, Endpoint, NamePatterns, current_connection
from kota_toolbox._config.servers import ServerConfig, fingerprint, folders_of
from kota_toolbox._upstream.direct import DirectClient
from kota_toolbox._upstream.persona import Persona
from kota_toolbox._upstream.roots import ClientRoots
from kota_toolbox._upstream.server import Host, Scope, Server


@frozen
class Likeness:
    """Sessions share a run only if they agree in all of this."""

    folder: str | None
    launch: Hashable


def _takes_clients_folder(config: ServerConfig) -> bool:
    return "command" in config.options and "cwd" not in config.options


def instances_of(config: ServerConfig, scope: Scope) -> str:
    if scope.connection is None:
        return "one"
    endpoint = scope.connection.endpoint or Endpoint()
    # A session that cannot use it must not keep it running.
    if config.error or config.is_personal or not endpoint.reaches_server(config.name, folders_of(config)):
        return "per-session"
    if "instances" in config.options:
        return str(config.options["instances"])
    if not endpoint.shared:
        return "per-session"
    return "per-folder" if _takes_clients_folder(config) else "one"


def likeness(config: ServerConfig, scope: Scope) -> Likeness | None:
    """None for a run that is this scope's own."""
    if scope.connection is None or (instances := instances_of(config, scope)) == "per-session":
        return None
    folder, options = scope.connection.origin.folder, config.options
    if instances == "per-folder" and folder is None:  # it has been deleted
        return None
    globs = options.get("inheritEnv") or []
    wanted = NamePatterns(["*"] if globs is True else globs)
    inherited = frozenset((name, config.environ[name]) for name in config.environ if globs and wanted.matches([name]))
    program = None
    if (command := options.get("command")) and not os.path.dirname(command):
        found = shutil.which(command, path=options.get("env", {}).get("PATH", config.environ.get("PATH", os.defpath)))
        program = found and os.path.realpath(found)
    launch = config.label, fingerprint(config), config.variables, inherited, program
    return Likeness(str(folder) if instances == "per-folder" else None, launch)


class Sharing:
    """Implements `Host` for the runs of one shared server, on behalf of the workbenches that hold it."""

    def __init__(self, first: Host, alike: Likeness, client_roots: ClientRoots) -> None:
        self.gateway = first.gateway
        self.scope = Scope(shared=alike)
        self.idle_seconds: float | None = None
        self.child_variables = first.child_variables
        self.only_server = first.only_server
        self.client_roots = client_roots
        self.direct: DirectClient | None = None
        self.holders: list[Host] = []
        self.stays_until = 0.0
        """When it ends, if it has no holder by then."""
        self._alike = alike

    def persona(self, config: ServerConfig) -> Persona:
        """KOTA's own, since the server is no one client's. For all folders, it runs in one that shows none of them."""
        folder = self._alike.folder
        if folder is None and _takes_clients_folder(config):
            (empty := self.gateway.cache_dir / "no-folder").mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = str(empty)
        return Persona(folder=folder, lends_roots=True)

    @property
    def connection(self) -> Connection | None:
        connections = [holder.connection for holder in self.holders]
        return current_connection() if current_connection() in connections else next(iter(connections), None)

    @property
    def only_client(self) -> Call | None:
        return self.holders[0].only_client if len(self.holders) == 1 else None

    async def make_room(self, server: Server) -> None:
        """Only users' runs are counted."""

    def offer_changed(self, server: Server, announce: str | None) -> None:
        if server.main is server:
            for holder in self.holders:
                holder.offer_changed(server, announce)
        elif server.state == "running" and server.offer.listing:
            server.main.offer.store(server.offer.listing, announce)  # what a copy adds as it runs must be callable
        elif server.main.offer.is_from_cache and server.offer.listing:
            server.main.offer.store_learned(server.offer.listing)

    def state_changed(self) -> None:
        self.gateway.process.changed()

    def task_call(self, server: Server, task_id: str) -> Call | None:
        return next(filter(None, (holder.task_call(server, task_id) for holder in self.holders)), None)

    def heard(self, server: Server, method: str, params: JSON) -> bool:
        taken = [holder.heard(server, method, params) for holder in self.holders]
        return any(taken)
