"""Servers that `docker run` starts. An image's digest stands for all that is in it."""

import contextlib
import json
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from kota_core import KotaError
from kota_lock._installers.running import Installer
from kota_lock._lockfile import Locked


class Docker(Installer):
    async def newest(self, wanted: str, before: datetime | None, scratch: Path) -> str:
        """Without a download."""
        words = ["buildx", "imagetools", "inspect", f"{self.request.package}:{wanted}", "--format", "{{json .}}"]
        facts = _parsed(await self.run(self._program, *words, cwd=scratch))
        images = [facts["image"]] if "created" in facts.get("image", {}) else facts.get("image", {}).values()
        _check_age(max((each.get("created", "") for each in images), default=""), before)
        return _version(wanted, facts["manifest"]["digest"])

    async def resolve(self, wanted: str, before: datetime | None, scratch: Path) -> Locked:
        package = self.request.package
        await self.run(self._program, "pull", "--quiet", *self._platform(), f"{package}:{wanted}", cwd=scratch)
        (facts,) = _parsed(await self.run(self._program, "image", "inspect", f"{package}:{wanted}", cwd=scratch))
        _check_age(facts.get("Created", ""), before)
        digests = dict(each.split("@") for each in facts.get("RepoDigests") or ())
        if not (digest := next((each for name, each in digests.items() if _short(name) == _short(package)), None)):
            raise KotaError(f"{package} has no digest from a registry.")
        return Locked(kind="docker", package=package, version=_version(wanted, digest), packages={package: digest})

    async def install(self, locked: Locked, copy: Path) -> None:
        image = f"{locked.package}@{locked.packages[locked.package]}"
        with contextlib.suppress(KotaError):
            await self.run(self._program, "image", "inspect", image, cwd=copy)
            return
        await self.run(self._program, "pull", "--quiet", *self._platform(), image, cwd=copy)

    @property
    def _program(self) -> str:
        return "podman" if PureWindowsPath(self.command).stem.lower() == "podman" else "docker"

    def _platform(self) -> list[str]:
        words = [part for word in self.request.before for part in word.split("=", 1)]
        return words[words.index("--platform") :][:2] if "--platform" in words else []


def _version(tag: str, digest: str) -> str:
    return f"{tag}@{digest[7:19]}"


def _short(name: str) -> str:
    return name.removeprefix("docker.io/").removeprefix("library/")


def _parsed(output: str) -> Any:
    try:
        return json.loads(output)
    except ValueError:
        raise KotaError("docker has not described the image in JSON. Upgrade it.") from None


def _check_age(created: str, before: datetime | None) -> None:
    """A tag has one image, so there is no older one to take."""
    if before and created and datetime.fromisoformat(created) > before:
        raise TooYoung(f"Its image was made on {created[:10]}.")


class TooYoung(KotaError):
    """All that fits is younger than an update may take."""
