"""A service's account, on the page where users connect theirs."""

import asyncio
import hmac
import json
import secrets
import time
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl

from kota_auth import BrowserSignIn, KeyForm, UserAccount, credentials_of, user_credentials
from kota_core import Gateway, KotaError

from ._account import Account

_CONSENT_SECONDS = 600


class _Users(UserAccount):
    def __init__(self, account: Account, gateway: Gateway) -> None:
        self.name, self.title = account.name, account.title
        self._key = f"service/{account.name}"
        self._account = account
        self._gateway = gateway
        self._user = str(account.user)

    async def is_connected(self) -> bool:
        return await self._account.status() == "signed in"

    async def disconnect(self) -> None:
        await self._account.sign_out()
        await self._announce()

    async def _announce(self) -> None:
        await asyncio.to_thread(user_credentials(self._gateway).announce, self._user, self._key)


class UsersKeys(_Users, KeyForm):
    def __init__(
        self,
        account: Account,
        gateway: Gateway,
        fields: tuple[str, ...],
        where: str,
        keep: Callable[[Mapping[str, str]], None],
    ) -> None:
        super().__init__(account, gateway)
        self.fields, self.where = fields, where
        self._keep = keep

    async def save(self, values: Mapping[str, str]) -> None:
        await asyncio.to_thread(self._keep, values)
        await self._announce()


class UsersSignIn(_Users, BrowserSignIn):
    def __init__(
        self,
        account: Account,
        gateway: Gateway,
        consent: Callable[[], tuple[str, str, dict[str, str]]],
        redeem: Callable[[Mapping[str, str]], None],
    ) -> None:
        super().__init__(account, gateway)
        self._consent = consent
        self._redeem = redeem

    async def begin(self, redirect_uri: str, session: str) -> str:
        from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
        from authlib.oauth2.rfc7636 import create_s256_code_challenge

        (page, client_id, params), verifier = self._consent(), secrets.token_urlsafe(64)
        await asyncio.to_thread(self._replace_pending, json.dumps([verifier, time.time() + _CONSENT_SECONDS]))
        challenge = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        state = _state(verifier, session)
        return str(prepare_grant_uri(page, client_id, "code", redirect_uri, state=state, **challenge, **params))

    async def finish(self, redirect_uri: str, query: str, session: str) -> None:
        answer = dict(parse_qsl(query))
        pending = await asyncio.to_thread(self._replace_pending, None)
        verifier, ends = json.loads(pending) if pending else ("", 0)
        is_ours = hmac.compare_digest(answer.get("state", "").encode(), _state(verifier, session).encode())
        if time.time() > ends or not is_ours:
            raise KotaError("This sign-in has expired, or was not begun by you in this tab. Connect again.")
        if "code" not in answer:
            raise KotaError(f"{self.title} did not sign you in: {answer.get('error', 'no code')[:100]!r}. Try again.")
        grant = {"code": answer["code"], "code_verifier": verifier, "redirect_uri": redirect_uri}
        await asyncio.to_thread(self._redeem, grant)
        await self._announce()

    def _replace_pending(self, value: str | None) -> str | None:
        """Gives the former one, which can thus be used once."""
        former: list[str | None] = []

        def replace(stored: str | None) -> str | None:
            former.append(stored)
            return value

        credentials_of(self._gateway, self._user).update(f"{self._key}/pending", replace)
        return former[-1]


def _state(verifier: str, session: str) -> str:
    return hmac.new(verifier.encode(), session.encode("utf-8", "replace"), "sha256").hexdigest()
