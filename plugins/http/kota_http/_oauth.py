"""OAuth for a remote server, done by the MCP SDK and stored in KOTA's credentials. Imported only where it is used."""

import asyncio
import json
import secrets
import sys
import time
from collections.abc import Mapping
from typing import Any

from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)
from mcp.shared.exceptions import SessionNotFoundError

from kota_auth import credentials
from kota_core import ConfigError, Gateway, KotaError, LinkError

# Nothing listens here when the user pastes: the browser shows an error, and the address bar holds the answer.
_PASTE_REDIRECT = "http://127.0.0.1:8085/{issuer_hash}/callback"


class _Store:
    """The SDK's `OAuthStore`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def get(self, key: StoreKey, /) -> str | None:
        return self._unwrap(await asyncio.to_thread(credentials(self._gateway).get, f"oauth/{key}"))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        matched = False

        def change(stored: str | None) -> str | None:
            nonlocal matched
            if not (matched := self._unwrap(stored) == expected):
                return stored
            return None if value is None else json.dumps({"value": value, "expires": ttl and time.time() + ttl})

        await asyncio.to_thread(credentials(self._gateway).update, f"oauth/{key}", change)
        return matched

    def _unwrap(self, stored: str | None) -> str | None:
        record = json.loads(stored or "null")
        if record is None or (record["expires"] is not None and record["expires"] <= time.time()):
            return None
        return str(record["value"])


def user_auth(gateway: Gateway, options: Mapping[str, Any]) -> UserAuth:
    url, given = options["url"], options.get("oauth")
    given = given if isinstance(given, dict) else {}
    client = None
    if "clientId" in given:
        if "issuer" not in given:
            raise ConfigError("oauth.issuer: is missing. Name the authorization server that issued the clientId.")
        client = RegisteredClient(
            issuer=given["issuer"], client_id=given["clientId"], client_secret=given.get("clientSecret")
        )
    scopes = given.get("scopes")
    settings = ServerSettings(
        client=client,
        issuer=given.get("issuer"),
        scopes=scopes.split() if isinstance(scopes, str) else scopes,
        redirect_uri=given.get("redirectUri"),
        allow_fixed_redirect_uri="redirectUri" in given,
    )
    return OAuthApp("KOTA", store=_Store(gateway), server_settings={url: settings}).auth(url, user_id="owner")


async def sign_in(gateway: Gateway, options: Mapping[str, Any], *, paste: bool) -> None:
    auth = user_auth(gateway, options)
    try:
        if not paste:
            await authorize_in_browser(auth)
            return
        session, redirect = secrets.token_hex(16), (await auth.get_settings()).redirect_uri or _PASTE_REDIRECT
        request = await auth.start_authorization(session_id=session, redirect_uri=redirect)
        print(f"Open this URL in any browser:\n{request.url}", file=sys.stderr)
        print("Then paste the address that it ends on, even if that page fails to load:", file=sys.stderr, flush=True)
        await auth.finish_authorization(sys.stdin.readline().strip(), session_id=session)
    except PreRegistrationRequiredError:
        raise KotaError('This server registers no clients. Give its entry "oauth": {"issuer", "clientId"}.') from None
    except OAuthError as error:
        raise KotaError(f"Signing in failed: {error}") from None


def explain(error: Exception) -> LinkError | None:
    """What a request that failed in the SDK's hands is told; None when the user must sign in again."""
    if isinstance(error, AuthorizationRequiredError):
        return None
    if isinstance(error, SessionNotFoundError):
        return LinkError("has ended its session.", delivered=False, expired=True)
    if isinstance(error, OAuthError):
        return LinkError(f"could not be given a token: {error}", delivered=False)
    return LinkError(f"could not be asked: {type(error).__name__}.")
