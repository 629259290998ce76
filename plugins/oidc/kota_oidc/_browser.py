"""Getting a browser a JWT, by the code flow with PKCE. The page keeps the state, so any replica can serve."""

import asyncio
from collections.abc import Mapping

import httpx2

from kota_core import HttpRequest, HttpResponse, KotaError, http_client_options
from kota_oidc._keys import IssuerKeys

_LONGEST_FIELD = 8192
_AT_A_TIME = 16
_PRIVATE = {"content-type": "application/json", "cache-control": "no-store"}


class BrowserSignIn:
    def __init__(
        self, keys: IssuerKeys, app: Mapping[str, str], asked: Mapping[str, str], environ: Mapping[str, str]
    ) -> None:
        """`app` is the `client_id` with any `client_secret`, and `asked` the `scope` with any `resource`."""
        self._keys = keys
        self._app = app
        self._asked = asked
        self._environ = environ
        self._endpoints: dict[str, str] = {}
        self._turns = asyncio.Semaphore(_AT_A_TIME)

    async def begin(self, request: HttpRequest) -> HttpResponse:
        from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
        from authlib.oauth2.rfc7636 import create_s256_code_challenge

        query = _fields(request, "redirect_uri", "state", "verifier") | dict(self._asked)
        query |= {"code_challenge": create_s256_code_challenge(query.pop("verifier")), "code_challenge_method": "S256"}
        page = await self._endpoint("authorization_endpoint")
        return HttpResponse.json({"url": prepare_grant_uri(page, self._app["client_id"], "code", **query)})

    async def finish(self, request: HttpRequest) -> HttpResponse:
        given = _fields(request, "redirect_uri", "code", "verifier")
        form = {"grant_type": "authorization_code", "code_verifier": given.pop("verifier"), **given, **self._app}
        form |= {key: value for key, value in self._asked.items() if key == "resource"}
        if self._turns.locked():
            raise KotaError("Too many sign-ins are under way. Try again.")
        try:
            async with self._turns, await self._client() as client:
                answer = (await client.post(await self._endpoint("token_endpoint"), data=form)).json()
        except (httpx2.HTTPError, ValueError) as error:
            raise KotaError(f"{self._keys.issuer} gave no token ({type(error).__name__}). Try again.") from None
        if not isinstance(answer, dict) or not isinstance(token := answer.get("access_token"), str):
            said = str(answer.get("error") if isinstance(answer, dict) else "")[:100]
            raise KotaError(f"{self._keys.issuer} refused the sign-in ({said}). Try again, or check oidc.client_id.")
        return HttpResponse(HttpResponse.json({"token": token}).body, headers=_PRIVATE)

    async def _endpoint(self, key: str) -> str:
        if key not in self._endpoints:
            try:
                async with await self._client() as client:
                    self._endpoints[key] = await self._keys.discover(client, key)
            except (httpx2.HTTPError, ValueError) as error:
                raise KotaError(f"{self._keys.issuer} cannot be asked: {error}") from None
        return self._endpoints[key]

    async def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(timeout=10, **await asyncio.to_thread(http_client_options, self._environ))


def _fields(request: HttpRequest, *names: str) -> dict[str, str]:
    given = request.json()
    for name in names:
        value = given.get(name) if isinstance(given, dict) else None
        if not isinstance(value, str) or not 0 < len(value) <= _LONGEST_FIELD or not value.isascii():
            raise KotaError(f"{name}: expected 1 to {_LONGEST_FIELD:,} ASCII characters.")
    return {name: given[name] for name in names}
