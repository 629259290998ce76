"""Which proxy, if any, stands between KOTA and a server."""

import contextlib
import ipaddress
import os
import urllib.request
from collections.abc import Mapping
from urllib.parse import urlsplit

from kota_core import is_loopback


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """From the usual variables, or else the system's settings on Windows and macOS."""
    parts, proxies = urlsplit(url), _named_in(environ) or _of_the_system()
    host, proxy = parts.hostname or "", proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(host):  # a proxy has another loopback
        return None
    if not _named_in(environ) and _is_exempt_by_the_system(host):
        return None
    port = parts.port or (443 if parts.scheme == "https" else 80)
    # urllib knows names, with or without a port. Other programs also take the forms that are rewritten here.
    listed = proxies.get("no", "").split(",")
    exempt = [each.strip().removeprefix(f"{parts.scheme}://").removeprefix("all://") for each in listed]
    if "*" in exempt or any(_has_address(each, host) for each in exempt):
        return None
    names = {"no": ",".join(each.removeprefix("*") for each in exempt)}
    if urllib.request.proxy_bypass_environment(f"{host}:{port}", names):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _named_in(environ: Mapping[str, str]) -> dict[str, str]:
    """As urllib, which reads only the process's own variables: a name in lower case wins, even if it is empty."""
    names = sorted(name for name in environ if name.lower().endswith("_proxy"))
    proxies = {name.lower().removesuffix("_proxy"): environ[name] for name in names}
    return {scheme: address for scheme, address in proxies.items() if address}


def _of_the_system() -> dict[str, str]:
    read = getattr(urllib.request, "getproxies_registry" if os.name == "nt" else "getproxies_macosx_sysconf", dict)
    return dict(read())


def _is_exempt_by_the_system(host: str) -> bool:
    """Its exceptions do not come with its proxies. urllib's own `proxy_bypass` would go by this process's variables."""
    ask = getattr(urllib.request, "proxy_bypass_registry" if os.name == "nt" else "proxy_bypass_macosx_sysconf")
    return bool(ask(host))


def _has_address(network: str, host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip("[]"), strict=False)
    return False
