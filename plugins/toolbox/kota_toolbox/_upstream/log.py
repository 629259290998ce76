"""A server's log: its stderr, its log messages, and its starts and failures."""

import contextlib
import time
from pathlib import Path

from kota_core import Gateway, printable, user_folder
from kota_toolbox._names import label, slug

SIGNED_IN = "Signed in, with `kota auth`."
MOST_BYTES = 1 << 20
_MOST_AT_ONCE = 64 << 10


def log_path(gateway: Gateway, server: str, user: str | None = None) -> Path:
    return user_folder(gateway.log_dir, user) / "servers" / f"{slug(server)}.log"


def last_lines(gateway: Gateway, server: str, count: int, user: str | None = None) -> list[str]:
    path = log_path(gateway, server, user)
    texts = [each.read_text("utf-8", "replace") for each in (path.with_suffix(".log.1"), path) if each.exists()]
    return printable("".join(texts)).splitlines()[-max(count, 1) :]


def last_failure(gateway: Gateway, server: str, project: str | None) -> str | None:
    """How it last failed in any gateway, unless it has started or been signed in to since."""
    with contextlib.suppress(OSError):
        lines = last_lines(gateway, label(server, project), 200)
        for _date, _time, text in (line.split(" ", 2) for line in reversed(lines) if line.count(" ") > 1):
            if text.startswith(("Started, in the ", SIGNED_IN)):
                return None
            if text.startswith(f"The server {server} "):
                return text
    return None


class ServerLog:
    """Appends to a file that several gateways may share. When it is full, it becomes `.log.1`."""

    def __init__(self, gateway: Gateway, server: str, user: str | None) -> None:
        self._user = user
        self._gateway = gateway
        self._server = server

    def write(self, text: str) -> None:
        path, now = log_path(self._gateway, self._server, self._user), time.strftime("%Y-%m-%d %H:%M:%S")
        text = self._gateway.secrets.redact(printable(text), all_users=True)
        if len(text) > _MOST_AT_ONCE:
            text = f"[{len(text) - _MOST_AT_ONCE} characters left out]\n{text[-_MOST_AT_ONCE:]}"
        with contextlib.suppress(OSError):  # a full disk must not fail calls
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"{now} " + text.rstrip().replace("\n", f"\n{now} ") + "\n")
                full = file.tell() > MOST_BYTES
            if full:
                path.replace(path.with_suffix(".log.1"))
