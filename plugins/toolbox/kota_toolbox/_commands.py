"""`kota list`, `kota status`, `kota logs` and `kota refresh`."""

import contextlib
import json
import sys
import time
from argparse import ArgumentParser, Namespace
from datetime import timedelta

from kota_core import JSON, Command, Gateway, KotaError, print_json, print_table, printable
from kota_projects import Projects
from kota_toolbox._config.servers import pick
from kota_toolbox._developing import follow
from kota_toolbox._names import label
from kota_toolbox._service import Toolboxes
from kota_toolbox._sessions import children_by_parent, memory_of
from kota_toolbox._status import running_gateways
from kota_toolbox._upstream.log import last_lines, log_path


def _status(gateway: Gateway, arguments: Namespace) -> None:
    gateways = running_gateways(gateway.home)
    children = children_by_parent() if gateways else {}
    for each in gateways:
        each["memory"] = memory_of([each["pid"]], None)
        each.pop("orders", None)
        for session in each.setdefault("sessions", []):
            session |= {"gateway": each["pid"], "memory": memory_of(session["pids"], children)}
            session |= {"old_settings": each["old_settings"], "old_code": each["old_code"]}
            for run in session["runs"]:
                run["memory"] = memory_of(run["pids"], children)
    if arguments.json:
        sessions = [session for each in gateways for session in each.pop("sessions")]
        print_json({"resident": _resident_among(gateways, gateway), "sessions": sessions, "gateways": gateways})
        return
    if not gateways:
        print(f"No gateway is running on {gateway.home}.")
    for each in gateways:
        _print_gateway(each)


def _resident_among(gateways: list[JSON], gateway: Gateway) -> JSON | None:
    """The one that a new session would most likely get."""
    config = str(gateway.service(Toolboxes).config_path)
    residents = [each for each in gateways if each.get("is_resident")]
    best = max(
        residents, key=lambda each: (each["takes_clients"], each["config"] == config, each["started"]), default=None
    )
    return best and {"pid": best["pid"], "memory": best["memory"]}


def _print_gateway(facts: JSON) -> None:
    uptime = timedelta(seconds=round(time.time() - facts["started"]))
    place = "Resident gateway {pid}" if facts.get("is_resident") else "Gateway {pid} on {endpoint}"
    line = f"{place}, version {{version}}, up {uptime}, {_megabytes(facts['memory'])} MB, with {{config}}"
    print(printable(line.format(**facts)))
    old = [f"the old settings of {', '.join(facts['old_settings'])}"] if facts.get("old_settings") else []
    if old := old + ["the code from before a package was changed"] * bool(facts.get("old_code")):
        fix = (
            "Restart these sessions' clients" if facts["is_resident"] or facts["endpoint"] == "stdio" else "Restart it"
        )
        print(printable(f"It still has {' and '.join(old)}. {fix} to apply the change."))
    if facts["sessions"]:
        print_table(["SESSION", "CLIENT", "FOLDER", "MB", "SERVERS"], map(_session_row, facts["sessions"]))
        print()
    _print_servers(facts["servers"])
    print()


def _session_row(session: JSON) -> list[object]:
    def described(run: JSON) -> str:
        notes = [run["state"]] * (run["state"] != "stopped")
        if run["instances"] != "per-session" and (run["pids"] or run["state"] == "running"):
            notes.append(f"shared, {_megabytes(run['memory'])} MB" if run["pids"] else "shared")
        return f"{run['name']} ({', '.join(notes)})" if notes else str(run["name"])

    servers = ", ".join(map(described, session["runs"])) or None
    return [session["id"], session["client"], session["folder"], _megabytes(session["memory"]) or None, servers]


def _megabytes(size: int) -> int:
    return round(size / (1 << 20))


def _print_servers(servers: list[JSON]) -> None:
    rows = [(s["name"], s["state"], "yes" if s["open"] else "no", s["tools"], s["last_error"] or "") for s in servers]
    if rows:
        print_table(["SERVER", "STATE", "OPEN", "TOOLS", "LAST ERROR"], rows)
    else:
        print("No servers are configured.")


