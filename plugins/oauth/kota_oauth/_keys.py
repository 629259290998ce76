"""An account that is a key which the user makes at the service."""

import asyncio
import sys
from collections.abc import Collection, Mapping

from kota_auth import UserAccount
from kota_core import Bundle, KotaError
from kota_outbound import Reply, Request, Send

from ._account import Account, SignedOut
from ._users import UsersKeys


class KeyAccount(Account):
    """`given` maps the name of each setting to its value; what is unset there comes from `kota auth NAME`.

    `where` tells where a key is made. `authorize` sends the first value as a bearer token.
    """

    def __init__(self, bundle: Bundle, title: str, given: Mapping[str, str | None], *, where: str) -> None:
        super().__init__(bundle, title)
        self._names = list(given)
        self._given = {name: value.strip() for name, value in given.items() if value and value.strip()}
        self._where = where

    def values(self) -> dict[str, str]:
        """The secrets by name. It blocks, and raises `SignedOut`."""
        given = self._given if self.user is None else {}
        found = given if len(given) == len(self._names) else self._load() | given
        for name in self._names:
            if not found.get(name):
                raise self._signed_out(f"{self.title} has no {name} yet.", self._fix())
            if not _is_key(found[name]):
                raise self._signed_out(
                    f"{self.name}.{name}: holds a space or a character that no key has.", self._fix()
                )
            self._gateway.secrets.add(found[name], user=self.user)
        return {name: found[name] for name in self._names}

    def refusal(self, reply: Reply) -> SignedOut:
        """The error for a key that the service does not accept."""
        said = f" ({reply.message})" if reply.message else ""
        return self._signed_out(f"{self.title} refused the key{said}: it is wrong, expired or revoked.", self._fix())

    def check(self, scopes: Collection[str] = ()) -> None:
        self.values()

    def authorize(self, request: Request, send: Send) -> Reply:
        request.headers["Authorization"] = f"Bearer {self.values()[self._names[0]]}"
        reply = send(request)
        if reply.status == 401:
            raise self.refusal(reply)
        return reply

    async def sign_in(self, *, paste: bool) -> None:
        self._refuse_if_set()
        print(f"Make a key at {self._where}.", file=sys.stderr)
        await asyncio.to_thread(self._save, {name: _ask(name) for name in self._names})

    async def sign_out(self) -> None:
        await super().sign_out()
        self._refuse_if_set()

    def for_users(self) -> UserAccount:
        return UsersKeys(self, self._gateway, tuple(self._names), self._where, self._keep)

    def _keep(self, values: Mapping[str, str]) -> None:
        for name in (name for name, value in values.items() if not _is_key(value)):
            raise KotaError(f"{name}: expected the key alone, with no space. Nothing was saved.")
        self._save(dict(values))

    def _refuse_if_set(self) -> None:
        if self._given and self.user is None:
            raise KotaError(f"{self.title} uses the key in {self._places()}. Change or remove it there.")

    def _places(self) -> str:
        variables = " and ".join(f"KOTA_{self.name}_{name}".upper() for name in self._names)
        return f"[{self.name}] in kota.toml, or {variables}"

    def _fix(self) -> str:
        how = f"replace it in {self._places()}, and restart" if self._given else f"run `kota auth {self.name}`"
        return f"Make a key at {self._where}; then {how}."


def _is_key(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _ask(name: str) -> str:
    from getpass import getpass

    answer = (getpass(f"{name}: ") if sys.stdin.isatty() else sys.stdin.readline()).lstrip("\ufeff").strip()
    if not answer or not _is_key(answer):
        raise KotaError(f"{name}: expected the key alone, on one line. Nothing was saved.")
    return answer
