"""Whether a server needs a sign-in that KOTA lacks, and making one on the spot."""

import asyncio
import contextlib
import http.client
import subprocess
import sys
import urllib.request
from argparse import Namespace
from urllib.parse import urlsplit

from kota_clients._documents import items
from kota_clients._launch import kota_program
from kota_core import Gateway, ask_yes_or_no, decode_json
from kota_toolbox import Toolboxes

_METADATA = "/.well-known/oauth-protected-resource"
_METADATA_SECONDS = 5
_METADATA_BYTES = 1 << 20


async def may_lose_a_sign_in(gateway: Gateway, name: str) -> bool:
    """A server may list its tools to anyone, and refuse the calls, or answer them with less, without a sign-in."""
    options = next(each.options for each in gateway.service(Toolboxes).read_config() if each.name == name)
    if "url" not in options or options.get("oauth") is False:
        return False
    if not options.get("oauth"):
        may_have_a_key = options.get("headers") or "?" in options["url"]
        if may_have_a_key or not await asyncio.to_thread(_offers_oauth, options["url"]):
            return False
    done = await asyncio.to_thread(subprocess.run, _auth(gateway, "status", name, "--json"), capture_output=True)
    if done.returncode != 0:
        return True
    return not decode_json(done.stdout)["logins"][0]["status"].startswith(("signed in", "signs in", "uses"))


async def sign_in(gateway: Gateway, name: str, arguments: Namespace) -> bool:
    if arguments.yes or not ask_yes_or_no(f"{name} takes a sign-in, and KOTA needs one of its own. Sign in now?"):
        return False
    command = _auth(gateway, name, *["--paste"] * arguments.paste)
    return (await asyncio.to_thread(subprocess.run, command, stdout=sys.stderr)).returncode == 0


def _auth(gateway: Gateway, *words: str) -> list[str]:
    """This process collected its logins before the new servers were in the config, so another one does the work."""
    return [kota_program(), "--config", str(gateway.service(Toolboxes).config_path), "auth", *words]


def _offers_oauth(url: str) -> bool:
    """Whether it publishes the metadata of RFC 9728, in one of the two places where MCP clients look."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        paths = dict.fromkeys([_METADATA + parts.path.rstrip("/"), _METADATA])
        return parts.scheme in ("http", "https") and any(
            _names_an_issuer(f"{parts.scheme}://{parts.netloc}{path}") for path in paths
        )
    return False


def _names_an_issuer(url: str) -> bool:
    request = urllib.request.Request(url, headers={"User-Agent": "kota", "Accept": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=_METADATA_SECONDS) as answer:
            return bool(items(decode_json(answer.read(_METADATA_BYTES)), "authorization_servers"))
    except (OSError, ValueError, http.client.HTTPException):
        return False
