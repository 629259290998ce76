"""Which proxy, if any, stands between KOTA and a server."""

import contextlib
import ipaddress
import urllib.request
from urllib.parse import urlsplit

from kota_core import is_loopback


def proxy_for(url: str) -> str | None:
    """From the usual variables, or else the system's settings on Windows and macOS."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    host, proxy = parts.hostname or "", proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(host):  # a proxy has another loopback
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


def _has_address(network: str, host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip("[]"), strict=False)
    return False
