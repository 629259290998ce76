"""What the home keeps of each project, where an edit of the project cannot reach it."""

import contextlib
import hashlib
import os
from pathlib import Path

from attrs import asdict

from kota_core import JSON, ConfigError, decode_json, encode_json
from kota_projects._project import Accepted


class Records:
    """A file for each fact, replaced in one step. So no session ever waits for a lock."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "projects"

    def knows(self, root: Path) -> bool:
        return os.path.isdir(self.folder) and any(os.path.exists(self._path(root, k)) for k in ("trusted", "seen"))

    def accepted(self, root: Path) -> Accepted | None:
        if not (stored := self._read(root, "trusted")):
            return None
        return Accepted(**{key: stored[key] for key in ("text", "lock", "document", "allowed")})

    def accept(self, root: Path, accepted: Accepted, *, keeps_seen: bool = False) -> None:
        self._write(root, "trusted", asdict(accepted))
        if not keeps_seen:
            self._path(root, "seen").unlink(missing_ok=True)

    def server_names(self) -> dict[str, Path]:
        """Those of every project that is trusted, each with its folder."""
        names: dict[str, Path] = {}
        for path in sorted(self.folder.glob("*.trusted.json")):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                stored = decode_json(path.read_bytes())
                names |= dict.fromkeys(stored["document"].get("servers", ()), Path(stored["root"]))
        return names

    def seen(self, root: Path) -> JSON:
        """The `rules` that its file has had since it was last trusted, and the `main` checkout of a worktree."""
        return self._read(root, "seen")

    def note_seen(self, root: Path, rules: list[JSON], main: Path) -> None:
        self._write(root, "seen", {"rules": rules, "main": str(main)})

    def forget(self, root: Path) -> None:
        for kind in ("trusted", "seen"):
            self._path(root, kind).unlink(missing_ok=True)

    def _path(self, root: Path, kind: str) -> Path:
        return self.folder / f"{hashlib.sha256(os.fsencode(os.path.normcase(root))).hexdigest()[:24]}.{kind}.json"

    def _read(self, root: Path, kind: str) -> JSON:
        try:
            return dict(decode_json((path := self._path(root, kind)).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, TypeError):
            raise ConfigError(f"what KOTA keeps of it, in {path}, cannot be read.") from None

    def _write(self, root: Path, kind: str, facts: JSON) -> None:
        draft = (path := self._path(root, kind)).with_suffix(f".{os.urandom(4).hex()}.tmp")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(encode_json({"root": str(root), **facts}))
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise ConfigError(f"{path}: cannot be written ({error.strerror}). Check the disk.") from None
