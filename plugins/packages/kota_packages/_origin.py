"""Where KOTA's own packages come from. They are on no public index, where anyone could take their names."""

import json
import re
import tomllib
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kota_core import KotaError
from kota_packages._folded import SUCCESSORS

CORE = "kota-core"
_ADVICE = "Add --source with a clone of KOTA, a folder of its wheels, or its git URL."


class Location(NamedTuple):
    url: str
    editable: bool = False


def location_of(package: str) -> Location | None:
    """Where an installed package came from, unless that was an index."""
    try:
        record = json.loads(metadata.distribution(package).read_text("direct_url.json") or "null")
    except metadata.PackageNotFoundError:
        return None
    if record is None:
        return None
    url = f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}" if (vcs := record.get("vcs_info")) else record["url"]
    url += f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""
    return Location(url, record.get("dir_info", {}).get("editable", False))


def path_of(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def project_name(folder: Path) -> str | None:
    try:
        return canonicalize_name(tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]["name"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


class Origin:
    """A clone, a folder of wheels or a git URL."""

    def __init__(self, source: str | None) -> None:
        self._is_given = source is not None
        if source is None:
            if (core := location_of(CORE)) is None:
                raise KotaError(f"{CORE} has no record of where it was installed from. {_ADVICE}")
            source = re.sub(r"/[^/]+\.(whl|tar\.gz)$", "", core.url)
        elif "://" not in source:
            source = Path(source).expanduser().resolve().as_uri()
        elif not source.startswith(("file:", "git+")):
            source = f"git+{source}"
        self._url, self._folder = source.rstrip("/"), path_of(source)
        if self._folder and not (project_name(self._folder) == CORE or self._built(CORE)):
            raise KotaError(f"{self._folder} does not hold KOTA's packages. {_ADVICE}")

    def packages(self) -> list[str]:
        """The names that are KOTA's own."""
        extras = (Requirement(line) for line in metadata.requires(CORE) or ())
        names = {CORE, *SUCCESSORS, *(canonicalize_name(each.name) for each in extras if each.marker)}
        if self._folder:
            names |= {project_name(folder) or "" for folder in self._folder.glob("plugins/*")}
            names |= {canonicalize_name(wheel.name.partition("-")[0]) for wheel in self._folder.glob("kota_*.whl")}
        for each in metadata.entry_points(group="kota"):
            if each.dist and (installed := location_of(each.dist.name)):
                names |= (
                    {canonicalize_name(each.dist.name)} if installed.url == self._derived(each.dist.name) else set()
                )
        return sorted(name for name in names if name.startswith("kota-"))

    def location(self, package: str) -> Location:
        """An installed package keeps its own, as long as that exists."""
        installed = location_of(package)
        if installed and not self._is_given and ((path := path_of(installed.url)) is None or path.exists()):
            return installed
        return Location(self._derived(package))

    def outside_location(self, package: str) -> Location | None:
        """For a package that is not KOTA's own. None stands for an index."""
        return location_of(package)

    def pin(self, package: str) -> str:
        return f"{package} @ {self.location(package).url}"

    def dependencies(self, package: str) -> list[str]:
        """Ours that it depends on. For one at a git URL that is not installed, only uv can tell, from the workspace."""
        path = path_of(self.location(package).url)
        lines: list[str] = []
        if path and path.is_dir():
            lines = tomllib.loads((path / "pyproject.toml").read_text("utf-8"))["project"].get("dependencies", [])
        elif path and path.suffix == ".whl" and path.is_file():
            lines = [line for each in metadata.distributions(path=[str(path)]) for line in each.requires or ()]
        elif location_of(package):
            lines = metadata.requires(package) or []
        names = {canonicalize_name(each.name) for each in map(Requirement, lines) if not each.marker}
        return sorted(names & set(self.packages()))

    def _derived(self, package: str) -> str:
        module = package.replace("-", "_")
        subfolder = "" if package == CORE else f"plugins/{module.removeprefix('kota_')}"
        if self._url.startswith("git+") or self._url.endswith(".zip"):
            return f"{self._url}#subdirectory={subfolder}" if subfolder else self._url
        if self._folder and project_name(self._folder) == CORE:
            return (self._folder / subfolder).as_uri()
        # A wheel that is missing must fail the install, not send it to an index.
        return self._built(package) or f"{self._url}/{module}-{metadata.version(CORE)}-py3-none-any.whl"

    def _built(self, package: str) -> str | None:
        module = package.replace("-", "_")
        for pattern in (f"{module}-{metadata.version(CORE)}-*.whl", f"{module}-*.whl", f"{module}-*.tar.gz"):
            if self._folder and (files := sorted(self._folder.glob(pattern))):
                return files[-1].as_uri()
        return None
