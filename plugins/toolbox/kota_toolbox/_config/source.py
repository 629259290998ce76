"""Where the toolbox config is, and reading it with the variables of the client that it is for."""

import hashlib
import os
from pathlib import Path

from kota_core import JSON, ConfigError, Connection, Gateway, JsonFile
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

    def read(self, document: JSON, connection: Connection | None) -> Config:
        gateway = self._gateway
        knows_clients = gateway.process.address is None or bool(connection and connection.has_own_servers)
        environ = connection.environ if connection else gateway.environ.as_now()
        return ConfigReader(gateway, self.path, environ, knows_clients=knows_clients).read(document)

    def child_variables(self, connection: Connection | None) -> dict[str, str]:
        own = hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:12]
        ancestors = (connection.environ if connection else self._gateway.environ.as_now()).get(_ANCESTORS, "").split()
        if own in ancestors and self._gateway.process.address:
            raise ConfigError(f"{self.path} names KOTA itself as a server. Remove or disable that entry.")
        return {_ANCESTORS: " ".join([*ancestors, own])}
