"""Which place a secret comes from. The methods block."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from kota_core import Gateway, KotaError, did_you_mean
from kota_secrets._cipher import KEY
from kota_secrets._keyring import Keyring, environment_without_keys
from kota_secrets._programs import LONGEST_SECRET, printed_by
from kota_secrets._sign_ins import SignIns
from kota_secrets._stamp import Stamp
from kota_secrets._table import EncryptedTable

_NAME = re.compile(r"\w[\w.-]{0,199}")
_NO_TEXT = re.compile(r"[\0\ud800-\udfff]")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise KotaError("That cannot name a secret. Use letters, digits, _ . and -, and give the value on stdin.")


def check_value(value: str) -> None:
    if not value or len(value) > LONGEST_SECRET or _NO_TEXT.search(value):
        raise KotaError("A secret is a text of 1 to 65,536 characters. Type it at the prompt, or pipe it in.")


def _run_of(name: str, environ: Mapping[str, str]) -> int:
    return hash((name, frozenset(environ.items())))


class Vault:
    """A command, if the name has one; else the encrypted store, if there is a key; else the keyring."""

    kind = "secret"

    def __init__(
        self, gateway: Gateway, commands: Mapping[str, list[str]], table: EncryptedTable, sign_ins: SignIns
    ) -> None:
        self._gateway = gateway
        self._commands = commands
        self.keyring = Keyring(gateway)
        self.table = table
        self._sign_ins = sign_ins
        self.store = table if sign_ins.has_key else self.keyring
        """Where secrets are put."""
        self.handed_out: dict[str, str] = {}
        """The last value of each name."""
        self.printed: set[tuple[str, str]] = set()
        """Each name and value from a program, which may print another for each session's variables."""
        self._runs: set[int] = set()

    def places(self) -> dict[str, str]:
        """Where each secret is, by its name. It reads no value."""
        places = {name: store.place for store in (self.keyring, self.table, self.store) for name in store.names()}
        return dict(sorted((places | dict.fromkeys(self._commands, "command")).items()))

    def get(self, name: str) -> str:
        if name in self._commands:
            place = f"{self._gateway.home / 'kota.toml'}: secrets.commands.{name}"
            value = printed_by(self._commands[name], environ := self._environment_for(self._commands[name]), place)
            self.printed.add((name, value))
            self._runs.add(_run_of(name, environ))
        else:
            value = self._stored(name)
        self._gateway.secrets.add(value)
        self.handed_out[name] = value
        return value

    def was_printed(self, name: str) -> bool:
        """Whether its program has run with the variables that it would get now."""
        return _run_of(name, self._environment_for(self._commands[name])) in self._runs

    def set(self, name: str, value: str) -> None:
        self.check_settable(name)
        check_value(value)
        self._gateway.secrets.add(value)
        self.store.set(name, value)
        Stamp(self._gateway.home).renew()

    def check_settable(self, name: str) -> None:
        check_name(name)
        if name in self._commands:
            raise KotaError(f"{name} comes from a command. Remove it from [secrets.commands] in kota.toml first.")
        if self.store is self.table:
            self._sign_ins.check_key()

    def remove(self, name: str) -> None:
        self.check_settable(name)
        is_in_keyring = name in self.keyring.names()
        was_in_table = self.table.remove(name)
        asks_keyring = is_in_keyring or (self.store is self.keyring and not was_in_table)
        if not (asks_keyring and self.keyring.remove(name)) and not was_in_table:
            raise KotaError(f"No secret is named {name}.{did_you_mean(name, self.places())} See `kota secret list`.")

    def _environment_for(self, words: list[str]) -> dict[str, str]:
        """Of the secrets that `.env` names, a program gets its own: `op` gets `OP_SERVICE_ACCOUNT_TOKEN`."""
        list(os.environ)  # as a resident starts, this has it take all of its client's, since the program may read any
        prefix, names = f"{Path(''.join(words[:1])).stem.upper()}_", self._gateway.environ.secret_names
        own = [each for each in names if each.startswith(prefix) and names[each] not in self._commands]
        return environment_without_keys(self._gateway) | {each: self._gateway.environ[each] for each in own}

    def _stored(self, name: str) -> str:
        # Without the key, the table says so. That helps more than a keyring that was never used.
        is_only_in_table = (
            self.store is self.keyring and name not in self.keyring.names() and name in self.table.names()
        )
        try:
            value = self.table.get(name) if is_only_in_table or self.store is self.table else self.keyring.take(name)
        except KotaError as error:
            raise KotaError(f"the secret {name} cannot be read. {error}") from None
        if value is None:
            hint = did_you_mean(name, self.places().keys() - {name})
            if self.store is self.table and name in self.keyring.names():
                hint = f" It is in the keyring, which is not used while {KEY} is set."
            raise KotaError(f"the secret {name} is not set.{hint} Run `kota secret set {name}`.")
        return value
