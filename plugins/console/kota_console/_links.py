"""Leading a user from a call to the page of their accounts."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable
from urllib.parse import quote

from kota_auth import user_credentials
from kota_console._announcement import console_url
from kota_core import JSON, Call, Gateway, Handler, NotConnected, ProtocolError, ToolError, user_digest, wire

# Below the minute after which clients give up on a call.
_WAIT_SECONDS = 45


def mark_of(user: str) -> str:
    """Says whom a link is for. It grants nothing: whoever opens the link must still sign in as that user."""
    return user_digest(user)[:16]


class Links:
    def __init__(self, gateway: Gateway, public_url: str | None) -> None:
        self._gateway = gateway
        self._public_url = public_url

    @property
    def console(self) -> str:
        return (
            f"{self._public_url.rstrip('/')}/ui"
            if self._public_url
            else console_url(self._gateway.process.address or "")
        )

    def redirect_uri(self, account: str) -> str:
        """Each account has its own, so that one issuer cannot pass another's answer off as its own."""
        return f"{self.console}/back/{quote(account.replace('/', '~'), safe='')}"

    def intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        is_a_users = call.caller.user is not None and call.method != wire.ROUTE_METHOD
        return self._once_connected(call, proceed) if is_a_users else proceed(call)

    async def _once_connected(self, call: Call, proceed: Handler) -> JSON:
        try:
            return await proceed(call)
        except NotConnected as missing:
            await self._lead(call, missing, may_wait=missing.may_repeat)
        try:
            return await proceed(again := call.anew())
        except NotConnected as missing:
            await self._lead(again, missing, may_wait=False)
            raise

    async def _lead(self, call: Call, missing: NotConnected, *, may_wait: bool) -> None:
        """Return once the user has connected, or raise a `ToolError` that holds the link."""
        user, modes = str(call.caller.user), call.capabilities.get("elicitation")
        if not (self.console.startswith("http") and hasattr(call, "entry")):
            raise missing
        link = f"{self.console}#accounts/{mark_of(user)}/{quote(call.entry.source, safe='')}"
        if may_wait and isinstance(modes, dict) and "url" in modes:
            with contextlib.suppress(ProtocolError):  # the error has the link too
                if await self._has_connected(call, user, str(missing), link):
                    return
        raise ToolError(f"{missing}\nAsk the user to connect their account on this page, and then call again: {link}")

    async def _has_connected(self, call: Call, user: str, message: str, link: str) -> bool:
        change, named = user_credentials(self._gateway).next_change(user), {"elicitationId": secrets.token_hex(8)}
        try:
            question = {"mode": "url", "url": link, "message": f"{message} Connect it on this page.", **named}
            if (await call.ask("elicitation/create", question)).get("action") != "accept":
                return False
            has_changed = bool((await asyncio.wait([change], timeout=_WAIT_SECONDS))[0])
        finally:
            change.cancel()
        if has_changed and not call.stateless:
            call.notify("notifications/elicitation/complete", named)
        return has_changed
