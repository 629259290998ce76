"""Checks of the servers, and of the port."""

import asyncio
import os
import re
import shutil
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kota_core import Gateway, invisible_in
from kota_doctor._findings import Finding, from_message
from kota_toolbox import ServerConfig, Toolboxes

_AT_A_TIME = 8
_RUNS_COMMANDS = re.compile(
    r"(run|exec|execute|start)[-_]?(shell|terminal)?[-_]?(command|cmd|process)|shell|bash", re.I
)
_READ_ONLY_MOUNT = re.compile(r"[:,](ro|readonly)(,|=true|$)")
_CONSEQUENCE = "so a model could edit the blocklist, or add a server that runs any command."


async def check_servers(gateway: Gateway, *, connect: bool) -> list[Finding]:
    toolboxes = gateway.service(Toolboxes)
    servers = toolboxes.read_config()
    if not servers:
        return [Finding("note", "servers", "None is configured.", "Run `kota setup` or `kota add`.")]
    turns, waiting = asyncio.Semaphore(_AT_A_TIME), [server.name for server in servers]

    async def check(server: ServerConfig) -> list[Finding]:
        subject = f"server {server.name}"
        if server.error:
            found = [from_message("error", subject, server.error, "Correct its entry.")]
        elif not gateway.gate.is_server_on(server.name):
            found = [Finding("note", subject, "is disabled.", f"`kota enable {server.name}` switches it on.")]
        elif connect:
            async with turns:
                found = await _connect(toolboxes, server)
        else:
            found = [_find_command(gateway, server) or Finding("ok", subject, "has a valid entry; it was not started.")]
        waiting.remove(server.name)
        _show_progress(waiting)
        found += [from_message("warning", subject, f"{server.place}.{each}", "") for each in server.ignored]
        return [*found, *_check_reach(gateway, server), *_check_descriptions(gateway, server)]

    _show_progress(waiting)
    return [finding for found in await asyncio.gather(*map(check, servers)) for finding in found]


def check_port(gateway: Gateway) -> Finding:
    port = gateway.environ.get("PORT") or "8084"
    if not (port.strip().isdecimal() and int(port) < 65536):
        return Finding("error", "port", "PORT is not a number from 0 to 65535.", "Correct it, or unset it.")
    try:
        socket.create_server(("127.0.0.1", int(port))).close()
    except OSError as error:
        fix = "If `kota status` shows no gateway there, give `kota serve` another --port."
        return Finding("warning", "port", f"127.0.0.1:{port} cannot be used: {os.strerror(error.errno or 0)}.", fix)
    return Finding("ok", "port", f"127.0.0.1:{port} is free for `kota serve`.")


def _show_progress(waiting: list[str]) -> None:
    if sys.stderr.isatty():
        line = f"Checking servers, {len(waiting)} to go…" if waiting else ""
        print(f"\r{line:<40}\r", end="", file=sys.stderr, flush=True)


async def _connect(toolboxes: Toolboxes, server: ServerConfig) -> list[Finding]:
    (status,) = await toolboxes.refresh([server.name])
    subject = f"server {server.name}"
    if status["state"] == "running":
        size = Finding("ok", subject, f"has {status['tools']} tools, at about {status['tokens'] or 0:,} tokens.")
        return [size, *(from_message("warning", subject, each, "") for each in status["warnings"])]
    if server.is_personal:  # the owner need have no account there
        said = f"takes each user's own credentials, and could not be checked with yours. {status['last_error']}"
        return [from_message("warning", subject, said, "")]
    fix = "Check its url, and that it is up." if "url" in server.options else f"Read `kota logs {server.name}`."
    return [from_message("error", subject, status["last_error"] or "did not start.", fix)]


def _find_command(gateway: Gateway, server: ServerConfig) -> Finding | None:
    command, path = (
        server.options.get("command"),
        server.options.get("env", {}).get("PATH", gateway.environ.get("PATH")),
    )
    if command and os.path.dirname(command):
        command = os.path.join(server.options.get("cwd", ""), os.path.expanduser(command))
    if not command or shutil.which(command, path=path):
        return None
    return Finding("error", f"server {server.name}", f"{command} was not found.", "Install it, or give its full path.")


def _check_descriptions(gateway: Gateway, server: ServerConfig) -> Iterator[Finding]:
    for tool in gateway.catalog.values():
        if tool.source == server.name and (hidden := invisible_in(tool.definition)):
            message = f"tells the model what you cannot see, in {tool.name}: {hidden}."
            yield Finding("warning", f"server {server.name}", message, f"Unless you trust it, disable {tool.name}.")


def _check_reach(gateway: Gateway, server: ServerConfig) -> Iterator[Finding]:
    """Whether the server's tools, as far as its entry and their names tell, can change KOTA's files."""
    subject = f"server {server.name}"
    tools = [tool for tool in gateway.tools().values() if tool.source == server.name]
    if "command" not in server.options or (tools and all(tool.read_only for tool in tools)):
        return
    if server.options.get("sandbox", False) is not False:  # it does not start unless that is enforced
        return
    guarded = [gateway.home.resolve(), gateway.service(Toolboxes).config_path.resolve()]
    for folder in _folders(server):
        if reached := next((path for path in guarded if path.is_relative_to(folder)), None):
            fix = "Give it a narrower folder, move KOTA_HOME out of it, or exclude its writing tools in toolFilters."
            yield Finding("warning", subject, f"can write to {reached}, through {folder}, {_CONSEQUENCE}", fix)
            return
    if shell := next((tool for tool in tools if _RUNS_COMMANDS.fullmatch(tool.original_name or "")), None):
        message = f"can write to {gateway.home}, through {shell.name}, {_CONSEQUENCE}"
        yield Finding("warning", subject, message, 'Give it "sandbox", or exclude that tool in toolFilters.')


def _folders(server: ServerConfig) -> Iterator[Path]:
    """The folders that an entry hands to its program: as arguments, mounts, variables or roots."""
    options = server.options
    words = [*options.get("args", ()), *(value for name, value in options.get("env", {}).items() if name != "HOME")]
    if isinstance(roots := options.get("roots"), list):
        words += [unquote(urlsplit(root["uri"]).path) for root in roots]
    for word in (word for word in words if not _READ_ONLY_MOUNT.search(word) and "://" not in word):
        for part in dict.fromkeys([word, *re.split(r"[=,;]|:(?!\\)", word)]):
            if part.startswith((".", "~")) or os.path.isabs(part):
                path = os.path.join(options.get("cwd", ""), os.path.expanduser(part))
                if os.path.isdir(path):
                    yield Path(path).resolve()
