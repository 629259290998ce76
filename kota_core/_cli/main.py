# PYTHON_ARGCOMPLETE_OK
"""The console script: parses the command line, loads the plugins if it must, and runs one command."""

import argparse
import asyncio
import inspect
import io
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import kota_core
from kota_core._cli import bundles, serve, tools
from kota_core._cli.logs import LEVELS, configure_logging, protect_logs
from kota_core._commands import Command
from kota_core._errors import KotaError
from kota_core._gateway import Gateway
from kota_core._server.streams import ClaimedStreams

_CORE = [*serve.COMMANDS, *tools.COMMANDS, *bundles.COMMANDS]
# These work on the context alone, so they can switch off a plugin whose import hangs.
_WITHOUT_PLUGINS = (["bundles", "disable"], ["context"])


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe gets UTF-8 whatever the locale; a terminal gets escapes for what it cannot show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        code = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os._exit(1)
    if any(not thread.daemon and not _ends(thread) for thread in threading.enumerate()[1:]):
        sys.stderr.flush()
        os._exit(code)  # a blocked tool must not keep the process alive
    sys.exit(code)


def _ends(thread: threading.Thread) -> bool:
    thread.join(0.01)
    return not thread.is_alive()


def _run(argv: list[str]) -> int:
    own = argv.index("--") if "--" in argv else len(argv)
    common, words = _common_flags().parse_known_args(argv[:own])
    words += argv[own:]
    configure_logging(common.log_level or "warning")
    gateway = None
    try:
        gateway = Gateway(config=common.config)
        level = common.log_level or gateway.environ.get("LOG_LEVEL")
        protect_logs(gateway, level or ("info" if words[:1] in (["serve"], ["stdio"]) else "warning"))
        streams = ClaimedStreams()  # a plugin may print as it is imported
        try:
            if not any(words[: len(start)] == start for start in _WITHOUT_PLUGINS):
                gateway._load()
            else:
                gateway.bundles._load_protected()
            commands = [*_CORE, *sorted(gateway.collect("kota_commands"), key=lambda command: command.name)]
            parser = _parser(gateway, commands)
            with streams.original_stdout():
                arguments = parser.parse_args(words, common)
            command = _chosen(commands, arguments)
        except BaseException:
            streams.release()
            raise
        if command is serve.STDIO:
            arguments.streams = streams
        else:
            streams.release()
        outcome = command.run(gateway, arguments)
        return (_run_async(outcome) if inspect.isawaitable(outcome) else outcome) or 0
    except KotaError as error:
        print(f"kota: {gateway.secrets.redact(str(error)) if gateway else error}", file=sys.stderr)
        return 1


def _common_flags() -> argparse.ArgumentParser:
    """Flags that may stand anywhere before `--`."""
    parser = argparse.ArgumentParser(prog="kota", add_help=False, allow_abbrev=False)
    parser.add_argument("--config", type=Path, metavar="FILE", help="the toolbox config, or a client's own config file")
    parser.add_argument("--json", action="store_true", help="print data as JSON")
    parser.add_argument("--log-level", type=str.lower, choices=LEVELS, metavar="LEVEL", help=", ".join(LEVELS))
    return parser


def _parser(gateway: Gateway, commands: list[Command]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kota", description="An MCP gateway: connect once, reach every tool you own.", parents=[_common_flags()]
    )
    parser.add_argument("--version", action="version", version=f"kota {kota_core.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    shown_only = _common_flags()
    for action in shown_only._actions:
        action.default = argparse.SUPPRESS
    for command in sorted(commands, key=lambda command: command.when is not None):
        existing = subparsers.choices.get(command.name)
        if existing and not command.when:
            gateway.warn(f"Two plugins have a command named {command.name}; the first is used.")
            continue
        subparser = existing or subparsers.add_parser(
            command.name, help=command.help, description=command.help, parents=[shown_only], allow_abbrev=False
        )
        try:
            if command.configure:
                command.configure(subparser)
        except Exception as error:
            gateway.warn(f"The command {command.name} could not add its arguments: {error}")
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser)
    return parser


def _chosen(commands: list[Command], arguments: argparse.Namespace) -> Command:
    named = [command for command in commands if command.name == arguments.command]
    for command in named:
        if command.when and getattr(arguments, command.when.lstrip("-").replace("-", "_"), None):
            return command
    return named[0]


def _run_async(work: Awaitable[int | None]) -> int | None:
    new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
    if sys.platform != "win32":
        import uvloop

        new_loop = uvloop.new_event_loop
    # Not `asyncio.run`, which would wait at the end for threads and tasks that may never finish.
    loop = new_loop()
    asyncio.set_event_loop(loop)
    task = asyncio.ensure_future(work, loop=loop)
    try:
        return loop.run_until_complete(task)
    finally:
        for leftover in (rest := asyncio.all_tasks(loop)):
            leftover.cancel()
        if rest:
            loop.run_until_complete(asyncio.wait(rest, timeout=0.2 if task.done() else 4))
