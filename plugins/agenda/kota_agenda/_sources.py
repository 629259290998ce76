"""Fetches a calendar from a file or a feed."""

import datetime as dt
import functools
import re
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kota_core

_LARGEST_CALENDAR = 32 << 20


class Source:
    def __init__(self, address: str, home: Path) -> None:
        self.url = (
            re.sub(r"(?i)^webcals?:", "https:", address) if re.match(r"(?i)(https?|webcals?)://", address) else ""
        )
        self._path = home / Path(address).expanduser()
        # The rest of a feed's address is often its only password.
        self.name = (urlsplit(self.url).hostname or "feed") if self.url else self._path.name
        self.modules = ["kota_agenda._ics", "httpx2"] if self.url else ["kota_agenda._ics"]

    def read(
        self, start: dt.datetime, end: dt.datetime, zone: dt.tzinfo, timeout: float
    ) -> tuple[list[dict[str, Any]], list[str]]:
        from ._ics import expand

        data = self._download(timeout) if self.url else self._read_file()
        if len(data) > _LARGEST_CALENDAR:
            raise kota_core.ToolError(f"it is larger than {_LARGEST_CALENDAR >> 20} MiB. Export a shorter period")
        return expand(data, start, end, zone)

    def _read_file(self) -> bytes:
        if not self._path.is_file():
            raise kota_core.ToolError(f"{self._path} is not a file. Correct agenda.sources in kota.toml")
        try:
            with self._path.open("rb") as file:
                return file.read(_LARGEST_CALENDAR + 1)
        except OSError as error:
            raise kota_core.ToolError(f"{self._path}: {error.strerror}") from None

    @functools.cached_property
    def _tls(self) -> Any:
        import httpx2

        return httpx2.create_ssl_context()

    def _download(self, timeout: float) -> bytes:
        import logging

        import httpx2

        # The client logs each address that it asks for.
        logging.getLogger("httpx2").setLevel(logging.WARNING)
        deadline, data = time.monotonic() + timeout, bytearray()
        try:
            with httpx2.stream("GET", self.url, follow_redirects=True, timeout=timeout, verify=self._tls) as response:
                if response.status_code != 200:
                    raise kota_core.ToolError(f"the feed answered HTTP {response.status_code}. Check its address")
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > _LARGEST_CALENDAR:
                        break
                    if time.monotonic() > deadline:
                        raise TimeoutError
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise kota_core.ToolError(f"the feed cannot be fetched ({type(error).__name__})") from None
        return bytes(data)
