"""Kraken prices and balances."""

from typing import Annotated

import attrs

import kota_core
from kota_oauth import Account, KeyAccount, connect, connection
from kota_outbound import Outbound


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    api_key: Annotated[str | None, "A key with the permission Query Funds."] = None
    api_secret: Annotated[str | None, "Its private key."] = None
    base_url: Annotated[str, "Kraken's spot REST API."] = "https://api.kraken.com/0"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, outbound = bundle.settings(_Settings), bundle.gateway.service(Outbound)
    given = {"api_key": settings.api_key, "api_secret": settings.api_secret}
    account = KeyAccount(bundle, "Kraken", given, where="https://pro.kraken.com/app/settings/api")

    def build() -> None:
        from ._exchange import Exchange, judge
        from ._signing import Signer

        public = outbound.api("Kraken", settings.base_url, judge=judge, only_objects=True)
        private = outbound.api(
            "Kraken", settings.base_url, auth=Signer(bundle.gateway, account), judge=judge, only_objects=True
        )
        exchange = Exchange(public, private)
        for reader in (exchange.get_ticker, exchange.get_balance):
            bundle.add_tool(reader, read_only=True)

    connect(bundle, account, build)


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [connection(bundle).account]
