"""A short wait as a session ends, for something that signals nothing."""

import asyncio
import time
from collections.abc import Callable


async def wait_while(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
