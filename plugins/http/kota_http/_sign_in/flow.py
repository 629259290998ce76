"""Leading the user through a sign-in, and out of one."""

import asyncio
import contextlib
import secrets
import socket
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit

from mcp.client.oauth import Challenge, OAuthError, PreRegistrationRequiredError, UserAuth, authorize_in_browser

from kota_core import KotaError
from kota_http._sign_in.account import Account
from kota_http._sign_in.advice import advice
from kota_http._sign_in.app import App
from kota_http._sign_in.dpop import challenge_in

# When the user pastes, nothing listens there: the browser shows an error, and the address bar holds the answer.
_PORT = 8085
_REDIRECT = "http://127.0.0.1:{port}/{{issuer_hash}}/callback"


async def sign_in(account: Account, *, paste: bool) -> None:
    app, heirs = App(account), account.heirs()
    try:
        await app.find_issuer()
        # Tokens that other entries use must stay theirs.
        auth = app.auth(inherited=len(heirs) == 1, redirect=_redirect(account, paste=paste))
        if app.provider and "idpIdToken" not in account.oauth:
            at_provider = app.provider.auth(_redirect(account, paste=paste))
            await (_by_pasting(at_provider, None) if paste else authorize_in_browser(at_provider, None))
        if account.is_unattended:
            await auth.refresh()
        else:
            if app.found_issuer:
                print(f"{account.name} names {app.found_issuer} as its issuer.", file=sys.stderr)
            challenge = await _challenge(account, app.auth(inherited=bool(heirs)))
            await (_by_pasting(auth, challenge) if paste else authorize_in_browser(auth, challenge))
    except OAuthError as error:
        if isinstance(error, PreRegistrationRequiredError) and "redirectUri" not in account.oauth:
            error.redirect_uri = urlsplit(error.redirect_uri)._replace(netloc=f"127.0.0.1:{_PORT}").geturl()
        raise KotaError(f"Signing in to {account.name} failed. {advice(error, account)}") from None
    account.note_sign_in(app.found_issuer)
    if len(heirs) > 1:
        account.renounce()


async def begin_in_browser(account: Account, redirect: str, session: str) -> str:
    """For a user of the gateway, whose browser comes back to the console. Gives the address to send it to."""
    app = await asyncio.to_thread(App, account)
    with _explained(account):
        await app.find_issuer()
        await asyncio.to_thread(account.note_issuer, app.found_issuer)
        auth = app.auth(inherited=False, redirect=redirect)
        return (await auth.start_authorization(await _challenge(account, auth), session_id=session)).url


async def finish_in_browser(account: Account, redirect: str, query: str, session: str) -> None:
    app = await asyncio.to_thread(App, account)
    with _explained(account):
        auth = app.auth(inherited=False, redirect=redirect)
        await auth.finish_authorization(f"{redirect}?{query}", session_id=session)
    await asyncio.to_thread(account.note_sign_in, app.found_issuer)


@contextlib.contextmanager
def _explained(account: Account) -> Iterator[None]:
    try:
        yield
    except OAuthError as error:
        raise KotaError(f"Signing in to {account.name} failed. {advice(error, account)}") from None


async def sign_out(account: Account) -> None:
    if len(heirs := await asyncio.to_thread(account.heirs)) < 2:
        await (app := await asyncio.to_thread(App, account)).auth(inherited=bool(heirs)).delete_tokens()
        if app.provider:
            await app.provider.auth().delete_tokens()
    await asyncio.to_thread(account.forget)


async def status(account: Account) -> str:
    heirs, app = await asyncio.to_thread(account.heirs), await asyncio.to_thread(App, account)
    if app.provider:
        return "signed in at its identity provider" if await app.provider.is_signed_in() else "not signed in"
    state = (await app.auth(inherited=bool(heirs)).status()).state
    said = {"authorized": "signed in", "expired": "expired: sign in again"}.get(state, "not signed in")
    others = [label for label in heirs if label != account.label]
    return f"{said}, as the same account as {', '.join(others)}" if others and state == "authorized" else said


def _redirect(account: Account, *, paste: bool) -> str:
    if given := account.oauth.get("redirectUri"):
        parts = urlsplit(given)
        takes_any_port = not paste and parts.netloc in ("localhost", "127.0.0.1", "[::1]") and parts.scheme == "http"
        return str(parts._replace(netloc=f"{parts.netloc}:0").geturl() if takes_any_port else given)
    is_registered = "clientId" in account.oauth or "clientMetadataUrl" in account.oauth
    return _REDIRECT.format(port=_PORT if paste or (is_registered and _is_free(_PORT)) else 0)


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


async def _challenge(account: Account, before: UserAuth) -> Challenge | None:
    """What the server has demanded of the gateway since the last sign-in. More scopes come on top of the old ones."""
    noted = (await asyncio.to_thread(account.notes)).get("challenges", ())
    challenges = [found for each in noted if (found := challenge_in(each, account.url))]
    if not (step_ups := [each for each in challenges if each.insufficient_scope]):
        return challenges[-1] if challenges else None
    tokens = await before.get_tokens()
    old = (tokens.requested_scopes or tokens.scopes) if tokens else ()
    scopes = dict.fromkeys([*old, *(scope for each in step_ups for scope in each.scopes)])
    return Challenge(server_url=account.url, params={**step_ups[-1].params, "scope": " ".join(scopes)})


async def _by_pasting(auth: UserAuth, challenge: Challenge | None) -> None:
    request = await auth.start_authorization(challenge, session_id=(session := secrets.token_hex(16)))
    print(f"Open this URL in any browser:\n{request.url}", file=sys.stderr)
    print("Then paste the address that it ends on, even if that page fails to load:", file=sys.stderr, flush=True)
    await auth.finish_authorization(sys.stdin.readline().strip(), session_id=session)
