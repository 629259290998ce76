"""Which resident is this stub's, and reaching it.

Each resident has a socket `PID.sock` in the home. The file `KEY.name` names the one that takes new sessions of a kind.
"""

import _socket
import os
import sys

from kota_resident import folder_of_sockets
from kota_resident._stub.link import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PROTOCOL = 1
"""Raise it when a message, or the record that a stub holds, changes."""

# These configure KOTA itself, or are read where no session is known: by Python's start, by C, or by a shared pool.
_OWN_PREFIXES = ("KOTA_", "OTEL_", "DYLD_", "WINE")
_OWN_NAMES = """
    HOME TZ PYTHONHOME PYTHONUSERBASE PYTHONNOUSERSITE LD_LIBRARY_PATH HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    PGHOST PGPORT PGUSER PGPASSWORD PGPASSFILE PGDATABASE PGSERVICE PGSSLMODE PGSSLROOTCERT
    SYSTEMROOT USERPROFILE APPDATA LOCALAPPDATA
"""
_OF_ONE_SESSION = ("KOTA_RESIDENT", "KOTA_PROCESS_TREE", "KOTA_ANCESTORS")
_LONGEST_PATH = 100
_PROOF_SECONDS = 20


class Unreachable(Exception):
    """Its text says why there is no resident to be had."""


class Address:
    """Stubs share a resident if they agree in all that it cannot take from each session."""

    def __init__(self, config: str | None) -> None:
        given, names = os.environ, set(_OWN_NAMES.split())
        self.environ = {
            name: given[name]
            for name in sorted(given)
            if name.upper() in names or (name.startswith(_OWN_PREFIXES) and name not in _OF_ONE_SESSION)
        }
        """The resident's own."""
        self.home = _absolute(given.get("KOTA_HOME") or "~/.kota")
        self.folder = folder_of_sockets(self.home)
        if given.get("KOTA_HOME"):
            self.environ["KOTA_HOME"] = self.home
        if given.get("PYTHONPATH"):
            self.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, given["PYTHONPATH"].split(os.pathsep)))
        config = config or given.get("WORKBENCH_CONFIG")
        self.config = _absolute(config) if config else None
        self.more_names: list[str] = []
        """Variables that a plugin reads as it loads, and in which this stub differs from a resident that it has met."""

    @property
    def key(self) -> str:
        os.umask(umask := os.umask(0o077))
        more = [(name, os.environ.get(name)) for name in sorted(self.more_names)]
        facts = PROTOCOL, sys.executable, _socket.gethostname(), confinement("self"), umask
        text = ascii([facts, self.config, sorted(self.environ.items()), more])
        return f"{int.from_bytes(text.encode()) % ((1 << 64) - 59):016x}"  # `hashlib` would load OpenSSL

    def prepare(self) -> None:
        """Make the folder, and see that it is this user's alone."""
        if sys.platform == "win32":
            import ctypes

            # Wine calls every program an administrator, and gives it no more rights for that.
            if ctypes.windll.shell32.IsUserAnAdmin() and not hasattr(ctypes.windll.ntdll, "wine_get_version"):
                raise Unreachable("it would lend an administrator's rights to your other programs")
        for folder in (self.home, self.folder):
            os.makedirs(folder, 0o700, exist_ok=True)
            if sys.platform != "win32" and os.stat(folder).st_uid != os.geteuid():
                raise Unreachable(f"{folder} is another user's")
        if sys.platform != "win32" and os.stat(self.folder).st_mode & 0o077:
            os.chmod(self.folder, 0o700)

    def connect(self) -> Link | None:
        """None if no resident takes this kind of session."""
        try:
            with open(os.path.join(self.folder, f"{self.key}.name"), "rb") as file:
                name = os.path.basename(os.fsdecode(file.read()))
        except FileNotFoundError:
            return None
        return connect(self.folder, name) if name else None


def connect(folder: str, name: str) -> Link | None:
    """None if the resident of this socket has ended."""
    if sys.platform == "win32":
        socket = _socket.socket(_socket.AF_INET)
    else:
        socket = _socket.socket(_socket.AF_UNIX)
    try:
        socket.settimeout(_PROOF_SECONDS)
        if sys.platform == "win32":
            is_ours = _knock(socket, os.path.join(folder, name))
        else:
            socket.settimeout(None)  # with a timeout, it would fail where it should wait its turn
            at_path(socket.connect, folder, name)
            is_ours = is_own_user(socket)
    except (FileNotFoundError, ConnectionError):
        is_ours = False
    if is_ours:
        return Link(socket)
    socket.close()
    return None


def _knock(socket: _socket.socket, path: str) -> bool:
    """A port can be anyone's. So each side shows that it can read the resident's file, before it says any more."""
    with open(path, "rb") as file:
        if len(words := file.read().split()) != 3:
            return False
    if not _may_run(int(os.path.basename(path).partition("-")[0])):
        return False  # Windows takes seconds to refuse a connection, and the port's next owner may never answer
    socket.connect(("127.0.0.1", int(words[0])))
    socket.sendall(words[1])
    return socket.recv(len(words[2])) == words[2]


def _may_run(pid: int) -> bool:
    if sys.platform == "win32":
        import _winapi

        try:
            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(process)
    return True


def at_path(use: "Callable[[str], object]", folder: str, name: str) -> None:
    """A socket's path is limited to about 100 bytes. In a longer home, it is reached from within its folder."""
    if len(os.fsencode(path := os.path.join(folder, name))) <= _LONGEST_PATH:
        use(path)
        return
    back = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
    try:
        os.chdir(folder)
        use(name)
    finally:
        os.chdir(back)
        os.close(back)


def is_own_user(socket: _socket.socket) -> bool:
    """Whether the other end is. Where the system does not tell, the folder's mode must do."""
    if sys.platform == "linux":
        return memoryview(socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")[1] == os.geteuid()
    if sys.platform == "darwin":  # LOCAL_PEERCRED, which gives a struct xucred
        return memoryview(socket.getsockopt(0, 1, 76)).cast("I")[1] == os.geteuid()
    return True


def confinement(process: object) -> list[object]:
    """What Linux tells of a process's sandbox. A resident must neither lift its clients' nor impose its starter's."""
    try:
        with open(f"/proc/{process}/status", "rb") as file:
            limits = [line for line in file if line.startswith((b"NoNewPrivs:", b"Seccomp:"))]
        return [limits, *(os.readlink(f"/proc/{process}/ns/{kind}") for kind in ("mnt", "net", "pid", "user"))]
    except OSError:
        return []


def _absolute(path: str) -> str:
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
