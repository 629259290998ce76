"""The newest of what each package's source holds: a branch's last commit, or a folder's latest wheel."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from kota_core import KotaError
from kota_packages._origin import Location, Origin, path_of

_REVISIONS = Path(sys.prefix) / "kota-revisions.json"
_GIT_URL = re.compile(r"git\+(\w+://[^/]*/[^@#]*)(?:@([^#]+))?(#.*)?")


class _Tip(NamedTuple):
    commit: str
    plugins: list[str]


def followed_revisions() -> dict[str, str]:
    """By installed commit, the branch or tag that led to it. KOTA installs by commit, so an installer forgets that."""
    revisions: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        revisions |= json.loads(_REVISIONS.read_text("utf-8"))
    for each in metadata.distributions():
        vcs = json.loads(each.read_text("direct_url.json") or "{}").get("vcs_info")
        if vcs and not vcs["commit_id"].startswith(asked := vcs.get("requested_revision", "HEAD")):
            revisions[vcs["commit_id"]] = asked
    return revisions


def keep_revisions(revisions: dict[str, str]) -> None:
    if revisions:
        _REVISIONS.write_text(json.dumps(revisions), "utf-8")


class Newest(Origin):
    def __init__(self, source: str | None) -> None:
        super().__init__(source)
        self._followed = followed_revisions()
        self._tips: dict[tuple[str, str], _Tip] = {}
        self.revisions: dict[str, str] = {}
        """By each commit that it has chosen, what was asked for."""

    def packages(self) -> list[str]:
        # A plugin that is new in the repository must be pinned too, or an installer would ask an index for it.
        found = _GIT_URL.fullmatch(self._url)
        new = self._tip(found[1], found[2], is_given=self._is_given).plugins if found else []
        return sorted({*super().packages(), *new})

    def location(self, package: str) -> Location:
        return self._renewed(super().location(package), is_given=self._is_given)

    def outside_location(self, package: str) -> Location | None:
        location = super().outside_location(package)
        return location and self._renewed(location, is_given=False)

    def _renewed(self, location: Location, *, is_given: bool) -> Location:
        if found := _GIT_URL.fullmatch(location.url):
            return Location(f"git+{found[1]}@{self._tip(found[1], found[2], is_given=is_given).commit}{found[3] or ''}")
        if (path := path_of(location.url)) and (own := _name_and_version(path)):
            builds = {each: facts for each in path.parent.glob("*") if (facts := _name_and_version(each))}
            alike = [each for each, (name, _) in builds.items() if name == own[0]]
            # Of one version, the installed file stays: another may be for another platform.
            newest = max(alike, key=lambda each: (builds[each][1], each == path, each.suffix == ".whl"), default=path)
            return Location(newest.as_uri())
        return location

    def _tip(self, repository: str, revision: str | None, *, is_given: bool) -> _Tip:
        revision = revision or "HEAD"
        revision = revision if is_given else self._followed.get(revision, revision)
        if (repository, revision) not in self._tips:
            self._tips[repository, revision] = tip = _read_tip(repository, revision)
            self.revisions[tip.commit] = revision
        return self._tips[repository, revision]


def _name_and_version(file: Path) -> tuple[str, Version] | None:
    try:
        return (parse_wheel_filename if file.suffix == ".whl" else parse_sdist_filename)(file.name)[:2]
    except ValueError:
        return None


def _read_tip(repository: str, revision: str) -> _Tip:
    shown = re.sub(r"//[^/]*@", "//", repository)

    def git(*words: str) -> str:
        try:
            done = subprocess.run(["git", *words], capture_output=True, encoding="utf-8", errors="replace")
        except OSError:
            raise KotaError(f"git is needed to read {shown}, and is not on PATH. Install it.") from None
        if done.returncode:
            said = " ".join(done.stderr.replace(repository, shown).split())
            raise KotaError(f"{shown} cannot be read at {revision}, so nothing was changed. git says: {said}")
        return done.stdout.strip()

    with tempfile.TemporaryDirectory() as folder:
        git("clone", "--quiet", "--bare", "--filter=blob:none", "--", repository, folder)
        commit = git(f"--git-dir={folder}", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        plugins = git(f"--git-dir={folder}", "ls-tree", "-d", "--name-only", commit, "plugins/").splitlines()
    return _Tip(commit, [canonicalize_name(f"kota-{each.removeprefix('plugins/')}") for each in plugins])
