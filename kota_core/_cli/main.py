# PYTHON_ARGCOMPLETE_OK
"""The console script: parses the command line, loads the plugins if it must, and runs one command."""

import asyncio
import gc
import inspect
import io
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import NoReturn

from kota_core._api.commands import Command
from kota_core._api.hookspecs import COMMANDS
from kota_core._app import App
from kota_core._base.errors import ConfigError, KotaError
from kota_core._base.terminal import printable
from kota_core._cli import bundles, stdio
from kota_core._cli.logs import configure_logging, protect_logs, set_level
from kota_core._cli.parser import build_parser, chosen_command, common_flags, parse
from kota_core._mcp.streams import ClaimedStreams
from kota_core._plugins.discovery import discover

CORE_COMMANDS = [stdio.STDIO, bundles.BUNDLES]


def main() -> NoReturn:
    """Run the `kota` command that `sys.argv` gives, in this process, and exit."""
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
    gc.freeze()  # spares the exit a last walk over every object
    if any(not thread.daemon and not _ends(thread) for thread in threading.enumerate()[1:]):
        sys.stderr.flush()
        os._exit(code)  # a blocked tool must not keep the process alive
    sys.exit(code)


def _ends(thread: threading.Thread) -> bool:
    thread.join(0.01)
    return not thread.is_alive()


def _run(argv: list[str]) -> int:
    own = argv.index("--") if "--" in argv else len(argv)
    common, words = common_flags().parse_known_args(argv[:own])
    words += argv[own:]
    configure_logging(common.log_level or "warning")
    gateway = None
    gc.disable()  # what is made while plugins load lives as long as the process, so collecting would only cost time
    try:
        gateway = App(common.config, os.environ, discover(), tolerant=True)
        streams = ClaimedStreams()  # a plugin may print as it is imported
        try:
            commands = _load_commands(gateway, words, common.log_level)
            named = [each for each in commands if words[:1] == [each.name] and "_ARGCOMPLETE" not in os.environ]
            parser = build_parser(named or commands, gateway.warn)
            with streams.original_stdout():
                arguments = parse(parser, words, common)
            command = chosen_command(commands, arguments)
        except BaseException:
            streams.release()
            raise
        gc.freeze()
        gc.enable()
        if command is stdio.STDIO:
            arguments.streams = streams
        else:
            streams.release()
        outcome = command.run(gateway, arguments)
        return (_run_async(outcome) if inspect.isawaitable(outcome) else outcome) or 0
    except KotaError as error:
        message = printable(str(error))
        print(f"kota: {gateway.secrets.redact(message) if gateway else message}", file=sys.stderr)
        return 1


def _load_commands(gateway: App, words: list[str], log_level: str | None) -> list[Command]:
    def known() -> list[Command]:
        return [*CORE_COMMANDS, *sorted(gateway.collect(COMMANDS), key=lambda command: command.name)]

    def check_config(commands: list[Command]) -> None:
        if (errors := gateway.process.config_errors) and not any(each.diagnoses for each in commands):
            raise ConfigError(errors[0])

    board = gateway.board
    protect_logs(gateway)
    board.load_required()
    early = [each for each in known() if words[:1] == [each.name]]
    set_level(gateway, log_level or gateway.environ.get("LOG_LEVEL") or (early[0].log_level if early else "warning"))
    if early or not words:
        check_config(early)
    flags = {None, *(words[: words.index("--")] if "--" in words else words)}
    # These need no plugin that can be off, so they can switch off one whose import hangs.
    if words[:2] == ["bundles", "disable"] or any(each.when in flags and not each.loads_plugins for each in early):
        board.load_protected()
    else:
        board.load()
    check_config(named := [each for each in known() if words[:1] == [each.name]])
    if words and not named and words[0][:1] != "-":  # it may be the command of a guard that has failed
        board.check_guards()
    return known()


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
