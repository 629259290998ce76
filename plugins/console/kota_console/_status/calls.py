"""The last calls, in memory. Neither arguments nor results are kept."""

import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable
from typing import NamedTuple

from kota_core import JSON, Bundle, Call, Gateway, Handler, wire

_KEPT = 1000


class Record(NamedTuple):
    ended: float
    tool: str
    caller: str
    outcome: str
    seconds: float
    user: str | None = None


class RecentCalls:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.records: deque[Record] = deque(maxlen=_KEPT)

    def is_off(self) -> bool:
        """A preset may switch the page while the console stays loaded."""
        return self._gateway.bundles.is_off("status_page")

    def forget(self, user: str) -> None:
        self.records = deque((each for each in list(self.records) if each.user != user), _KEPT)

    @contextlib.asynccontextmanager
    async def recording(self, bundle: Bundle) -> AsyncIterator[None]:
        if self._gateway.process.address != "stdio":  # where nobody can open the page
            bundle.add_interceptor(self._intercept, phase="record", order=90)
        yield

    def _intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        return self._record(call, proceed) if call.method == "tools/call" and not self.is_off() else proceed(call)

    async def _record(self, call: Call, proceed: Handler) -> JSON:
        began, outcome = time.perf_counter(), "error"
        try:
            result = await proceed(call)
            outcome = wire.outcome_of(result)
            return result
        except BaseException as error:
            outcome = wire.outcome_of(error)
            raise
        finally:
            seconds = time.perf_counter() - began
            self.records.append(
                Record(time.time(), call.entry.name, call.caller.name, outcome, seconds, call.caller.user)
            )
