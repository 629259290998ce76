"""Where a resident's log lines and prints go: to the stderr of the client that they are about."""

import contextlib
import faulthandler
import io
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kota_core import Connection, Gateway, current_connection

_MOST_LOG_BYTES = 2 << 20
_MOST_LINES_OF_THE_START = 200
_LEVELS = logging.getLevelNamesMapping() | {"TRACE": logging.DEBUG, "SILENT": logging.ERROR}


class _Listener(NamedTuple):
    level: int
    say: Callable[[str], None]


class Output(io.TextIOBase):
    """It is `sys.stderr`. What is about no client goes to the resident's own log."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._is_starting = True
        self.last_line = ""
        self._of_the_start: list[tuple[int, str]] = []
        self._warned_at_start: set[str] = set()
        self._listeners: dict[Connection, _Listener] = {}
        self._redact: Callable[[str], str] = str
        self._path: Path | None = None

    def attach(self, gateway: Gateway) -> None:
        """As soon as the home is known, and before any other plugin loads."""
        self._redact = lambda text: gateway.secrets.redact(text, all_users=True)
        self._path = gateway.log_dir / "resident.log"
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._open_log()
        faulthandler.enable(2)
        root, handler = logging.getLogger(), _Handler(self)
        handler.setFormatter(root.handlers[0].formatter)
        root.handlers = [handler]

    def finish_start(self) -> None:
        self._is_starting = False
        self._follow_levels()
        with contextlib.suppress(OSError):
            self._open_log()  # again, since the core has put descriptor 1 back as it found it

    def listen(self, connection: Connection, level: str, say: Callable[[str], None]) -> None:
        """`say` may be called on any thread. It first gets what the start has said, as a process of its own would."""
        self._listeners[connection] = listener = _Listener(_LEVELS.get(level.upper(), logging.INFO), say)
        for text in (text for of, text in self._of_the_start if of >= listener.level):
            say(text)
        self._follow_levels()

    def stop_listening(self, connection: Connection) -> None:
        self._listeners.pop(connection, None)
        self._follow_levels()

    def _follow_levels(self) -> None:
        logging.getLogger("kota").setLevel(min([logging.INFO, *(each.level for each in self._listeners.values())]))

    def write(self, text: str) -> int:
        self._route(self._redact(text), logging.CRITICAL)
        return len(text)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write_record(self, record: logging.LogRecord, text: str) -> None:
        if self._is_starting:
            self._warned_at_start.add(record.getMessage())
        elif current_connection() and record.getMessage() in self._warned_at_start:
            return
        # A plugin's own thread or logger may be at work on any one client's call.
        is_for_all = record.name.partition(".")[0] == "kota" and threading.current_thread() is threading.main_thread()
        self._route(f"{text}\n", record.levelno, is_for_all=is_for_all)

    def _route(self, text: str, level: int, *, is_for_all: bool = False) -> None:
        if connection := current_connection():
            listeners = [listener] if (listener := self._listeners.get(connection)) else []
        else:
            listeners = list(self._listeners.values()) if is_for_all else []
        for each in listeners:
            if level >= each.level:
                each.say(text)
        if not (connection and listeners):
            self._write_log(text)
        if self._is_starting:
            self.last_line = text.strip() or self.last_line
            self._of_the_start = [*self._of_the_start[-_MOST_LINES_OF_THE_START:], (level, text)]

    def _open_log(self) -> None:
        if self._path:
            if self._path.exists() and self._path.stat().st_size > _MOST_LOG_BYTES:
                with open(os.devnull, "wb") as nothing:  # Windows renames no file that is open
                    for descriptor in (1, 2):
                        os.dup2(nothing.fileno(), descriptor)
                with contextlib.suppress(PermissionError):  # another resident has it open too
                    self._path.replace(self._path.with_suffix(".log.1"))
            with open(self._path, "ab", opener=lambda path, how: os.open(path, how, 0o600)) as log:
                for descriptor in (1, 2):
                    os.dup2(log.fileno(), descriptor)

    def _write_log(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a full disk must not fail calls
            os.write(2, text.encode(errors="replace"))
            if os.fstat(2).st_size > _MOST_LOG_BYTES:
                self._open_log()


class _Handler(logging.Handler):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        self._output.write_record(record, self.format(record))
