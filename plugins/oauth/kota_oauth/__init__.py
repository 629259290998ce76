"""Accounts at services, by OAuth or with a key, and bundles whose tools appear once their account is signed in."""

import kota_core

from ._account import Account, SignedOut
from ._connections import Connection, Connections, connect, connection
from ._keys import KeyAccount
from ._oauth import OAuthAccount, OAuthSettings

__all__ = ["Account", "Connection", "KeyAccount", "OAuthAccount", "OAuthSettings", "SignedOut", "connect", "connection"]


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    connections = Connections(bundle)
    bundle.provide(Connections, connections)
    bundle.add_lifespan(connections.watching)
