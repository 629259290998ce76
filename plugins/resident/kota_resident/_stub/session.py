"""A stub's life: it hands its streams over, does what the resident asks, and hands over again if that one goes."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import stat
import sys
import time

from kota_resident._stub.address import Address, Unreachable
from kota_resident._stub.link import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from kota_resident._stub.link import Message
    from kota_resident._stub.relay import Relay

if sys.platform != "win32":
    from kota_resident._stub.children import Children

    _HANDLED = {_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGCHLD, _signal.SIGALRM}

_MOST_KNOCKS = 20
_WELCOME_SECONDS = 20
# So many residents in a row may each die so soon, before a stub stops starting more.
_MOST_SHORT_LIVES, _SHORT_LIFE_SECONDS = 12, 1
_CLEANUP_SECONDS = 8
_MENDING_SECONDS, _RETRY_SECONDS = 60, 2


def hand_over(flags: dict[str, str]) -> int | None:
    """The exit code. None if nothing has been read yet, and this process must serve its client itself."""
    try:
        stub = Stub(flags)
        link = stub.find_resident()
    except (OSError, Unreachable) as error:
        _say(f"kota: this client gets a gateway of its own, since the resident one cannot be had: {error}\n")
        return None
    except KeyboardInterrupt:
        return 130
    return stub.run(link) if link else None


class Stub:
    def __init__(self, flags: dict[str, str]) -> None:
        self._can_pass_streams = sys.platform != "win32" and all(map(_is_pipe_or_socket, (0, 1)))
        self._address = Address(flags.pop("config", None))
        self._address.prepare()
        self._flags = flags
        try:
            self._folder: str | None = os.getcwd()
        except OSError:  # it has been deleted
            self._folder = None
        self._parent = os.getppid()
        self._link: Link | None = None
        self._relay: Relay | None = None
        self._record: object = None
        """What a resident keeps its notes on this session in. The stub only holds it, for the next."""
        self._record_name: str | None = None
        self._resident, self._patience = 0, 0.0
        self._is_leaving = False
        if sys.platform != "win32":
            self._children = Children()
            # A client may have it ignored. Then no exit could be waited for, here or in a resident that this starts.
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)

    def find_resident(self) -> Link | None:
        """One that has welcomed this stub. None if it wants the stub to serve by itself."""
        facts: dict[str, object] = {"flags": self._flags, "folder": self._folder, "environ": dict(os.environ)}
        facts |= {"pid": os.getpid(), "parent": self._parent, "is_resumed": self._record is not None}
        for _ in range(_MOST_KNOCKS):
            if (link := self._address.connect() or self._start_resident()) is None:
                continue
            link.socket.settimeout(None if self._record else _WELCOME_SECONDS)
            try:
                link.send(("session", facts))
                answer = link.receive() or ("again",)
            except ConnectionError:
                answer = ("again",)
            if answer[0] == "welcome":
                link.socket.settimeout(None)
                self._take_welcome(link, *answer[1:])
                return link
            link.close()
            if answer[0] == "alone":
                return None
            if answer[0] == "elsewhere":
                self._address.more_names = list({*self._address.more_names, *answer[1]})
        raise Unreachable("each one ends before it takes this session")

    def _start_resident(self) -> Link | None:
        from kota_resident._stub.starting import start

        return start(self._address)

    def _take_welcome(self, link: Link, pid: int, patience: float, record_name: str, record_size: int) -> None:
        self._resident, self._patience = pid, patience
        if self._record is not None:
            return
        if sys.platform == "win32":
            import mmap

            self._record, self._record_name = mmap.mmap(-1, record_size, record_name), record_name
        else:
            self._record = link.take(len(link.descriptors))

    def run(self, link: Link) -> int:
        self._hold_signals(True)  # first, so that the relay's threads never get one
        if sys.platform != "win32":
            for number in _HANDLED:
                if number != _signal.SIGHUP or _signal.getsignal(number) != _signal.SIG_IGN:  # nohup has it ignored
                    _signal.signal(number, self._on_signal)
        if not self._can_pass_streams:
            from kota_resident._stub.relay import Relay

            self._relay = Relay()
        try:
            return self._keep_served(link)
        except (OSError, Unreachable) as error:
            _say(f"kota: the resident gateway has ended, and no other can be had: {error}\n")
            return 1
        except KeyboardInterrupt:
            return 0
        finally:
            self._hold_signals(True)
            if sys.platform != "win32":
                self._children.end_all()
            if self._relay:
                self._relay.finish()

    def _keep_served(self, link: Link | None) -> int:
        short_lives = 0
        while link:
            began = time.monotonic()
            self._link = link
            self._give_streams()
            code = self._obey(link)
            self._link = None
            link.close()
            if code is not None or self._is_leaving:
                return code or 0
            short_lives = short_lives + 1 if time.monotonic() < began + _SHORT_LIFE_SECONDS else 0
            if short_lives >= _MOST_SHORT_LIVES:
                raise Unreachable("each one dies as soon as it has started. See resident.log beside the servers' logs")
            self._hold_signals(False)
            link = self._find_successor()
            self._hold_signals(True)
        raise Unreachable("the one that runs does not take this session")

    def _find_successor(self) -> Link | None:
        """A file may be in the middle of an edit, so a start that is refused is tried again for a while."""
        deadline, told = time.monotonic() + _MENDING_SECONDS, ""
        while os.path.isdir(self._address.home):
            try:
                self._address.prepare()
                return self.find_resident()
            except Unreachable as error:
                if time.monotonic() > deadline:
                    raise
                if told != (told := str(error)):
                    _say(f"kota: calls wait up to {_MENDING_SECONDS} s, since no resident gateway starts: {error}\n")
                time.sleep(_RETRY_SECONDS)
        raise Unreachable(f"{self._address.home} is gone")

    def _give_streams(self) -> None:
        if sys.platform == "win32":
            assert self._relay
            self._tell(("streams", self._relay.far_end.share(self._resident), self._record_name))
            return
        for pid, streams in self._children.streams.items():
            if len(streams) == 3:
                self._tell(("child", pid), streams)
            else:
                self._children.signal_group(pid)  # the last resident was ending it
        assert isinstance(self._record, list)
        self._tell(("streams",), [*([self._relay.far_end.fileno()] * 2 if self._relay else (0, 1)), *self._record])

    def _obey(self, link: Link) -> int | None:
        """The exit code, or None if the resident has gone without one."""
        while True:
            self._hold_signals(False)
            message = link.receive()
            self._hold_signals(True)
            if message is None:
                return None
            if message[0] == "bye":
                return int(message[1])
            if message[0] == "say":
                self._hold_signals(False)  # a client may not read its log
                _say(message[1])
            else:
                self._tend_child(*message)

    def _tend_child(self, order: str, number: int, *launch: object) -> None:
        if sys.platform == "win32":
            return
        if order == "start":
            try:
                pid = self._children.start(*launch)  # type: ignore[arg-type, unused-ignore]
            except (OSError, ValueError) as error:
                self._tell(("failed", number, str(error)))
            else:
                self._tell(("started", number, pid), self._children.streams[pid])
        elif order == "close":
            self._children.close_input(number)
        elif order == "kill" and number in self._children.streams:
            self._children.signal_group(number)

    def _on_signal(self, number: int, _frame: object) -> None:
        if sys.platform == "win32":
            return
        if number == _signal.SIGCHLD:
            for pid, code in self._children.ended():
                if not self._tell(("exited", pid, code)):
                    self._children.signal_group(pid)  # what it has left behind
        elif number == _signal.SIGALRM or not self._link:
            raise KeyboardInterrupt
        elif not self._is_leaving:
            self._is_leaving = True
            self._tell(("leave",))
            _signal.alarm(int(self._patience) + _CLEANUP_SECONDS)

    def _tell(self, message: Message, descriptors: Sequence[int] = ()) -> bool:
        """False if no resident listens."""
        try:
            if self._link:
                self._link.send(message, descriptors)
        except ConnectionError:
            return False
        return self._link is not None

    def _hold_signals(self, hold: bool) -> None:
        """Their handlers send messages, so they run only while the stub waits."""
        if sys.platform != "win32":
            _signal.pthread_sigmask(_signal.SIG_BLOCK if hold else _signal.SIG_UNBLOCK, _HANDLED)


def _is_pipe_or_socket(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _say(text: str) -> None:
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except (OSError, AttributeError):  # it is closed, or was never open
        pass
