"""For streams that cannot be handed over: a file, a terminal, or any on Windows. The resident gets a socket instead."""

import contextlib
import os
import socket
import threading

_LAST_OUTPUT_SECONDS = 2


class Relay:
    def __init__(self) -> None:
        self._own, self.far_end = socket.socketpair()
        if self._own.family == socket.AF_INET:
            for each in (self._own, self.far_end):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._output = threading.Thread(target=self._copy_output, daemon=True)
        self._output.start()
        threading.Thread(target=self._copy_input, daemon=True).start()

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            self.far_end.shutdown(socket.SHUT_WR)
        self._output.join(_LAST_OUTPUT_SECONDS)

    def _copy_input(self) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, 1 << 16):
                self._own.sendall(data)
        with contextlib.suppress(OSError):
            self._own.shutdown(socket.SHUT_WR)

    def _copy_output(self) -> None:
        with contextlib.suppress(OSError):
            while data := self._own.recv(1 << 16):
                while data:
                    data = data[os.write(1, data) :]
        with contextlib.suppress(OSError):
            self._own.shutdown(socket.SHUT_RDWR)  # nobody reads any more
