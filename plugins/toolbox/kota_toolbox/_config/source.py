"""Where the toolbox config is, and reading it with the variables of the client that it is for."""

import contextlib
import hashlib
import os
from functools import partial
from pathlib import Path

from attrs import evolve

from kota_core import JSON, ConfigError, Connection, Gateway, JsonFile
from kota_core.transport import working_for
from kota_projects import Projects
from kota_toolbox._config.extensions import SERVER_ADAPTERS
from kota_toolbox._config.projects import laid_over, switched_off, with_absent
from kota_toolbox._config.reader import ConfigReader
from kota_toolbox._config.servers import Config

# Names the configs of the gateways above this one. It stops a loop that goes through a wrapper script.
_ANCESTORS = "KOTA_ANCESTORS"


class ConfigSource:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        named = gateway.process.config or gateway.environ.get("WORKBENCH_CONFIG")
        self._must_exist = bool(named)
        self.path = Path(named).expanduser().absolute() if named else gateway.home / "workbench-config.json"

    def document(self, *, live: bool = False) -> JSON:
        if self._must_exist and not self.path.exists():
            raise ConfigError(f"{self.path}: no such file. Check --config and WORKBENCH_CONFIG.")
        return JsonFile(self.path).read(live=live)

    def read(self, document: JSON, connection: Connection | None, *, adapted: bool = True) -> Config:
        gateway = self._gateway
        knows_clients = gateway.process.address is None or bool(connection and connection.has_own_servers)
        environ = connection.environ if connection else gateway.environ.as_now()
        reader_of = partial(
            ConfigReader, gateway, environ=environ, knows_clients=knows_clients, leaves_unset=not adapted
        )
        config = reader_of(self.path).read(document)
        for project in reversed(gateway.service(Projects).of(connection)):
            with working_for(connection) if connection else contextlib.nullcontext():  # whose warnings these are
                if project.is_trusted:
                    reader = reader_of(project.file, project=project)
                    config = laid_over(config, reader.read({"servers": project.servers}), project, gateway.warn)
                else:
                    gateway.warn(f"{project.why_untrusted} {project.fix}")
                    config = laid_over(config, switched_off(project), project, gateway.warn)
        if connection and connection.is_direct and connection.endpoint and connection.endpoint.server:
            config = with_absent(config, connection.endpoint.server, gateway.service(Projects))
        for adapt in gateway.collect(SERVER_ADAPTERS) if adapted else ():
            boxes = {
                name: evolve(box, servers=tuple(map(adapt, box.servers))) for name, box in config.toolboxes.items()
            }
            config = evolve(config, toolboxes=boxes)
        return config

    def child_variables(self, connection: Connection | None) -> dict[str, str]:
        own = hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:12]
        ancestors = (connection.environ if connection else self._gateway.environ.as_now()).get(_ANCESTORS, "").split()
        if own in ancestors and self._gateway.process.address:
            raise ConfigError(f"{self.path} names KOTA itself as a server. Remove or disable that entry.")
        return {_ANCESTORS: " ".join([*ancestors, own])}
