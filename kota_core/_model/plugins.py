"""What is known of a plugin before it is imported."""

from collections.abc import Callable

from attrs import field, frozen

API_VERSION = 1
KINDS = ("bundle", "service", "connector", "filter", "guard", "command", "library")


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
    relays: tuple[str, ...] = ()
    """From `kota:relays:COMMAND:--FLAG`. With that flag another gateway does the work, and no other plugin loads."""
    skips: tuple[str, ...] = ()
    """From `kota:skips:COMMAND:--FLAG`. With that flag it has nothing to do, and loads only if another needs it."""
    guard: bool = False
    required: bool = False
    problem: str | None = None
    """Why it will never load."""
    load: Callable[[], object] = field(repr=False, eq=False)
    """Imports it."""
    read_record: Callable[[], str | None] = field(default=lambda: None, repr=False, eq=False)
    """Reads the installer's list of its files, with their hashes."""
