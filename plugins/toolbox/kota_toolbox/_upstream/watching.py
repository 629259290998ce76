"""The key `watch`: noticing that a server's own files have changed."""

import asyncio
import glob
import itertools
import os
import stat
import time
from collections.abc import AsyncIterator, Callable, Sequence
from fnmatch import fnmatch

_LOOK_SECONDS, _SETTLE_SECONDS = 0.4, 0.15
MOST_FILES = 20_000
# A server writes these itself, which would restart it without end.
_BY_PRODUCTS = ("*/__pycache__/*", "*.pyc")

Stamps = dict[str, tuple[int, int]]


def stamps_of(globs: Sequence[str], folder: str) -> Stamps:
    """It blocks. A folder stands for all that is in it, and `!glob` makes an exception."""

    def whole(pattern: str) -> str:
        pattern = os.path.join(glob.escape(folder), os.path.expanduser(pattern))
        return os.path.join(pattern, "**") if os.path.isdir(pattern) else pattern

    spared = [*_BY_PRODUCTS, *(whole(each[1:]).replace("**/", "*") for each in globs if each[:1] == "!")]
    found = (path for each in globs if each[:1] != "!" for path in glob.iglob(whole(each), recursive=True))
    stamps = {}
    for path in itertools.islice(found, MOST_FILES):
        try:
            if not any(fnmatch(path, each) for each in spared) and not stat.S_ISDIR((status := os.stat(path)).st_mode):
                stamps[path] = status.st_mtime_ns, status.st_size
        except OSError:
            continue
    return stamps


async def changes(look: Callable[[], Stamps], seen: Stamps) -> AsyncIterator[str]:
    """One of the files, each time that some have changed and have then stayed as they are."""
    while True:
        began = time.monotonic()
        now = await asyncio.to_thread(look)
        took = time.monotonic() - began
        while now != seen:
            await asyncio.sleep(_SETTLE_SECONDS)
            now, before = await asyncio.to_thread(look), now
            if now == before and now != seen:
                changed, seen = min(path for path, _ in now.items() ^ seen.items()), now
                yield changed
        await asyncio.sleep(max(_LOOK_SECONDS, 10 * took))  # a large tree must not keep a core busy
