"""`kota doctor` and `kota schema`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from kota_core import Command, Gateway, Hook, hookimpl, print_json
from kota_doctor._findings import Check, Finding

__all__ = ["Check", "Finding"]

_SCHEMAS = ("workbench-config", "filter-config", "context", "kota", "project")


def _configure_doctor(parser: ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="start no server, and connect to none")


async def _doctor(gateway: Gateway, arguments: Namespace) -> int:
    from kota_doctor._examination import examine
    from kota_doctor._report import report

    return report(await examine(gateway, connect=not arguments.offline), as_json=arguments.json)


def _configure_schema(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", choices=_SCHEMAS, help=", ".join(_SCHEMAS))


def _schema(gateway: Gateway, arguments: Namespace) -> None:
    from kota_doctor._schemas import schemas

    print_json(schemas(gateway)[arguments.name])


@hookimpl
def kota_commands() -> list[Command]:
    return [
        Command(
            "doctor",
            "Check the set-up, and say how to mend what is wrong.",
            _doctor,
            _configure_doctor,
            group="Inspect",
            diagnoses=True,
        ),
        Command(
            "schema", "Print the JSON Schema of a config file, for editors.", _schema, _configure_schema, group="Set up"
        ),
    ]


@hookimpl
def kota_hookspecs() -> list[Hook[Any]]:
    return [
        Hook("kota_checks", Check, "Return checks for `kota doctor`."),
        Hook(
            "kota_table_lists", tuple[str, type], "Return each `[[KEY]]` of `kota.toml`, with the class of one table."
        ),
    ]
