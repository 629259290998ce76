"""Facts about one run of a gateway."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Annotated

from attrs import Factory, define, frozen

from kota_core._api.erasures import Erasures
from kota_core._api.sessions import Session
from kota_core._base.json import MOST_VALUES


@frozen
class GatewaySettings:
    """The top-level keys of `kota.toml`."""

    locked_bundles: Annotated[tuple[str, ...], "Bundles that are off, and that no tool can enable."] = ()
    shared_bundles: Annotated[tuple[str, ...], "Bundles whose data and sign-ins the owner shares with every user."] = ()
    owner_bundles: Annotated[tuple[str, ...], "Bundles that no user gets, since they cannot keep users apart."] = ()
    guards: Annotated[tuple[str, ...], "Plugins without which the gateway refuses to start."] = ()
    allowed_hosts: Annotated[tuple[str, ...], "Host names that a proxy or tunnel sends."] = ()
    allowed_origins: Annotated[tuple[str, ...], "Other origins whose requests are admitted."] = ()
    timezone: Annotated[str | None, "The user's time zone, such as Europe/Lisbon."] = None
    drain_timeout: Annotated[float, "Seconds for calls in flight to finish at shutdown.", {"minimum": 0}] = 0
    max_request_bytes: Annotated[int, "The largest HTTP request body.", {"minimum": 1024}] = 16 << 20
    max_request_values: Annotated[int, "The most JSON values in an HTTP request.", {"minimum": 20_000}] = MOST_VALUES
    max_argument_characters: Annotated[int, "The most text in an argument of a bundle's tool.", {"minimum": 10_000}] = (
        4_000_000
    )
    max_requests_per_caller: Annotated[int, "Calls, and streams, that one token may have.", {"minimum": 1}] = 256


@define(kw_only=True)
class Process:
    """It is `gateway.process`."""

    id: str = Factory(lambda: os.urandom(8).hex())
    """Tells this run from every other."""
    config: Path | None = None
    """The toolbox config, as `--config` gives it."""
    settings: GatewaySettings = GatewaySettings()
    """The top-level keys of `kota.toml`."""
    settings_tables: frozenset[str] = frozenset()
    """The names of the tables in `kota.toml`."""
    config_errors: list[str] = Factory(list)
    """What a tolerant gateway has found wrong in `kota.toml` and `.env`."""
    warnings: list[str] = Factory(list)
    """What `gateway.warn` has been told."""
    address: str | None = None
    """The URL that it serves, or "stdio". None when it runs for one command."""
    is_resident: bool = False
    """Whether it is handed many clients on stdio, and belongs to none of them."""
    is_listening: bool = False
    """True once every plugin has started, and while it takes new clients."""
    is_stopping: bool = False
    """True once it has been told to stop."""
    sessions: dict[Hashable, Session] = Factory(dict)
    """Those that are open, by their `Origin.client`."""
    erasures: Erasures = Factory(Erasures)
    """What it knows of erased users."""
    broken_edits: list[str] = Factory(list)
    """What is wrong with the files that it watches. It goes on with their last good contents."""
    old_settings: dict[str, bool] = Factory(dict)
    """The keys, tables and variables that were edited and that it cannot apply, and whether each bears on a guard."""
    has_old_code: bool = False
    """True once a resident gateway has found that its packages were changed."""
    listeners: list[Callable[[], object]] = Factory(list)
    """They are called by `changed`."""

    event_listeners: list[Callable[[str, str, Session | None], object]] = Factory(list)
    """They are called by `happened`."""

    def happened(self, what: str, details: str, session: Session | None = None) -> None:
        """Have the history note something that is no call, such as a restart. Without a session, it concerns all."""
        for listener in self.event_listeners:
            listener(what, details, session)

    def changed(self) -> None:
        """Say that one of these facts, or one of a session's, has changed."""
        for listener in list(self.listeners):
            listener()
