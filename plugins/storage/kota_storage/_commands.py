"""`kota export` and `kota restore`."""

import argparse
import contextlib
import io
import json
import os
import sys
from pathlib import Path

import kota_core

from ._errors import StorageError
from ._storage import Storage


def export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="where to write; default: stdout")
    parser.add_argument("--force", action="store_true", help="overwrite FILE if it exists")


def export_to_file(gateway: kota_core.Gateway, arguments: argparse.Namespace, user: str | None = None) -> None:
    import tempfile

    from ._archive import export

    for prepare in gateway.collect("kota_before_export"):
        prepare()
    backend = gateway.service(Storage).backend
    if arguments.file == "-":
        export(backend, sys.stdout.buffer, user)
        return
    target = Path(os.path.realpath(arguments.file))
    if target.exists() and not (arguments.force and target.is_file()):
        raise StorageError(f"{arguments.file} exists. Name a new file, or add --force to overwrite a file.")
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with open(descriptor, "wb") as output:
                counts = export(backend, output, user)
                output.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{arguments.file}: {error.strerror}.") from None
    _report(counts, arguments)


def _restore_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file from `kota export`, or - for stdin")
    parser.add_argument("--replace", action="store_true", help="discard the data that the file's bundles have here")
    parser.add_argument("--skip", action="append", default=[], metavar="KEY", help="leave out one bundle's data")


def _restore(gateway: kota_core.Gateway, arguments: argparse.Namespace) -> None:
    from ._archive import restore

    backend = gateway.service(Storage).backend
    try:
        with contextlib.ExitStack() as stack:
            file = sys.stdin.fileno() if arguments.file == "-" else arguments.file
            data = stack.enter_context(open(file, "rb"))
            # PowerShell's `>` writes UTF-16.
            lines = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]))
            counts = restore(backend, lines, replace=arguments.replace, skip=arguments.skip)
    except (OSError, UnicodeError, StorageError) as error:
        cause = getattr(error, "strerror", error)
        raise StorageError(f"Nothing was restored from {arguments.file}: {cause}") from None
    _report(counts, arguments)


def _report(counts: dict[str | None, dict[str, int]], arguments: argparse.Namespace) -> None:
    users = {user: rows for user, rows in counts.items() if user is not None}
    if arguments.json:
        kota_core.print_json({"rows": counts[None]} | ({"users": users} if users else {}))
    elif users:
        cells = [(user or "(owner)", *pair) for user, rows in counts.items() for pair in rows.items()]
        kota_core.print_table(["USER", "BUNDLE", "ROWS"], cells)
    else:
        kota_core.print_table(["BUNDLE", "ROWS"], counts[None].items())


COMMANDS = [
    kota_core.Command(
        "export",
        "Write every bundle's stored data to one file.",
        export_to_file,
        export_arguments,
        group="Team and data",
    ),
    kota_core.Command(
        "restore",
        "Load a file from `kota export` into this database.",
        _restore,
        _restore_arguments,
        group="Team and data",
    ),
]
