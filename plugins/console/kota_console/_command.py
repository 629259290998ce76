"""`kota ui`."""

import asyncio
import contextlib
import html
import http.client
import os
import signal
import sys
import webbrowser
from argparse import Namespace
from urllib.parse import urlsplit

from kota_console._announcement import announcements, console_url, folder_of, forget
from kota_console._errand import METHOD
from kota_console._keys import CODE_SECONDS, new_code, opener_path
from kota_console._site import INSTANCE_HEADER, proof
from kota_core import Gateway, KotaError, ProtocolError, print_json, wire
from kota_resident.shell import connected
from kota_serve import serving_privately

_PROBE_SECONDS = 3
_RUNS = "The console runs until you press Ctrl-C."


async def run(gateway: Gateway, arguments: Namespace) -> None:
    if not 0 <= arguments.port < 65536:
        raise KotaError("--port: expected a number from 0 to 65535.")
    if not arguments.port and (url := _running_console(gateway)):
        _sign_in(gateway, url, arguments)
    elif not _have_resident_serve(gateway, arguments):
        async with serving_privately(gateway, arguments.port) as stop:
            await asyncio.to_thread(_sign_in, gateway, console_url(gateway.process.address or ""), arguments)
            print(_RUNS, file=sys.stderr)
            await stop.wait()


def _have_resident_serve(gateway: Gateway, arguments: Namespace) -> bool:
    """Until this command or the resident is stopped. False if there is no resident to be had."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), connected(gateway, "kota ui") as client:
        try:
            url = client.request(METHOD, {"port": arguments.port})["url"]
        except ProtocolError as error:
            if error.code == wire.METHOD_NOT_FOUND:
                return False
            raise KotaError(error.message) from None
        _sign_in(gateway, url, arguments)
        print(_RUNS, file=sys.stderr)
        if problem := client.wait():
            raise KotaError(problem)
    return True


def _running_console(gateway: Gateway) -> str | None:
    """One that proves to be the gateway that announced it: another user's program may have a dead one's port."""
    for path, secret, url in announcements(gateway):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=_PROBE_SECONDS)) as connection:
            try:
                connection.request("GET", "/ui", headers={INSTANCE_HEADER: (challenge := os.urandom(16).hex())})
                if connection.getresponse().getheader(INSTANCE_HEADER) == proof(secret, challenge):
                    return url
            except ConnectionRefusedError:
                forget(path)
            except (OSError, http.client.HTTPException):
                continue
    return None


def _sign_in(gateway: Gateway, url: str, arguments: Namespace) -> None:
    try:
        link = f"{url}#code={(code := new_code(folder_of(gateway)))}"
        # Other users can read a browser's command line, so it is given a private file that leads to the link.
        (opener := opener_path(folder_of(gateway), code)).touch(0o600)
        opener.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">')
    except OSError as error:
        raise KotaError(f"{folder_of(gateway)} cannot be written ({error.strerror}). Make it writable.") from None
    print_json({"url": link}) if arguments.json else print(link)
    sys.stdout.flush()
    print(f"This link signs you in once, within {CODE_SECONDS // 60} minutes.", file=sys.stderr)
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if has_screen and not arguments.no_browser:
        webbrowser.open(opener.as_uri())
