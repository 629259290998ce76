"""Which user of this machine is at the other end of a loopback connection. Only Linux tells, by sock_diag(7)."""

import contextlib
import os
import socket
import struct
import sys
from typing import Any

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHHII")
_ANY = 0xFFFFFFFF
# In a reply: the header, the family, the state, two more bytes, the socket's id, three counters, the uid and the inode.
_REPLY = struct.Struct("=4xH10xxB2x48x12xII")
_LISTENING = 10


def is_own_user(peer: tuple[Any, ...] | None, own: tuple[Any, ...] | None) -> bool:
    """Whether a process of this one's user holds the socket at the address `peer` that is connected to `own`."""
    if sys.platform != "linux" or not peer or not own:
        return False
    with contextlib.suppress(OSError, struct.error):
        family = socket.AF_INET6 if ":" in peer[0] else socket.AF_INET
        addresses = (socket.inet_pton(family, each[0]) for each in (peer, own))
        query = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
        query += struct.pack("!HH16s16sIII", peer[1], own[1], *addresses, 0, _ANY, _ANY)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query)
            kind, state, uid, inode = _REPLY.unpack_from(kernel.recv(4096, socket.MSG_DONTWAIT))
        # A socket that has been closed has no inode, and may be reported as root's.
        return bool(kind == _SOCK_DIAG_BY_FAMILY and state != _LISTENING and inode and uid == os.geteuid())
    return False


def can_tell_users_apart() -> bool:
    """Tried on a connection to itself, since a sandbox or an emulated kernel may not answer."""
    with (
        contextlib.suppress(OSError),
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), timeout=1) as client,
    ):
        return is_own_user(client.getsockname(), listener.getsockname())
    return False
