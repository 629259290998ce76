"""The toolbox config once it has been read."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from attrs import field, frozen

from kota_core import KotaError, did_you_mean
from kota_projects import Project
from kota_toolbox._names import label

USER_SECRET = "${user_secret:"

# A change of one of these needs no restart, and leaves the cached catalog true.
_LIVE_KEYS = {"description", "prefix", "toolFilters", "timeout", "startTimeout", "idleTimeout", "trustAnnotations"}
_LIVE_KEYS |= {"serial", "disabled", "autoApprove", "alwaysAllow", "folders", "flattenSchemas", "toolOverrides"}
_LIVE_KEYS |= {"forUsers", "instances"}


@frozen(kw_only=True)
class ServerConfig:
    """One server of the config."""

    name: str
    """`toolbox/server`, or the server's name alone where it is its own toolbox."""
    toolbox: str
    server: str
    place: str
    """The file and the key path of its entry, to begin a message with."""
    options: Mapping[str, Any] = field(repr=False)
    """Its entry, in KOTA's own keys and with variables expanded."""
    error: str | None = None
    """Why the entry cannot be used."""
    ignored: tuple[str, ...] = ()
    """What it says that KOTA does not act on."""
    references: frozenset[str] = frozenset()
    """The `${KIND:NAME}` that `options` still holds. `Toolboxes.filled_options` reads them."""
    has_owners_keys: bool = False
    """Whether it is given a credential that is no user's own."""
    taken_prefixes: frozenset[str] = field(default=frozenset(), repr=False)
    """The `prefix` of every server in its config."""
    variables: frozenset[tuple[str, str | None]] = field(default=frozenset(), repr=False)
    """Those that its entry names, with the values that it was read with."""
    environ: Mapping[str, str] = field(factory=dict, repr=False, eq=False)
    """The variables of the client that it was read for, or else the gateway's."""
    keys: tuple[str, ...] = ()
    """Those that lead to its entry in its file."""
    project: Project | None = field(default=None, repr=False, eq=False)
    """The one whose file has it. None for a server of the home's config."""
    is_elsewhere: bool = False
    """True where it stands in for a project's server, outside that project."""
    version: str | None = None
    """Where a plugin has fixed it."""

    @cached_property
    def label(self) -> str:
        """Its name, with its project's folder if it has one."""
        return label(self.name, self.project and self.project.root)

    @cached_property
    def user_secrets(self) -> list[str]:
        """The names in its `${user_secret:NAME}`."""
        return sorted(each[len(USER_SECRET) : -1] for each in self.references if each.startswith(USER_SECRET))

    @cached_property
    def per_user_oauth(self) -> bool:
        """Whether each user signs in to it."""
        return isinstance(oauth := self.options.get("oauth"), dict) and oauth.get("perUser") is True

    @cached_property
    def is_personal(self) -> bool:
        """Whether each user has a run of their own, with their own credentials."""
        return bool(self.user_secrets) or self.per_user_oauth

    @cached_property
    def prefix(self) -> str:
        """What stands before its tools' own names."""
        default = self.server if self.name == self.server else f"{self.toolbox}__{self.server}"
        prefix: str = self.options.get("prefix", default)
        return f"{prefix}__" if "prefix" not in self.options or prefix[-1:].isalnum() else prefix

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        """What a rule may call it: by its `prefix`, and by the names that it has unless another server has them."""
        usual = (f"{self.name.replace('/', '__', self.name != self.server)}__", f"{self.server}__")
        return tuple(dict.fromkeys(filter(None, (self.prefix, *(e for e in usual if e not in self.taken_prefixes)))))

    @cached_property
    def is_for_users(self) -> bool:
        """Whether the gateway's users may reach it."""
        return self.options.get("forUsers") is True or (self.is_personal and not self.has_owners_keys)


def fingerprint(config: ServerConfig) -> str:
    """The same for two entries that start the same server in the same way."""
    lasting = {key: value for key, value in config.options.items() if key not in _LIVE_KEYS}
    return hashlib.sha256(json.dumps([lasting, config.error], sort_keys=True).encode()).hexdigest()[:32]


def folders_of(config: ServerConfig) -> tuple[Path, ...]:
    return tuple(map(Path, config.options.get("folders", ())))


def pick(servers: list[ServerConfig], name: str) -> list[ServerConfig]:
    """The servers that a word on the command line means: by full name, else by toolbox or by their own name."""
    found = [each for each in servers if each.name == name]
    if found := found or [each for each in servers if name in (each.toolbox, each.server)]:
        return found
    names = [each.name for each in servers]
    hint = did_you_mean(name, names) or f" The servers are: {', '.join(names) or 'none'}."
    raise KotaError(f"No server is named {name}.{hint}")


def pick_one(servers: list[ServerConfig], name: str) -> ServerConfig:
    """The same, where the word must mean one. Raises `KotaError`."""
    if len(found := pick(servers, name)) > 1:
        raise KotaError(f"{name} could be {' or '.join(each.name for each in found)}. Name one.")
    return found[0]


@frozen
class Toolbox:
    description: str
    auto_open: bool
    servers: tuple[ServerConfig, ...]


@frozen
class Config:
    proxy: bool
    toolboxes: Mapping[str, Toolbox]
    disabled_entries: Mapping[str, tuple[str, ...]] = field(factory=dict)
    """For each server that the file itself has off, the keys that lead to its entry."""

    @property
    def servers(self) -> list[ServerConfig]:
        return [server for toolbox in self.toolboxes.values() for server in toolbox.servers]
