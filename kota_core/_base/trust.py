"""Whom an HTTP client of the gateway's trusts, and what it reaches without a proxy."""

import contextlib
import ipaddress
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from kota_core._base.errors import ConfigError

# A proxy has another loopback.
_NEVER_PROXIED = {"localhost": "all://localhost", "127.0.0.1": "all://127.0.0.1", "::1": "all://[::1]"}


def is_loopback(host: str | None, *, unproxied: bool = False) -> bool:
    """Whether a host's name or address, as in a URL's `hostname`, can only mean this machine.

    With `unproxied`, it must also be one that `http_client_options` never reaches through a proxy.
    """
    if unproxied:
        return host in _NEVER_PROXIED
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def http_client_options(environ: Mapping[str, str], *urls: str) -> dict[str, Any]:
    """Arguments for an `httpx2` client, from `gateway.environ`. It reads files, and raises `ConfigError`.

    `SSL_CERT_FILE` and `SSL_CERT_DIR` replace the system's authorities, and `NODE_EXTRA_CA_CERTS` adds to them.
    On Windows and macOS the client takes the system's proxy, and follows its exceptions only for the hosts of `urls`.
    """
    import ssl

    import httpx2

    names = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
    file, folder, extra = (os.path.expanduser(environ.get(name, "")) for name in names)
    context = ssl.create_default_context(capath=folder) if folder else None
    reading = f"SSL_CERT_FILE: {file}"
    try:
        if file and context:
            context.load_verify_locations(file)
        context = context or (ssl.create_default_context(cafile=file) if file else None)
        context = context or httpx2.create_ssl_context(trust_env=False)
        reading = f"NODE_EXTRA_CA_CERTS: {extra}"
        if os.path.exists(extra):  # Node, whose variable this is, also goes on without the file
            context.load_verify_locations(extra)
    except OSError:
        raise ConfigError(f"{reading} is not a readable file of PEM certificates. Correct or unset it.") from None
    return {"verify": context, "mounts": dict.fromkeys([*_NEVER_PROXIED.values(), *_exempt(urls)])}


def _exempt(urls: Iterable[str]) -> Iterator[str]:
    import urllib.request

    for url in urls:
        with contextlib.suppress(ValueError, OSError):  # the request will say what is wrong with it
            if (host := urlsplit(url).hostname) and urllib.request.proxy_bypass(host):
                yield f"all://[{host}]" if ":" in host else f"all://{host}"
