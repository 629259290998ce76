"""The kernel's side, as seccomp_unotify(2) describes it: the filter, and the requests that it sends."""

import ctypes
import errno
import fcntl
import os
import struct

# Each system call's number on x86-64 and on ARM64, which lacks the older ones.
_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_SECCOMP = (317, 277)
_HANDED_OVER = {
    "open": (2, None),
    "openat": (257, 56),
    "creat": (85, None),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "link": (86, None),
    "linkat": (265, 37),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "rmdir": (84, None),
    "unlink": (87, None),
    "unlinkat": (263, 35),
}
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}
# Other ways to open or change a file, to give a folder a second name, or to take this program over.
_ABSENT = {
    "openat2": (437, 437),
    "fchmodat2": (452, 452),
    "open_by_handle_at": (304, 265),
    "io_uring_setup": (425, 425),
    "mount": (165, 40),
    "pivot_root": (155, 41),
    "open_tree": (428, 428),
    "open_tree_attr": (467, 467),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
}
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_X32_BIT = 0x40000000
_SET_DUMPABLE, _SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 4, 38, 1
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _AND_SEND = 0xC0502100, 0xC0182101, 0x40182103, 2
_REQUEST = struct.Struct("QIIiIQ6Q")

_libc = ctypes.CDLL(None, use_errno=True)


class Request:
    """A system call that waits for its answer."""

    def __init__(self, listener: int) -> None:
        fcntl.ioctl(listener, _RECEIVE, data := bytearray(_REQUEST.size))
        self._listener = listener
        self._id, self.thread, _, number, _, _, *self.arguments = _REQUEST.unpack(data)
        column = _ARCHITECTURES[os.uname().machine][0]
        self.name = next(name for name, numbers in _HANDED_OVER.items() if numbers[column] == number)

    def answer(self, error: int = 0) -> None:
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, -error, 0))

    def answer_with(self, descriptor: int, flags: int) -> None:
        added = struct.pack("QIIII", self._id, _AND_SEND, descriptor, 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(added))  # only a mutable one lets other threads run


def install_filter() -> int:
    """Filter this thread and what it starts, but not the other threads. Returns where the requests arrive."""
    column, architecture = _ARCHITECTURES[os.uname().machine]
    program = b"".join(struct.pack("HBBI", *each) for each in _program(column, architecture))
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    try:  # so that a signal does not have a call made twice; Linux knows this from 5.19 on
        return call("syscall", _SECCOMP[column], _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, described)
    except OSError:
        return call("syscall", _SECCOMP[column], _SET_MODE_FILTER, _NEW_LISTENER, described)


def call(function: str, *arguments: int | bytes) -> int:
    """A function of the C library."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(getattr(_libc, function)(*words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def rename(old_folder: int, old: bytes, new_folder: int, new: bytes, flags: int) -> None:
    """Not every C library has renameat2."""
    number = _HANDED_OVER["renameat2"][_ARCHITECTURES[os.uname().machine][0]]
    call("syscall", number or 0, old_folder, old, new_folder, new, flags)


def _program(column: int, architecture: int) -> list[tuple[int, int, int, int]]:
    """Each step has a code, how many steps to skip if true and if false, and a value."""
    absent, notify, allow = ((_RETURN, 0, 0, each) for each in (_NO_SUCH_CALL, _NOTIFY, _ALLOW))
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), absent]
    steps += [(_LOAD, 0, 0, 0), (_IF_ANY_BIT, 0, 1, _X32_BIT), absent]
    for name, numbers in {**_HANDED_OVER, **_ABSENT}.items():
        outcome = [absent if name in _ABSENT else notify]
        if name in _FLAGS_ARGUMENT:  # reading is left to the kernel
            writes = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
            outcome = [(_LOAD, 0, 0, 16 + 8 * _FLAGS_ARGUMENT[name]), (_IF_ANY_BIT, 0, 1, writes), notify, allow]
        if (number := numbers[column]) is not None:
            steps += [(_IF_EQUAL, 0, len(outcome), number), *outcome]
    return [*steps, allow]
