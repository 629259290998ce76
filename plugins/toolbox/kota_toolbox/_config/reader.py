"""Reading the toolbox config. Bad syntax fails the file; a bad entry fails its server alone."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from kota_core import JSON, ConfigError, Environment, Gateway, TextFile, did_you_mean, is_slip
from kota_projects import Project
from kota_toolbox._config.command_lines import as_meant
from kota_toolbox._config.credentials import has_owners_keys
from kota_toolbox._config.dialects import in_own_terms, names_kota
from kota_toolbox._config.extensions import (
    ENTRY_KINDS,
    REFERENCE_KINDS,
    RESERVED_KINDS,
    SERVER_KEY_OWNERS,
    EntryKind,
    refuse_misspelled_keys,
)
from kota_toolbox._config.leftovers import ignored_in, is_near
from kota_toolbox._config.oauth import check_complete, in_own_spelling
from kota_toolbox._config.overrides import check_overrides
from kota_toolbox._config.personal import check_personal
from kota_toolbox._config.projects import check_allowed, project_variables
from kota_toolbox._config.schema import OAUTH_KEYS, SERVER_KEYS, TOOLBOX_KEYS, TOP_KEYS, expectation, fits
from kota_toolbox._config.servers import Config, ServerConfig, Toolbox
from kota_toolbox._config.variables import Expansion, texts_in, with_client_variables
from kota_toolbox._config.worktrees import with_worktrees

_CLIENT_SECTIONS = ("mcpServers", "servers", "context_servers")
# Of the toolbox's own keys, these go to the server. KOTA acts on the others before any start.
_FOR_THE_SERVER = ("command", "args", "env", "url", "headers", "oauth", "toolOverrides")
_LIMITS = ("toolFilters", "includeTools", "excludeTools", "disabledTools", "toolOverrides")
_WORDS_FOR_LIMITS = ("exclude", "deny", "denylist", "blocklist", "blacklist", "blocked")


class ConfigReader:
    def __init__(
        self,
        gateway: Gateway,
        path: Path,
        environ: Environment,
        *,
        knows_clients: bool,
        project: Project | None = None,
        leaves_unset: bool = False,
    ) -> None:
        """`knows_clients` is whether the gateway can tell which client a server works for."""
        self._gateway = gateway
        self._environ = environ
        self._knows_clients = knows_clients
        self._path = path
        self._disabled: dict[str, tuple[str, ...]] = {}
        self._project = project
        self._leaves_unset = leaves_unset
        self._folder = project.root if project else path.absolute().parent
        self._variables = project_variables(project, environ) if project else with_client_variables(environ, path)
        self._late_kinds = {*RESERVED_KINDS, *(each.kind for each in gateway.collect(REFERENCE_KINDS))}
        self._plugins_keys = {each.key for each in gateway.collect(SERVER_KEY_OWNERS)}
        self._entry_kinds = gateway.collect(ENTRY_KINDS)

    def read(self, document: JSON) -> Config:
        try:
            return self._config(document)
        except ConfigError as error:
            raise ConfigError(f"{self._path}: {error}") from None

    def _config(self, document: JSON) -> Config:
        self._check(document, TOP_KEYS, "")
        toolboxes = {}
        for name, entry in (document.get("toolboxes") or {}).items():
            if not isinstance(entry, dict):
                raise ConfigError(f'toolboxes.{name}: expected an object, like {{"mcpServers": {{}}}}.')
            self._check(entry, TOOLBOX_KEYS, f"toolboxes.{name}.")
            for key, value in entry.items():
                if (key == "enabled" and not value) or (value and key in ("disabled", "sandbox", "folders", *_LIMITS)):
                    raise ConfigError(f"toolboxes.{name}.{key}: has no effect on a toolbox. Write it for each server.")
            section = "servers" if isinstance(entry.get("servers"), dict) else "mcpServers"
            servers = [
                self._server(f"{name}/{server}", name, server, options, ("toolboxes", name, section, server))
                for server, options in (entry.get(section) or {}).items()
            ]
            toolboxes[name] = Toolbox(self._text(entry), bool(entry.get("autoOpen")), tuple(filter(None, servers)))
        for section in _CLIENT_SECTIONS:
            for name, options in document[section].items() if isinstance(document.get(section), dict) else ():
                if name in toolboxes:
                    raise ConfigError(f"{section}.{name}: a toolbox has this name already. Rename one.")
                if server := self._server(name, name, name, options, (section, name)):
                    toolboxes[name] = Toolbox(server.options.get("description", ""), True, (server,))
        taken = frozenset(server.prefix for box in toolboxes.values() for server in box.servers)
        for name, box in toolboxes.items():
            toolboxes[name] = evolve(box, servers=tuple(self._completed(server, taken) for server in box.servers))
        return Config(document.get("toolMode") == "proxy", toolboxes, self._disabled)

    def _completed(self, server: ServerConfig, taken: frozenset[str]) -> ServerConfig:
        has_keys = not server.is_personal or has_owners_keys(server.options, self._environ)
        return evolve(server, taken_prefixes=taken, has_owners_keys=has_keys)

    def _text(self, toolbox: JSON) -> str:
        try:
            return str(self._expansion().expand(toolbox.get("description") or "", "description"))
        except ConfigError:
            return str(toolbox["description"])

    def _expansion(self) -> Expansion:
        allowed = self._project.accepted.allowed if self._project and self._project.accepted else None
        secret = {name: each for name, each in self._environ.secret_names.items() if allowed is None or name in allowed}
        expansion = Expansion(secret, self._variables, self._late_kinds)
        expansion.leaves_unset = self._leaves_unset
        return expansion

    def _server(self, name: str, toolbox: str, server: str, entry: Any, keys: tuple[str, ...]) -> ServerConfig | None:
        options: JSON = {}
        problem, path, ignored, expansion = None, ".".join(keys), [], self._expansion()
        try:
            if not isinstance(entry, dict):
                raise ConfigError(f'{path}: expected an object, like {{"command": "npx", "args": []}}.')
            entry = in_own_terms(entry, self._environ, path)
            if self._is_this_gateway(server, entry):
                return None
            if entry.get("disabled") is True:
                self._disabled[name] = keys
                return None
            refuse_misspelled_keys(entry, path)
            if self._project:
                check_allowed(self._project, entry, path)
                entry = {"cwd": ".", **entry} if "command" in entry else entry
            kind = self._kind_of(entry)
            ignored = list(ignored_in(entry, self._plugins_keys, self._late_kinds, kind))
            entry = expansion.expand(entry, path)
            _refuse_early_use(entry, expansion.late, path)
            prepared = self._claimed(kind, entry, path) if kind else self._options(entry, path)
            check_personal(prepared, kind, path)
            options = prepared
            if self._is_this_gateway(server, options):
                return None
        except ConfigError as error:
            problem = f"{self._path}: {error}"
        place = f"{self._path}: {path}"
        return ServerConfig(
            name=name,
            toolbox=toolbox,
            server=server,
            place=place,
            options=options,
            environ=self._environ,
            error=problem,
            ignored=tuple(ignored),
            references=frozenset(expansion.late),
            variables=frozenset(expansion.used.items()),
            keys=keys,
            project=self._project,
        )

    def _kind_of(self, entry: JSON) -> EntryKind | None:
        claiming = (kind for kind in self._entry_kinds if kind.key in entry and "type" not in entry)
        return next(claiming, next((kind for kind in self._entry_kinds if kind.type == entry.get("type")), None))

    def _claimed(self, kind: EntryKind, entry: JSON, path: str) -> JSON:
        self._check({key: entry[key] for key in entry if key not in SERVER_KEYS}, kind.keys, f"{path}.")
        options = self._options(entry | {"type": kind.type}, path)
        try:
            return kind.prepare(options, self._folder)
        except ConfigError as error:
            raise ConfigError(f"{path}.{error}") from None

    def _is_this_gateway(self, server: str, entry: JSON) -> bool:
        home = entry["env"].get("KOTA_HOME") if isinstance(entry.get("env"), dict) else None
        has_other_home = isinstance(home, str) and Path(home).expanduser().absolute() != self._gateway.home
        return not has_other_home and names_kota(server, entry, self._gateway.process.address)

    def _options(self, options: JSON, path: str) -> JSON:
        for key in ("timeout", "startTimeout", "idleTimeout"):
            if isinstance(text := options.get(key), str) and text.replace(".", "", 1).isdecimal():
                options[key] = float(text)  # as a variable gives it
        self._check(options, SERVER_KEYS, f"{path}.")
        for key in options.keys() - SERVER_KEYS.keys():
            limits = [each for each in _LIMITS if "tool" in key.lower() or is_slip(key, each)]
            if hint := did_you_mean(key, limits):  # ignoring it would admit every tool
                raise ConfigError(f"{path}.{key}: unknown key.{hint}")
            is_plain = not self._kind_of(options) and key not in self._plugins_keys
            if is_plain and options[key] and any(is_slip(key, each) for each in _WORDS_FOR_LIMITS):
                raise ConfigError(f'{path}.{key}: unknown key. To leave a tool out, write "toolFilters": ["!NAME"].')
        if "type" not in options and ("command" in options) == ("url" in options):
            problem = 'give either "command", for a program to run, or "url", for a remote server'
            raise ConfigError(f"{path}: {problem}. Another kind of entry needs its connector's plugin.")
        for key in {"env", "headers"} & options.keys():
            given = {name: value for name, value in options[key].items() if value is not None}
            options[key] = {name: text if isinstance(text, str) else json.dumps(text) for name, text in given.items()}
        if isinstance(options.get("oauth"), dict):
            options["oauth"] = in_own_spelling(options["oauth"])
            self._check(options["oauth"], OAUTH_KEYS, f"{path}.oauth.")
            check_complete(options["oauth"], f"{path}.oauth")
        check_overrides(options.get("toolOverrides", {}), f"{path}.toolOverrides")
        if "args" in options:
            options["args"] = [str(argument) for argument in options["args"]]
        if "cwd" in options:
            options["cwd"] = str(self._beside(options["cwd"]))
        if "envFile" in options:
            options["env"] = self._env_file(options.pop("envFile"), path) | options.get("env", {})
        if "command" in options:
            options |= as_meant(options, options.get("env", {}).get("PATH", self._environ.get("PATH")))
        if isinstance(options.get("roots"), list):
            options["roots"] = [self._root(root, path) for root in options["roots"]]
        elif "roots" in options and not self._knows_clients and options.pop("roots") == "client":
            raise ConfigError(f'{path}.roots: "client" needs `kota stdio`. List the folders, or write "auto".')
        if "folders" in options:
            folders = [each for folder in options["folders"] for each in with_worktrees(self._beside(folder))]
            options["folders"] = list(map(os.path.realpath, folders))
        self._gateway.secrets.add_arguments([options.get("url") or "", *options.get("args", ())])
        for key in ("env", "headers", "oauth"):
            if isinstance(options.get(key), dict):
                self._gateway.secrets.add_named({name: str(value) for name, value in options[key].items()})
        return options

    def _check(self, entry: JSON, keys: Mapping[str, JSON], prefix: str) -> None:
        for key, value in entry.items():
            if key in keys and value is not None and not fits(value, keys[key]):
                raise ConfigError(f"{prefix}{key}: expected {expectation(keys[key])}.")
            # Clients keep much else in their files, so only a near miss is worth a word.
            near = (known for known in keys if key not in keys and is_near(key, known))
            if (meant := next(near, None)) and key not in ("servers", "$schema"):
                self._gateway.warn(f"{self._path}: {prefix}{key}: unknown key, ignored. Did you mean {meant}?")

    def _beside(self, path: str) -> Path:
        return self._folder / Path(path).expanduser()

    def _root(self, root: Any, path: str) -> JSON:
        if isinstance(root, str):
            return {"uri": root if "://" in root else self._beside(root).as_uri()}
        if isinstance(root, dict) and isinstance(root.get("uri"), str):
            return root
        raise ConfigError(f"{path}.roots: expected folders, or objects with a uri.")

    def _env_file(self, name: str, path: str) -> dict[str, str]:
        from dotenv import dotenv_values

        if (text := TextFile(self._beside(name)).read_text()) is None:
            raise ConfigError(f"{path}.envFile: {self._beside(name)} does not exist. Make it, or remove the key.")
        values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
        return {key: value for key, value in values.items() if value is not None}


def _refuse_early_use(entry: JSON, references: set[str], path: str) -> None:
    early = {key: value for key, value in entry.items() if key in SERVER_KEYS and key not in _FOR_THE_SERVER}
    for place, text in texts_in(early, path) if references else ():
        for reference in (each for each in references if each in text):
            raise ConfigError(f"{place}: is needed before {reference} is read. Use a variable here.")
