"""The issuer's signing keys, fetched when needed and kept for a while."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt

from kota_core import KotaError, http_client_options, is_loopback

_KEEP_SECONDS = 300
# An unknown key id prompts a fetch, since keys rotate; but anyone can send one, so not more often than this.
_REFETCH_SECONDS = 2


def is_safe(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname, unproxied=True))


class IssuerKeys:
    def __init__(self, issuer: str, jwks_url: str | None, environ: Mapping[str, str]) -> None:
        self.issuer = issuer
        self._jwks_url = jwks_url
        self._environ = environ
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -float(_KEEP_SECONDS)
        self._fetching = asyncio.Lock()

    async def matching(self, key_id: object) -> list[jwt.PyJWK]:
        """Raises `KotaError` when the keys are out of date and the issuer cannot be asked."""
        if not self._fresh(key_id):
            async with self._fetching:
                if not self._fresh(key_id) and time.monotonic() - self._tried_at > _REFETCH_SECONDS:
                    try:
                        self._keys, self._fetched_at = await self._fetch(), time.monotonic()
                    finally:
                        self._tried_at = time.monotonic()
        if time.monotonic() - self._fetched_at > _KEEP_SECONDS:
            raise KotaError(f"The keys of {self.issuer} could not be fetched.")
        return self._fresh(key_id)

    def _fresh(self, key_id: object) -> list[jwt.PyJWK]:
        keys = self._keys if time.monotonic() - self._fetched_at <= _KEEP_SECONDS else []
        return [key for key in keys if key_id in (None, key.key_id)]

    async def _fetch(self) -> list[jwt.PyJWK]:
        trust = await asyncio.to_thread(http_client_options, self._environ)
        try:
            async with httpx2.AsyncClient(timeout=5, **trust) as client:
                response = await client.get(self._jwks_url or await self.discover(client, "jwks_uri"))
                keys = jwt.PyJWKSet.from_dict(response.raise_for_status().json()).keys
        except (httpx2.HTTPError, jwt.PyJWTError, ValueError) as error:
            raise KotaError(f"The keys of {self.issuer} could not be fetched: {error}") from None
        # A symmetric key that is published is no secret.
        return [key for key in keys if key.key_type != "oct" and key.public_key_use in (None, "sig")]

    async def discover(self, client: httpx2.AsyncClient, key: str) -> str:
        """An address from the issuer's metadata. Raises `ValueError` if there is none."""
        parts = urlsplit(self.issuer.rstrip("/"))
        for url in (
            f"{parts.scheme}://{parts.netloc}/.well-known/oauth-authorization-server{parts.path}",
            f"{parts.geturl()}/.well-known/openid-configuration",
        ):
            if (response := await client.get(url)).is_success and "json" in response.headers.get("content-type", ""):
                metadata: dict[str, Any] = response.json()
                if metadata.get("issuer") == self.issuer and is_safe(found := str(metadata.get(key))):
                    return found
        instead = ", or set oidc.jwks_url" if key == "jwks_uri" else ""
        raise ValueError(f"it has no metadata with this issuer and a {key}. Check oidc.issuer{instead}.")
