"""The gateway at a given URL."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from kota_core import Gateway, KotaError


class Address(NamedTuple):
    url: str
    token: str | None

    def with_query(self, query: Mapping[str, str]) -> str:
        parts = urlsplit(self.url)
        given = {key: value for key, value in query.items() if (key, value) != ("view", "all")}
        return parts._replace(query=urlencode(dict(parse_qsl(parts.query)) | given)).geturl()


def given(gateway: Gateway, url: str) -> Address:
    """A gateway that someone else runs."""
    try:
        parts = urlsplit(url.strip())
        has_address = parts.hostname and parts.port != 0 and " " not in parts.netloc
    except ValueError:  # also from a port that is no number, or too high
        has_address = False
    if not has_address or parts.scheme not in ("http", "https"):
        raise KotaError("--connect: expected a URL, such as http://127.0.0.1:8084/mcp.")
    url = parts._replace(path=parts.path if parts.path.strip("/") else "/mcp").geturl()
    return Address(url, gateway.environ.get("MCP_AUTH_TOKEN", "").strip() or None)
