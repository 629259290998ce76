"""Checking a JWT: signature, issuer, audience and expiry. Its scopes then name grants."""

from collections.abc import Mapping
from typing import Any

import jwt

from kota_core import Caller
from kota_oidc._keys import IssuerKeys
from kota_policy import Grant, caller_with

_CLOCK_SKEW_SECONDS = 5
_RSA_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]


class JwtAuthenticator:
    def __init__(self, keys: IssuerKeys, audience: str, grants: Mapping[str, Grant], metadata_url: str) -> None:
        self._keys = keys
        self._audience = audience
        self._grants = grants
        self._metadata_url = metadata_url

    async def required(self) -> bool:
        return True

    async def authenticate(self, token: str) -> Caller | None:
        if (claims := await self._verified(token)) is None:
            return None
        given = claims.get("scope") or claims.get("scp") or ""
        scopes = given if isinstance(given, list) else str(given).split()
        if not (grants := [grant for scope, grant in self._grants.items() if scope in scopes]):
            raise PermissionError
        return caller_with(f"jwt:{claims['sub']}", grants)

    def challenge(self) -> Mapping[str, str]:
        return {"resource_metadata": self._metadata_url}

    async def _verified(self, token: str) -> dict[str, Any] | None:
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
        except jwt.PyJWTError:
            return None
        for key in await self._keys.matching(key_id):
            try:
                return jwt.decode(
                    token,
                    key.key,
                    # From the key, never from the token.
                    algorithms=_RSA_ALGORITHMS if key.key_type == "RSA" else [key.algorithm_name],
                    issuer=[self._keys.issuer],
                    audience=self._audience,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "iss", "aud", "sub"]},
                )
            except jwt.PyJWTError:
                continue
        return None
