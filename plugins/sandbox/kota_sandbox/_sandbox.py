"""Turning a program's options into those of the launcher that confines it. The rest is imported when needed."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from kota_core import JSON, ConfigError, Gateway

if TYPE_CHECKING:
    from kota_sandbox._engine import Engine
    from kota_sandbox._policy import Policy
    from kota_toolbox import ServerConfig


class Sandbox:
    key = "sandbox"

    def __init__(self, gateway: Gateway, engine: str, *, by_default: bool) -> None:
        self._gateway = gateway
        self._engine = engine
        self._by_default = by_default

    def engine(self) -> "Engine":
        from kota_sandbox._engine import find_engine

        return find_engine(self._engine, self._gateway.environ.get("PATH", os.defpath))

    def confines(self, server: "ServerConfig") -> bool:
        return server.options.get(self.key, self._by_default) is not False

    def policy(self, server: "ServerConfig") -> "Policy | None":
        """None for a server that is not confined."""
        is_program = server.options.get("type", "stdio" if "command" in server.options else None) == "stdio"
        value = server.options.get(self.key, self._by_default and is_program)
        if value is False:
            return None
        if not is_program:
            raise ConfigError("sandbox: confines only a program that KOTA starts. Remove it from this entry.")
        from kota_sandbox._policy import read_policy

        if server.project:
            return read_policy(value, server.project.root, is_a_project=True)
        return read_policy(value, self._config_path().parent)

    def apply(self, server: "ServerConfig", options: JSON) -> JSON:
        if (policy := self.policy(server)) is None:
            return options
        from kota_sandbox._plan import Planner

        engine = self.engine()
        plan = Planner(self._gateway, self._config_path()).plan(server, policy, options, engine)
        return {
            **options,
            "command": engine.programs["node"],
            "args": [str(Path(__file__).with_name("launch.mjs"))],
            "cwd": "/",
            # Only what the entry asks for, and not all that a client passes to a server of its own.
            "inheritEnv": server.options.get("inheritEnv", []),
            "env": {"KOTA_SANDBOX_PLAN": json.dumps(plan)},
        }

    def _config_path(self) -> Path:
        path: Path = self._gateway.collect("kota_toolboxes")[0].config_path
        return path
