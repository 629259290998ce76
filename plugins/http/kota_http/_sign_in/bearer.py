"""The token for each request of a link, and its proof if it is bound to a key."""

import asyncio
from collections.abc import Mapping

from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from kota_core import LinkError
from kota_http._sign_in.account import Account
from kota_http._sign_in.advice import advice
from kota_http._sign_in.app import App
from kota_http._sign_in.dpop import Prover, challenge_in, prover_of


class Bearer:
    """Make it on a thread."""

    def __init__(self, account: Account, environ: Mapping[str, str]) -> None:
        self._account, self._environ = account, environ
        self._app = App(account, environ)
        self._heirs = account.heirs()
        self._auth = self._app.auth(inherited=bool(self._heirs))
        self._token: str | None = None
        self._prover: Prover | None = None
        self._nonce: str | None = None
        if len(self._heirs) > 1:
            account.gateway.warn(
                f"{' and '.join(self._heirs)} act as one account, since an earlier release kept one sign-in for their "
                "URL. Run `kota auth NAME` for each that should have its own."
            )

    def headers(self, token: str, method: str, url: str) -> dict[str, str]:
        """For the token that `token` has just given."""
        if self._prover is None:
            return {"authorization": f"Bearer {token}"}
        self._prover.nonce = self._nonce
        return {"authorization": f"DPoP {token}", "dpop": self._prover.proof(method, url, token)}

    def takes_nonce(self, nonce: str | None) -> bool:
        """Whether the next proofs will have it."""
        self._nonce = nonce or self._nonce
        return bool(nonce and self._prover)

    async def token(self, rejected: str | None = None, refusal: tuple[int, str] | None = None) -> str | None:
        """The stored one, renewed if need be. None when only the user can help. Raises `LinkError`.

        `refusal` is the status and the challenge with which the server has rejected one.
        """
        account = self._account
        challenge = challenge_in(refusal[1], account.url, refusal[0]) if refusal else None
        try:
            # Asked first, or the SDK would back off, and go on failing for a while after the sign-in.
            if self._app.provider and not await self._app.provider.is_signed_in():
                return None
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
            if await self._auth.get_access_token(rejected_token=rejected, challenge=challenge) != self._token:
                tokens = await self._auth.get_tokens()
                self._token, self._prover = (tokens.access_token, prover_of(tokens)) if tokens else (None, None)
            return self._token
        except AuthorizationRequiredError:
            return None
        except OAuthError as error:
            if error.error_code == "insufficient_scope":
                return None
            raise LinkError(f"could not be given a token. {advice(error, account)}", delivered=False) from None
