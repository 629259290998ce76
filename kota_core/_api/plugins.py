"""What is known of a plugin before it is imported."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeAlias

from attrs import field, frozen

from kota_core._base.json import JSON

API_VERSION = 1
"""The newest that a plugin may name in `kota:api:N`."""
KINDS = ("bundle", "service", "connector", "filter", "guard", "monitor", "command", "library")


@frozen(kw_only=True)
class PluginInfo:
    """An installed plugin."""

    key: str
    package: str
    version: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    kind: str = "bundle"
    """What its keyword `kota:kind:KIND` says. It sorts the plugin in lists, and changes nothing else."""
    needs: tuple[str, ...] = ()
    """The keys of the plugins without which it does not load."""
    replaces: tuple[str, ...] = ()
    """From `kota:replaces:KEY`. Those plugins are not loaded, and whatever needs one needs this."""
    guard: bool = False
    """Whether it has the keyword `kota:guard`."""
    required: bool = False
    """Whether it has the keyword `kota:required`, or comes with the core."""
    built_in: bool = False
    """Whether it comes with the core."""
    problem: str | None = None
    """Why it will never load."""
    load: Callable[[], object] = field(repr=False, eq=False)
    """Imports it."""


Check: TypeAlias = Callable[[JSON, JSON], object]


class Bundles(Protocol):
    """The installed plugins, and the context that switches them. It is `gateway.bundles`."""

    @property
    def installed(self) -> Mapping[str, PluginInfo]:
        """Every plugin that was found, by key."""

    @property
    def context(self) -> JSON | None:
        """The document of `context.json`, as it is in use. None while there is none."""

    @property
    def location(self) -> str:
        """Where the context is kept."""

    def describe(self) -> JSON:
        """Every installed bundle and its state, but for those that come with the core."""

    async def enable(self, key: str, *, persist: bool = True) -> JSON:
        """Switch a bundle on: for good, or until this gateway stops."""

    async def disable(self, key: str, check: Check | None = None) -> JSON:
        """Switch a bundle off, and store that."""

    async def change(
        self, edit: Callable[[JSON], object], check: Check | None = None, *, overrules: Iterable[str] = ()
    ) -> JSON:
        """Let `edit` change the stored context in place, and apply it. Gives `success`, and any `warnings`.

        `check(before, after)` sees the change first, on a thread, and may raise. The bundles in `overrules` are no
        longer enabled just for now.
        """

    async def refresh(self) -> None:
        """Read the context again, and apply it."""

    def is_off(self, key: str) -> bool:
        """Whether this key is disabled or locked. It may be one that your plugin replaces."""

    def check_can_disable(self, key: str) -> None:
        """Raises a `KotaError` for a guard or a required plugin, and for what those need."""

    def intercepting(self, before: JSON, after: JSON) -> list[str]:
        """The running plugins that intercept or deny calls, and that this change of the context would switch off."""

    def definitions(self, key: str) -> list[JSON]:
        """Those of a loaded plugin's own tools, even while it withholds them."""

    def mistakes(self, key: str) -> list[str]:
        """For checking a plugin: what is wrong with its hooks. It calls each that has a spec."""

    def settings_classes(self) -> Mapping[str, tuple[type, ...]]:
        """The attrs classes that settings are read into: by bundle key, and under "" that of the top level."""
