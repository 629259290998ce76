"""Threads that know whom they work for."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class _ContextThreads(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(contextvars.copy_context().run, function, *args, **kwargs)


def follow_callers_onto_threads() -> None:
    """For a gateway with several users or sessions. A bundle's `run_in_executor(None, …)` would lose track of them."""
    asyncio.get_running_loop().set_default_executor(_ContextThreads(thread_name_prefix="asyncio"))
