"""Which addresses a description may send KOTA to."""

from urllib.parse import urljoin, urlsplit

from kota_core import ConfigError
from kota_openapi._entry import is_url

_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> tuple[str, str, int] | None:
    """None for what is no HTTP address."""
    try:
        parts = urlsplit(url)
        return (parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]) if parts.hostname else None
    except (ValueError, KeyError):
        return None


def same_origin(one: str, other: str) -> bool:
    return origin(one) is not None and origin(one) == origin(other)


def base_url(configured: str | None, location: str, servers: list[str]) -> str:
    """The operator's word holds, as does a file of theirs. A description from a URL may name only its own origin."""
    if configured:
        if not origin(configured) or "?" in configured or "#" in configured:
            raise ConfigError('baseUrl: expected an address like https://host/v1. Put parameters under "query".')
        keeps_path = not urlsplit(configured).path and "//" not in servers[0]
        return urljoin(configured, servers[0]) if keeps_path else configured
    for server in servers:
        if not is_url(location) and origin(server):
            return server
        if same_origin(address := urljoin(location, server), location):
            return address
    if "//" not in servers[0]:
        raise ConfigError("baseUrl: is missing, and the description names no host. Give the address of the API.")
    raise ConfigError(
        f"baseUrl: is missing, and the description names another host than its own, {servers[0][:200]}. "
        "If you trust that address, give it as baseUrl."
    )


def joined(base: str, reference: str) -> str:
    """For an address in a reply, which stays as it is if it is malformed."""
    try:
        return urljoin(base, reference)
    except ValueError:
        return reference
