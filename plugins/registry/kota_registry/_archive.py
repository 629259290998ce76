"""An `.mcpb` bundle: a zip file with a server and its `manifest.json`."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from kota_core import JSON, Gateway, KotaError, http_client_options, is_loopback
from kota_registry._inputs import Unfit

_MOST_BYTES = 2 << 30
_MOST_FILES, _LONGEST_MANIFEST = 200_000, 8 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


class Archive:
    def __init__(self, path: Path, home: Path) -> None:
        self._path = path
        try:
            with path.open("rb") as file:
                self.digest = hashlib.file_digest(file, "sha256").hexdigest()
            with zipfile.ZipFile(path) as archive, archive.open("manifest.json") as manifest:
                self.manifest: JSON = dict(json.loads(manifest.read(_LONGEST_MANIFEST)))
                _check(archive.infolist())
        except OSError as error:
            raise KotaError(f"{path}: cannot be read ({error.strerror}). Name an .mcpb file.") from None
        except (*_DAMAGE, KeyError, ValueError, TypeError):
            raise Unfit("it is no zip file with a manifest.json") from None
        self.folder = home / "mcpb" / self.digest[:16]
        """Where `unpack` puts it."""

    def unpack(self, program: str) -> None:
        """The folder is whole or absent. `program` is made executable, since a zip from Windows has no modes."""
        try:
            if not self.folder.exists():
                self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
                    self._extract(draft := Path(scratch, "bundle").resolve())
                    draft.rename(self.folder)
            if Path(program).is_file() and Path(program).resolve().is_relative_to(self.folder.resolve()):
                os.chmod(program, 0o755)
        except (OSError, ValueError, *_DAMAGE) as error:
            raise KotaError(
                f"The bundle cannot be unpacked into {self.folder}: {error}. Nothing was written."
            ) from None

    def _extract(self, folder: Path) -> None:
        links = {}
        with zipfile.ZipFile(self._path) as archive:
            for member in archive.infolist():
                path, mode = folder / member.filename.replace("\\", "/"), member.external_attr >> 16
                if member.filename.endswith(("/", "\\")):  # a server may expect an empty one, for its data
                    path.mkdir(parents=True, exist_ok=True)
                    continue
                path.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source:
                    if stat.S_ISLNK(mode):
                        links[path] = os.fsdecode(source.read(4096))
                        continue
                    with path.open("wb") as file:
                        shutil.copyfileobj(source, file)
                path.chmod(0o755 if mode & 0o100 else 0o644)
        for path, target in links.items():  # last, so that nothing is written through one
            path.symlink_to(target)
        for path in (path for path in links if not path.resolve().is_relative_to(folder)):
            raise OSError(f"its link {path.relative_to(folder)} leads out of it")


def download(gateway: Gateway, url: str, target: Path) -> None:
    """A listing's file, for which the registry's token is not sent."""
    import httpx2

    if not url.startswith("https://") and not (url.startswith("http://") and is_loopback(urlsplit(url).hostname)):
        raise Unfit("its address is not HTTPS")
    try:
        with (
            httpx2.Client(timeout=30, follow_redirects=True, **http_client_options(gateway.environ, url)) as client,
            client.stream("GET", url) as response,
            target.open("wb") as file,
        ):
            if not response.is_success:
                raise Unfit(f"its download answered with HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                if file.write(chunk) and file.tell() > _MOST_BYTES:
                    raise Unfit("it is too large to unpack")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise Unfit(f"its download failed ({error})") from None


def _check(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > _MOST_FILES or sum(each.file_size for each in members) > _MOST_BYTES:
        raise Unfit("it is too large to unpack")
    for name in (PureWindowsPath(each.filename) for each in members):
        if name.anchor or ".." in name.parts:
            raise Unfit(f"its file {str(name)[:80]!r} would lie outside its folder")
