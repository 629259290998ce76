"""Read, draft and send Gmail."""

from typing import Annotated

import attrs

import kota_core
from kota_dates import Clock
from kota_google import Google
from kota_oauth import Account, connect

_SCOPES = ["https://www.googleapis.com/auth/gmail.readonly", "https://www.googleapis.com/auth/gmail.compose"]


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    base_url: Annotated[str, "The Gmail API."] = "https://gmail.googleapis.com/gmail/v1"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, google = bundle.settings(_Settings), bundle.gateway.service(Google)

    def build() -> None:
        from ._mailbox import Mailbox

        mailbox = Mailbox(google.api("Gmail", settings.base_url, bundle=bundle), bundle.gateway.service(Clock))
        for reader in (mailbox.list_messages, mailbox.get_message):
            bundle.add_tool(reader, read_only=True)
        bundle.add_tool(mailbox.create_draft, destructive=False)
        bundle.add_tool(mailbox.send_message)

    connect(bundle, google.account, build, scopes=_SCOPES)


@kota_core.hookimpl
def kota_google_scopes() -> list[str]:
    return _SCOPES


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [bundle.gateway.service(Google).login_as(bundle.key)]
