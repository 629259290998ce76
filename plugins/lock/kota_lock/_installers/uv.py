"""Servers that `uvx` runs."""

import re
import sys
from datetime import datetime
from pathlib import Path

from kota_core import JSON, KotaError
from kota_lock._installers.running import Installer
from kota_lock._lockfile import Locked, canonical
from kota_lock._requests import EXACT

# A tree is for one of these and all later ones. It is the oldest that the server allows, and not this machine's.
_PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
_PLAIN = ("--quiet", "--color=never")


class Uv(Installer):
    async def newest(self, wanted: str, before: datetime | None, scratch: Path) -> str:
        python = self.request.python or _PYTHONS[-2]
        tree = await self._compile([self._requirement(wanted)], python, before, scratch, "--no-deps")
        return next(iter(tree)).partition(" ")[0].partition("==")[2]

    async def resolve(self, wanted: str, before: datetime | None, scratch: Path) -> Locked:
        request, failures = self.request, []
        version = await self.newest(wanted, before, scratch)
        requirements = [self._requirement(version), *(each.replace("@", "==") for each in request.others)]
        for python in [request.python] if request.python else _PYTHONS:
            try:
                tree = await self._compile(requirements, python, before, scratch, "--generate-hashes", "--universal")
            except KotaError as error:
                failures.append(error)
                if "Python" in str(error):
                    continue
                raise
            return Locked(
                kind="pypi",
                package=request.package,
                version=version,
                others=list(request.others),
                python=request.python or f">={python}",
                program=request.program,
                packages=tree,
            )
        raise failures[0]

    async def install(self, locked: Locked, copy: Path) -> None:
        lines = (" ".join([name, *(f"--hash={each}" for each in hashes)]) for name, hashes in locked.packages.items())
        (copy / "requirements.txt").write_text("\n".join(lines))
        await self.run("uv", "venv", *_PLAIN, "--no-project", f"--python={locked.python}", "env", cwd=copy)
        flags = [*_PLAIN, "--python=env", "--require-hashes", "--no-deps", "--compile-bytecode", *self._flags()]
        await self.run("uv", "pip", "install", *flags, "--requirements=requirements.txt", cwd=copy)

    def _requirement(self, wanted: str) -> str:
        return self.request.package + (f"=={wanted}" if EXACT["pypi"].fullmatch(wanted) else wanted)

    def _flags(self) -> list[str]:
        """Building a package runs its code."""
        return [*self.request.flags, *["--no-build"] * (self.confined and "--no-build" not in self.request.flags)]

    async def _compile(self, wanted: list[str], python: str, before: datetime | None, at: Path, *flags: str) -> JSON:
        (at / "wanted.in").write_text("\n".join(wanted))
        words = ["wanted.in", "--color=never", "--no-header", "--no-annotate", *flags, *self._flags()]
        words += [f"--python={sys.executable}", f"--python-version={python}"]
        words += [f"--exclude-newer={before:%Y-%m-%dT%H:%M:%SZ}"] if before else []
        output = await self.run("uv", "pip", "compile", *words, cwd=at)
        lines = (line for line in re.sub(r"\\\r?\n", "", output).splitlines() if line[:1].isalnum())
        tree = {name.strip(): [e.strip() for e in hashes] for name, *hashes in (e.split("--hash=") for e in lines)}
        if not any(each.startswith(f"{canonical(self.request.package)}==") for each in tree):
            raise KotaError(f"uv has found no release of {self.request.package} in an index.")
        return tree
