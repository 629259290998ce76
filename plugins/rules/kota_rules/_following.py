"""The rules of `kota.toml` as it is now. Each call looks at the file, so an edit holds from the next one."""

import asyncio
import os
import time

from kota_core import Bundle, ConfigError, TextFile
from kota_policy import Policy
from kota_rules._book import Book
from kota_rules._reading import BY_STRENGTH, read_rules

# An editor may empty or delete the file, to write it anew.
SAVING_SECONDS = 0.3


class RuleFile:
    def __init__(self, bundle: Bundle) -> None:
        self._gateway = bundle.gateway
        self.path = bundle.gateway.home / "kota.toml"
        self._name = str(self.path)
        self._stamp: object = object()
        self._empty_since: float | None = None
        self._problem: str | None = None
        self._text: str | None = None
        self._good = self.last_book = Book(self._gateway, [], "allow")
        bundle.watch(self.path, self._follow_edit)
        self._check()

    @property
    def is_being_saved(self) -> bool:
        return self._empty_since is not None

    async def _follow_edit(self) -> None:
        self.book()
        if self.is_being_saved:
            await asyncio.sleep(SAVING_SECONDS)
        self._check()

    def _check(self) -> None:
        self.book()
        if self._problem:
            raise ConfigError(self._problem)

    def book(self) -> Book:
        try:
            status = os.stat(self._name)
            stamp = status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        except OSError:
            stamp = 0, 0, 0, 0
        if stamp != self._stamp:
            self._read(stamp)
        return self.last_book

    def _read(self, stamp: tuple[int, int, int, int]) -> None:
        try:
            text = TextFile(self.path).read_text() or ""
            if not text and not self.last_book.is_empty:
                self._empty_since = self._empty_since or time.monotonic()
                if time.monotonic() < self._empty_since + SAVING_SECONDS:
                    return
            if text != self._text:
                self._text = text
                self._take(text)
        except ConfigError as error:
            self._problem, self._text = str(error), None
        self._empty_since = None
        # A second edit in the same tick of the file system's clock could leave the stamp as it is.
        self._stamp = stamp if abs(time.time_ns() - stamp[3]) > 20_000_000 else None

    def _take(self, text: str) -> None:
        rules = read_rules(text, self.path)
        self._problem = next((rule.fault for rule in rules if rule.fault), None)
        try:
            default = self._gateway.service(Policy).default()
        except ConfigError as error:
            self._problem, default = self._problem or str(error), self._good.default
        if self._problem is None:
            self._good = self.last_book = Book(self._gateway, rules, default)
            return
        # What the edit would close is closed, and what it would open stays as it was.
        closing = [rule for rule in rules if rule.then != "allow"]
        default = max(default, self._good.default, key=BY_STRENGTH.index)
        self.last_book = Book(self._gateway, [*self._good.rules, *closing], default)
