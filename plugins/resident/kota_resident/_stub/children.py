"""The servers that a stub starts for its resident. It keeps their streams too, so that they outlive that resident."""

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import os
import sys
import time

assert sys.platform != "win32"

_GRACE_SECONDS = 2


class Children:
    def __init__(self) -> None:
        self.streams: dict[int, list[int]] = {}
        """By pid: this end of its stdin, stdout and stderr. One that is told to end has lost the first."""

    def start(self, command: list[str], env: dict[str, str], cwd: str | None) -> int:
        """Raises `OSError` or `ValueError`."""
        pairs = [[each.detach() for each in _socket.socketpair()] for _ in range(3)]
        actions = [(os.POSIX_SPAWN_DUP2, theirs, number) for number, (_, theirs) in enumerate(pairs)]
        # Python ignores these two, and a child would go on ignoring them.
        ignored = _signal.SIGPIPE, _signal.SIGXFSZ

        def spawn(*words: str) -> int:
            try:
                return os.posix_spawn(
                    words[0], words, env, file_actions=actions, setsid=True, setsigmask=(), setsigdef=ignored
                )
            except NotImplementedError:  # a Python that is built for old systems, as conda's is, has no setsid there
                return _fork_and_run(words, env, [theirs for _, theirs in pairs])

        back = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
        try:
            os.chdir(cwd or ".")
            try:
                pid = spawn(*command)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                pid = spawn("/bin/sh", *command)  # a script with no #! line, as `execvp` takes it
            self.streams[pid] = [ours for ours, _ in pairs]
            return pid
        except BaseException:
            _close([ours for ours, _ in pairs])
            raise
        finally:
            os.fchdir(back)
            _close([back, *(theirs for _, theirs in pairs)])

    def close_input(self, pid: int) -> None:
        if len(streams := self.streams.get(pid, [])) == 3:
            os.close(streams.pop(0))

    def ended(self) -> list[tuple[int, int]]:
        """The pid and the exit code of each that has, since the last look."""
        statuses = [found for pid in self.streams if (found := os.waitpid(pid, os.WNOHANG))[0]]
        for pid, _ in statuses:
            _close(self.streams.pop(pid))
        return [(pid, os.waitstatus_to_exitcode(status)) for pid, status in statuses]

    def end_all(self) -> None:
        """Where no resident is left to do it."""
        groups = list(self.streams)
        for pid in groups:
            self.close_input(pid)
        for number in (_signal.SIGTERM, _signal.SIGKILL):
            deadline = time.monotonic() + _GRACE_SECONDS
            while self.streams and time.monotonic() < deadline:
                time.sleep(0.01)
                self.ended()
            for pid in groups:
                self.signal_group(pid, number)

    def signal_group(self, leader: int, number: int = _signal.SIGKILL) -> None:
        try:  # noqa: SIM105
            os.killpg(leader, number)
        except OSError:
            pass


def _fork_and_run(words: tuple[str, ...], env: dict[str, str], streams: list[int]) -> int:
    import subprocess

    def unblock_signals() -> None:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())

    stdin, stdout, stderr = streams
    process = subprocess.Popen(
        words, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True, preexec_fn=unblock_signals
    )
    process.returncode = 0  # or it would wait for the process itself, and take its exit code from `ended`
    return process.pid


def _close(descriptors: list[int]) -> None:
    for each in descriptors:
        os.close(each)
