"""`${user_secret:NAME}`, and the form in which a user gives a server's."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from kota_auth import KeyForm
from kota_core import Bundle, KotaError, NotConnected, current_user, did_you_mean
from kota_secrets._users import Users
from kota_secrets._vault import Vault, check_name, check_value

if TYPE_CHECKING:
    from kota_toolbox import ServerConfig

_PREFIX = "secret/"


class UserSecrets:
    """The methods block."""

    kind = "user_secret"

    def __init__(self, bundle: Bundle, users: Users, vault: Vault) -> None:
        self._bundle = bundle
        self._users = users
        self._vault = vault

    def get(self, name: str) -> str:
        """The current user's. The owner's is the secret of that name."""
        if (user := current_user()) is None:
            return self._vault.get(name)
        if (value := self._users.of(user).get(_PREFIX + name)) is None:
            raise NotConnected(f"This server needs a key of your own ({name}), which you have not given yet.")
        return value

    def names(self, user: str) -> list[str]:
        return self._users.keys_of(user, _PREFIX)

    def check_settable(self, name: str) -> None:
        check_name(name)
        self._users.require_key()

    def set(self, user: str, values: Mapping[str, str | None]) -> None:
        """None removes one."""
        for name, value in values.items():
            check_name(name)
            if value is not None:
                check_value(value)
        is_in_use = not values.keys().isdisjoint(self.names(user))
        for name, value in values.items():
            self._users.of(user).update(_PREFIX + name, lambda _, value=value: value)  # type: ignore[misc]
        for number, name in enumerate(values, 1):
            self._users.announce(user, _PREFIX + name, wait=is_in_use and number == len(values))

    def remove(self, user: str, name: str) -> None:
        if name not in (names := self.names(user)):
            raise KotaError(f"{user} has no secret named {name}.{did_you_mean(name, names)}")
        self.set(user, {name: None})

    def forms(self) -> Iterator[KeyForm]:
        for toolboxes in self._bundle.gateway.collect("kota_toolboxes"):
            yield from (_Form(self._bundle, self, each) for each in toolboxes.personal_servers() if each.user_secrets)


class _Form(KeyForm):
    def __init__(self, bundle: Bundle, secrets: UserSecrets, server: "ServerConfig") -> None:
        self.name = self.title = server.name
        self.sources = {server.name: server.prefix}
        self.fields = tuple(server.user_secrets)
        self._run = bundle.run
        self._secrets = secrets
        self._user = str(current_user())

    async def is_connected(self) -> bool:
        return set(self.fields) <= set(await self._run(self._secrets.names, self._user))

    async def save(self, values: Mapping[str, str]) -> None:
        await self._run(self._secrets.set, self._user, values)

    async def disconnect(self) -> None:
        await self._run(self._secrets.set, self._user, dict.fromkeys(self.fields))
