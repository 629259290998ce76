"""Whose sign-in an entry uses, and what KOTA notes beside its tokens. The methods block."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from kota_auth import CredentialStore, credentials_of
from kota_core import JSON, Gateway, current_user
from kota_http._sign_in.records import parsed
from kota_toolbox import Toolboxes

_MOST_CHALLENGES = 8
_LONGEST_CHALLENGE = 2000


def _key(*parts: str) -> str:
    return "server-" + hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


class Account:
    """Each entry has its own, named as the entry is, unless `oauth.account` gives several entries one name.

    Release 0.1.0 kept one sign-in for each URL. The entries that have the URL when it is first needed inherit it. They
    use it where it is, since two copies of a refresh token would void each other.
    """

    def __init__(self, gateway: Gateway, name: str, options: Mapping[str, Any]) -> None:
        self.gateway = gateway
        self.user = current_user()
        """Kept from the start, since a link that all share is used in everyone's calls."""
        self.name = name
        self.url: str = options["url"]
        self.oauth: JSON = given if isinstance(given := options.get("oauth"), dict) else {}
        self.label: str = self.oauth.get("account") or name
        self.has_own_token = "authorization" in map(str.lower, options.get("headers", ()))
        self.uses_oauth = not self.has_own_token and given is not False
        self.is_enterprise = self.uses_oauth and self.oauth.get("grant") == "enterprise"
        self.is_unattended = self.is_enterprise or (self.uses_oauth and self.oauth.get("grant") == "client_credentials")
        """Whether the server's issuer gives it tokens without asking anyone."""

    @property
    def store(self) -> CredentialStore:
        return credentials_of(self.gateway, self.user)

    def has_tokens(self) -> bool:
        """Known without the tokens, so that a server without OAuth never pays for the import of the SDK."""
        return self.uses_oauth and (self.is_unattended or "signed_in" in self.notes() or bool(self.heirs()))

    def notes(self) -> JSON:
        """`signed_in`; the `issuers` that were found for its apps; the `challenges` since its last sign-in."""
        return parsed(self.store.get(_key(self.url, self.label)), {})

    def note_challenge(self, header: str) -> None:
        """Keep a refusal's `WWW-Authenticate` for `kota auth`, which runs in another process."""

        def add(notes: JSON) -> JSON:
            others = [each for each in notes.get("challenges", ()) if each != header]
            return {**notes, "challenges": [*others, header][-_MOST_CHALLENGES:]}

        if self.uses_oauth and len(header) <= _LONGEST_CHALLENGE and header not in self.notes().get("challenges", ()):
            self._change(add)

    def note_sign_in(self, issuer: str | None) -> None:
        issuers = {self.oauth["clientId"]: issuer} if issuer else {}
        self._change(lambda _: {"signed_in": True, "issuers": issuers})

    def note_issuer(self, issuer: str | None) -> None:
        if issuer:
            self._change(lambda notes: {**notes, "issuers": {self.oauth["clientId"]: issuer}})

    def forget(self) -> None:
        self._change(lambda _: {})
        self.renounce()

    def heirs(self) -> list[str]:
        """Those that have inherited its URL's sign-in, if this is one of them."""
        store, key = self.store, _key(self.url)
        if (stored := store.get(key)) and not stored.startswith("["):
            servers = self.gateway.service(Toolboxes).read_config()
            alike = (Account(self.gateway, s.name, s.options) for s in servers if s.options.get("url") == self.url)
            labels = sorted({each.label for each in alike if each.uses_oauth and not each.is_unattended})
            if self.label not in labels:
                return []
            stored = store.update(key, lambda old: json.dumps(labels) if old and not old.startswith("[") else old)
        heirs: list[str] = parsed(stored, [])
        return heirs if self.label in heirs and not self.is_unattended else []

    def renounce(self) -> None:
        """Leave the inherited sign-in to the other heirs."""

        def without(stored: str | None) -> str | None:
            left = [label for label in parsed(stored, []) if label != self.label]
            return json.dumps(left) if left else None

        if self.heirs():
            self.store.update(_key(self.url), without)

    def _change(self, change: Callable[[JSON], JSON]) -> None:
        def rewrite(stored: str | None) -> str | None:
            return json.dumps(notes) if (notes := change(parsed(stored, {}))) else None

        self.store.update(_key(self.url, self.label), rewrite)
