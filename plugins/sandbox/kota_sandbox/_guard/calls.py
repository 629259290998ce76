"""Making a server's system call in its place.

A path is read once, and its folder is opened before it is judged. So the server cannot swap either after the check.
"""

import contextlib
import ctypes
import errno
import os
import re
import stat
import threading
from collections.abc import Callable

from .protected import Protected
from .seccomp import Request, rename

_WORKING_FOLDER, _REMOVE_FOLDER, _FOLLOW_LINK, _EMPTY_PATH, _EXCHANGE = -100, 0x200, 0x400, 0x1000, 2
_LONGEST_PATH, _MOST_LINKS = 4096, 40
_STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


class Refused(PermissionError):
    def __init__(self, path: str) -> None:
        super().__init__(errno.EACCES, "protected", path)


class Call(contextlib.ExitStack):
    """Use it in `with`, which closes what it has opened."""

    def __init__(self, request: Request, protected: Protected, process: str) -> None:
        """`process` is the caller's folder in /proc."""
        super().__init__()
        self._request, self._protected, self._process = request, protected, process

    def make(self) -> None:
        """Answers the request, or raises the `OSError` to answer it with."""
        here, (a, b, c, d, e, _) = _WORKING_FOLDER, self._request.arguments
        ways: dict[str, Callable[[], None]] = {
            "open": lambda: self._open(here, a, b, c),
            "openat": lambda: self._open(a, b, c, d),
            "creat": lambda: self._open(here, a, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, b),
            "truncate": lambda: self._truncate(a, b),
            "chmod": lambda: self._set_mode(self._path(here, a), b),
            "fchmod": lambda: self._set_mode(f"{self._process}/fd/{_int(a)}", b),
            "fchmodat": lambda: self._set_mode(self._path(a, b), c),
            "mkdir": lambda: self._make_folder(here, a, b),
            "mkdirat": lambda: self._make_folder(a, b, c),
            "mknod": lambda: self._make_node(here, a, b),
            "mknodat": lambda: self._make_node(a, b, c),
            "symlink": lambda: self._symlink(a, here, b),
            "symlinkat": lambda: self._symlink(a, b, c),
            "link": lambda: self._link(here, a, here, b, 0),
            "linkat": lambda: self._link(a, b, c, d, e),
            "rename": lambda: self._rename(here, a, here, b, 0),
            "renameat": lambda: self._rename(a, b, c, d, 0),
            "renameat2": lambda: self._rename(a, b, c, d, e),
            "rmdir": lambda: self._remove(here, a, _REMOVE_FOLDER),
            "unlink": lambda: self._remove(here, a, 0),
            "unlinkat": lambda: self._remove(a, b, c),
        }
        ways[self._request.name]()
        if self._request.name not in ("open", "openat", "creat"):
            self._request.answer()

    def _open(self, start: int, address: int, flags: int, mode: int) -> None:
        path, flags, mode = self._path(start, address), _int(flags), mode & 0o7777
        is_exclusive = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        for _ in range(_MOST_LINKS):
            try:
                found = self._hold(path, os.O_NOFOLLOW if is_exclusive else flags & os.O_NOFOLLOW)
            except FileNotFoundError:
                if not flags & os.O_CREAT:
                    raise
                folder, name = self._split(path)
                if stat.S_ISLNK(_kind(folder, name)):  # it leads to what is to be made
                    path = os.path.join(_at(folder), os.readlink(name, dir_fd=folder))
                    continue
                self._check(folder, name)
                return self._hand_over(os.open(name, flags | os.O_NOFOLLOW, mode, dir_fd=folder), flags)
            if is_exclusive:
                raise FileExistsError(errno.EEXIST, "exists")
            self._check(found)
            flags &= ~(os.O_CREAT | os.O_NOFOLLOW)
            if stat.S_ISFIFO(os.fstat(found).st_mode):  # opening it waits for the other end
                return threading.Thread(target=self._open_pipe, args=(os.dup(found), flags), daemon=True).start()
            return self._hand_over(os.open(_at(found), flags | os.O_NOCTTY, mode), flags)
        raise OSError(errno.ELOOP, "too many links")

    def _open_pipe(self, found: int, flags: int) -> None:
        try:
            self._hand_over(os.open(_at(found), flags), flags)
        except OSError as error:
            with contextlib.suppress(OSError):  # the caller has gone
                self._request.answer(error.errno or errno.EIO)
        finally:
            os.close(found)

    def _hand_over(self, descriptor: int, flags: int) -> None:
        try:
            self._request.answer_with(descriptor, flags)
        finally:
            os.close(descriptor)

    def _truncate(self, address: int, length: int) -> None:
        self._check(found := self._hold(self._path(_WORKING_FOLDER, address)))
        os.truncate(_at(found), ctypes.c_long(length).value)

    def _set_mode(self, path: str, mode: int) -> None:
        self._check(found := self._hold(path))
        os.chmod(_at(found), mode & 0o7777)

    def _make_folder(self, start: int, address: int, mode: int) -> None:
        folder, name = self._new_name(start, address)
        os.mkdir(name, mode & 0o7777, dir_fd=folder)

    def _make_node(self, start: int, address: int, mode: int) -> None:
        folder, name = self._new_name(start, address)
        os.mknod(name, mode & 0o177777, dir_fd=folder)

    def _symlink(self, target: int, start: int, address: int) -> None:
        folder, name = self._new_name(start, address, reroutes=True)
        os.symlink(self._text(target), name, dir_fd=folder)

    def _link(self, old_start: int, old_address: int, start: int, address: int, flags: int) -> None:
        if flags & _EMPTY_PATH and not self._text(old_address):
            old = self._hold(f"{self._process}/fd/{_int(old_start)}")
        else:
            old = self._hold(self._path(old_start, old_address), 0 if flags & _FOLLOW_LINK else os.O_NOFOLLOW)
        self._check(old)  # it could be written under its second name
        folder, name = self._new_name(start, address, reroutes=stat.S_ISLNK(os.fstat(old).st_mode))
        os.link(_at(old), name, dst_dir_fd=folder, follow_symlinks=True)

    def _rename(self, old_start: int, old_address: int, start: int, address: int, flags: int) -> None:
        old, new = self._split(self._path(old_start, old_address)), self._split(self._path(start, address))
        kinds = [_kind(*old), _kind(*new)]
        reroutes = any(stat.S_ISDIR(kind) or stat.S_ISLNK(kind) for kind in kinds)
        self._check(*old, leaves=True, reroutes=reroutes)
        self._check(*new, leaves=bool(flags & _EXCHANGE) or not stat.S_ISREG(kinds[0]), reroutes=reroutes)
        rename(old[0], os.fsencode(old[1]), new[0], os.fsencode(new[1]), _int(flags))
        if reroutes:
            self._protected.forget()

    def _remove(self, start: int, address: int, flags: int) -> None:
        folder, name = self._split(self._path(start, address))
        if kind := _kind(folder, name):
            self._check(folder, name, leaves=True, reroutes=stat.S_ISLNK(kind), deletes=True)
        (os.rmdir if flags & _REMOVE_FOLDER else os.unlink)(name, dir_fd=folder)

    def _new_name(self, start: int, address: int, *, reroutes: bool = False) -> tuple[int, str]:
        folder, name = self._split(self._path(start, address))
        if _kind(folder, name):  # `mkdir -p` must hear this of a protected folder too
            raise FileExistsError(errno.EEXIST, "exists")
        self._check(folder, name, reroutes=reroutes)
        return folder, name

    def _check(self, held: int, name: str = "", **how: bool) -> None:
        path = os.path.normpath(os.path.join(os.readlink(_at(held)), name))
        if path.startswith("/") and self._protected.refuses(path, **how):
            raise Refused(path)

    def _split(self, path: str) -> tuple[int, str]:
        """The folder, opened, and the last name with any slash after it."""
        folder, name = os.path.split(path.rstrip("/"))
        return self._hold(folder or "/", os.O_DIRECTORY), (name or ".") + "/" * path.endswith("/")

    def _hold(self, path: str, flags: int = 0) -> int:
        self.callback(os.close, held := os.open(path, os.O_PATH | flags))
        return held

    def _path(self, start: int, address: int) -> str:
        """A path of the caller's, as this process must write it."""
        if not (path := self._text(address)):
            raise FileNotFoundError(errno.ENOENT, "empty")
        if path.startswith("/"):
            return re.sub(r"^/proc/(thread-)?self(?=/)|^/dev(?=/fd/)", self._process, _STREAMS.get(path, path))
        return f"{self._process}/{'cwd' if _int(start) == _WORKING_FOLDER else f'fd/{_int(start)}'}/{path}"

    def _text(self, address: int) -> str:
        self.callback(os.close, memory := os.open(f"{self._process}/mem", os.O_RDONLY))
        text, is_whole, _ = os.pread(memory, _LONGEST_PATH, address).partition(b"\0")
        if not is_whole:
            raise OSError(errno.ENAMETOOLONG, "too long")
        return os.fsdecode(text)


def _at(held: int) -> str:
    return f"/proc/self/fd/{held}"


def _kind(folder: int, name: str) -> int:
    """0 if there is no such file."""
    try:
        return os.lstat(name.rstrip("/"), dir_fd=folder).st_mode
    except FileNotFoundError:
        return 0


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value
