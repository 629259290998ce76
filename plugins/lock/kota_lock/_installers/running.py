"""What the installers share: their variables, their progress and their failures."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from kota_core import KotaError, NamePatterns, printable
from kota_lock._lockfile import Locked
from kota_lock._requests import Request

_BEAT_SECONDS = 5
_MOST_SECONDS = 1800
_QUOTED_LINES = 8
# They hold no key but an installer's own. In upper case.
_PASSED = NamePatterns(
    """
    PATH HOME USER LOGNAME SHELL LANG LC_* TMPDIR TEMP TMP XDG_* DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK *_PROXY
    SSL_CERT_* *_CA_BUNDLE NODE_EXTRA_CA_CERTS NETRC NPM_* UV_* DOCKER_* CONTAINER* REGISTRY_AUTH_FILE
    NVM_* VOLTA_* PYENV_* ASDF_* MISE_* CC CXX *APPDATA HOMEDRIVE HOMEPATH USERNAME USERPROFILE PATHEXT COMSPEC
    SYSTEM* WINDIR PROGRAM* PROCESSOR_ARCHITECTURE
    """.split()  # noqa: SIM905
)
_LOGINS = re.compile(r"TOKEN|AUTH|PASSWORD|_KEY|DBUS|^UV_|^DOCKER_|REGISTRY", re.I)
_BAD_HASH = re.compile(r"EINTEGRITY|Hash mismatch", re.I)
_FULL_DISK = re.compile(r"ENOSPC|EDQUOT|No space left|Disk quota", re.I)


class Installer(ABC):
    """For one server. Its methods raise `KotaError`."""

    def __init__(
        self,
        request: Request,
        options: Mapping[str, Any],
        environ: Mapping[str, str],
        say: Callable[[str], None],
        *,
        confined: bool,
    ) -> None:
        self.request, self.confined, self.say = request, confined, say
        self.command = str(options["command"])
        given = {**environ, **options.get("env", {})}
        self._environ = {name: value for name, value in given.items() if _PASSED.matches([name.upper()])}

    @abstractmethod
    async def newest(self, wanted: str, before: datetime | None, scratch: Path) -> str:
        """The version that `resolve` would choose."""

    @abstractmethod
    async def resolve(self, wanted: str, before: datetime | None, scratch: Path) -> Locked:
        """The newest release that fits, with its tree. With `before`, nothing in it was published later."""

    @abstractmethod
    async def install(self, locked: Locked, copy: Path) -> None:
        """Exactly this, or nothing."""

    def find(self, name: str) -> str:
        """The one beside the entry's runner, if that has a path."""
        folders = [os.path.dirname(self.command), self._environ.get("PATH", os.defpath)]
        if not (found := shutil.which(name, path=os.pathsep.join(filter(None, folders)))):
            raise KotaError(f"{name} was not found on PATH. Install it.")
        return os.path.abspath(found)

    async def run(self, program: str, *words: str, cwd: Path, with_logins: bool = True) -> str:
        """Gives its output."""
        environ = {name: value for name, value in self._environ.items() if with_logins or not _LOGINS.search(name)}
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            process = await asyncio.create_subprocess_exec(self.find(program), *words, cwd=cwd, env=environ, **pipes)
        except OSError as error:
            raise KotaError(f"{program} could not be run: {error.strerror}.") from None
        ending = asyncio.ensure_future(process.communicate())
        try:
            for waited in range(_BEAT_SECONDS, _MOST_SECONDS, _BEAT_SECONDS):
                if (await asyncio.wait([ending], timeout=_BEAT_SECONDS))[0]:
                    break
                self.say(f"{program} is still at work, after {waited} s…")
            else:
                raise KotaError(f"{program} had not finished after {_MOST_SECONDS // 60} minutes. Check the network.")
        finally:
            if not ending.done():
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await asyncio.wait([ending], timeout=2)
        output, errors = (each.decode(errors="replace") for each in ending.result())
        if process.returncode:
            raise KotaError(_explained(program, errors or output))
        return output


def _explained(program: str, said: str) -> str:
    lines = [line[:300] for line in printable(said).splitlines() if line.strip() and " warn " not in line]
    quoted = "".join(f"\n  {line}" for line in lines[-_QUOTED_LINES:])
    if _BAD_HASH.search(said):
        return f"A download does not have the hash that the lock gives, so it was refused. {program} says:{quoted}"
    if _FULL_DISK.search(said):
        return "The disk is full, so nothing was changed. Make room, as with `kota lock --prune`, and try again."
    return f"{program} failed:{quoted}"
