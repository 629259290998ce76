"""Who asks, and through which endpoint."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Self

from attrs import field, frozen

from kota_core._api.entries import Entry
from kota_core._api.users import current_user

DEFAULT_VIEW = "all"


@frozen(kw_only=True)
class Endpoint:
    """What a client has chosen to see, with the flags of `kota stdio` or in the query of `/mcp`.

    It only narrows, and the client can choose again, so it protects nothing: that is the job of `Caller.permits`.
    """

    view: str = DEFAULT_VIEW
    task_type: str | None = None
    query: str | None = None
    context: str | None = None
    """Only what this preset leaves on."""
    server: str | None = None
    """Only this server, under its own names."""
    bundles: frozenset[str] | None = None
    """Only these bundles, and no server."""
    without: frozenset[str] = frozenset()
    """Not these servers."""
    folder: Path | None = None
    """Where the client works."""
    shared: bool = False
    """Whether it shares servers with the other clients in its folder, unless their entries say otherwise."""

    @classmethod
    def of(cls, options: Mapping[str, str]) -> Self:
        """From flags or a URL's query, where lists are written with commas."""

        def names(key: str) -> frozenset[str]:
            return frozenset(filter(None, map(str.strip, options.get(key, "").split(","))))

        folder = options.get("folder", "")
        return cls(
            view=options.get("view") or DEFAULT_VIEW,
            task_type=options.get("task_type") or None,
            query=options.get("query") or None,
            context=options.get("context") or None,
            server=options.get("server") or None,
            bundles=names("bundles") or None,
            without=names("without"),
            folder=Path(os.path.normpath(folder)) if os.path.isabs(folder) and "\0" not in folder else None,
            shared=bool(options.get("shared")),
        )

    def reaches_bundle(self, key: str) -> bool:
        """Whether a bundle is on offer here."""
        return not key or (self.server is None and (self.bundles is None or key in self.bundles))

    def reaches_server(self, name: str, folders: Iterable[Path] = ()) -> bool:
        """Whether a server, which is kept to these folders if there are any, is on offer here."""
        spellings = (name, *name.split("/", 1))
        is_chosen = self.bundles is None and (self.server is None or self.server in spellings)
        return is_chosen and self.without.isdisjoint(spellings) and (not folders or self.works_in(folders))

    def works_in(self, folders: Iterable[Path]) -> bool:
        """Whether its client works in or under one of these folders, if there are any."""
        return not folders or (self.folder is not None and any(self.folder.is_relative_to(each) for each in folders))


@frozen
class Caller:
    """Who is asking. The default is the gateway's owner, who may use everything."""

    name: str = "owner"
    permits: Callable[[Entry], bool] | None = None
    """Its scope: whether it may use an entry. None admits everything."""
    endpoint: Endpoint | None = field(default=None, kw_only=True, eq=False)
    """None for a program that asks the gateway directly."""
    user: str | None = field(default=None, kw_only=True)
    """Whose data and credentials the caller works with. None means the owner's."""

    @property
    def identity(self) -> str:
        """What to keep a caller's things under. A revoked token's name can be given to another user; this cannot."""
        return self.name if self.user is None else f"{self.name}\n{self.user}"


OWNER = Caller()


def on_behalf(caller: Caller) -> Caller:
    """Code that names no user, while it works for one, stays with that user. `acting_as(None)` is the way out."""
    if caller.user is not None or (user := current_user()) is None:
        return caller
    placed = copy.copy(caller)
    object.__setattr__(placed, "user", user)
    return placed


def at_endpoint(caller: Caller, endpoint: Endpoint) -> Caller:
    # A copy, since an authenticator may have made a caller of a class of its own.
    placed = copy.copy(caller) if type(caller) is not Caller else Caller(caller.name, caller.permits, user=caller.user)
    object.__setattr__(placed, "endpoint", endpoint)
    return placed