async def _list(gateway: Gateway, arguments: Namespace) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        async with gateway:
            (toolboxes := gateway.service(Toolboxes)).borrow_listings()
            servers, context = toolboxes.overview(), gateway.bundles.context or {}
            for server in servers:
                server["held_back"] = toolboxes.held_back(server["name"])
    tools_off = context.get("disabled_tools") or []
    if arguments.json:
        print_json({"servers": servers, "disabled_tools": tools_off})
    elif not servers:
        print("No servers are configured. Run `kota setup` or `kota add`.")
    else:
        rows = [
            (s["name"], s["version"], s["state"], s["tools"], s["tokens"], (s["last_error"] or "").partition("\n")[0])
            for s in servers
        ]
        print_table(["SERVER", "VERSION", "STATE", "TOOLS", "TOKENS", "LAST ERROR"], rows)
        _print_held_back(servers, tools_off)


def _print_held_back(servers: list[JSON], tools_off: list[str]) -> None:
    groups: dict[tuple[str, str], list[str]] = {}
    for server in servers:
        for each in server["held_back"]:
            groups.setdefault((server["name"], each["reason"]), []).append(each["tool"])
    if groups:
        print("\nHeld back, and not counted:")
    for (_, reason), tools in groups.items():
        print(printable(f"  {', '.join(tools)}: {reason}".replace("\n", " ")))
    if others := [name for name in tools_off if not any(name in tools for tools in groups.values())]:
        print(printable(f"Disabled tools: {', '.join(others)}"))


def _configure_logs(parser: ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="its name, or TOOLBOX/SERVER")
    parser.add_argument("-n", "--lines", type=int, default=200, help="how many of the last lines; default 200")
    parser.add_argument("--user", metavar="USER", help="of this user's own run of the server")
    parser.add_argument("-f", "--follow", action="store_true", help="go on showing what comes")
    parser.add_argument("--frames", action="store_true", help="follow the JSON-RPC in both directions too")


def _logs(gateway: Gateway, arguments: Namespace) -> None:
    name, project = _logged_server(gateway, arguments.server)
    path = log_path(gateway, labelled := label(name, project), arguments.user)
    lines = last_lines(gateway, labelled, arguments.lines, arguments.user)
    if arguments.follow or arguments.frames:
        for line in lines:
            print(json.dumps({"log": line}) if arguments.json else line)
        follow(gateway, labelled, arguments.user, frames=arguments.frames, as_json=arguments.json)
    elif arguments.json:
        print_json({"server": name, "path": str(path), "lines": lines})
    else:
        print("\n".join(lines) or f"{name} has not logged anything yet.")


def _logged_server(gateway: Gateway, word: str) -> tuple[str, object]:
    """Its name, and its project's folder."""
    projects = gateway.service(Projects).here()
    if project := next((each for each in projects if word in each.servers), None):
        return word, project.root
    # A running gateway may use another config than this command does.
    if log_path(gateway, word).exists():
        return word, None
    running = {row["name"]: row.get("project") for each in running_gateways(gateway.home) for row in each["servers"]}
    names = sorted(name for name in running if word in (name, *name.split("/", 1)))
    names = names or [server.name for server in pick(gateway.service(Toolboxes).read_config(), word)]
    if len(names) > 1:
        raise KotaError(f"{word} could be {' or '.join(names)}. Name one.")
    is_in_home = running.get(names[0]) and names[0] in gateway.service(Toolboxes).names_in_home()
    return names[0], None if is_in_home else running.get(names[0])


def _configure_restart(parser: ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="its name, or TOOLBOX/SERVER")


async def _restart(gateway: Gateway, arguments: Namespace) -> int:
    name, _ = _logged_server(gateway, arguments.server)
    async with gateway:
        outcome = await gateway.service(Toolboxes).restart(name)
    if arguments.json:
        print_json({"server": name, **outcome})
    elif outcome["errors"]:
        print(printable("\n".join(outcome["errors"])), file=sys.stderr)
    else:
        runs = f"{outcome['runs']} run{'s' * (outcome['runs'] > 1)}"
        print(printable(f"Restarted {name} ({runs})." if outcome["runs"] else f"No session has {name} running."))
    return int(bool(outcome["errors"]))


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
    Command("list", "Show the servers: version, state, tools, tokens and last error.", _list, group="Inspect"),
    Command(
        "status", "Show the gateways that run on this home, with their sessions and servers.", _status, group="Inspect"
    ),
    Command("logs", "Show a server's stderr, log messages and failures.", _logs, _configure_logs, group="Inspect"),
    Command(
        "restart", "Start a server anew in every session.", _restart, _configure_restart, group="Run", log_level="error"
    ),
    Command(
        "refresh", "Connect to servers, and renew their cached catalogs.", _refresh, _configure_refresh, group="Run"
    ),
]
