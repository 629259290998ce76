"""Starting a locked server from its installed copy. Where there is no lock, the rest is not imported."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from kota_core import JSON, Bundle, ConfigError, TextFile
from kota_lock._hooks import CONFINEMENTS
from kota_projects import LOCK_NAME
from kota_toolbox import ServerConfig, Toolboxes

if TYPE_CHECKING:
    from kota_lock._lockfile import Locked
    from kota_lock._requests import Request

_PROGRAMS = "lockedPrograms"


class Launcher:
    key = "lock"

    def __init__(self, bundle: Bundle) -> None:
        self._gateway = gateway = bundle.gateway
        self.home_lock = gateway.home / LOCK_NAME
        self.installed = gateway.home / "installed"
        for path in (self.home_lock, self.installed):
            bundle.watch(path, lambda: gateway.service(Toolboxes).read_again())

    def file_of(self, server: ServerConfig) -> Path:
        return server.project.lock_file if server.project else self.home_lock

    def key_of(self, server: ServerConfig) -> str:
        """Its name in its lock. The home's lock also serves each `--config`."""
        config = self._gateway.service(Toolboxes).config_path
        is_usual = server.project or config == self._gateway.home / "workbench-config.json"
        return server.name if is_usual else f"{server.name} in {config}"

    def lock_of(self, server: ServerConfig) -> Mapping[str, "Locked"]:
        """Of a project, as it was trusted. Raises `ConfigError`."""
        from kota_lock._lockfile import parse

        if server.project:
            text = server.project.accepted.lock if server.project.accepted else None
        else:
            text = TextFile(self.home_lock).read_text()
        try:
            return parse(text)
        except ConfigError as error:
            raise ConfigError(f"{self.file_of(server)}: {error}") from None

    def is_confined(self, server: ServerConfig) -> bool:
        return any(check(server) for check in self._gateway.collect(CONFINEMENTS))

    def adapt(self, server: ServerConfig) -> ServerConfig:
        """A server that is locked runs what the lock says, or not at all."""
        if server.error or server.options.get(self.key) is False or not self._has_lock(server):
            return server
        from kota_lock._requests import NotLockable, request_of

        try:
            if (request := request_of(server.options)) is None:
                return server
        except NotLockable:
            request = None
        try:
            if (locked := self.lock_of(server).get(self.key_of(server))) is None:
                return server
            if request is None or not locked.answers(request):
                raise ConfigError(f"{server.place}: has changed since it was locked. Run `kota lock {server.name}`.")
            server = evolve(server, version=locked.version)
            return self.from_copy(server, request, locked)
        except ConfigError as error:
            return evolve(server, error=str(error))

    def from_copy(self, server: ServerConfig, request: "Request", locked: "Locked") -> ServerConfig:
        from kota_lock._copies import Copies, program_in, programs_in

        if locked.kind == "docker":
            image = f"{locked.package}@{locked.packages[locked.package]}"
            words = server.options["args"]
            wrapper = words[: words.index(request.before[0])]  # as after `cmd`
            launch: JSON = {"args": [*wrapper, *request.before, "--pull=never", image, *request.arguments]}
        elif copy := Copies(self.installed).find(locked, confined=self.is_confined(server)):
            launch = {"command": program_in(copy, locked) or locked.program, "args": list(request.arguments)}
            launch[_PROGRAMS] = str(programs_in(copy, locked.kind))
        else:
            fix = "kota sync" if server.project else f"kota lock {server.name}"
            raise ConfigError(f"{server.place}: its locked version, {locked.version}, is not installed. Run `{fix}`.")
        return evolve(server, options={**server.options, **launch}, version=locked.version)

    def apply(self, server: ServerConfig, options: JSON) -> JSON:
        """Its packages' programs come first on its PATH, as under its runner."""
        if _PROGRAMS not in server.options or options.get("command") != server.options["command"]:
            return options
        path = options.get("env", {}).get("PATH") or server.environ.get("PATH", os.defpath)
        return options | {"env": {**options.get("env", {}), "PATH": server.options[_PROGRAMS] + os.pathsep + path}}

    def _has_lock(self, server: ServerConfig) -> bool:
        if server.project:
            return server.project.accepted is not None and server.project.accepted.lock is not None
        return os.path.lexists(self.home_lock)
