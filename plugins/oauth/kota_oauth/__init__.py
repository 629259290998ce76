"""Accounts at services, by OAuth or with a key, and bundles whose tools appear once their account is signed in."""

from collections.abc import Awaitable, Callable, Iterable

import kota_core
from kota_auth import UserAccount

from ._account import Account, SignedOut
from ._connections import Connection, Connections, connect, connection
from ._keys import KeyAccount
from ._meeting import Meeting
from ._oauth import OAuthAccount, OAuthSettings

__all__ = ["Account", "Connection", "KeyAccount", "OAuthAccount", "OAuthSettings", "SignedOut", "connect", "connection"]


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    connections = Connections(bundle)
    bundle.provide(Connections, connections)
    bundle.add_lifespan(connections.watching)
    bundle.provide(Meeting, meeting := Meeting(bundle, connections))
    bundle.add_source(meeting)
    bundle.add_interceptor(meeting.intercept, phase="run", for_owner=False)


@kota_core.hookimpl
def kota_user_accounts(bundle: kota_core.Bundle) -> list[Callable[[], Iterable[UserAccount]]]:
    return [bundle.gateway.service(Meeting).accounts]


@kota_core.hookimpl
def kota_account_changes(bundle: kota_core.Bundle) -> list[Callable[[str, str], Awaitable[object]]]:
    return [bundle.gateway.service(Meeting).account_changed]
