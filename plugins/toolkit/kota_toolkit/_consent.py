"""What a model may switch by itself. It may undo its own changes, and the user's only with the user's yes."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from kota_core import JSON, Call, Refusal
from kota_toolkit._context import Context

_LISTS = ("disabled_servers", "disabled_tools")
Change = Callable[[Context], Awaitable[JSON]]


class _Unagreed(Exception):
    def __init__(self, lifted: set[str]) -> None:
        self.lifted = lifted


class _Doings:
    """What a model has switched. A client with servers of its own has its own, and all others share one."""

    def __init__(self) -> None:
        self.users_own: set[tuple[str, str]] = set()
        """What was off when anyone but that model last changed the context."""
        self.left: object = None
        """The context as that model last left it."""


class Consent:
    def __init__(self) -> None:
        self._common = _Doings()
        self._changing = asyncio.Lock()

    async def change(self, call: Call, wish: str, change: Change) -> JSON:
        """`wish` is the question for the user, should there have to be one."""
        if not call.from_client:  # the shell or the console
            return await change(Context(call.gateway))
        try:
            return await self._attempt(call, change, set())
        except _Unagreed as unagreed:
            lifted = unagreed.lifted
        names = ", ".join(sorted(lifted))
        try:
            await call.confirm(call.entry.name, f"{wish} That undoes what you had disabled: {names}.")
            return await self._attempt(call, change, lifted)
        except Refusal as error:
            raise Refusal(f"{error} The user disabled it, and can run `kota enable` in a shell.") from None
        except _Unagreed:
            raise Refusal("Nothing was changed, since more was disabled while the user was asked.") from None

    async def _attempt(self, call: Call, change: Change, agreed: set[str]) -> JSON:
        users_own: set[tuple[str, str]] = set()
        doings = call.connection.state(_Doings) if call.connection.has_own_servers else self._common

        def check(before: JSON, after: JSON) -> None:
            for key in call.gateway.bundles.intercepting(before, after):
                raise Refusal(f"Nothing was changed: {key} watches over calls, so only the user can switch it off.")
            was, now = _items(before), _items(after)
            users_own.update(doings.users_own if _state(before) == doings.left else was)
            lifted = {name for _, name in users_own - now if not name.startswith("!")}
            if any(key == "disabled_tools" for key, _ in users_own):  # a new exception may open what a glob has shut
                lifted |= {name[1:] for _, name in now - was if name.startswith("!")}
            if not lifted <= agreed:
                raise _Unagreed(lifted)
            if lifted:  # what is left of a glob or a toolbox of theirs is theirs too
                users_own.update(now)
            users_own.intersection_update(now)

        async with self._changing:
            outcome = await change(Context(call.gateway, check))
            doings.users_own, doings.left = users_own, _state(call.gateway.bundles.context or {})
        return outcome


def _items(lists: JSON) -> set[tuple[str, str]]:
    return {(key, name.strip()) for key in _LISTS for name in lists.get(key) or ()}


def _state(context: JSON) -> str:
    return json.dumps([sorted(_items(context)), context.get("updated")])
