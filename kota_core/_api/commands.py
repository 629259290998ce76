"""Subcommands of `kota`, and what they print with."""

import json
import re
import unicodedata
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from kota_core._api.gateway import Gateway

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


@frozen
class Command:
    """A subcommand. Return it from `kota_commands`."""

    name: str
    help: str
    run: Callable[[Gateway, "Namespace"], int | Awaitable[int | None] | None]
    """Plain or async; returns the exit code. `arguments.json` tells whether `--json` was given.

    The gateway's plugins are loaded. To call tools, start it with `async with gateway:`.
    """
    configure: Callable[["ArgumentParser"], object] | None = None
    """Adds the command's arguments."""
    when: str | None = field(default=None, kw_only=True)
    """A flag that `configure` adds to the existing command of this name. `run` takes over when it is given."""
    group: str = field(default="Other", kw_only=True)
    """Its heading in `kota --help`."""
    diagnoses: bool = field(default=False, kw_only=True)
    """True lets it run though `kota.toml` or `.env` is broken. `gateway.process` has their faults."""
    log_level: str = field(default="warning", kw_only=True)
    """The default of `--log-level`. It counts only in a required plugin, since it is set before the rest load."""
    loads_plugins: bool = field(default=True, kw_only=True)
    """False, in a required plugin, loads none that can be disabled. It then works though one of those hangs."""


def print_json(value: Any) -> None:
    """Print data for `--json`."""
    without_nan = json.loads(json.dumps(value), parse_constant=lambda _: None)
    print(json.dumps(without_nan, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, numbers to the right. Control characters in a cell never reach the terminal."""
    data = [list(row) for row in rows]
    numeric = [all(type(row[n]) in (int, float, type(None)) for row in data) for n in range(len(headers))]
    table = [list(headers), *([_cell(value) for value in row] for row in data)]
    widths = [max(_width(row[n]) for row in table) for n in range(len(headers))]
    for row in table:
        padding = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [pad + cell if right else cell + pad for cell, pad, right in zip(row, padding, numeric, strict=True)]
        print("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:,}" if type(value) is int else _CONTROL.sub(" ", str(value))


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
