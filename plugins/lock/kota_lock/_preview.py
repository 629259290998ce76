"""An update between its install and its switch."""

from typing import TYPE_CHECKING

from attrs import Factory, field, frozen

from kota_core import JSON, Entry

if TYPE_CHECKING:
    from kota_lock._lockfile import Locked


@frozen(kw_only=True)
class Preview:
    """An update that is installed, and not yet in use."""

    name: str
    """The server's."""
    current: "Locked"
    """What is in use, with its `version`."""
    new: "Locked"
    """The same as `current` if there is nothing to take."""
    changes: list[JSON] = Factory(list)
    """Each has a `name`, `kind`, `change`, `what`, `rules`, `description`, and what is `invisible` in it."""
    notes: list[str] = Factory(list)
    """Sentences for the user."""
    entries: tuple[list[Entry], list[Entry]] = field(factory=lambda: ([], []), repr=False)
    """The tools and prompts of both versions."""

    @property
    def is_new(self) -> bool:
        """Whether there is anything to switch to."""
        return self.new.identity != self.current.identity

    def as_json(self) -> JSON:
        """For a page or `--json`."""
        versions = {"name": self.name, "current": self.current.version, "new": self.new.version, "is_new": self.is_new}
        packages = sorted(self.new.releases - self.current.releases)
        return versions | {"changes": self.changes, "new_packages": packages, "notes": self.notes}
