"""Tells the other processes on this home, at once, that a secret or a sign-in was stored."""

import contextlib
import os
from pathlib import Path


class Stamp:
    def __init__(self, home: Path) -> None:
        self.path = home / ".secrets-changed"

    def renew(self) -> None:
        with contextlib.suppress(OSError), open(self.path, "wb") as file:
            file.write(os.urandom(8).hex().encode())

    def read(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:
                return file.read(16)
        except OSError:
            return b""
