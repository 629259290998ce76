"""The MCP Registry's API, version 0.1."""

from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import quote

from attrs import field, frozen

from kota_core import JSON, Gateway, KotaError, decode_json, http_client_options

_MOST_PAGES = 100
_CHECK = "Check url under [registry] in kota.toml."


@frozen
class RegistrySettings:
    url: Annotated[str, "The registry's address, without /v0.1."] = "https://registry.modelcontextprotocol.io"
    token: Annotated[str, "A bearer token, for a registry that wants one."] = field(default="", repr=False)


def objects(value: Any) -> list[JSON]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _status(item: JSON) -> Any:
    return _at(item, "_meta", "io.modelcontextprotocol.registry/official", "status")


class Registry:
    def __init__(self, gateway: Gateway, settings: RegistrySettings) -> None:
        self._gateway, self._settings = gateway, settings

    def search(self, words: list[str], most: int) -> list[JSON]:
        """The API matches one piece of a name, so each word is tried there, and the rest are matched here."""
        found: JSON = {}
        for server in (server for word in words for server in self._named_with(word)):
            text = " ".join(str(server.get(key, "")) for key in ("name", "title", "description")).lower()
            if all(word in text for word in words):
                found.setdefault(str(server.get("name")), server)
            if len(found) >= most:
                break
        return list(found.values())

    def listing(self, name: str, version: str) -> tuple[JSON, bool]:
        """The server, and whether it is deprecated."""
        item = self._get(f"/{quote(name, safe='')}/versions/{quote(version, safe='')}", {})
        if not isinstance(_at(item, "server"), dict) or _status(item) == "deleted":
            raise KotaError(f"The registry does not list {name}@{version}. `kota find` gives the full names.")
        return item["server"], _status(item) == "deprecated"

    def _named_with(self, word: str) -> Iterator[JSON]:
        query = {"search": word, "version": "latest", "limit": "100"}
        for _ in range(_MOST_PAGES):
            if not isinstance(page := self._get("", query), dict) or "servers" not in page:
                raise KotaError(f"{self._settings.url} gave no list of servers. {_CHECK}")
            yield from objects([item.get("server") for item in objects(page["servers"]) if _status(item) != "deleted"])
            if not (cursor := _at(page, "metadata", "nextCursor")) or cursor == query.get("cursor"):
                return
            query["cursor"] = cursor
        self._gateway.warn(f"Only the first {_MOST_PAGES} pages for {word} were read. Use a longer word.")

    def _get(self, path: str, query: dict[str, str]) -> Any:
        import httpx2

        url, token = self._settings.url.rstrip("/").removesuffix("/v0.1"), self._settings.token
        self._gateway.secrets.add(token)
        headers = {"authorization": f"Bearer {token}"} if token else {}
        try:
            with httpx2.Client(
                timeout=30, follow_redirects=True, **http_client_options(self._gateway.environ, url)
            ) as client:
                response = client.get(f"{url}/v0.1/servers{path}", params=query, headers=headers)
            if response.is_error and response.status_code != 404:
                raise KotaError(f"{url} answered with HTTP {response.status_code}: {response.text[:200]} {_CHECK}")
            return decode_json(response.content) if response.is_success else None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise KotaError(f"{url} cannot be read: {error}. {_CHECK}") from None
