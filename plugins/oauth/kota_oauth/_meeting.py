"""Giving a user the tools of the services that they have connected, also where the owner has not."""

from collections.abc import Awaitable, Iterator, Sequence

from kota_auth import KeyForm, UserAccount
from kota_core import JSON, Bundle, Call, Entry, Handler, Source, acting_as, user_digest

from ._connections import Connection, Connections


class Meeting(Source):
    """A user's accounts are looked at on their first request, and again when they change one."""

    def __init__(self, bundle: Bundle, connections: Connections) -> None:
        self._bundle = bundle
        self._connections = connections
        self._by_digest: dict[str, str] = {}

    def intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        """Any tool may read other bundles, as the agenda does."""
        is_due = (user := call.caller.user) and (call.entry.source in self._connections.by_key or self._unmet(user))
        return self._meet_first(call, proceed) if is_due else proceed(call)

    async def prepare(self, call: Call) -> None:
        if (user := call.caller.user) and (unmet := self._unmet(user)):
            await self._look(user, unmet)

    async def discover(self, call: Call, timeout: float) -> Sequence[str]:
        await self.prepare(call)
        return ()

    async def find(self, call: Call) -> Entry | None:
        if call.caller.user is None or call.method != "tools/call":
            return None
        await self.prepare(call)
        tool = call.gateway.catalog.get(call.params["name"])
        return tool if tool and tool.source in self._connections.by_key else None

    async def account_changed(self, digest: str, subject: str) -> None:
        if (user := self._by_digest.get(digest)) and subject.startswith("service/"):
            await self._look(user, list(self._connections.by_key.values()))
        elif user and not subject:
            del self._by_digest[digest]
            for each in self._connections.by_key.values():
                each.state.met.discard(user)
                each.state.bundle.mark_available_to(user, False)

    def accounts(self) -> Iterator[UserAccount]:
        own = {key: each.account for key, each in self._connections.by_key.items() if each.state.user}
        for account in dict.fromkeys(own.values()):
            if offered := account.for_users():
                offered.sources = {key: f"{key}_" for key in own if own[key] is account}
                if offered.name in self._servers_like(offered):
                    offered.name += "-service"
                yield offered

    def _servers_like(self, account: UserAccount) -> list[str]:
        """The page knows an account by its name and kind, and a server is often named as its service is."""
        servers = (each for box in self._bundle.gateway.collect("kota_toolboxes") for each in box.personal_servers())
        return [s.name for s in servers if (s.user_secrets if isinstance(account, KeyForm) else s.per_user_oauth)]

    def _unmet(self, user: str) -> list[Connection]:
        return [each for each in self._connections.by_key.values() if user not in each.state.met]

    async def _meet_first(self, call: Call, proceed: Handler) -> JSON:
        await self.prepare(call)
        own = self._connections.by_key.get(call.entry.source) if call.entry.original_name is None else None
        # Before the tool, which might make a partial answer of it, and so lose the link.
        if own and own.state.user and (missing := await self._bundle.run(own.state.look)):
            raise missing
        return await proceed(call)

    async def _look(self, user: str, connections: list[Connection]) -> None:
        self._by_digest[user_digest(user)] = user
        with acting_as(user):
            own = [each.state for each in connections if each.state.user]
            found = await self._bundle.run(lambda: [state.look() for state in own])
        for state, missing in zip(own, found, strict=True):
            state.apply_to(user, missing)
        for each in (each for each in connections if each.state not in own):
            each.state.met.add(user)
