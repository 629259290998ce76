"""Checking a JWT: signature, issuer, audience and expiry. Its scopes then name grants."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jwt

from kota_core import Caller, Gateway, KotaError, check_user_name
from kota_oidc._keys import IssuerKeys
from kota_oidc._scopes import grants_for
from kota_policy import Grant, caller_with

_CLOCK_SKEW_SECONDS = 5
_ASSUMED_LIFE_SECONDS = 24 * 3600
_RSA_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]


def _issued_at(claims: Mapping[str, Any]) -> float:
    return float(claims.get("iat") or claims.get("nbf") or float(claims["exp"]) - _ASSUMED_LIFE_SECONDS)


class JwtAuthenticator:
    def __init__(
        self,
        gateway: Gateway,
        keys: IssuerKeys,
        audience: str,
        grants: Mapping[str, Grant],
        metadata_url: str,
        asked: Sequence[str],
        *,
        users: bool,
    ) -> None:
        self._gateway = gateway
        self._caller = functools.lru_cache(4096)(functools.partial(caller_with, gateway=gateway))
        self._keys = keys
        self._audience = audience
        self._grants = grants
        self._users = users
        self._challenge = {"resource_metadata": metadata_url} | ({"scope": " ".join(asked)} if asked else {})

    async def required(self) -> bool:
        return True

    async def authenticate(self, token: str) -> Caller | None:
        claims = await self._verified(token)
        # Limits, sessions and the audit record go by the subject, so all tokens without one would be one caller.
        if claims is None or not str(claims["sub"]).strip():
            return None
        try:
            user = check_user_name(str(claims["sub"])) if self._users else None
        except KotaError:
            return None
        erased_at = self._gateway.process.erasures.last_of(user) if user else None
        if erased_at and _issued_at(claims) <= erased_at:
            return None
        if not (grants := grants_for(claims, self._grants)):
            raise PermissionError
        return self._caller(f"jwt:{claims['sub']}", tuple(grants), user=user)

    def challenge(self) -> Mapping[str, str]:
        return self._challenge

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
