"""`kota list`, `kota status`, `kota logs` and `kota refresh`."""

import contextlib
import sys
import time
from argparse import ArgumentParser, Namespace
from datetime import timedelta

from kota_core import JSON, Command, Gateway, KotaError, print_json, print_table, printable
from kota_toolbox._config.servers import pick
from kota_toolbox._service import Toolboxes
from kota_toolbox._status import running_gateways
from kota_toolbox._upstream.log import last_lines, log_path


def _status(gateway: Gateway, arguments: Namespace) -> None:
    gateways = running_gateways(gateway.home)
    if arguments.json:
        print_json({"gateways": gateways})
        return
    if not gateways:
        print(f"No gateway is running on {gateway.home}.")
    for each in gateways:
        uptime = timedelta(seconds=round(time.time() - each["started"]))
        print(
            "Gateway {pid} on {endpoint}, version {version}, up {uptime}, with {config}".format(uptime=uptime, **each)
        )
        _print_servers(each["servers"])
        print()


def _print_servers(servers: list[JSON]) -> None:
    rows = [(s["name"], s["state"], "yes" if s["open"] else "no", s["tools"], s["last_error"] or "") for s in servers]
    if rows:
        print_table(["SERVER", "STATE", "OPEN", "TOOLS", "LAST ERROR"], rows)
    else:
        print("No servers are configured.")


async def _list(gateway: Gateway, arguments: Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            servers, context = gateway.service(Toolboxes).overview(), gateway.bundles.context or {}
    tools_off = context.get("disabled_tools") or []
    if arguments.json:
        print_json({"servers": servers, "disabled_tools": tools_off})
    elif not servers:
        print("No servers are configured. Run `kota setup` or `kota add`.")
    else:
        rows = [
            (s["name"], s["state"], s["tools"], s["tokens"], (s["last_error"] or "").partition("\n")[0])
            for s in servers
        ]
        print_table(["SERVER", "STATE", "TOOLS", "TOKENS", "LAST ERROR"], rows)
        if tools_off:
            print(printable(f"Disabled tools: {', '.join(tools_off)}"))


def _configure_logs(parser: ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="its name, or TOOLBOX/SERVER")
    parser.add_argument("-n", "--lines", type=int, default=200, help="how many of the last lines; default 200")
    parser.add_argument("--user", metavar="USER", help="of this user's own run of the server")


def _logs(gateway: Gateway, arguments: Namespace) -> None:
    name = _logged_name(gateway, arguments.server)
    path = log_path(gateway, name, arguments.user)
    lines = last_lines(gateway, name, arguments.lines, arguments.user)
    if arguments.json:
        print_json({"server": name, "path": str(path), "lines": lines})
    else:
        print("\n".join(lines) or f"{name} has not logged anything yet.")


def _logged_name(gateway: Gateway, word: str) -> str:
    # A running gateway may use another config than this command does.
    if log_path(gateway, word).exists():
        return word
    running: set[str] = {server["name"] for each in running_gateways(gateway.home) for server in each["servers"]}
    names = sorted(name for name in running if word in (name, *name.split("/", 1)))
    names = names or [server.name for server in pick(gateway.service(Toolboxes).read_config(), word)]
    if len(names) > 1:
        raise KotaError(f"{word} could be {' or '.join(names)}. Name one.")
    return names[0]


def _configure_refresh(parser: ArgumentParser) -> None:
    parser.add_argument("servers", metavar="SERVER", nargs="*", help="servers or toolboxes; default all")


async def _refresh(gateway: Gateway, arguments: Namespace) -> int:
    async with gateway:
        if sys.stderr.isatty():
            print("Connecting to the servers…", file=sys.stderr)
        servers = await gateway.service(Toolboxes).refresh(arguments.servers)
    if arguments.json:
        print_json({"servers": servers})
    else:
        _print_servers(
            [{**each, "state": "listed" if each["state"] == "running" else each["state"]} for each in servers]
        )
        for server in servers:
            for warning in server["warnings"]:
                print(printable(f"The server {server['name']} {warning}"))
    return int(any(server["state"] != "running" for server in servers))


COMMANDS = [
    Command("list", "Show the servers: state, tools, tokens and last error.", _list, group="Inspect"),
    Command("status", "Show each gateway that runs on this home, and its servers.", _status, group="Inspect"),
    Command("logs", "Show a server's stderr, log messages and failures.", _logs, _configure_logs, group="Inspect"),
    Command(
        "refresh", "Connect to servers, and renew their cached catalogs.", _refresh, _configure_refresh, group="Run"
    ),
]
