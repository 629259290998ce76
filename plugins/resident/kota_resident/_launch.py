"""From a bare process to `kota resident`, with word of each step to the stub that waits for it."""

import contextlib
import faulthandler
import marshal
import os
import sys
from typing import NoReturn

from kota_core import Gateway, KotaError
from kota_core.transport import main
from kota_resident._code import Code
from kota_resident._output import Output
from kota_resident._stub.starting import FAILED, LOADING, READY
from kota_resident._variables import PluginsVariables, Variables

_HANG_SECONDS = 40


class Start:
    """What the stub has ordered, and the way back to it."""

    current: "Start | None" = None
    """None in any other process than a resident."""

    def __init__(self) -> None:
        with open(0, "rb", closefd=False) as order:
            self.key, self.config, environ, self._crashing = marshal.loads(order.read())
        self._reports = open(os.dup(1), "wb", 0)  # noqa: SIM115
        with open(os.devnull, "r+b") as nothing:
            for descriptor in (0, 1):
                os.dup2(nothing.fileno(), descriptor)
        self.code = Code()
        self.output = Output()
        self.variables = Variables(environ)

    def attach(self, gateway: Gateway) -> None:
        """Before any other plugin loads."""
        self.output.attach(gateway)
        os.environ = PluginsVariables(self.variables)  # type: ignore[assignment]  # noqa: B003

    def note_plugin(self, key: str) -> None:
        if key in self._crashing:
            raise KotaError(f"it crashes or hangs the gateway. Mend it, or run `kota bundles disable {key}`.")
        if not self._reports.closed:
            self._report(LOADING + key)
            faulthandler.dump_traceback_later(_HANG_SECONDS, file=2, exit=True)

    def succeed(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self.variables.forget_starter()
        self.output.finish_start()
        self._end(READY)

    def fail(self, problem: str) -> None:
        self._end(FAILED + " ".join(problem.split()))

    def _end(self, line: str) -> None:
        if not self._reports.closed:
            self._report(line)
            self._reports.close()

    def _report(self, line: str) -> None:
        with contextlib.suppress(OSError):  # its starter has gone, and other stubs may wait
            self._reports.write(f"{line}\n".encode(errors="replace"))


def launch() -> NoReturn:
    os.chdir(os.path.abspath(os.sep))
    _allow_many_files()
    Start.current = start = Start()
    sys.stdout = sys.stderr = start.output
    os.environ = start.variables  # type: ignore[assignment]  # noqa: B003
    sys.argv = ["kota", "resident", *(["--config", start.config] if start.config else [])]
    try:
        main()
    except SystemExit:
        start.fail(start.output.last_line.removeprefix("kota: "))
        raise


def _allow_many_files() -> None:
    """A connection takes six descriptors, and three more for each server. macOS allows 256 unless asked."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 1 << 16)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
