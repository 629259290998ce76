"""The service that locks, updates and rolls back. Its work is imported when it is first asked for."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

from attrs import frozen

from kota_core import JSON, Bundle, ConfigError
from kota_lock._launching import Launcher
from kota_lock._preview import Preview
from kota_toolbox import Toolboxes

if TYPE_CHECKING:
    from kota_lock._work import Work

Say = Callable[[str], None]


@frozen
class LockSettings:
    min_age_days: Annotated[float, "An update takes no release that is younger.", {"minimum": 0}] = 3


def _quiet(_: str) -> None:
    pass


class Versions:
    """Get it with `gateway.service(Versions)`, once the gateway has started. Its methods raise `KotaError`.

    `say` gets lines of progress. `vouched` is whether a person asks: only then does a project stay trusted.
    """

    def __init__(self, bundle: Bundle, launcher: Launcher) -> None:
        self._bundle = bundle
        self._launcher = launcher
        self._settings = bundle.settings(LockSettings)

    def unlocked(self) -> list[str]:
        """The servers that could be locked, and are not. Needs no started gateway."""
        from kota_lock._requests import NotLockable, request_of

        try:
            servers = self._bundle.gateway.service(Toolboxes).read_config()
        except ConfigError:
            return []
        names = []
        for server in (each for each in servers if each.version is None and each.options.get("lock") is not False):
            try:
                names += [server.name] * bool(request_of(server.options))
            except NotLockable:
                continue
        return names

    async def lock(self, names: Iterable[str] = (), *, vouched: bool, say: Say = _quiet) -> list[JSON]:
        """Lock and install these servers, or all. One that is locked keeps its version.

        Gives each one's `name`, `version`, `lock`, `notes`, and `outcome`: `locked`, `kept`, `left` or `failed`.
        """
        return await self._work(say, vouched).lock(list(names))

    async def install(self, names: Iterable[str], *, say: Say = _quiet) -> list[JSON]:
        """The same, but no lock is written: what is not locked is `left`."""
        return await self._work(say, False).install(list(names))

    async def outdated(self, names: Iterable[str] = (), *, say: Say = _quiet) -> list[JSON]:
        """The locked servers that have a newer release: `name`, `current`, `latest`, `held_back` and `error`."""
        return await self._work(say, False).outdated(list(names))

    async def preview(self, name: str, to: str | None = None, *, say: Say = _quiet) -> Preview:
        """Install an update beside the version in use, and compare their tools."""
        return await self._work(say, False).preview(name, to)

    async def switch(self, preview: Preview, *, vouched: bool) -> list[str]:
        """Put an update to use, in every session, and approve what it has shown. Gives notes."""
        return await self._work(_quiet, vouched).switch(preview)

    async def rollback(self, name: str, *, vouched: bool, say: Say = _quiet) -> JSON:
        """Go back to the version before. Gives `name`, `version`, `was` and `notes`."""
        return await self._work(say, vouched).rollback(name)

    async def prune(self) -> list[JSON]:
        """Remove each copy that no lock uses, and no rollback would. Gives each one's `name` and `bytes`."""
        return await self._work(_quiet, False).prune()

    def _work(self, say: Say, vouched: bool) -> "Work":
        from kota_lock._work import Work

        return Work(self._bundle, self._launcher, self._settings.min_age_days, say, vouched=vouched)
