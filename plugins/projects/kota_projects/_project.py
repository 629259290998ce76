"""A project as it stands at one moment."""

import json
from pathlib import Path

from attrs import field, frozen

from kota_core import JSON
from kota_projects._places import FILE_NAME, LOCK_NAME


@frozen(kw_only=True)
class Accepted:
    """What the user has trusted."""

    text: str
    lock: str | None
    document: JSON
    allowed: list[str]
    """The variables, and each `secret:NAME`, that its servers may be given."""


@frozen
class RuleTables:
    """Some `[[rules]]` of a project. Those that are not trusted are a stranger's text."""

    tables: list[JSON]
    """As TOML gives them, unchecked."""
    is_trusted: bool
    """Whether the user has accepted them."""


@frozen(kw_only=True)
class Project:
    """A folder with a `kota.project.toml`, or one that had it."""

    root: Path
    """Where its servers run."""
    main: Path
    """The same folder in the main checkout, if `root` is in a worktree."""
    file: Path
    """In `root`, or else in `main`."""
    text: str | None = field(repr=False)
    """None if the file is gone, or cannot be read."""
    problem: str | None = None
    """Why it cannot be read. This quotes nothing of the file."""
    accepted: Accepted | None = field(default=None, repr=False)
    """As the user last trusted it."""
    is_trusted: bool = False
    """Whether that is how it stands now."""
    rules: list[RuleTables] = field(factory=list, repr=False)
    """All that hold: those of the trusted copy, and each that has been seen since."""

    @property
    def lock_file(self) -> Path:
        """It may not exist."""
        return self.file.with_name(LOCK_NAME)

    @property
    def servers(self) -> dict[str, JSON]:
        """The entries that were last trusted. Start them only while it `is_trusted`."""
        return dict(self.accepted.document.get("servers", {})) if self.accepted else {}

    @property
    def shown(self) -> str:
        """Its file's path, for a terminal."""
        return str(self.file) if str(self.file).isprintable() else json.dumps(str(self.file))

    @property
    def why_untrusted(self) -> str:
        """A sentence for the user."""
        if self.problem:
            return f"{self.shown}: {self.problem}"
        if self.text is None:
            return f"{self.shown} is gone. Its servers are off, and its rules still hold."
        state = "or its lock has changed since you trusted it" if self.accepted else "is not trusted yet"
        return f"{self.shown} {state}, so its servers are off."

    @property
    def fix(self) -> str:
        """The sentence after that."""
        if self.text is None and not self.problem:
            return f"Put {FILE_NAME} back, or run `kota trust --forget` there."
        return "Run `kota trust` there, in a terminal of your own."
