"""One command at a time changes the clients' files and the toolbox config."""

import contextlib
import sys
from collections.abc import Iterator

from filelock import FileLock, Timeout

from kota_core import ConfigError, Gateway, KotaError

# The other command may be waiting for its user to answer, or to sign in.
_LONGEST_WAIT_SECONDS = 600
_OTHER = "another kota command that changes clients or servers"


@contextlib.contextmanager
def exclusively(gateway: Gateway) -> Iterator[None]:
    """Hold it from the first read to the last write: a plan is only good for the files that it was made from."""
    lock = FileLock(gateway.home / ".setup.lock")
    try:
        gateway.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for {_OTHER}…", file=sys.stderr, flush=True)
            lock.acquire(timeout=_LONGEST_WAIT_SECONDS)
    except Timeout:
        raise KotaError(f"Nothing was changed, because {_OTHER} still runs. Finish it, and try again.") from None
    except OSError as error:
        raise ConfigError(
            f"{gateway.home}: cannot be written ({error.strerror}). Check the disk, and the folder's mode."
        ) from None
    try:
        yield
    finally:
        lock.release()
