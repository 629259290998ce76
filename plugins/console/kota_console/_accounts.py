"""What a user's page can ask for, which is only about their own accounts. Each public method is an action."""

from typing import Any
from urllib.parse import urlsplit

from kota_auth import BrowserSignIn, KeyForm, UserAccount
from kota_console._links import Links, mark_of
from kota_core import JSON, Call, Caller, Gateway, KotaError, Tool
from kota_policy import grants_of

ACCOUNT_CHANGES = ("save_keys", "finish_sign_in", "disconnect")
_LONGEST_KEY = 8192
_SHORTEST_SESSION = 16


class Accounts:
    def __init__(self, gateway: Gateway, links: Links, caller: Caller) -> None:
        self._gateway = gateway
        self._links = links
        self._caller = caller

    async def accounts(self, link: str) -> JSON:
        """`link` is the mark in the link that has led here, if one has."""
        if link and link != mark_of(str(self._caller.user)):
            raise KotaError(f"This link was made for someone else, and you are signed in as {self._caller.user}.")
        return {"user": self._caller.user, "accounts": [await _row(each) for each in self._offered()]}

    async def save_keys(self, name: str, values: dict) -> JSON:  # type: ignore[type-arg]
        form = self._named(name, KeyForm)
        for field in form.fields:
            if not isinstance(value := values.get(field), str) or not 0 < len(value.strip()) <= _LONGEST_KEY:
                raise KotaError(f"{field}: expected 1 to {_LONGEST_KEY:,} characters. Nothing was saved.")
        await form.save({field: values[field].strip() for field in form.fields})
        return {}

    async def begin_sign_in(self, name: str, session: str) -> JSON:
        if len(session) < _SHORTEST_SESSION:
            raise KotaError(f"session: expected a random text of at least {_SHORTEST_SESSION} characters.")
        url = await self._named(name, BrowserSignIn).begin(self._links.redirect_uri(name), session)
        if urlsplit(url).scheme not in ("http", "https"):  # the page goes there
            raise KotaError(f"{name} names a sign-in page that is no web address.")
        return {"url": url, "back": self._links.redirect_uri(name)}

    async def finish_sign_in(self, name: str, query: str, session: str) -> JSON:
        await self._named(name, BrowserSignIn).finish(self._links.redirect_uri(name), query, session)
        return {}

    async def disconnect(self, name: str, keys: bool) -> JSON:
        await self._named(name, KeyForm if keys else BrowserSignIn).disconnect()
        return {}

    def _named(self, name: str, kind: type) -> Any:
        for account in self._offered():
            if account.name == name and isinstance(account, kind):
                return account
        raise KotaError(f"There is no account named {name[:200]} for you to connect.")

    def _offered(self) -> list[UserAccount]:
        accounts = (account for listing in self._gateway.collect("kota_user_accounts") for account in listing())
        return [each for each in accounts if any(self._may_use(*source) for source in each.sources.items())]

    def _may_use(self, source: str, prefix: str) -> bool:
        """Its tools are unknown until it is connected, so the caller's own globs stand for their names."""
        globs = [glob.removeprefix("tool:") for grant in grants_of(self._caller) or () for glob in grant.allow]
        names = [glob if glob.startswith(prefix) else prefix + glob for glob in ["connect", *globs] if glob[:1] != "!"]
        tools = (Tool(name=name, definition={}, handler=_never, source=source, read_only=True) for name in names)
        return any(self._gateway.gate.permits(tool, self._caller) for tool in tools)


async def _never(call: Call) -> JSON:
    raise NotImplementedError


async def _row(account: UserAccount) -> JSON:
    row: JSON = {"name": account.name, "title": account.title, "sources": list(account.sources)}
    if isinstance(account, KeyForm):
        row |= {"fields": account.fields, "where": account.where}
    try:
        return row | {"connected": await account.is_connected()}
    except KotaError:  # one that cannot be read must not hide the others, and connecting it says why
        return row | {"connected": False}
