"""DPoP (RFC 9449): tokens that work only with a key. The SDK has none, so its steps get a proof added here."""

import base64
import dataclasses
import hashlib
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from mcp.client.oauth import (
    Challenge,
    Discovery,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    PendingAuthorization,
    RegisteredClient,
    StepContext,
    Tokens,
)

from kota_core import JSON

_ALGORITHM = "ES256"
# In `Tokens.extra`, so that the key is stored, encrypted and deleted with its tokens.
_KEPT = "kota_dpop"
_SCHEME = re.compile(r"(^|,)\s*DPoP(?=\s|,|$)", re.I)
_PROBE = {"jsonrpc": "2.0", "id": 0, "method": "ping"}


class Prover:
    """One key's proofs for one server."""

    def __init__(self, jwk: JSON | None = None) -> None:
        key = ECAlgorithm.from_jwk(jwk) if jwk else ec.generate_private_key(ec.SECP256R1())
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self.nonce: str | None = None
        self.jwk: JSON = ECAlgorithm.to_jwk(key, as_dict=True)
        self._key = key
        self._header = {"typ": "dpop+jwt", "jwk": ECAlgorithm.to_jwk(key.public_key(), as_dict=True)}

    def proof(self, method: str, url: str, token: str | None = None) -> str:
        parts = urlsplit(url)
        target = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path or '/'}"
        claims: JSON = {"jti": secrets.token_urlsafe(16), "htm": method, "htu": target, "iat": int(time.time())}
        if token:
            claims["ath"] = base64.urlsafe_b64encode(hashlib.sha256(token.encode()).digest()).decode().rstrip("=")
        if self.nonce:
            claims["nonce"] = self.nonce
        return jwt.encode(claims, self._key, _ALGORITHM, self._header)


def prover_of(tokens: Tokens) -> Prover | None:
    """None if the access token is a bearer's."""
    kept = tokens.extra.get(_KEPT)
    return Prover(kept["key"]) if kept and kept["is_bound"] else None


def challenge_in(header: str, url: str, status: int = 401) -> Challenge | None:
    """The SDK reads the scopes and the error only of a Bearer challenge."""
    as_bearer = _SCHEME.sub(r"\1 Bearer", header).strip()
    refusal = httpx2.Response(status, headers={b"www-authenticate": as_bearer.encode("utf-8", "replace")})
    return Challenge.from_response(refusal, url)


class BindingSteps(OAuthSteps):
    """Unless `oauth.dpop` decides, tokens are bound where both the issuer and the server offer it.

    An issuer alone is not enough: many offer it, and a server that does not would refuse a bound token.
    """

    def __init__(self, wanted: bool | None) -> None:
        self._wanted = wanted

    async def finish_authorization(
        self, ctx: StepContext, pending: PendingAuthorization, callback_url: str, /, **params: str | None
    ) -> Tokens:
        step, prover = super().finish_authorization, await self._new_prover(ctx, pending.discovery)
        return await _proving(prover, ctx, lambda signing: step(signing, pending, callback_url, **params))

    async def request_tokens(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> Tokens:
        step, prover = super().request_tokens, await self._new_prover(ctx, discovery)
        return await _proving(prover, ctx, lambda signing: step(signing, discovery, client, scopes, **params))

    async def refresh(self, ctx: StepContext, tokens: Tokens, /, **params: str | None) -> Tokens:
        step, prover = super().refresh, Prover(kept["key"]) if (kept := tokens.extra.get(_KEPT)) else None
        return await _proving(prover, ctx, lambda signing: step(signing, tokens, **params))

    async def _new_prover(self, ctx: StepContext, discovery: Discovery) -> Prover | None:
        if self._wanted is not None:
            return Prover() if self._wanted else None
        algorithms = discovery.authorization_server.model_dump().get("dpop_signing_alg_values_supported")
        return (
            Prover() if isinstance(algorithms, list) and _ALGORITHM in algorithms and await _is_offered(ctx) else None
        )


async def _is_offered(ctx: StepContext) -> bool:
    """By the challenge with which the server refuses a request without a token."""
    try:
        async with (
            (ctx.http_client_factory or httpx2.AsyncClient)() as client,
            client.stream(
                "POST", ctx.server_url, json=_PROBE, headers={"accept": "application/json, text/event-stream"}
            ) as answer,
        ):
            return bool(_SCHEME.search(answer.headers.get("www-authenticate", "")))
    except httpx2.HTTPError:
        # To go on could get a token that is not bound, for a server that wants one.
        raise OAuthUnavailableError("The server could not be asked about DPoP", reason="network_error") from None


async def _proving(prover: Prover | None, ctx: StepContext, step: Callable[[StepContext], Awaitable[Tokens]]) -> Tokens:
    if prover is None:
        tokens = await step(ctx)
        return tokens.model_copy(update={"extra": {key: each for key, each in tokens.extra.items() if key != _KEPT}})

    async def sign(request: httpx2.Request) -> None:
        request.headers["dpop"] = prover.proof(request.method, str(request.url))

    async def note_nonce(response: httpx2.Response) -> None:
        prover.nonce = response.headers.get("dpop-nonce", prover.nonce)

    def new_client() -> httpx2.AsyncClient:
        client = (ctx.http_client_factory or httpx2.AsyncClient)()
        client.event_hooks = {"request": [sign], "response": [note_nonce]}
        return client

    signing = dataclasses.replace(ctx, http_client_factory=new_client)
    try:
        tokens = await step(signing)
    except OAuthError as error:
        if error.error_code != "use_dpop_nonce":
            raise
        tokens = await step(signing)
    kept = {"key": prover.jwk, "is_bound": tokens.token_type.lower() == "dpop"}
    # The SDK refuses to store a token of the type DPoP.
    kind = "Bearer" if kept["is_bound"] else tokens.token_type
    return tokens.model_copy(update={"token_type": kind, "extra": {**tokens.extra, _KEPT: kept}})
