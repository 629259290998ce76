"""What the entry adds to each request."""

import asyncio
import base64
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus, urljoin

import httpx2

from kota_core import ConfigError, Secrets, ToolError, current_user, decode_json, is_loopback
from kota_openapi._addresses import origin, same_origin
from kota_openapi._calling.styles import as_text, escaped

_EARLY_SECONDS = 30


class Credentials:
    def __init__(self, options: Mapping[str, Any], known: Secrets) -> None:
        self._known, self._user = known, current_user()
        self.own = Secrets()
        """This entry's alone, which are masked even in a good result: services quote requests."""
        self.headers = {name.lower(): value.strip() for name, value in options.get("headers", {}).items()}
        self.query = {name: as_text(value) for name, value in options.get("query", {}).items() if value is not None}
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.A) and value.isascii() and value.isprintable()):
                raise ConfigError(f"headers.{name}: expected one line of ASCII, under a name with no space or colon.")
        if basic := options.get("basicAuth"):
            known.add(basic["password"] or "", user=self._user)
            pair = f"{basic['username'] or ''}:{basic['password'] or ''}"
            self.headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        known.add_named(given := self.headers | self.query, user=self._user)
        for value in given.values():
            for secret in known.found_in(value):
                self.hide(secret.rpartition(" ")[2])
        self.cookies = dict(re.findall(r"([^=;\s]+)=([^;]*)", self.headers.get("cookie", "")))

    def hide(self, secret: str) -> None:
        for form in (secret, escaped(secret), quote_plus(secret)):
            self._known.add(form, user=self._user)
            self.own.add(form)

    def hide_keys(self, places: list[str]) -> None:
        """Mask the values of the parameters that the description calls keys."""
        for where, values in (("header", self.headers), ("query", self.query), ("cookie", self.cookies)):
            for name in (name for name in values if f"{where}:{name.lower()}" in places):
                self.hide(values[name].rpartition(" ")[2])

    def places(self) -> list[str]:
        headers = [f"header:{name.replace('_', '-')}" for name in self.headers]
        others = [*(f"query:{name}" for name in self.query), *(f"cookie:{name}" for name in self.cookies)]
        return sorted(each.lower() for each in (*headers, *others))


class Tokens:
    """Access tokens by the client credentials grant."""

    def __init__(self, oauth: Mapping[str, Any], base_url: str, described: str | None, credentials: Credentials):
        self._oauth, self._credentials = oauth, credentials
        self._url = str(oauth.get("tokenUrl") or urljoin(base_url, described or ""))
        if "tokenUrl" not in oauth and not (described and same_origin(self._url, base_url)):
            named = f" The description names {described[:200]}, on another host." if described else ""
            raise ConfigError(f"oauth.tokenUrl: is missing.{named} Give the address that may have the secret.")
        scheme, host, _ = origin(self._url) or ("", "", 0)
        if scheme != "https" and not (scheme and (is_loopback(host, unproxied=True) or oauth.get("allowHttp"))):
            raise ConfigError('oauth.tokenUrl: expected an https:// address. For http://, add "allowHttp": true.')
        credentials.hide(oauth["clientSecret"])
        self._token, self._good_until, self._turn = "", 0.0, asyncio.Lock()

    async def get(self, client: httpx2.AsyncClient, refused: str | None = None) -> str:
        async with self._turn:
            if self._token == refused or time.monotonic() >= self._good_until:
                await self._renew(client)
            return self._token

    async def _renew(self, client: httpx2.AsyncClient) -> None:
        try:
            response = await self._ask(client, "client_secret_basic")
            if response.status_code in (400, 401):  # some issuers take the secret only in the form
                response = await self._ask(client, "client_secret_post")
        except httpx2.HTTPError as error:
            raise ToolError(f"Signing in failed: {error or type(error).__name__}. Check oauth.tokenUrl.") from None
        try:
            granted = decode_json(response.content)
            token, lifetime = str(granted["access_token"]), float(granted.get("expires_in") or 3600)
        except (ValueError, KeyError, TypeError):
            said = "no token" if response.is_success else self._credentials.own.redact(response.text)[:500]
            raise ToolError(f"Signing in failed with HTTP {response.status_code}: {said}. Check oauth.") from None
        self._credentials.hide(token)
        self._token, self._good_until = token, time.monotonic() + max(lifetime - _EARLY_SECONDS, lifetime / 2)

    async def _ask(self, client: httpx2.AsyncClient, auth_method: str) -> httpx2.Response:
        from authlib.oauth2 import ClientAuth
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        oauth, headers = self._oauth, {"content-type": "application/x-www-form-urlencoded"}
        wanted = {key: oauth[key] for key in ("audience", "resource") if key in oauth}
        form = prepare_token_request("client_credentials", scope=oauth.get("scopes"), **wanted)
        app = ClientAuth(oauth["clientId"], oauth["clientSecret"], auth_method)
        url, signed, form = app.prepare("POST", self._url, headers, form)
        self._credentials.hide(signed.get("Authorization", "").removeprefix("Basic "))
        return await client.post(url, content=form, headers=signed)
