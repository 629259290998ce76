"""Changing a project's files, and keeping the trust in them where the change is the user's own."""

import contextlib
import os
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from attrs import evolve

from kota_core import ConfigError, TextFile
from kota_projects._project import Accepted, Project
from kota_projects._reading import check, parse
from kota_projects._records import Records
from kota_projects._wants import wanted_by


def edit_file(
    records: Records, project: Project, change: Callable[[MutableMapping[str, Any]], object], *, vouched: bool
) -> None:
    if project.problem:
        raise ConfigError(project.why_untrusted)
    change(written := tomlkit.parse(project.text or ""))
    try:
        check(document := parse(text := tomlkit.dumps(written)))
    except ConfigError as error:
        raise ConfigError(f"{project.shown}: {error}") from None
    _replace(project.file, project.text, text)
    is_new = project.text is None and not project.accepted and not os.path.lexists(project.lock_file)
    if vouched and (project.is_trusted or is_new):
        before = project.accepted or Accepted(text="", lock=None, document={}, allowed=[])
        withheld = set(wanted_by(project.servers)) - set(before.allowed)
        allowed = [each for each in wanted_by(document.get("servers", {})) if each not in withheld]
        _keep_trust(records, project, evolve(before, text=text, document=document, allowed=allowed))


def write_lock(records: Records, project: Project, text: str, *, vouched: bool) -> None:
    if project.accepted is None:
        raise ConfigError(f"{project.why_untrusted} {project.fix}")
    _replace(project.lock_file, project.accepted.lock, text)
    if vouched and project.is_trusted:
        try:
            _keep_trust(records, project, evolve(project.accepted, lock=text))
        except ConfigError:  # a full disk must leave the old version working
            with contextlib.suppress(ConfigError, OSError):
                old = project.accepted.lock
                project.lock_file.unlink() if old is None else _replace(project.lock_file, text, old)
            raise


def _keep_trust(records: Records, project: Project, accepted: Accepted) -> None:
    records.accept(project.file.parent, accepted, keeps_seen=True)


def _replace(path: Path, seen: str | None, text: str) -> None:
    def change(now: str) -> str:
        if now.replace("\r\n", "\n") != (seen or ""):
            raise ConfigError(f"{path}: has changed meanwhile, so nothing was written. Try again.")
        return text.replace("\n", "\r\n") if "\r\n" in now else text

    if path.is_symlink() and not path.resolve().is_relative_to(path.parent):
        raise ConfigError(f"{path}: is a link that leads out of the project. Replace it by a plain file.")
    try:
        TextFile(path).update_text(change)
        if seen is None:
            path.chmod(0o644)
    finally:
        with contextlib.suppress(OSError):  # or it would be committed
            path.with_name(f".{path.name}.lock").unlink()
