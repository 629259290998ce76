"""How `kota ui` finds a gateway that already serves the console."""

import contextlib
import json
import os
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path

from kota_core import Gateway
from kota_toolbox import Toolboxes


def folder_of(gateway: Gateway) -> Path:
    return gateway.home / "console"


@contextlib.asynccontextmanager
async def announced(gateway: Gateway, secret: str) -> AsyncIterator[None]:
    path = folder_of(gateway) / f"gateway-{gateway.process.id}.json"
    if (address := gateway.process.address or "").startswith("http"):
        announce(gateway, path, address, secret)
    try:
        yield
    finally:
        forget(path)


def announce(gateway: Gateway, path: Path, url: str, secret: str) -> None:
    facts = {"url": url, "config": str(gateway.service(Toolboxes).config_path), "secret": secret}
    forget(path)
    # Only this run writes the file. `TextFile`'s lock and sync would just delay the launch.
    with contextlib.suppress(OSError):  # on a read-only home, an admin can still sign in with a token
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            json.dump(facts, file)


def announcements(gateway: Gateway) -> Iterator[tuple[Path, str, str]]:
    """Of each gateway on this config: its file, the secret that it proves itself by, and the URL of its console."""
    for path in sorted(folder_of(gateway).glob("gateway-*.json")):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            facts = json.loads(path.read_bytes())
            if facts["config"] == str(gateway.service(Toolboxes).config_path):
                yield path, facts["secret"], console_url(facts["url"])


def console_url(endpoint: str) -> str:
    return endpoint.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:").removesuffix("/mcp") + "/ui"


def forget(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
