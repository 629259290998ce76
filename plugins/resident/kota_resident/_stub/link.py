"""The line between a stub and its resident. Both run the same Python, so a message is a tuple in `marshal`'s form."""

from __future__ import annotations

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, TypeAlias

    Message: TypeAlias = tuple[Any, ...]

_SIZE_BYTES = _DESCRIPTOR_BYTES = 4
_MOST_DESCRIPTORS = 8


def framed(message: Message) -> bytes:
    data = marshal.dumps(message)
    return len(data).to_bytes(_SIZE_BYTES) + data


class Link:
    """Descriptors travel beside the messages, and wait in `descriptors` for the message that explains them."""

    def __init__(self, socket: _socket.socket) -> None:
        self.socket = socket
        self.descriptors: list[int] = []
        self._data = b""

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        """Raises `OSError`."""
        data = framed(message)
        if descriptors and sys.platform != "win32":
            numbers = b"".join(each.to_bytes(_DESCRIPTOR_BYTES, sys.byteorder) for each in descriptors)
            data = data[self.socket.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)]) :]
        if data:
            self.socket.sendall(data)

    def receive(self) -> Message | None:
        """None once the other side has gone. Raises what a socket does that does not wait, or not so long."""
        while len(self._data) < (end := _SIZE_BYTES + int.from_bytes(self._data[:_SIZE_BYTES])):
            try:
                data = self._read()
            except ConnectionError:
                return None
            if not data:
                return None
            self._data += data
        message: Message = marshal.loads(self._data[_SIZE_BYTES:end])
        self._data = self._data[end:]
        return message

    def take(self, count: int) -> list[int]:
        taken, self.descriptors = self.descriptors[:count], self.descriptors[count:]
        return taken

    def close(self) -> None:
        self.socket.close()
        for each in self.take(len(self.descriptors)):
            os.close(each)

    def _read(self) -> bytes:
        if sys.platform == "win32":
            return self.socket.recv(1 << 14)
        data, extras, _, _ = self.socket.recvmsg(1 << 14, _socket.CMSG_SPACE(_MOST_DESCRIPTORS * _DESCRIPTOR_BYTES))
        for _, _, numbers in extras:
            for descriptor in memoryview(numbers).cast("i"):
                os.set_inheritable(descriptor, False)
                self.descriptors.append(descriptor)
        return data
