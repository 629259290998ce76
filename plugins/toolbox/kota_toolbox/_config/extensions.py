"""What other plugins add to a server's entry: kinds of reference, keys, and kinds of entry."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from kota_core import JSON, ConfigError, Gateway, Hook, did_you_mean, is_slip
from kota_toolbox._config.servers import ServerConfig

# Whoever writes one of these relies on it. So without its plugin the server fails, where any other word is ignored.
RESERVED_KINDS = ("secret", "user_secret")
RESERVED_KEYS = ("sandbox",)


class ReferenceKind(Protocol):
    """Gives the values of `${KIND:NAME}`. Return it from `kota_reference_kinds`."""

    @property
    def kind(self) -> str:
        """The word before the colon."""

    def get(self, name: str) -> str:
        """The value, which is masked from then on. It runs on a thread, and raises a `KotaError` with the fix.

        For a user's own run of a server, `current_user()` is that user.
        """


class ServerKey(Protocol):
    """Acts on a key of a server's entry. Return it from `kota_server_keys`."""

    @property
    def key(self) -> str:
        """Its name in an entry."""

    def apply(self, server: ServerConfig, options: JSON) -> JSON:
        """The options to start with. It runs on a thread before each start of any server, with this key or without.

        A `ConfigError` that begins with the key at fault stops the start.
        """


class EntryKind(Protocol):
    """Lets a connector claim entries by a key, and have keys of its own. Return it from `kota_entry_kinds`."""

    @property
    def type(self) -> str:
        """The connector's."""

    @property
    def key(self) -> str:
        """An entry that has this key needs no `type`."""

    @property
    def keys(self) -> Mapping[str, JSON]:
        """The JSON Schema of each of its keys, for the checks of the config and for editors."""

    def prepare(self, options: JSON, folder: Path) -> JSON:
        """The options to keep, when the config in `folder` is read. Raises a `ConfigError` that begins with the key."""


ENTRY_KINDS = Hook[EntryKind]("kota_entry_kinds", EntryKind, "Return kinds of server entry that a connector claims.")
REFERENCE_KINDS = Hook[ReferenceKind](
    "kota_reference_kinds", ReferenceKind, "Return kinds of `${KIND:NAME}`, which are read when a server starts."
)
SERVER_KEY_OWNERS = Hook[ServerKey](
    "kota_server_keys", ServerKey, "Return keys of a server's entry that change how it starts."
)
SERVER_ADAPTERS = Hook[Callable[[ServerConfig], ServerConfig]](
    "kota_server_adapters",
    Callable[[ServerConfig], ServerConfig],
    "Return what may change each server as its config is read. Call `Toolboxes.read_again` when it would differ.",
)


def missing_plugin(what: str) -> str:
    return f"no enabled plugin handles {what}. Install or mend the one that does; `kota doctor` shows failures."


def refuse_misspelled_keys(entry: Mapping[str, Any], path: str) -> None:
    for key, value in entry.items():
        meant = "enabled" if value is False else "folders" if isinstance(value, list) or key == "folder" else "disabled"
        if key != meant and is_slip(key, meant):
            raise ConfigError(f"{path}.{key}: unknown key. Did you mean {meant}?")
    for key in (key for key, value in entry.items() if value is not False):
        for meant in (each for each in RESERVED_KEYS if _is_miss(key, each)):
            raise ConfigError(f"{path}.{key}: unknown key. Did you mean {meant}?")


def _is_miss(word: str, reserved: str) -> bool:
    return word != reserved and word.strip()[:1].lower() == reserved[0] and bool(did_you_mean(word.lower(), [reserved]))


def launch_steps(gateway: Gateway, server: ServerConfig) -> list[Callable[[ServerConfig, JSON], JSON]]:
    """What the plugins' keys do to a start. Raises `ConfigError` if a reserved key is in use and has no plugin."""
    owners = gateway.collect(SERVER_KEY_OWNERS)
    for key in set(RESERVED_KEYS).difference(owner.key for owner in owners):
        if server.options.get(key, False) is not False:
            raise ConfigError(f"{key}: {missing_plugin('this key')}")
        if key not in server.options and "command" in server.options and key in gateway.process.settings_tables:
            raise ConfigError(f"{key}: {missing_plugin(f'[{key}] in kota.toml')}")
    for table in gateway.process.settings_tables if "command" in server.options else ():
        for key in (key for key in RESERVED_KEYS if key not in server.options and _is_miss(table, key)):
            raise ConfigError(f"{key}: kota.toml has [{table}], which may be meant for it. Did you mean [{key}]?")
    return [owner.apply for owner in owners]
