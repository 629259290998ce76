"""`kota find`, `kota add --registry` and `kota add --mcpb`."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from kota_clients import EntrySource
from kota_core import JSON, Bundle, Command, Gateway, hookimpl, print_json, print_table
from kota_registry._api import Registry, RegistrySettings

__all__: list[str] = []


class _FromRegistry:
    flag = "--registry"

    def configure(self, parser: ArgumentParser) -> None:
        parser.add_argument(self.flag, metavar="LISTED[@VERSION]", help="add the server that `kota find` lists so")
        parser.add_argument("--via", choices=("npm", "pypi", "oci", "mcpb", "remote"), help="which of its forms to use")
        parser.add_argument("--yes", "-y", action="store_true", help="write its entry without asking")

    def default_name(self, arguments: Namespace) -> str:
        """Many are listed as com.example/mcp, and then the publisher says more."""
        publisher, _, own = str(arguments.registry).partition("@")[0].rpartition("/")
        is_generic = re.fullmatch(r"(remote[-_])?(mcp([-_](servers?|remote))?|server)", own, re.I)
        labels = [label for label in publisher.split(".") if label not in ("mcp", "api", "www", "")]
        return labels[-1] if is_generic and labels else own

    def entry(self, gateway: Gateway, arguments: Namespace, name: str) -> JSON:
        from kota_registry._adding import listed_entry

        return listed_entry(gateway, arguments, name)


class _FromBundle:
    flag = "--mcpb"

    def configure(self, parser: ArgumentParser) -> None:
        parser.add_argument(self.flag, metavar="FILE", help="add the server in this .mcpb bundle")

    def default_name(self, arguments: Namespace) -> str:
        return re.sub(r"[-_]v?\d+\.\d.*", "", Path(arguments.mcpb).stem)

    def entry(self, gateway: Gateway, arguments: Namespace, name: str) -> JSON:
        from kota_registry._adding import bundled_entry

        return bundled_entry(gateway, arguments, name)


def _configure_find(parser: ArgumentParser) -> None:
    parser.add_argument("words", metavar="WORDS", nargs="+", help="one must be in the server's name")
    parser.add_argument("--limit", type=int, default=50, help="the most servers to show")


def _find(gateway: Gateway, arguments: Namespace) -> None:
    found = gateway.service(Registry).search(" ".join(arguments.words).lower().split(), arguments.limit)
    rows = [{key: server.get(key) for key in ("name", "version", "description")} for server in found]
    if arguments.json:
        print_json(rows)
    elif rows:
        print_table(["NAME", "VERSION", "DESCRIPTION"], [list(row.values()) for row in rows])
        print("To add one: kota add --registry NAME")
    else:
        print("No listed server matches. Try one word of its name.")


@hookimpl
def kota_register(bundle: Bundle) -> None:
    bundle.provide(Registry, Registry(bundle.gateway, bundle.settings(RegistrySettings)))


@hookimpl
def kota_commands() -> list[Command]:
    return [Command("find", "Search the MCP Registry for servers.", _find, _configure_find, group="Set up")]


@hookimpl
def kota_entry_sources() -> list[EntrySource]:
    return [_FromRegistry(), _FromBundle()]


@hookimpl
def kota_server_listings() -> list[Callable[[Gateway], object]]:
    def listings(gateway: Gateway) -> object:
        from kota_registry._forms import Listings

        return Listings(gateway)

    return [listings]
