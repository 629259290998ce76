"""The token for each request of a link."""

import asyncio
from collections.abc import Mapping

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError

from kota_core import LinkError
from kota_http._sign_in.account import Account
from kota_http._sign_in.advice import advice
from kota_http._sign_in.app import App


class Bearer:
    """Make it on a thread."""

    def __init__(self, account: Account, environ: Mapping[str, str]) -> None:
        self._account, self._environ = account, environ
        self._app = App(account, environ)
        self._heirs = account.heirs()
        self._auth = self._app.auth(inherited=bool(self._heirs))
        if len(self._heirs) > 1:
            account.gateway.warn(
                f"{' and '.join(self._heirs)} act as one account, since an earlier release kept one sign-in for their "
                "URL. Run `kota auth NAME` for each that should have its own."
            )

    async def token(self, rejected: str | None = None, refusal: httpx2.Response | None = None) -> str | None:
        """The stored one, renewed if need be. None when only the user can help. Raises `LinkError`."""
        account = self._account
        challenge = Challenge.from_response(refusal, account.url) if refusal else None
        try:
            if self._app.lacks_issuer and not self._heirs:
                if not account.is_unattended:
                    return None  # it signed in as another app
                await self._app.find_issuer()
                await asyncio.to_thread(account.note_sign_in, self._app.found_issuer)
                self._auth = self._app.auth(inherited=False)
            if len(self._heirs) > 1:  # it may have been given an account of its own since the last request
                self._heirs = await asyncio.to_thread(account.heirs)
                self._app = self._app if self._heirs else await asyncio.to_thread(App, account, self._environ)
                self._auth = self._app.auth(inherited=bool(self._heirs))
            return await self._auth.get_access_token(rejected_token=rejected, challenge=challenge)
        except AuthorizationRequiredError:
            return None
        except OAuthError as error:
            if error.error_code == "insufficient_scope":
                return None
            raise LinkError(f"could not be given a token. {advice(error, account)}", delivered=False) from None
